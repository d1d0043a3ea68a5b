"""The penalised tensor-product surface, with a smoothness for each axis."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import brentq

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError, require_number
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.basis.fit import BasisOperator
from gamkit.smoothers.basis.knots import resolving_breaks
from gamkit.smoothers.basis.surface import GridDesign, Margin, ScatteredDesign, SurfaceDesign
from gamkit.smoothers.nodes import Nodes, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import Tuner

_USUAL_KNOTS = 12
_MOST_KNOTS = 32
_LONGEST_STEP = 3.0
_SETTLED = 0.02
"""A Newton step in log lam this short leaves an error of about its square."""


@dataclass(frozen=True, kw_only=True)
class TensorSpline(NodeSmoother):
    """A surface f(x, z) that is a natural cubic spline in each predictor.

    It minimises Σ wᵢ(yᵢ − fᵢ)² + lam₁·∫(∂²f/∂x²)²dx + lam₂·∫(∂²f/∂z²)²dz, each integral being
    averaged over the B-spline coefficients of the other predictor. The smoothest surface is
    a + bx + cz + dxz, with 3 df. Each axis has 12 knots; more for many rows or a high `df`.

    Parameters
    ----------
    lam : float or (float, float), optional
        The smoothness along each axis, in its units.
    df : float, optional
        Smooths both axes alike, whatever their units. With neither, REML chooses both.
    """

    lam: float | Sequence[float] | None = None

    parameter: ClassVar[str] = "lam"
    most_predictors: ClassVar[int] = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lam is None:
            return
        several = np.iterable(self.lam) and not isinstance(self.lam, str)
        pair = tuple(self.smoothness) if several else (self.lam, self.lam)
        if len(pair) != 2 or any(lam is None for lam in pair):
            raise GamError(f"lam must be a number or a pair of numbers, not {self.lam!r}.")
        for lam in pair:
            require_number("lam", lam, at_least=0)
        object.__setattr__(self, "lam", pair)

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        design = GridDesign if nodes.axes else ScatteredDesign
        return _SurfaceTuner(design(nodes, weights, self._margins(nodes)))

    def reproduces(self, nodes: Nodes) -> int:
        return 1

    def resolution(self, n_predictors: int) -> Resolution:
        if n_predictors != 2:
            raise GamError(f"A tensor-product surface takes two predictors, not {n_predictors}.")
        return Resolution(per_axis=80, most=160_000)

    def _margins(self, nodes: Nodes) -> tuple[Margin, Margin]:
        """An axis with few values leaves its share of the coefficients to the other."""
        x, z = nodes.histograms
        for_rows = _USUAL_KNOTS * max(x.counts.sum() / 5e3, 1) ** 0.06
        size = max(for_rows, 1.5 * math.sqrt(self.df or 0))
        counts = (round(size * size / min(size, len(other.values))) for other in (z, x))
        first, second = (
            Margin.on(resolving_breaks(histogram, min(count, _MOST_KNOTS) - 1))
            for histogram, count in zip((x, z), counts, strict=True)
        )
        return first, second


class _SurfaceTuner(Tuner):
    """Works with a total weight of 1 and ρ = log(lam/`units`), at which the penalty is diagonal."""

    def __init__(self, design: SurfaceDesign) -> None:
        super().__init__(design.nodes, design.weights)
        self.design = design
        self.gram = np.asfortranarray(design.gram / design.total)
        typical, self.lower, self.upper = np.transpose([_reach(m) for m in design.margins])
        self.units = design.total / typical
        x, z = np.meshgrid(*(margin.roughness for margin in design.margins), indexing="ij")
        self.roughness = np.array([x.ravel(), z.ravel()]) / typical[:, None]
        # A trace of ridge settles what neither data nor penalty can, as when z is a line in x.
        self.ridge = np.full(len(self.gram), 1e-11 * self.gram.diagonal().max())
        self.ridge[[0, 1, design.shape[1]]] *= 1e-3
        self._latest: list[_Trial] = []

    def at(self, smoothness: Any) -> Operator:
        relative = np.minimum(smoothness, 1e100 * self.units) / self.units
        prior = relative @ self.roughness + self.ridge
        root = lapack.dtrtri(self._factor(prior), overwrite_c=True)[0]
        df = len(root) - 1 - float(prior @ np.einsum("ij,ij->i", root, root))
        lam = tuple(map(float, smoothness))
        return BasisOperator(self.design, root / math.sqrt(self.design.total), lam, df)

    def candidates(self) -> Floats:
        """Pairs that smooth both axes alike."""
        steps = np.arange(self.upper.max(), self.lower.min() - 1, -1.0)[:, None]
        return np.asarray(self.units * np.exp(np.clip(steps, self.lower, self.upper)))

    def scores(self, response: Floats, scale: float) -> Floats:
        effects = self._effects(response, scale)
        return np.array(
            [self._trial(rho).score(effects) for rho in np.log(self.ladder / self.units)]
        )

    def choose(self, response: Floats, scale: float, leeway: float = 0.0) -> Operator:
        """Newton's method, from the best of a coarse table and of the last choice."""
        effects = self._effects(response, scale)
        trial = min([*self._latest, *self._table], key=lambda start: start.score(effects))
        rho, trial = self._descend(trial, effects)
        self._latest = [trial]
        if leeway:
            rho = self._roughen(rho, effects, leeway)
        return self.at(self.units * np.exp(rho))

    def _effects(self, response: Floats, scale: float) -> Floats:
        return self.design.moments(response)[1] / math.sqrt(scale * self.design.total)

    def _factor(self, prior: Floats) -> Matrix:
        precision = self.gram.copy(order="F")
        np.einsum("ii->i", precision)[:] += prior
        return np.asarray(lapack.dpotrf(precision, overwrite_a=True)[0])

    def _trial(self, rho: Floats) -> _Trial:
        penalties = np.exp(rho)[:, None] * self.roughness
        prior = penalties.sum(axis=0) + self.ridge
        return _Trial(rho, penalties, prior, self._factor(prior))

    @cached_property
    def _table(self) -> list[_Trial]:
        """The criterion can have several minima: a line, say, and a wave about it."""
        starts = [
            np.unique(np.clip([-4, 0, 4, 9], *ends))
            for ends in zip(self.lower, self.upper, strict=True)
        ]
        return [self._trial(np.array(rho)) for rho in itertools.product(*starts)]

    def _descend(self, trial: _Trial, effects: Floats) -> tuple[Floats, _Trial]:
        """The minimum, and the last trial on the way to it."""
        for _ in range(50):
            step = trial.newton_step(effects, self.lower, self.upper)
            while True:
                rho = np.clip(trial.rho + step, self.lower, self.upper)
                if np.abs(rho - trial.rho).max() < _SETTLED:
                    return rho, trial
                onward = self._trial(rho)
                if onward.score(effects) < trial.score(effects):
                    break
                step /= 2
            trial = onward
        return trial.rho, trial

    def _roughen(self, rho: Floats, effects: Floats, leeway: float) -> Floats:
        """Go towards each axis's own confidence limit, until the score is `leeway` worse."""
        limit = self._trial(rho).score(effects) + leeway

        def towards(way: Floats) -> Floats:
            def excess(share: float) -> float:
                return self._trial(rho + share * way).score(effects) - limit

            return way * brentq(excess, 0, 1, xtol=1e-5) if excess(1) > 0 else way

        return rho + towards(
            towards((self.lower - rho) * [1, 0]) + towards((self.lower - rho) * [0, 1])
        )


def _reach(margin: Margin) -> tuple[float, float, float]:
    """A roughness that a fit typically just admits, and the ρ for interpolation and for a line."""
    roughness = margin.roughness[2:]
    if not len(roughness):
        return 1.0, 0.0, 0.0
    typical = 1e2 * float(np.median(roughness))
    return typical, math.log(1e-9 * typical / roughness[-1]), math.log(1e4 * typical / roughness[0])


@dataclass(frozen=True)
class _Trial:
    """The fit at one pair of log penalties `rho`, ready for any response."""

    rho: Floats
    penalties: Matrix
    """The diagonal of each axis's penalty."""
    prior: Floats
    """The diagonal of the whole penalty S."""
    factor: Matrix
    """The upper Cholesky factor of H = NᵀWN + S."""

    @cached_property
    def _log_determinants(self) -> float:
        return float(np.log(self.factor.diagonal() ** 2 / self.prior).sum())

    def score(self, effects: Floats) -> float:
        """−2 × the restricted log-likelihood, up to a constant: log|H| − log|S| − bᵀH⁻¹b."""
        explained = blas.dtrsv(self.factor, effects, trans=1)
        return self._log_determinants - float(explained @ explained)

    @cached_property
    def _determinant_derivatives(self) -> tuple[Floats, Matrix]:
        """The gradient of log|H| − log|S| in ρ, and its Hessian less diag(gradient)."""
        triangle = lapack.dpotri(self.factor)[0]
        variances, shares = triangle.diagonal(), self.penalties / self.prior
        half = self.penalties @ (triangle * triangle) @ self.penalties.T
        own = self.penalties * variances
        return (own - shares).sum(axis=1), shares @ shares.T + own @ own.T - half - half.T

    def newton_step(self, effects: Floats, lower: Floats, upper: Floats) -> Floats:
        """A step downhill of bounded length, along the axes that no limit holds."""
        coefficients = lapack.dpotrs(self.factor, effects)[0]
        pulls = self.penalties * coefficients
        slope, curvature = self._determinant_derivatives
        gradient = slope + pulls @ coefficients
        hessian = curvature + np.diag(gradient) - 2 * pulls @ lapack.dpotrs(self.factor, pulls.T)[0]
        free = np.where(gradient > 0, self.rho > lower, self.rho < upper)
        values, vectors = np.linalg.eigh(hessian * np.outer(free, free))
        along = (gradient * free) @ vectors / np.maximum(np.abs(values), 1e-7)
        return np.asarray(
            -free.astype(float) * (vectors @ np.clip(along, -_LONGEST_STEP, _LONGEST_STEP))
        )
