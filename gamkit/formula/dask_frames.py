"""The few things that are done to a Dask frame as a whole."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Collection
from typing import Any


def is_dask_frame(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def is_dask_series(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.Series)


def narrowed(frame: Any, names: Collection[str]) -> Any:
    """Only the named columns, so that a columnar source reads no others."""
    return frame[[label for label in frame.columns if str(label) in names]]


def with_weights(frame: Any, weights: Any) -> tuple[Any, str]:
    """The frame with a Dask Series as one more column, and that column's name."""
    name = "weights"
    while name in frame.columns:
        name += "_"
    return frame.assign(**{name: weights}), name


def shared(value: object) -> Any:
    """A graph node that tasks receive as `Shared`. It is sent once a worker, not once a task."""
    from dask import delayed

    return delayed(Shared(value), pure=False, traverse=False)


class Shared:
    """Keeps Dask from searching a value for tasks, or taking it for one."""

    def __init__(self, value: Any, pickled: bytes | None = None) -> None:
        self.value, self._pickled = value, pickled

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle once. A worker that passes it on while a task fills its caches would fail to."""
        if self._pickled is None:
            import cloudpickle

            self._pickled = cloudpickle.dumps(self.value)
        return _unpickled, (self._pickled,)


def _unpickled(pickled: bytes) -> Shared:
    return Shared(pickle.loads(pickled), pickled)
