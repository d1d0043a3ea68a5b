"""Fits to Dask frames. Dask itself is imported only once such a frame is given."""

from gamkit.formula.partitioned import is_dask_frame
from gamkit.partitioned.results import PartitionedResults
from gamkit.partitioned.source import Source

__all__ = ["PartitionedResults", "Source", "is_dask_frame"]
