"""Cox's partial likelihood at one linear predictor, with its full information matrix.

With the risks r = weight·exp(η), and at step j their sum Sⱼ over the risk set and the weight wⱼ,

    ℓ = Σ weight·event·η − Σ wⱼ log Sⱼ.

The hazard rises by hⱼ = wⱼ/Sⱼ, and a row's expected events m are its risk times the hazard that it
lived through. The gradient in η is weight·event − m, and the information is diag(m) − Σ wⱼpⱼpⱼᵀ,
where pⱼ holds the rows' shares of Sⱼ. The second part is what estimating the baseline costs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Indices, Matrix
from gamkit.families.risk_sets import RiskSets, running_sums
from gamkit.grid.basis import NodeBasis, Stencil


class PartialLikelihood:
    def __init__(self, sets: RiskSets, eta: Floats) -> None:
        self.sets, self.level = sets, float(np.ceil(eta.max()))
        """The η of a risk of 1: above all others, so that nothing overflows, and no row's own."""
        self._eta = eta - self.level
        self.risks = np.exp(self._eta) * sets.weights
        self.totals = sets.at_risk(self.risks)

    @cached_property
    def value(self) -> float:
        sets = self.sets
        with np.errstate(all="ignore"):
            own = sets.observed @ self._eta
            return float(own - sets.step_weights @ np.log(self.totals))

    @cached_property
    def hazards(self) -> Floats:
        """The rise in the cumulative hazard at each step."""
        return np.asarray(self.sets.step_weights / self.totals)

    @cached_property
    def expected(self) -> Floats:
        """Each row's expected events, times its weight."""
        return np.asarray(np.maximum(self.sets.accumulated(self.hazards), 0) * self.risks)

    def means(self, x: Floats) -> Floats:
        """The mean x̄ⱼ of a column over each step's risk set, weighted by risk."""
        return np.asarray(self.sets.at_risk(self.risks * x) / self.totals)

    def score_residuals(self, x: Floats, g: Floats | float = 1.0) -> Floats:
        """Each row's part of the score of x·g(t): Σⱼ gⱼ(x − x̄ⱼ)·(observed − expected at step j)."""
        sets, means, hazards = self.sets, self.means(x), self.hazards * g
        residuals = self.risks * (sets.accumulated(hazards * means) - x * sets.accumulated(hazards))
        own = x[sets.events] - sets.tied_means(means)
        residuals[sets.events] += sets.weights[sets.events] * g * own
        return np.asarray(residuals)

    def nuisance(self, exact: bool) -> BaselineInformation:
        most = defaults.EXACT_HAZARD_PERIODS if exact else defaults.HAZARD_PERIODS
        return BaselineInformation(self, self.sets.periods(most))


@dataclass(frozen=True, eq=False)
class PeriodSums:
    """Σ aⱼ·Σ r·x over the steps j of each period and their risk sets, from one pass over the rows.

    A row counts in full in the periods that it outlives, and in part in the one where it leaves.
    So `basis` has two nodes for each period: the rows that leave in it, and their parts.
    """

    basis: NodeBasis
    amounts: Floats
    """Σ aⱼ in each period."""
    starts: Indices
    """Each stratum's first period, and then their number."""

    @classmethod
    def of(cls, at: PartialLikelihood, by_step: Floats, periods: Indices) -> PeriodSums:
        """`periods` numbers each slot's, in order. None may span two strata."""
        sets, count = at.sets, int(periods[-1]) + 1
        by_slot, firsts = sets.by_slot(by_step), np.flatnonzero(np.diff(periods, prepend=-1))
        so_far = running_sums(by_slot, np.append(firsts, len(periods)))
        nodes, parts = periods.astype(np.uint32), so_far[sets.exit]
        sets.add_own_time(by_step, parts)
        ends = [(nodes[sets.exit], at.risks, parts)]
        if sets.entry is not None:
            ends.append((nodes[sets.entry], -at.risks, so_far[sets.entry]))
        stencils = [
            stencil
            for node, risks, part in ends
            for stencil in (Stencil(node, scale=risks), Stencil(node + count, scale=risks * part))
        ]
        starts = np.append(periods[sets.starts[:-1]], count)
        return cls(NodeBasis(2 * count, tuple(stencils)), np.add.reduceat(by_slot, firsts), starts)

    def split(self, sums: Matrix) -> tuple[Matrix, Matrix]:
        """From sums on the nodes: Σ r·x over the rows that outlive each period, and the parts."""
        leaving, parts = np.split(sums, 2)
        return running_sums(leaving, self.starts, later=True), parts

    def totals(self, sums: Matrix) -> Matrix:
        outliving, parts = self.split(sums)
        return np.asarray(self.amounts[:, None] * outliving + parts)


class BaselineInformation:
    """A matrix F with FᵀF = Σ wⱼpⱼpⱼᵀ, but for its constant direction, as a `Nuisance`.

    F has a row for the mean pⱼ of each period. Within one time's ties pⱼ moves along a line, from
    the rows that fail towards those that outlive them, which takes one more row. So F is exact if
    each period is one time. Longer periods miss only how pⱼ drifts within them.

    The constant, which the partial likelihood cannot see, is given back its diagonal information.
    The intercept then stays where it is, and changes no other estimate or error.
    """

    def __init__(self, at: PartialLikelihood, periods: Indices) -> None:
        self._at, self._periods, sets = at, periods, at.sets
        self._sums = sums = PeriodSums.of(at, at.hazards, periods)
        self.basis, count = sums.basis, len(sums.amounts)
        weights = np.bincount(periods[sets.slots], sets.step_weights, count)
        self._scales = 1 / np.sqrt(_divisor(weights))
        self._constant = np.sqrt(weights / weights.sum())

        is_tied = (sets.counts > 1) & (np.bincount(periods)[periods] == 1)
        steps = np.flatnonzero(is_tied[sets.slots])
        slots, self._tied = sets.slots[steps], periods[is_tied]
        # pⱼ = (outliving + remainingⱼ·failing)/Sⱼ, of which the failing rows have the share θⱼ.
        outliving = sets.outliving(at.risks)[is_tied] if len(steps) else np.empty(0)
        ties = np.searchsorted(np.flatnonzero(is_tied), slots)
        shares, own = 1 - outliving[ties] / at.totals[steps], sets.step_weights[steps]
        failing = np.bincount(ties, own * shares)
        deviations = shares - (failing / weights[self._tied])[ties]
        spread = np.sqrt(np.bincount(ties, own * deviations**2))
        self._on_parts = spread / _divisor(failing)
        self._on_outliving = -spread / _divisor(outliving)

    def factor(self, sums: Matrix) -> Matrix:
        outliving, parts = self._sums.split(sums)
        means = self._scales[:, None] * (self._sums.amounts[:, None] * outliving + parts)
        means -= np.outer(self._constant, self._constant @ means)
        within = self._on_parts[:, None] * parts[self._tied]
        return np.vstack([means, within + self._on_outliving[:, None] * outliving[self._tied]])

    def transposed(self, values: Matrix) -> Matrix:
        means, within = np.split(values, [len(self._scales)])
        parts = self._scales[:, None] * (means - np.outer(self._constant, self._constant @ means))
        outliving = self._sums.amounts[:, None] * parts
        outliving[self._tied] += self._on_outliving[:, None] * within
        parts[self._tied] += self._on_parts[:, None] * within
        return np.vstack([running_sums(outliving, self._sums.starts), parts])

    def centring(self) -> NodeBasis:
        """A row's score is Σⱼ (x − x̄ⱼ)·(observed − expected at step j); this takes in the x̄ⱼ.

        Its nodes are four for each period: Σ hⱼx̄ⱼ before the period and within it, the same for a
        row that fails in a period of one time, and the mean of x̄ⱼ.
        """
        sets, risks, count = self._at.sets, self._at.risks, len(self._scales)
        observed = sets.observed
        is_apart = (np.bincount(self._periods)[self._periods[sets.exit]] == 1) & (observed > 0)
        stencils, whole = [], self.basis.stencils[::2]
        for (node, _, own), part in zip(whole, self.basis.stencils[1::2], strict=True):
            share = part.scale / _divisor(self._sums.amounts)[node]
            stencils += [Stencil(node, scale=-own), Stencil(part.node, scale=-share)]
        stencils[1] = stencils[1].scaled(1.0 - is_apart)
        stencils.append(Stencil(whole[0].node + 2 * count, scale=-risks * is_apart))
        stencils.append(Stencil(whole[0].node + 3 * count, scale=observed))
        return NodeBasis(4 * count, tuple(stencils))

    def centres(self, collect: Callable[[NodeBasis], Matrix]) -> Matrix:
        at, per_risk = self._at, self._at.hazards / self._at.totals
        each = (
            PeriodSums.of(at, a, self._periods) for a in (per_risk, per_risk * at.sets.remaining)
        )
        within, failing, means = (own.totals(collect(own.basis)) for own in (*each, self._sums))
        before = running_sums(within, self._sums.starts)
        return np.vstack([before, within, failing, means * self._scales[:, None] ** 2])


def _divisor(values: Floats) -> Floats:
    """So that nothing over nothing is 0."""
    return np.where(values > 0, values, np.inf)
