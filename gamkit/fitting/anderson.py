"""Anderson acceleration (Walker and Ni 2011) of a fixed-point iteration."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from gamkit.arrays import Floats

_DEPTH = 16
_MOST_NUMBERS_KEPT = 2**24


class Anderson:
    """Combines the last few iterates so that their steps cancel as nearly as they can."""

    def __init__(self, size: int) -> None:
        depth = min(max(_MOST_NUMBERS_KEPT // (2 * size + 1), 3), _DEPTH)
        self._step_changes = np.empty((depth, size))
        self._result_changes = np.empty((depth, size))
        self._count = 0
        self._last: tuple[Floats, Floats] | None = None

    def jump(self, result: Floats, step: Floats) -> Floats:
        """What to add to `result`, which the map reached by `step` (in comparable units)."""
        depth = len(self._step_changes)
        if self._last is not None:
            last_result, last_step = self._last
            difference = step - last_step
            length = np.linalg.norm(difference)
            if step @ step > 4 * (last_step @ last_step):
                self._count = 0  # The history misled: start again from a plain step.
            elif length > 0:
                self._step_changes[self._count % depth] = difference / length
                self._result_changes[self._count % depth] = (result - last_result) / length
                self._count += 1
        self._last = result.copy(), step
        known = self._step_changes[: min(self._count, depth)]
        if not len(known):
            return np.zeros(len(result))
        products = known @ known.T
        products.flat[:: len(known) + 1] += 1e-8
        mixture = lapack.dposv(products, known @ step)[1]
        return np.asarray(-mixture @ self._result_changes[: len(known)])
