"""A few columns that stand for a curve in the reduced system.

They are the functions that its smoother passes most fully, orthonormal in the node weights D. On
such columns U any linear smoother S acts as the penalty Γ⁻¹ − I, where Γ = UᵀDSU holds its gains.
For a spline, U approximates the Demmler–Reinsch basis, which is the same for every λ and makes the
penalty diagonal.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.fitting.curve_fit import CurveFit, Smoothness, WeightedCurve
from gamkit.grid.matrices import orthonormal
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.tuner import OnePenaltyTuner, SeveralPenaltiesTuner

_LEAST_GAIN = 1e-9
_DF_PER_COLUMN = 0.3
"""Of the spline whose gains give the basis: they then span only a few powers of ten."""


@dataclass(frozen=True)
class CurveBasis:
    columns: Matrix
    ridge: Floats
    """The diagonal of the penalty, but for the part that is being chosen."""
    penalties: Matrix
    """That part: a row for each smoothing parameter λ, which multiplies it."""
    gains: Matrix | None = None
    """Γ of a smoother with a given smoothness. Loess's is not symmetric, unlike its `ridge`."""
    n_lines: int = 0
    """Under `select=True`, the last columns are lines, and the last λ is theirs."""
    is_orthonormal: bool = True

    @property
    def size(self) -> int:
        return len(self.ridge)


def given_basis(fit: CurveFit, count: int) -> CurveBasis:
    """For a smoothness that is not being chosen. A smoother that is not linear gets no columns."""
    responds = fit.operator.is_linear and fit.weighted.held is None
    columns, gains = _modes(fit.weighted, fit.operator, count * responds)
    ridge = 1 / np.clip(gains.diagonal(), _LEAST_GAIN, 1) - 1
    return CurveBasis(columns, ridge, np.empty((0, len(ridge))), gains)


def tuned_basis(curve: WeightedCurve, count: int) -> CurveBasis:
    """For a penalised smoother whose λ are being chosen."""
    tuner, total = curve.tuner, curve.weights.sum()
    if isinstance(tuner, SeveralPenaltiesTuner):
        columns, penalties, ridge = tuner.penalised_basis(count)
        columns = (columns - curve.lines.fitted(columns)) / math.sqrt(total)
        penalties, ridge = penalties / total, ridge / total
    else:
        assert isinstance(tuner, OnePenaltyTuner)
        operator = tuner.candidate(tuner.position_of_df(_DF_PER_COLUMN * count))
        columns, gains = _modes(curve, operator, count)
        penalties = np.maximum(1 / gains.diagonal()[None] - 1, 1e-14) / operator.smoothness
        ridge = np.zeros(len(gains))
    is_orthonormal = isinstance(tuner, OnePenaltyTuner)
    if not curve.component.shrinks:
        return CurveBasis(columns, ridge, penalties, is_orthonormal=is_orthonormal)
    lines = orthonormal(curve.lines.columns[:, 1:], curve.weights, 1e-10 * total)
    n_lines = lines.shape[1]
    penalties = np.pad(penalties, [(0, 1), (0, n_lines)])
    penalties[-1, -n_lines:] = 1.0
    columns, ridge = np.hstack([columns, lines]), np.pad(ridge, (0, n_lines))
    return CurveBasis(columns, ridge, penalties, None, n_lines, is_orthonormal)


def coordinates(basis: CurveBasis, fit: CurveFit, values: Floats) -> Floats:
    """The coefficients of a tuned basis in a curve's `values`."""
    curve = fit.weighted
    found = (curve.weights * values) @ basis.columns
    if isinstance(curve.tuner, SeveralPenaltiesTuner):
        count = basis.size - basis.n_lines
        own = curve.tuner.coordinates(fit.operator.unshrunken, fit.response, count)
        found[:count] = own * math.sqrt(curve.weights.sum())
    return np.asarray(found)


def first_smoothness(curve: WeightedCurve, df: float) -> Smoothness:
    """A start with about `df` beyond the trend, or for a surface a middling one."""
    tuner = curve.tuner
    if isinstance(tuner, OnePenaltyTuner):
        return Smoothness(tuner.candidates[tuner.position_of_df(df)], 0.1)
    assert isinstance(tuner, SeveralPenaltiesTuner)
    return Smoothness(tuple(tuner.typical), 0.1)


def _modes(curve: WeightedCurve, operator: Operator, count: int) -> tuple[Matrix, Matrix]:
    """U and Γ, rotated so that the symmetric part of Γ is diagonal and decreasing."""
    weights, size = curve.weights, len(curve.weights)
    if not count:
        return np.empty((size, 0)), np.empty((0, 0))
    if size <= 1.5 * count:
        columns = np.diag(1 / np.sqrt(np.where(weights > 0, weights, np.inf)))
        columns -= curve.lines.fitted(columns)
    else:
        columns = operator.passed(count, curve.component.smoother.cycle)
        columns -= (curve.trend if operator.unshrunken is not operator else curve.lines).fitted(
            columns
        )
        columns /= np.sqrt(weights @ columns**2 + 1e-14 * weights.sum())
    columns = orthonormal(curve.without_withheld(columns), weights, 1e-8)
    if not columns.size:
        return columns, np.empty((0, 0))
    gains = operator.gains(columns)
    values, rotation = np.linalg.eigh((gains + gains.T) / 2)
    rotation = rotation[:, values > _LEAST_GAIN][:, ::-1]
    return columns @ rotation, rotation.T @ gains @ rotation
