"""Read long columns without copying them, and copy only those that a fit keeps and could change.

A fit computes its errors and residuals on first use, long after the call, so its columns must not
change. A frame's own rules do not ensure that: Polars, Arrow and `pd.DataFrame(copy=False)` all
wrap NumPy arrays that their owner may go on writing to.
"""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_COPY_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
QUICKER_TO_COPY = 10_000


class _SharedMemory:
    """The `base` of a shared array. It keeps the owner alive, and marks the array as shared."""

    def __init__(self, owner: pd.Series | NDArray[Any]) -> None:
        self.owner = owner
        self.__array_interface__ = np.asarray(owner).__array_interface__


def share(values: pd.Series | NDArray[Any]) -> NDArray[Any]:
    """An array on the same memory. To outlast the call, it must go through `copy_if_shared`."""
    if len(values) <= QUICKER_TO_COPY:
        return np.array(values.values if isinstance(values, pd.Series) else values)
    # While a second Series refers to some memory, pandas 3 copies it before any write.
    return np.asarray(
        _SharedMemory(values.copy(deep=False) if isinstance(values, pd.Series) else values)
    )


def may_change(array: NDArray[Any]) -> bool:
    """Whether it shares memory that the caller can still write to."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not isinstance(base, _SharedMemory):
        return False
    owner = base.owner
    return not (_COPY_ON_WRITE and isinstance(owner, pd.Series) and _only_pandas_holds(owner))


def copy_if_shared(array: NDArray[Any]) -> NDArray[Any]:
    """The same numbers, out of reach of later edits."""
    return array.copy() if may_change(array) else array


def _only_pandas_holds(series: pd.Series) -> bool:
    """Whether pandas' copy-on-write knows of every reference to the memory of a Series.

    Like `ndarray.resize`, this counts references. Any doubt gives False, which costs a copy.
    """
    try:
        arrays, known = _known_references(series)
    except AttributeError:  # pandas has no public way to ask.
        return False
    if not all(isinstance(each, np.ndarray) for each in arrays):
        return False
    if not all(each.flags.owndata or id(each.base) in known for each in arrays):
        return False
    arrays.append(np.empty(0))  # It shows how many references the counting itself makes.
    return len({sys.getrefcount(each) - known[id(each)] for each in arrays}) == 1


def _known_references(series: pd.Series) -> tuple[list[Any], Counter[int]]:
    """The arrays of the blocks that share its memory, their bases, and pandas' count of each."""
    blocks = [reference() for reference in series._mgr.blocks[0].refs.referenced_blocks]
    held = [block.values for block in blocks if block is not None]
    views = {id(each): each for each in held}.values()
    held += [each.base for each in views if each.base is not None]
    return list({id(each): each for each in held}.values()), Counter(map(id, held))
