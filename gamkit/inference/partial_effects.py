"""A partial effect as a table: reading the user's points, and making the intervals."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gamkit.arrays import Floats
from gamkit.errors import GamError, blaming, require_flag, require_number, unknown
from gamkit.grid.threads import chunks
from gamkit.inference.effects import Effect, Estimate, crossed
from gamkit.inference.prediction import critical_value

_DRAWS = 4000
_POINTS_AT_A_TIME = 4096
_RESULT_COLUMNS = ("effect", "se", "lower", "upper")


def partial_effect_table(
    effect: Effect,
    df: float,
    at: Any = None,
    *,
    derivative: int = 0,
    reference: Any = None,
    exponentiate: bool = False,
    alpha: float = 0.05,
    simultaneous: bool = False,
) -> pd.DataFrame:
    """See `GAMResults.partial_effect`. `df` is that of the t distribution."""
    require_number("derivative", derivative, at_least=0, at_most=3, whole=True, required=True)
    require_flag("exponentiate", exponentiate)
    require_flag("simultaneous", simultaneous)
    multiple = critical_value(alpha, df)
    with blaming(effect.label):
        points = effect.grid() if at is None else _points(effect, at)
        fixed = {} if reference is None else _reference(effect, reference, int(derivative))
        effect.check([np.append(each, fixed.get(k, each[:1])) for k, each in enumerate(points)])
        value, se = _value_and_error(effect, points, fixed, int(derivative))
        margin = multiple * se
        if simultaneous:
            whole = effect.as_a_whole()
            grid = [each[:: 1 + len(each) // _POINTS_AT_A_TIME] for each in whole.grid()]
            curve = contrast(whole, grid, fixed, int(derivative))
            multiple = _simultaneous_multiple(curve, alpha, df, grid[-1], whole.n_level_normals)
            wide = multiple * _value_and_error(whole, points, fixed, int(derivative))[1]
            margin = np.maximum(margin, wide)
    results = [value, se, value - margin, value + margin]
    if exponentiate:
        with np.errstate(over="ignore"):
            results = [np.exp(value), np.exp(value) * se, np.exp(results[2]), np.exp(results[3])]
    columns = {
        each.name + "_" * (each.name in _RESULT_COLUMNS): each.decode(values)
        for each, values in zip(effect.predictors, points, strict=True)
    }
    return pd.DataFrame(columns | dict(zip(_RESULT_COLUMNS, results, strict=True)))


def _value_and_error(
    effect: Effect, points: Sequence[Floats], fixed: Mapping[int, Floats], derivative: int
) -> tuple[Floats, Floats]:
    value, se = np.empty((2, len(points[0])))
    for chunk in chunks(len(value), _POINTS_AT_A_TIME):
        part = contrast(effect, [each[chunk] for each in points], fixed, derivative)
        value[chunk], se[chunk] = part.value, part.se
    return value, se


def contrast(
    effect: Effect, values: Sequence[Floats], fixed: Mapping[int, Floats], derivative: int
) -> Estimate:
    """The effect, less the effect where the `fixed` predictors have their reference values."""
    own = effect.estimate(values, derivative)
    if not fixed:
        return own
    moved = [
        np.full(len(each), fixed[k][0]) if k in fixed else each for k, each in enumerate(values)
    ]
    base = effect.estimate(moved, derivative)
    shared = effect.own_covariance(values, moved, derivative)
    differs = np.any([a != b for a, b in zip(values, moved, strict=True)], axis=0)
    loadings, count = own.loadings - base.loadings, effect.n_level_normals
    if count and len(values) - 1 in fixed:  # The reference level's own normals need new columns.
        elsewhere = own.loadings[:, :count] * (values[-1] != moved[-1])[:, None]
        loadings = np.hstack([elsewhere, loadings[:, count:], loadings[:, :count] - elsewhere])
    return Estimate(
        (own.value - base.value) * differs,
        loadings * differs[:, None],
        np.maximum(own.own_variance + base.own_variance - 2 * shared, 0) * differs,
    )


def _simultaneous_multiple(
    curve: Estimate, alpha: float, df: float, levels: Floats, n_own: int
) -> float:
    """The 1 − alpha quantile of max|error/se| over the curve, by seeded simulation.

    The first `n_own` normal variables are different ones at each of the points' `levels`.
    """
    se = curve.se
    varies = se > 1e-9 * np.nanmax(se)
    if not varies.any():
        return 0.0
    random = np.random.default_rng(0)
    by_level, shared = np.hsplit(curve.loadings[varies] / se[varies, None], [n_own])
    own = np.sqrt(np.broadcast_to(curve.own_variance, se.shape)[varies].clip(0)) / se[varies]
    # Principal components: few of them matter, and they do not depend on the order of the terms.
    if len(shared) < shared.shape[1]:
        shared = np.transpose(np.linalg.qr(shared.T, mode="r"))
    squares, rotation = np.linalg.eigh(shared.T @ shared)
    components = shared @ rotation[:, squares > 1e-6 * squares[-1]][:, ::-1]
    components *= np.where(components[0] < 0, -1, 1)
    errors = components @ random.standard_normal((components.shape[1], _DRAWS))
    for level in np.unique(levels) if n_own else ():
        rows = levels[varies] == level
        errors[rows] += by_level[rows] @ random.standard_normal((n_own, _DRAWS))
    if own.any():
        errors += own[:, None] * random.standard_normal(errors.shape)
    largest = np.abs(errors).max(axis=0)
    if math.isfinite(df):
        largest /= np.sqrt(np.random.default_rng(1).chisquare(df, _DRAWS) / df)
    return float(np.quantile(largest, 1 - alpha))


def _named(effect: Effect, given: Any, *, strict: bool) -> dict[int, Floats]:
    """Encode the entries of a mapping or frame that name the term's predictors."""
    positions = {each.name: k for k, each in enumerate(effect.predictors)}
    names = list(given.keys())
    for name in names if strict or not positions.keys() & names else ():
        if name not in positions:
            raise GamError(unknown("predictor", name, positions))
    return {k: effect.predictors[k].encode(given[n]) for n, k in positions.items() if n in names}


def _points(effect: Effect, at: Any) -> list[Floats]:
    """Factors that `at` leaves out run through their levels."""
    predictors = effect.predictors or effect.grid()
    numeric = [k for k, each in enumerate(effect.predictors) if each.levels is None] or [0]
    if isinstance(at, Mapping | pd.DataFrame):
        given = _named(effect, at, strict=isinstance(at, Mapping))
    elif len(numeric) == 1:
        given = {numeric[0]: effect.predictors[numeric[0]].encode(at)}
    else:
        table = np.atleast_2d(np.asarray(at, dtype=object))
        if table.shape[1:] != (len(numeric),):
            raise GamError(f"at needs a column for each of the {len(numeric)} predictors.")
        given = {
            k: effect.predictors[k].encode(list(c)) for k, c in zip(numeric, table.T, strict=True)
        }
    lengths = {len(values) for values in given.values()} - {1}
    if len(lengths) > 1 or not given:
        raise GamError("at needs the same number of values for each predictor.")
    rest = [k for k in range(len(predictors)) if k not in given]
    if absent := [effect.predictors[k].name for k in rest if effect.predictors[k].levels is None]:
        raise GamError(f"at needs values of {', '.join(absent)} too.")
    count = max(lengths, default=1)
    levels = [np.arange(float(len(effect.predictors[k].levels or ()))) for k in rest]
    rows, *others = crossed([np.arange(count), *levels])
    points = {k: np.broadcast_to(values, count)[rows] for k, values in given.items()}
    points.update(zip(rest, others, strict=True))
    return [points[k] for k in range(len(predictors))]


def _reference(effect: Effect, reference: Any, derivative: int) -> dict[int, Floats]:
    """The predictors that the reference fixes; the others keep each point's own value."""
    if isinstance(reference, Mapping):
        fixed = _named(effect, reference, strict=True)
    else:
        several = isinstance(reference, tuple | list | np.ndarray) and len(effect.predictors) > 1
        values = list(reference) if several else [reference]
        order = sorted(enumerate(effect.predictors), key=lambda each: each[1].levels is not None)
        if not sum(each.levels is None for _, each in order) <= len(values) <= len(order):
            raise GamError("reference needs one value for each predictor, or a dict by name.")
        fixed = {k: each.encode(value) for (k, each), value in zip(order, values, strict=False)}
    if any(len(values) != 1 for values in fixed.values()):
        raise GamError("reference must be a single point.")
    if derivative and any(effect.predictors[k].levels is None for k in fixed):
        raise GamError("A derivative does not depend on a reference point. Give only one of them.")
    return fixed
