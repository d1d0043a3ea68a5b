"""The whole model's REML criterion, in all smoothing parameters and variances at once.

For the weighted least-squares problem of one scoring step, with N residual df, −2·REML is

    V = Q/φ + N·log φ + log|H| − log|Λ| − log|P|,

where Q is the least penalised sum of squares and φ = Q/N. The reduced system gives Q and |H| over
the curves' bases. Beyond its basis a curve is taken to be orthogonal to the other terms, and that
part of its own exact criterion is added from a table. So the size of a basis limits only how much
concurvity is allowed for, and never how rough a curve can be.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamkit.arrays import Floats, Matrix
from gamkit.fitting.reduced import Absorbed, Reduced, ReducedSystem
from gamkit.fitting.remainders import Remainders
from gamkit.grid.matrices import is_sparse, row_entries, submatrix


class Scale(NamedTuple):
    """How φ is profiled out: between `least` and `most`, which are equal if it is known."""

    df: float
    least: float
    most: float = np.inf
    factor: float = 1.0
    """Above 1, it makes the criterion favour smoother fits."""

    def of(self, squares: Floats | float) -> Floats:
        return np.asarray(np.minimum(np.maximum(squares / self.df, self.least), self.most))

    def deviance(self, squares: Floats | float) -> Floats:
        scale = self.of(squares)
        return np.asarray((squares / scale + self.df * np.log(scale)) / self.factor)


@dataclass(frozen=True, eq=False)
class Criterion:
    """Its parameters are the curves' log λ, and then those of the random terms."""

    system: ReducedSystem
    ridge: Floats
    penalties: Any
    """Λ is diagonal: `ridge` + λ·`penalties`. It is a SciPy array if levels are eliminated."""
    remainders: Remainders
    random: Mapping[int, slice]
    """By position, where the parameters of the automatic random terms stand."""
    variances: Mapping[int, Floats]
    """Every random term's present parameters."""
    present: Reduced
    """The coefficients about which the sum of squares is expanded."""
    scores: Reduced
    squares: float
    """The sum of squares there."""
    laplace: Floats | None
    """See `gamkit.fitting.laplace`: half the slope of log|ZᵀWZ + P| in the random effects."""

    @cached_property
    def totals(self) -> Reduced:
        """(X U Z)ᵀW times the partial residuals."""
        return Reduced(*map(np.add, self.scores, self.system.times(self.present)))

    def variances_at(self, parameters: Floats) -> dict[int, Floats]:
        return {**self.variances, **{k: parameters[span] for k, span in self.random.items()}}

    def at(self, parameters: Floats, near: Trial | None = None) -> Trial:
        """`near` is a trial whose factor of the random terms may serve again."""
        count = self.penalties.shape[0]
        if near is not None and np.array_equal(near.parameters[count:], parameters[count:]):
            return Trial(self, parameters, near.absorbed)
        return Trial(self, parameters, self.system.absorbed(self.variances_at(parameters)))


class Trial:
    """The criterion at one set of parameters."""

    def __init__(self, criterion: Criterion, parameters: Floats, absorbed: Absorbed) -> None:
        self.criterion, self.parameters, self.absorbed = criterion, parameters, absorbed
        count, first = criterion.penalties.shape[0], criterion.system.n_unpenalised
        self.penalties = np.exp(parameters[:count, None]) * criterion.penalties
        if is_sparse(self.penalties):
            self.penalties = self.penalties.tocsr()
        self.diagonal = criterion.ridge + self.penalties.sum(axis=0)
        self.factor = absorbed.penalised(self.diagonal)
        self.estimates = absorbed.solve(criterion.totals, self.factor.solve)
        self.curves = self.estimates.dense[first:]
        self.remainders = criterion.remainders.at(parameters)
        """Shape (2, 3, tables): of Q and of the determinant, the value and two derivatives."""

        # In this form nothing cancels when a penalty is huge.
        present, scores, step = criterion.present, criterion.scores, self.step
        self.squares = criterion.squares - scores.dense @ step.dense - scores.random @ step.random
        self.squares += present.dense[first:] @ (self.diagonal * self.curves)
        self.squares += self.remainders[0, 0].sum()
        is_tuned = criterion.penalties.sum(axis=0) > 0
        self.determinants = self.factor.log_determinant - np.log(self.diagonal[is_tuned]).sum()
        self.determinants += absorbed.linear_determinant + self.remainders[1, 0].sum()
        self.random_determinants, self._shift = 0.0, np.zeros(len(present.random))
        if (random := absorbed.random) is not None:
            self.squares += float(present.random @ (random.precision @ self.estimates.random))
            self.random_determinants = random.log_determinant - random.prior.log_determinant
            if criterion.laplace is not None:
                self._shift = random.solve(criterion.laplace)
                self.random_determinants += float(criterion.laplace @ self._shift)

    @property
    def step(self) -> Reduced:
        """From the present coefficients to the estimates."""
        return Reduced(*map(np.subtract, self.estimates, self.criterion.present))

    @property
    def covariance(self) -> Any:
        """(G + Λ)⁻¹."""
        return self.factor.covariance

    def value(self, scale: Scale, restricted: bool = True) -> float:
        """V; or if not `restricted`, with only the random effects integrated out."""
        determinants = self.random_determinants + restricted * self.determinants
        return float(scale.deviance(self.squares) + determinants)

    def derivatives(self, scale: Scale, restricted: bool = True) -> tuple[Floats, Any]:
        """The gradient of `value`, and its Hessian; for variances, their average information.

        If levels are eliminated, the Hessian is a SciPy array that omits the terms between them.
        """
        penalties, covariance, count = self.penalties, self.covariance, self.penalties.shape[0]
        size, tabled = len(self.parameters), self.criterion.remainders.parameters
        phi = float(scale.of(self.squares))
        unit, (slopes, traces) = phi * scale.factor, np.zeros((2, size))
        pulls, shares = penalties * self.curves, penalties / (self.diagonal + 1e-300)
        slopes[:count] = pulls @ self.curves
        traces[:count] = penalties @ covariance.diagonal() - shares.sum(axis=1)
        diagonal = slopes / unit + traces
        of_curves = shares @ shares.T - penalties @ covariance**2 @ penalties.T
        of_curves -= (2 / unit) * (pulls @ covariance @ pulls.T)
        slopes[tabled] += self.remainders[0, 1]
        traces[tabled] += self.remainders[1, 1]
        diagonal[tabled] += self.remainders[0, 2] / unit + self.remainders[1, 2]
        rows = np.empty((0, size))
        if size > count:
            slopes[count:], traces[count:], rows = self._of_variances(pulls, restricted)
        gradient, rows = slopes / unit + traces, rows / unit
        # Near a variance of zero the information vanishes faster than the gradient does.
        diagonal[count:] = np.abs(gradient[count:])
        is_profiled = scale.least < phi < scale.most
        by_scale = slopes / (self.squares * unit) if is_profiled else np.zeros(size)
        if is_sparse(of_curves):
            from scipy.sparse import block_diag, diags_array

            own = diags_array(diagonal - slopes * by_scale)
            return gradient, (block_diag([of_curves, rows[:, count:]]) + own).tocsr()
        hessian = np.diag(diagonal) - np.outer(slopes, by_scale)
        hessian[:count, :count] += of_curves
        hessian[:count, count:] += rows[:, :count].T
        hessian[count:] += rows
        return gradient, hessian

    def _of_variances(self, curve_pulls: Matrix, restricted: bool) -> tuple[Floats, Floats, Matrix]:
        """The slopes of Q and of the determinants, and the rows of Q's part of the Hessian."""
        absorbed, effects, random = self.absorbed, self.estimates.random, self.absorbed.random
        assert random is not None
        entries = {k: random.derivatives(k) for k in self.criterion.random}
        matrices = [each for k, own in entries.items() for each in random.matrices(k, own)]
        traces = -np.concatenate([random.traces(k, own) for k, own in entries.items()])
        if restricted:
            traces += self.factor.added_traces(matrices)
        traces -= [self._shift @ (each @ self._shift) for each in matrices]
        pulls = np.column_stack([each @ effects for each in matrices])
        nothing = np.zeros((len(self.estimates.dense), len(matrices)))
        moves = absorbed.solve(Reduced(nothing, pulls), self.factor.solve)
        with_curves = -curve_pulls @ moves.dense[absorbed.system.n_unpenalised :]
        information = pulls.T @ (random.prior.solve(pulls) - moves.random)
        return effects @ pulls, traces, np.hstack([with_curves.T, information])

    def profile(self, parameter: int, steps: Floats) -> tuple[Floats, Floats]:
        """The changes in Q and in the determinants if one log λ alone took each of these `steps`.

        The remainder is left out. With v the eigenvalues of Λⱼ^½(G + Λ)⁻¹Λⱼ^½, a factor t on Λⱼ
        multiplies |H| by the product of 1 − v + tv.
        """
        own, penalty = row_entries(self.penalties, parameter)
        root, factors = np.sqrt(penalty), np.exp(steps)[:, None]
        values, rotation = np.linalg.eigh(submatrix(self.covariance, own) * root * root[:, None])
        shares = np.minimum(penalty / self.diagonal[own], 1)
        posterior = np.maximum(1 - values, 1e-11) + factors * np.maximum(values, 0)
        squares = ((factors - 1) / posterior) @ (root * self.curves[own] @ rotation) ** 2
        return squares, np.log(posterior / (1 - shares + factors * shares)).sum(axis=1)
