"""Adding noise terms one at a time, for as long as each lowers the model's criterion."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gamkit import defaults
from gamkit.errors import GamError
from gamkit.fitting.fit import Fit
from gamkit.fitting.solution import Solution
from gamkit.fitting.whole_fit import generalised_cross_validation, restricted_deviance
from gamkit.formula import ModelSpec
from gamkit.grid.partitions import Partitions
from gamkit.inference.noise import rise_without
from gamkit.noise.proposals import Proposal
from gamkit.noise.repeats import without_repeats
from gamkit.noise.screens import RESPONSE, Screen
from gamkit.smoothers.base import NodeSmoother
from gamkit.terms.rows import Rows

Fitter = Callable[..., Fit]
"""Fits a model to some rows, given their number, and by keyword any changes to the `Controls`."""


@dataclass(frozen=True)
class Candidate:
    """A fit, with the formula and the rows as the search has left them."""

    spec: ModelSpec
    data: Partitions[Rows]
    fit: Fit
    whole: Partitions[Rows] | None = None
    """The `data` in one piece, if that is at hand. Each piece costs a vector on a noise term."""
    proposals: tuple[Proposal, ...] = ()
    gains: Mapping[str, float] = field(default_factory=dict)
    """By label, how far each added term lowered −2·REML."""

    @property
    def chooser(self) -> Fit:
        """The fit in which REML made the choices."""
        return self.fit.pilot or self.fit


def with_noise(rows: Rows, proposals: Sequence[Proposal]) -> Rows:
    return replace(rows, smooths=(*rows.smooths, *(proposal.read(rows) for proposal in proposals)))


def search(
    spec: ModelSpec,
    smoothers: Sequence[NodeSmoother],
    data: Partitions[Rows],
    n_rows: int,
    whole: Partitions[Rows] | None,
    fitter: Fitter,
) -> Candidate:
    """The formula's own fit, unless its rows are repeated or a noise term improves it enough."""
    automatic = [k for k, each in enumerate(smoothers) if each.automatic and not each.is_random]
    screen = Screen(spec, data, n_rows, automatic)
    all_tied = screen.samples and all(
        own.is_tied for k, own in screen.samples.items() if k != RESPONSE
    )
    may_repeat = all_tied and n_rows <= defaults.MOST_NOISE_NODES
    if may_repeat and (distinct := without_repeats(data, screen.samples[RESPONSE], automatic)):
        data, n_rows, whole = distinct, sum(map(len, distinct.pieces)), None
        screen = Screen(spec, data, n_rows, automatic)

    def plain(is_trial: bool) -> Candidate:
        return Candidate(spec, data, fitter(spec, data, n_rows, is_trial=is_trial), whole)

    if any(each.is_robust for each in smoothers):
        return plain(False)
    is_long = n_rows >= defaults.TRIAL_ROWS and any(each.kind == "ar1" for each in screen.proposals)
    first = plain(is_long)
    if first.chooser.is_provisional or first.fit.is_provisional:
        best = _add_terms(first, screen, fitter)
        if any(each.kind == "ar1" for each in best.proposals) and not _oscillates(best):
            return best
        first = plain(False)
    return _add_terms(first, screen, fitter)


def _add_terms(best: Candidate, screen: Screen, fitter: Fitter) -> Candidate:
    """Try the proposal with the highest score next."""
    proposals, scores = list(screen.proposals), list[float]()
    sizes = sorted(term.size for term in best.fit.problem.random_terms.values())
    if len(sizes) > 2 and sum(sizes[:-2]) > defaults.MOST_LEVELS_BESIDE_SERIAL_NOISE:
        proposals = [each for each in proposals if each.kind != "ar1"]
    for _ in range(defaults.MOST_NOISE_REFITS):
        solution = best.chooser.solution
        if solution.scale <= solution.least_scale:  # Only ties can leave no error at all.
            proposals, scores = [each for each in proposals if each.kind == "tied"], []
        if not proposals or solution.choice is None or solution.drift is not None:
            break
        scores = scores or screen.scores(best.chooser, best.data, proposals)
        # Serial noise holds tied noise as a special case, so it goes first.
        ranks = [(s >= 1, o.kind == "ar1", s) for o, s in zip(proposals, scores, strict=True)]
        top = ranks.index(max(ranks))
        proposal, score = proposals.pop(top), scores.pop(top)
        if score < 1:
            break
        try:
            trial = _extended(best, proposal, fitter)
        except GamError:  # A failed trial of an optional term must not fail the whole fit.
            break
        gain = _gain(solution, trial.chooser.solution)
        own = trial.fit.solution
        is_sound = (
            own.converged or (proposal.kind == "ar1" and own.remaining < 1)
        ) and own.drift is None
        if gain > screen.price and is_sound and not _is_a_cycle(trial, best):
            best = replace(trial, gains={**best.gains, proposal.term.label: gain})
            proposals, scores = [each for each in proposals if not each.repeats(proposal)], []
        elif proposal.kind == "tied":  # The others scored less.
            break
    return best


def _gain(before: Solution, after: Solution) -> float:
    """The fall in −2·REML. A fit that leaves no residuals has none but rounding error."""
    if before.scale > before.least_scale or after.choice is None:
        return restricted_deviance(before) - restricted_deviance(after)
    added = len(after.problem.terms) - 1
    return rise_without(after.choice, added) if after.term_dfs[added] > after.df / 2 else 0.0


def _extended(earlier: Candidate, proposal: Proposal, fitter: Fitter) -> Candidate:
    spec = replace(earlier.spec, terms=(*earlier.spec.terms, proposal.term))
    data = (earlier.whole or earlier.data).map(lambda rows: with_noise(rows, [proposal]))
    limits = {"max_iter": defaults.MOST_STEPS_FOR_TIED_NOISE} if proposal.kind == "tied" else {}
    fit = fitter(spec, data, earlier.fit.problem.n_rows, **limits)
    return Candidate(spec, data, fit, None, (*earlier.proposals, proposal))


def _is_a_cycle(trial: Candidate, earlier: Candidate) -> bool:
    """REML takes a fast, regular wave for AR(1) noise, though a spline fits it better."""
    if trial.proposals[-1].kind != "ar1" or not _oscillates(trial):
        return False
    errors = [generalised_cross_validation(each.chooser.solution) for each in (earlier, trial)]
    return errors[0] < defaults.CYCLE_GAIN * errors[1]


def _oscillates(candidate: Candidate) -> bool:
    """Whether the noise of a single series is far from AR(1), whose correlations are positive."""
    solution, proposals = candidate.chooser.solution, candidate.proposals
    for proposal, cells in zip(proposals[::-1], solution.problem.smooth_slices[::-1], strict=False):
        if proposal.kind == "ar1" and len(proposal.places) == 1:
            noise = solution.coefficients[cells]
            spectrum = np.abs(np.fft.rfft(noise, 2 << len(noise).bit_length())) ** 2
            covariances = np.fft.irfft(spectrum)
            return bool(covariances.min() < defaults.CYCLE_CORRELATION * covariances[0])
    return False
