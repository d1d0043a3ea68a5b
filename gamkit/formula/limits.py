"""The stated limits on a formula's size, each checked before anything is allocated."""

from gamkit.errors import LimitError

MAX_FORMULA_LENGTH = 100_000
MAX_TERMS = 2_000
MAX_INTERACTION_ORDER = 8
MAX_SMOOTH_PREDICTORS = 3
MAX_SLOPES = 6
MAX_DEGREE = 25
MAX_CLASSES = 100
MAX_COLUMNS = 2_000
"""Parametric coefficients, and so also the levels of a factor."""
MAX_BY_LEVELS = 20_000
"""Of a `by` factor, which needs no columns."""
MAX_CELLS = 10_000
"""Combinations of levels in one purely categorical term."""
MAX_PARTITIONED_LEVELS = 1_000_000
"""Groups of `re()` on a Dask frame, each of which sends a row to the driver."""
MAX_DENSE_VALUES = 500_000_000
"""Rows times numeric parametric columns: 4 GB."""


def check_design_size(columns: int, rows: int = 0) -> None:
    """Refuse a parametric design that is too wide, or too large to hold."""
    if columns > MAX_COLUMNS:
        raise LimitError(
            f"The parametric terms need {columns:,} columns or more, and the limit is "
            f"{MAX_COLUMNS:,}. Use re() for a factor with many levels, and s() for a curve."
        )
    if columns * rows > MAX_DENSE_VALUES:
        raise LimitError(
            f"{columns:,} numeric parametric columns of {rows:,} rows are past the limit of "
            f"{MAX_DENSE_VALUES:,} values. Smooth terms, by= and re() need no such columns."
        )
