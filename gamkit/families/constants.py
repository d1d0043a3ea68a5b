"""Fisher scoring for a distribution's constant parameters, together with its intercepts.

Cut points and the like are strongly tied to the intercepts, so they have to move with them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from statsmodels.genmod.families import links

from gamkit import defaults
from gamkit.arrays import Floats, Mask, Matrix
from gamkit.errors import DataError
from gamkit.families.likelihood import Observed
from gamkit.grid.partitions import Partitions

if TYPE_CHECKING:
    from gamkit.families.conditional import Conditional

_MOST_STEPS = 60
_MOST_HALVINGS = 30


def started(family: Conditional, offsets: Partitions[Observed]) -> Conditional:
    """The best constants. The rows' η, and any in their y, are the offsets."""
    n_parameters = len(family.distribution.parameters)
    family = replace(family, levels=(0.0,) * n_parameters, leverage=0.0, laplace_scores={})

    def moments(rows: Observed) -> tuple[Floats, Floats]:
        y, etas = family.unpacked(rows.y, rows.eta)
        sums = [(rows.weights * each).sum() for each in (1.0, y, *etas)]
        return np.array(sums), np.array([-y.min(initial=np.inf), y.max(initial=-np.inf)])

    sums, ends = offsets.total(moments, lambda a, b: (a[0] + b[0], np.maximum(a[1], b[1])))
    total, mean = sums[0], sums[1] / sums[0]
    if -ends[0] == ends[1]:
        raise DataError(f"The response is {ends[1]:g} in every row, so there is nothing to fit.")
    variance = offsets.total(lambda rows: rows.weights @ (family.observed(rows.y) - mean) ** 2)
    with np.errstate(all="ignore"):
        values = family.distribution.start(mean, variance / total)
        pairs = zip(family.linked.links, values, strict=True)
        moment_levels = np.array([float(link(np.float64(value))) for link, value in pairs])
    if not np.isfinite(moment_levels).all():
        raise family.no_valid_fit()
    family = replace(
        family, levels=tuple(moment_levels.tolist()), moment_levels=tuple(moment_levels.tolist())
    )
    shifts = np.zeros(n_parameters)
    shifts[[*family.modelled]] = (moment_levels - sums[2:] / total)[[*family.modelled]]
    shifts = _maximised(family, offsets, shifts, np.ones(n_parameters, bool))[0]
    shifts[family.constant] += moment_levels[family.constant]
    return replace(family, levels=tuple(shifts.tolist()))


def improved(
    family: Conditional, rows: Partitions[Observed], has_intercept: Sequence[bool]
) -> tuple[Conditional, float, Floats]:
    """See `Likelihood.improved_with_intercepts`."""
    parameters, modelled = family.distribution.parameters, [*family.modelled]
    is_free = np.ones(len(parameters), bool)
    is_free[modelled] = has_intercept
    shifts, change = _maximised(family, rows, np.zeros(len(parameters)), is_free)
    return family.with_extra(family.extra + shifts[family.constant]), change, shifts[modelled]


def _maximised(
    family: Conditional, rows: Partitions[Observed], shifts: Floats, is_free: Mask
) -> tuple[Floats, float]:
    """Shifts of all η that raise the likelihood, and the first step in standard errors."""
    linked, constant, first = family.linked, family.constant, None
    limits = np.tile([-np.inf, np.inf], (len(shifts), 1))
    limits[constant] = linked.limits[constant] - family.extra[:, None]
    is_capped = np.array([type(link) is not links.Identity for link in linked.links])
    value, scores, information, ends = _sums(family, rows, shifts)
    if not math.isfinite(value + scores.sum() + information.sum()):
        raise family.no_valid_fit()
    for _ in range(_MOST_STEPS):
        _check_spread(family, ends)
        is_held = np.where(scores < 0, shifts <= limits[:, 0] + 1e-9, shifts >= limits[:, 1] - 1e-9)
        # This damping holds each step within its limit, and vanishes with the score.
        damping = np.diag(is_capped * np.abs(scores) / defaults.LONGEST_STEP)
        step = _solved(information + damping, scores, is_free & ~is_held)
        length = math.sqrt(abs(step @ scores))
        first = length if first is None else first
        size = np.abs(step[is_capped]).max(initial=0)
        if length < 1 and size < 0.05:  # So short a step needs no trial.
            return np.clip(shifts + step, *limits.T), first
        for halvings in range(_MOST_HALVINGS):
            trial = np.clip(shifts + 0.5**halvings * step, *limits.T)
            found = _sums(family, rows, trial)
            if found[0] >= value - 1e-12 * abs(value) and np.isfinite(found[2]).all():
                break
        else:
            break
        gain, shifts, (value, scores, information, ends) = found[0] - value, trial, found
        if gain < 0.5:
            break
    return shifts, first or 0.0


def _solved(information: Matrix, scores: Floats, is_free: Mask) -> Floats:
    step, free = np.zeros(len(scores)), np.flatnonzero(is_free & (information.diagonal() > 0))
    units = information.diagonal()[free] ** -0.5
    scaled = information[np.ix_(free, free)] * units * units[:, None] + 1e-10 * np.eye(len(free))
    step[free] = units * np.linalg.solve(scaled, units * scores[free])
    return step


def _sums(
    family: Conditional, rows: Partitions[Observed], shifts: Floats
) -> tuple[float, Floats, Matrix, Matrix]:
    """The log-likelihood, scores, information, and each spread's greatest η and minus its least."""
    size, linked = len(shifts), family.linked
    watched = [k for k, each in enumerate(family.distribution.parameters) if each.power]

    def of_piece(piece: Observed) -> tuple[float, Floats, Matrix, Matrix]:
        value, scores, information = 0.0, np.zeros(size), np.zeros((size, size))
        ends = np.full((size, 2), -np.inf)
        for k in watched:
            scores[k] = np.broadcast_to(family.reml_score(k, piece.y), len(piece.eta)).sum()
            value += scores[k] * shifts[k]
        for y, etas, prior in family.in_chunks(piece):
            etas = [eta + shift for eta, shift in zip(etas, shifts, strict=True)]
            log_likelihood, own, products = linked.expansion(y, etas, prior)
            value += log_likelihood
            with np.errstate(all="ignore"):
                scores += [each.sum() for each in own]
                for (j, k), each in products.items():
                    information[j, k] = information[k, j] = information[j, k] + each.sum()
            for k in watched if len(y) else ():
                ends[k] = np.maximum(ends[k], [np.max(etas[k]), -np.min(etas[k])])
        return value, scores, information, ends

    value, scores, information, ends = rows.total(
        of_piece, lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2], np.maximum(a[3], b[3]))
    )
    laplace_scores = np.array([family.laplace_scores.get(k, 0.0) for k in range(size)])
    return value + laplace_scores @ shifts, scores + laplace_scores, information, ends


def _check_spread(family: Conditional, ends: Matrix) -> None:
    """Where the mean fits some rows exactly, the likelihood has no maximum."""
    for k, each in enumerate(family.distribution.parameters):
        if not each.power:
            continue
        # How far the least log standard deviation lies below the response's, and the greatest.
        tightest = ends[k, 0] if each.power > 0 else -ends[k, 1]
        fall = each.power * (tightest - family.moment_levels[k]) / 2
        is_uneven = abs(each.power) * ends[k].sum() / 2 > defaults.COLLAPSED_SPREAD
        if fall > defaults.COLLAPSED_SPREAD * (1 if is_uneven else 2):
            remedy = "Leave those rows out, or give scale= a simpler formula."
            raise DataError(
                "The spread collapses to zero: in some rows the response is fitted exactly, as "
                "when it is constant over a range or a group, or else a wild outlier dwarfs them. "
                + (remedy if k in family.modelled else "The gaussian family can fit such data.")
            )
