"""The contract that every `Distribution` keeps. `gamkit.testing.check_family` runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from gamkit.arrays import Floats
from gamkit.families import Distribution
from gamkit.families.linked import moved
from gamkit.grid.products import pairs
from gamkit.model import gam

_NORMAL_SCORES = np.linspace(-6.5, 6.5, 2601)


@dataclass(frozen=True)
class Trial:
    """A family at some values of its parameters. Each check yields what is wrong."""

    family: Distribution
    values: Sequence[float]
    tolerance: float

    @cached_property
    def quadrature(self) -> tuple[Floats, Floats]:
        """Responses, and weights with which their sums are expectations."""
        y = self.family.ppf(ndtr(_NORMAL_SCORES), *self.values)
        if self.family.is_discrete:
            y = np.arange(y[0], y[-1] + 1)
            return y, np.diff(self.family.cdf(y, *self.values), prepend=0)
        weights = np.exp(-(_NORMAL_SCORES**2) / 2)
        return y, weights / weights.sum()

    @cached_property
    def bulk(self) -> Floats:
        return self.family.ppf(np.linspace(0.02, 0.98, 25), *self.values)

    def _differs(self, found: Any, expected: Any, unit: float, factor: float = 1.0) -> bool:
        return not np.all(np.abs(np.subtract(found, expected)) <= factor * self.tolerance * unit)

    def quantiles(self) -> Iterator[str]:
        family, y, q = self.family, self.bulk, np.linspace(0.02, 0.98, 25)
        upto = family.cdf(y, *self.values)
        below = family.cdf(y - 1, *self.values) if family.is_discrete else upto
        if self._differs(np.clip(q, below, upto), q, 1.0):
            yield "ppf is not the inverse of cdf"
        if family.support and not family.support.valid(y).all():
            yield "ppf gives responses that the support refuses"

    def density(self) -> Iterator[str]:
        family, y = self.family, self.bulk
        if family.is_discrete:
            expected = family.cdf(y, *self.values) - family.cdf(y - 1, *self.values)
        else:
            step = 1e-4 * np.gradient(y)
            above, below = (family.cdf(y + sign * step, *self.values) for sign in (1, -1))
            expected = (above - below) / (2 * step)
        if self._differs(family.log_density(y, *self.values), np.log(expected), 1.0):
            yield "log_density is not the logarithm of cdf's slope, or of its jumps"

    def scores(self) -> Iterator[str]:
        family, y = self.family, self.bulk
        for k, score in enumerate(family.derivatives(y, *self.values)[0]):
            step = 1e-5 * (abs(self.values[k]) or 1.0)
            above, below = (family.log_density(y, *moved(self.values, k, s)) for s in (step, -step))
            expected = (above - below) / (2 * step)
            if self._differs(score, expected, np.abs(expected).max()):
                yield f"the score for {family.parameters[k].name} is not log_density's derivative"

    def information(self) -> Iterator[str]:
        """It may be an approximation, to within a hundred times the tolerance."""
        (y, weights), names = self.quadrature, [each.name for each in self.family.parameters]
        scores, information = self.family.derivatives(y, *self.values)
        sizes = [np.sqrt(weights @ score**2) for score in scores]
        for j, k in pairs(len(names)):
            found = np.sum(weights * information.get((j, k), 0.0))
            expected = weights @ (scores[j] * scores[k])
            if self._differs(found, expected, sizes[j] * sizes[k], 100):
                yield (
                    f"for {names[j]} and {names[k]} it is {found:.5g}, but the scores' covariance "
                    f"is {expected:.5g}"
                )
        if any(j > k for j, k in information):
            yield "its keys (j, k) must have j ≤ k"

    def rows(self) -> Iterator[str]:
        """An array of parameters must give what each row's parameters give separately."""
        family, y = self.family, self.bulk[[4, 20]]
        firsts = self.values[0] * np.array([1.0, 0.9])
        together = family.along(0, y, firsts, *self.values[1:])
        for row in range(2):
            alone = family.along(0, y[row : row + 1], firsts[row], *self.values[1:])
            for both, one in zip(together, alone, strict=True):
                if self._differs(np.broadcast_to(both, 2)[row], one, 1 + np.abs(one).max()):
                    yield "with an array of parameters, a row's values depend on the others"
                    return

    def fit(self) -> Iterator[str]:
        y = self.family.ppf((np.arange(2000) + 0.5) / 2000, *self.values)
        fit = gam("y ~ 1", {"y": y}, self.family)
        first = next(iter(fit.predictors.values()))
        lower, upper = first.get_prediction({"y": y[:1]}).conf_int()[0]
        if not (fit.converged and lower < self.values[0] < upper):
            yield f"from start's values, a fit to its own quantiles misses {self.values[0]:g}"


CHECKS: dict[str, Callable[[Trial], Iterator[str]]] = {
    name: getattr(Trial, name)
    for name in ("quantiles", "density", "scores", "information", "rows", "fit")
}
