"""Score tests on a fit's residuals, which say whether a noise term is worth a refit.

A curve that has followed the noise leaves little of it in the residuals, but spends df on it. Each
df takes about one residual variance from the sum of products of neighbouring residuals, so the
statistics put that back. They are then large whether the noise was followed or left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Mask, Matrix
from gamkit.fitting.fit import Fit
from gamkit.formula import ModelSpec
from gamkit.grid.partitions import Partitions
from gamkit.noise.lone_curve import tied_gain
from gamkit.noise.proposals import Proposal, groupings, smoothed_places, texts_of
from gamkit.smoothers.layout import stacked
from gamkit.smoothers.noise import distinct_points, same_series
from gamkit.terms.noise import usual_step
from gamkit.terms.rows import Rows

_SAMPLED_ROWS = 4000
RESPONSE = ""
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MEMORY = 0.8
"""The geometric decay of the lag weights. Weak but persistent noise shows at many lags, and little
at the first."""
_YEARS = 1500, 2500


class Sample(NamedTuple):
    """Some of a predictor's distinct values, each with all its rows."""

    values: Floats
    counts: Any
    share: float

    @property
    def n_values(self) -> float:
        return len(self.values) / self.share

    @property
    def most_values(self) -> float:
        """A bound on `n_values` that chance all but never breaks."""
        return (math.sqrt(len(self.values)) + 4) ** 2 / self.share

    @property
    def is_tied(self) -> bool:
        """A sample with next to no values is of a predictor with few, among many rows."""
        return len(self.values) < 10 or np.mean(self.counts > 1) >= defaults.LEAST_TIED_SHARE

    @property
    def may_count_time(self) -> bool:
        """Whole numbers, or years with a fraction, as in R's `ts`."""
        is_year = (_YEARS[0] < self.values) & (self.values < _YEARS[1])
        return bool(is_year.all() or (self.values == np.rint(self.values)).all())


def response_of(rows: Rows) -> Floats:
    return np.ravel(np.atleast_2d(rows.y.T)[0])


def sampled(
    data: Partitions[Rows], n_rows: int, readers: Sequence[Callable[[Rows], Floats]]
) -> list[Sample]:
    """Sample values by their hash, so that a tie is seen whichever partitions hold its rows."""
    share = min(_SAMPLED_ROWS / n_rows, 1.0)

    def picked(rows: Rows) -> list[Floats]:
        columns = [read(rows) for read in readers]
        if share == 1:
            return columns
        bound = np.uint64(share * 2.0**64)
        return [x[(x.view(np.uint64) + _MIXER) * _MIXER < bound] for x in columns]

    found = data.total(picked, lambda a, b: list(map(np.append, a, b))) if readers else []
    return [Sample(*np.unique(x, return_counts=True), share) for x in found]


class Tally(NamedTuple):
    """For each distinct point: its rows, and their sums of w, s, s² and s⁴ for the scores s."""

    points: Matrix
    sums: Matrix

    @classmethod
    def of(cls, points: Floats, values: Sequence[Floats]) -> Tally:
        distinct, which = distinct_points(points)
        return cls(distinct, np.array([np.bincount(which, each, len(distinct)) for each in values]))

    def merged(self, other: Tally) -> Tally:
        points = np.vstack([self.points, other.points])
        return Tally.of(points, list(np.hstack([self.sums, other.sums])))

    def tied_score(self, df: float) -> float:
        """The z score of the products of residuals that share a point."""
        counts, weights, totals, squares, fourths = self.sums
        weights = weights + 1e-300
        used = df * np.mean((1 - 1 / counts) * squares / weights)
        variance = 2 * np.sum((squares / weights) ** 2 - fourths / weights / weights)
        return float(
            (np.sum((totals**2 - squares) / weights) + used) / (abs(variance) ** 0.5 + 1e-300)
        )

    def serial_score(self, df: float) -> float:
        """The z score of each residual's product with the last, or with the last few if higher."""
        residuals = self.sums[2] / np.sqrt(self.sums[1] + 1e-300)
        used = df * (residuals @ residuals) / max(len(residuals) - df, 1)
        scores = []
        for memory in (0.0, _MEMORY) if self.is_linked.all() else (0.0,):
            weights = memory ** np.arange(1 + 20 * (memory > 0))
            past = np.convolve(residuals, weights)[: len(residuals) - 1]
            products = (residuals[1:] * past)[self.is_linked]
            scores.append(
                (products.sum() + used * weights.sum()) / (products @ products + 1e-300) ** 0.5
            )
        return float(max(scores))

    @property
    def is_linked(self) -> Mask:
        return same_series(self.points)

    def is_series(self, proposal: Proposal, n_rows: int) -> bool:
        """Dates, or numbers that fill much of a lattice, with a row for each or for each group."""
        gaps = np.diff(self.points[:, -1])[self.is_linked]
        is_date, is_indexed = (
            proposal.places[-1].variable.is_date,
            len(self.points) >= 0.95 * n_rows,
        )
        if len(gaps) < defaults.FEWEST_NOISE_NODES:
            return False
        if is_date:
            return is_indexed or len(proposal.places) == 1
        steps = gaps / usual_step(gaps)
        on_lattice = np.mean(np.abs(steps - np.rint(steps)) < 0.02) > 0.99
        return bool(
            is_indexed and on_lattice and np.mean(steps < 1.02) >= defaults.LEAST_REGULAR_SHARE
        )


@dataclass(frozen=True)
class Screen:
    """The noise terms that the design allows, which are the same for every fit in the search."""

    spec: ModelSpec
    data: Partitions[Rows]
    n_rows: int
    automatic: Sequence[int]
    """The positions of the curves that choose their smoothness."""

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """By text; the response's is under `RESPONSE`."""
        places = {p.text: p for k in self.automatic for p in smoothed_places(self.spec, k)}
        readers = {text: place.read for text, place in places.items()}
        found = sampled(self.data, self.n_rows, [*readers.values(), response_of]) if places else []
        return dict(zip([*readers, RESPONSE], found, strict=False))

    @cached_property
    def proposals(self) -> list[Proposal]:
        proposals = (each for position in self.automatic for each in self._proposals(position))
        return list({proposal.term.label: proposal for proposal in proposals}.values())

    @property
    def price(self) -> float:
        """The fall in −2·REML that a term must bring. It rises with the number proposed."""
        return defaults.NOISE_PRICE + 2 * math.log(max(len(self.proposals), 1))

    def _proposals(self, position: int) -> Iterator[Proposal]:
        places = smoothed_places(self.spec, position)
        samples = [self.samples[place.text] for place in places]
        is_cyclic = self.spec.smooth_terms[position].options.get("period") is not None
        may_fit = self.n_rows <= defaults.MOST_NOISE_NODES
        is_tied = 0 < len(places) < 3 and all(each.is_tied for each in samples)
        is_few = np.prod([each.n_values for each in samples]) <= defaults.MOST_NOISE_NODES
        if (
            is_tied
            and (may_fit or is_few)
            and not is_cyclic
            and self.n_rows <= defaults.MOST_ROWS_FOR_TIED_NOISE
        ):
            yield Proposal("tied", tuple(places))
        for place, sample in zip(places, samples, strict=True):
            if not (place.variable.is_date or sample.may_count_time):
                continue
            is_shared = place.variable.is_date and sample.n_values <= defaults.MOST_NOISE_NODES
            if is_shared or (may_fit and not sample.is_tied):
                yield Proposal("ar1", (place,))
            for group in groupings(self.spec) if may_fit and sample.is_tied else ():
                n_series = len(group.variable.levels or ())
                if max(sample.counts.max(initial=0), self.n_rows / sample.most_values) <= n_series:
                    yield Proposal("ar1", (group, place))

    def scores(
        self, fit: Fit, data: Partitions[Rows], proposals: Sequence[Proposal]
    ) -> list[float]:
        """For each proposal, its z score as a multiple of the one that calls for a refit."""
        family, predictor = fit.solution.family, fit.predictor
        keys = {
            proposal.term.label: tuple(place.text for place in proposal.places)
            for proposal in proposals
        }
        distinct = {keys[proposal.term.label]: proposal for proposal in proposals}

        def tallies(rows: Rows) -> list[Tally]:
            working = family.working(rows.y, predictor(rows), rows.weights)
            squares = working.scores**2
            values = np.ones(len(rows)), working.full_weights, working.scores, squares, squares**2
            return [
                Tally.of(stacked(proposal.read(rows).x), values) for proposal in distinct.values()
            ]

        totals = data.total(tallies, lambda a, b: list(map(Tally.merged, a, b)))
        found = dict(zip(distinct, totals, strict=True))
        return [
            self._score(fit, proposal, found[keys[proposal.term.label]]) for proposal in proposals
        ]

    def _score(self, fit: Fit, proposal: Proposal, tally: Tally) -> float:
        size, time, dfs = len(tally.points), proposal.places[-1], fit.solution.term_dfs
        terms = self.spec.smooth_terms
        own = [k for k in fit.solution.aliasing.swept if time.text in texts_of(terms[k])]
        df = 1 + sum(dfs[k] + 1 for k in own)
        if proposal.kind == "tied":
            n_tied = np.count_nonzero(tally.sums[0] > 1)
            if n_tied < max(defaults.FEWEST_NOISE_NODES, defaults.LEAST_TIED_SHARE * size):
                return 0.0
            least = self.price - defaults.TIED_GAIN_MARGIN
            score = tally.tied_score(df) / math.sqrt(least)
            if df > 0.6 * size:  # A curve that passes near every value leaves nothing to score.
                return max(score, 1.0)
            if score >= 1 and len(own) == len(proposal.places) == 1:
                gain = tied_gain(fit, own[0], tally.points[:, 0], *tally.sums[:3])
                return score * (gain > least)
            return score
        if not tally.is_series(proposal, self.n_rows):
            return 0.0
        trends = [dfs[k] for k in own if terms[k].options.get("period") is None]
        is_rough = max(trends, default=0) > defaults.ROUGH_DF
        # The mean of each series is fitted too, if not quite in full.
        score = (
            tally.serial_score(df + 0.9 * np.count_nonzero(~tally.is_linked))
            / defaults.SERIAL_SCORE
        )
        return max(score, float(is_rough))
