"""Minimising the criterion by Newton's method within bounds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gamkit import defaults
from gamkit.arrays import Floats, Mask, Matrix
from gamkit.fitting.criterion import Scale, Trial
from gamkit.grid.matrices import is_sparse, stacked_blocks

_MOST_STEPS = 60
_MOST_HALVINGS = 5
_LONGEST_STEP = 3.0
_STRIDING = 0.6
"""Where the criterion levels off exponentially, Newton's step stays near 1 however far there is to
go. So a step above this that repeats is doubled."""


def minimise(
    trial: Trial,
    free: Mask,
    bounds: Matrix,
    scale: Scale,
    tol: float,
    restricted: bool = True,
    share: float = 0.0,
) -> Trial:
    """Move the `free` parameters until what is left to gain is below `tol` or `share`·gain."""
    if trial.absorbed.random and not trial.absorbed.random.pattern.is_complete:
        tol = max(tol, defaults.PROBED_TOLERANCE)
    first = value = trial.value(scale, restricted)
    strides, previous = np.ones(len(free)), np.zeros(len(free))
    for _ in range(_MOST_STEPS):
        gradient, hessian = trial.derivatives(scale, restricted)
        has_room = np.where(
            gradient > 0, trial.parameters > bounds[0], trial.parameters < bounds[1]
        )
        step = _newton_step(gradient, hessian, free & has_room)
        is_blocked = np.where(
            step < 0, trial.parameters <= bounds[0], trial.parameters >= bounds[1]
        )
        if (is_blocked & (step != 0)).any():  # The others' steps counted on these.
            step = _newton_step(gradient, hessian, free & has_room & ~is_blocked)
        # A variance that is leaving zero gains next to nothing at first.
        is_leaving = step[trial.penalties.shape[0] :].min(initial=0) < -_STRIDING
        if -gradient @ step / 2 < max(tol, share * (first - value)) and not is_leaving:
            break
        is_striding = (np.abs(step) > _STRIDING) & (step * previous > _STRIDING**2)
        strides, previous = np.where(is_striding & (np.abs(gradient) < 1), 2 * strides, 1.0), step
        for halvings in range(_MOST_HALVINGS):
            parameters = np.clip(trial.parameters + step * strides * 0.3**halvings, *bounds)
            onward = trial.criterion.at(parameters, trial)
            if onward.value(scale, restricted) < value:
                break
            strides[:] = 1.0
        else:
            break
        trial, value = onward, onward.value(scale, restricted)
    return trial


def minimise_curves(trial: Trial, free: Mask, bounds: Matrix, scale: Scale, tol: float) -> Trial:
    """As `minimise`, with the random terms' parameters held, and so without their derivatives."""
    criterion, count = trial.criterion, trial.penalties.shape[0]
    if not free[:count].any():
        return trial
    held = replace(criterion, random={}, variances=criterion.variances_at(trial.parameters))
    start = Trial(held, trial.parameters[:count], trial.absorbed)
    best = minimise(start, free[:count], bounds[:, :count], scale, tol)
    return criterion.at(np.append(best.parameters, trial.parameters[count:]), trial)


def _newton_step(gradient: Floats, hessian: Any, moving: Mask) -> Floats:
    step, own = np.zeros(len(gradient)), hessian[moving][:, moving]
    if not is_sparse(own):
        step[moving] = _bounded_step(gradient[moving], own)
        return step
    for members, blocks in stacked_blocks(own):
        places = np.flatnonzero(moving)[members]
        step[places] = _bounded_step(gradient[places], blocks)
    return step


def _bounded_step(gradient: Floats, hessian: Matrix) -> Floats:
    """Downhill whatever the curvature's sign, and of bounded length. Problems may be stacked."""
    units = 1 / np.sqrt(np.abs(hessian.diagonal(0, -2, -1)) + 0.1 * np.abs(gradient) + 1e-12)
    values, vectors = np.linalg.eigh(hessian * units[..., None, :] * units[..., None])
    vectors *= units[..., None]
    along = (gradient[..., None, :] @ vectors)[..., 0, :] / np.maximum(np.abs(values), 1e-6)
    longest = _LONGEST_STEP / np.abs(vectors).max(axis=-2, initial=0)
    return np.asarray(-(vectors @ np.clip(along, -longest, longest)[..., None])[..., 0])
