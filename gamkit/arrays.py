"""Names for the kinds of array that the package passes around, and the commonest of them.

Compiled loops take their one signature from these names (see `gamkit.grid.jit`).
"""

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
"""float64. To a compiled loop: a contiguous vector that it only reads."""

Matrix: TypeAlias = NDArray[Any]
"""float64 with two axes. To a compiled loop: C-ordered, and only read."""

OutFloats: TypeAlias = NDArray[Any]
"""A float64 vector that a compiled loop writes."""

OutMatrix: TypeAlias = NDArray[Any]
"""A C-ordered float64 matrix that a compiled loop writes."""

Codes: TypeAlias = NDArray[np.uint32]
"""The number of each row's node or level."""

OutCodes: TypeAlias = NDArray[np.uint32]

Fractions: TypeAlias = NDArray[np.float32]
"""How far each row lies from its node towards the next, from 0 to 1."""

OutFractions: TypeAlias = NDArray[np.float32]

Indices: TypeAlias = NDArray[np.intp]

Mask: TypeAlias = NDArray[np.bool_]

ROWS_IN_CACHE = 2**15
"""A dozen vectors of this length fit in a core's cache."""
_SHARED_ROWS = 2**19


def ones(n_rows: int) -> Floats:
    """A vector of ones, not to be written to. Pieces of the usual size all share one."""
    return _shared(1.0)[:n_rows] if n_rows <= _SHARED_ROWS else np.ones(n_rows)


def zeros(n_rows: int) -> Floats:
    """Likewise, of zeros."""
    return _shared(0.0)[:n_rows] if n_rows <= _SHARED_ROWS else np.zeros(n_rows)


@functools.cache
def _shared(value: float) -> Floats:
    shared = np.full(_SHARED_ROWS, value)
    shared.flags.writeable = False
    return shared


def beside(first: Floats, others: Sequence[Floats]) -> Matrix:
    """The vectors as columns, each of which is contiguous.

    If `first` is an earlier result, as in a fit that takes over its pilot's rows, the `others`
    replace its later columns.
    """
    return np.array([first if first.ndim == 1 else first[:, 0], *others]).T
