"""Whether another choice of smoothness is worth making, as the gains of the earlier ones tell."""

from __future__ import annotations

import math

from gamkit import defaults
from gamkit.fitting.smoothness import Choice

_NEGLIGIBLE_GAIN = 0.01
_LEFT_TO_GAIN = 3e-5
"""Of a choice's gain, about what the next finds on the same problem, if the bases are ample."""


class Schedule:
    def __init__(self) -> None:
        self.count = 0
        """Of the choices that have been acted on."""
        self.left_to_gain = math.inf
        """The estimated gain of another."""
        self.is_swinging = False
        """Whether the choices go back and forth."""
        self._gain_since_search, self._jumps = math.inf, 0
        self._gains: list[float] = []
        """Of the choices on the present problem."""

    @property
    def is_exhausted(self) -> bool:
        return self.count >= defaults.MOST_CHOICES

    def restart(self, *, search: bool = False) -> None:
        """The problem has changed. With `search`, so much that it may have other minima."""
        self.left_to_gain, self._gains = math.inf, []
        if search:
            self._gain_since_search = math.inf

    def completed(self, descended: Choice, is_guess: bool, is_exact: bool) -> Choice:
        """Note a descent, and follow it by a search for other minima if one is due.

        It `is_exact` if it went all the way down, with bases that are large enough.
        """
        choice, gain = descended, descended.gain
        self._gain_since_search += gain
        self._gains.append(gain)
        if len(self._gains) > 4 and not choice.is_short:
            self.is_swinging |= gain > max(self._gains[-3] / 2, 1)
        is_due = gain < defaults.SETTLED_GAIN and self._gain_since_search > _NEGLIGIBLE_GAIN
        if not is_guess and (self._gain_since_search == math.inf or is_due):
            choice = choice.searched()
            self._gain_since_search = 0.0 if choice is descended else math.inf
            self._jumps += choice.gain - gain > defaults.GAIN_OVER_A_RISE
            self.is_swinging |= self._jumps >= defaults.MOST_JUMPS
        is_whole = is_exact and choice is descended and not choice.is_short
        self.left_to_gain = _LEFT_TO_GAIN * gain if is_whole else math.inf
        return choice

    def count_one(self, gain: float = math.inf, tol: float = 0.0) -> None:
        """A choice has been acted on. Late in a fit, a small `gain` makes it the last."""
        late = self.count - defaults.USUAL_CHOICES
        is_last = late > 0 and gain < min(tol * 2**late, _NEGLIGIBLE_GAIN)
        self.count = defaults.MOST_CHOICES if is_last else self.count + 1
