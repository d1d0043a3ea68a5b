"""The table of curves that a file may hold, under names that do not change with the code.

Compiled loops check no bounds, so each record states all that keeps its indices in range.
"""

from __future__ import annotations

import math

import numpy as np

from gamkit.archive.fields import (
    COUNT,
    FINITE,
    FLAG,
    POSITIVE,
    Array,
    Many,
    Maybe,
    Number,
    OneOf,
    Plain,
    Record,
    increasing,
    not_negative,
    ordered,
    positive,
)
from gamkit.smoothers.basis.surface import Surface
from gamkit.smoothers.classical.boundary import BOUNDARIES, Estimator
from gamkit.smoothers.classical.estimators import KernelCurve
from gamkit.smoothers.classical.running import Neighborhoods, RunningCurve
from gamkit.smoothers.classical.windows import Cells, Points
from gamkit.smoothers.curves import Piecewise, Trend, Trended
from gamkit.smoothers.local import neighbourhoods, space
from gamkit.smoothers.local.curves import LatticeCurve, LocalCurve, TabulatedCurve
from gamkit.smoothers.local.fit import LocalFit, Sites
from gamkit.smoothers.local.kernels import KERNELS
from gamkit.smoothers.local.lattice import Lattice
from gamkit.smoothers.random_effect import LevelEffects

_MOST_TABULATED = 2**26
"""Cells times curves, in a table that is built on first use."""

_KERNEL = Plain(str, KERNELS)
_PERIOD = Maybe(POSITIVE)
_RESPONSE = Array("nodes", "curves?")

# Local polynomials


def _sites_agree(sites: Sites) -> bool:
    is_line = sites.points.ndim == 1
    width = 1 if is_line else sites.points.shape[1]
    is_sorted = ordered(sites.points).all() if is_line else sites.period is None
    return bool(is_sorted and len(sites.units) == width and sites.node.max() < sites.n_nodes)


def _rows_agree(rows: space.RowsInSpace) -> bool:
    is_surface = rows.points.shape[1] <= 3
    return is_surface and (rows.cells is None or rows.cells.shape == rows.points.shape)


def _local_agrees(curve: LocalCurve) -> bool:
    return len(curve.response) == curve.fit.sites.n_nodes


def _table_agrees(curve: TabulatedCurve) -> bool:
    size = len(curve.breaks) * curve.response[0].size
    return _local_agrees(curve) and len(curve.breaks) > 1 and size <= _MOST_TABULATED


def _lattice_agrees(curve: LatticeCurve) -> bool:
    return _local_agrees(curve) and len(curve.values) == math.prod(map(len, curve.lattice.axes))


_RUN = Record(neighbourhoods.NearestRun, left=Array("runs"), right=Array("runs"), sampled=FLAG)
_IN_SPACE = Record(
    space.NearestInSpace,
    rows=Record(
        space.RowsInSpace,
        _rows_agree,
        points=Array("nodes", "predictors"),
        counts=Array("nodes", valid=positive),
        cells=Maybe(Array("nodes", "predictors", valid=not_negative)),
        units=Array("predictors", valid=positive),
    ),
    count=COUNT,
)
_NEAREST = OneOf("a neighbourhood of your own", {"nearest": _RUN, "nearest_in_space": _IN_SPACE})
RADIUS = OneOf(
    _NEAREST.otherwise,
    _NEAREST.records
    | {
        "bandwidth": Record(neighbourhoods.Bandwidth, value=POSITIVE),
        "widened": Record(
            neighbourhoods.Widened,
            points=Array("points", valid=increasing),
            widths=Array("points", valid=positive),
        ),
        "stretched": Record(neighbourhoods.Stretched, radius=_NEAREST, factor=POSITIVE),
        "between": Record(
            neighbourhoods.Between,
            inner=_NEAREST,
            outer=_NEAREST,
            share=Number(lambda share: 0 <= share <= 1),
        ),
    },
)
_LOCAL_FIT = Record(
    LocalFit,
    sites=Record(
        Sites,
        _sites_agree,
        points=Array("sites", "predictors?"),
        weights=Array("sites", valid=positive),
        node=Array("sites", dtype="<i8", valid=not_negative),
        n_nodes=COUNT,
        units=Array("units", valid=positive),
        period=_PERIOD,
    ),
    radius=RADIUS,
    kernel=_KERNEL,
    degree=Plain(int, range(4)),
)

# Classical kernel estimators


def _estimator_agrees(estimator: Estimator) -> bool:
    design, (at, widths) = estimator.design, estimator.bandwidths
    if not (len(at) == len(widths) and ordered(at).all() and (widths > 0).all()):
        return False
    if design.period is None:
        return estimator.low < estimator.high
    # A window is summed once for each turn of the period that it covers.
    extent = np.abs([*design.positions[[0, -1]], estimator.low, estimator.high, widths.max()]).max()
    return bool(extent <= 3 * design.period)


_ESTIMATOR = Record(
    Estimator,
    _estimator_agrees,
    design=OneOf(
        "a kernel design of your own",
        {
            "points": Record(
                Points,
                positions=Array("points", valid=ordered),
                masses=Array("points", valid=not_negative),
                period=_PERIOD,
            ),
            "cells": Record(
                Cells,
                lambda cells: len(cells.positions) == len(cells.masses) + 1,
                positions=Array("edges", valid=ordered),
                masses=Array("cells", valid=not_negative),
                period=_PERIOD,
            ),
        },
    ),
    ratio=FLAG,
    kernel=_KERNEL,
    order=Plain(int, (2, 4)),
    boundary=Maybe(Plain(str, BOUNDARIES)),
    low=FINITE,
    high=FINITE,
    bandwidths=Many(Array("points")),
)

# Running smoothers


def _neighborhoods_agree(around: Neighborhoods) -> bool:
    before = around.rows_before
    return bool(len(before) == len(around.points) + 1 and before[0] == 0 and before[-1] < 2**52)


_NEIGHBORHOODS = Record(
    Neighborhoods,
    _neighborhoods_agree,
    points=Array("points", valid=increasing),
    weights=Array("points", valid=positive),
    rows_before=Array("edges", valid=increasing),
    k=COUNT,
    symmetric=FLAG,
    degree=Plain(int, range(2)),
)

# All curves

_TREND = Record(
    Trend,
    origin=Array("predictors"),
    level=Array("curves?"),
    slopes=Array("predictors", "curves?"),
)

CURVE = OneOf(
    "a smoother of your own",
    {
        "trend": _TREND,
        "piecewise": Record(
            Piecewise,
            breaks=Array("pieces", valid=ordered),
            coefficients=Array("pieces", 4, "curves?"),
            smooth=FLAG,
        ),
        "surface": Record(
            Surface,
            x_breaks=Array("x", valid=ordered),
            z_breaks=Array("z", valid=ordered),
            patches=Array("x", "z", 4, 4, "curves?"),
        ),
        "levels": Record(
            LevelEffects,
            lambda curve: len(curve.values) == len(curve.levels) + 1,
            levels=Array("levels", valid=increasing),
            values=Array("values", "curves?"),
        ),
        "local": Record(LocalCurve, _local_agrees, fit=_LOCAL_FIT, response=_RESPONSE),
        "local_table": Record(
            TabulatedCurve,
            _table_agrees,
            fit=_LOCAL_FIT,
            response=_RESPONSE,
            breaks=Array("breaks", valid=increasing),
        ),
        "local_lattice": Record(
            LatticeCurve,
            _lattice_agrees,
            fit=_LOCAL_FIT,
            response=_RESPONSE,
            lattice=Record(Lattice, axes=Many(Array("vertices", valid=increasing))),
            values=Array("vertices", "curves?"),
        ),
        "kernel": Record(
            KernelCurve,
            lambda curve: len(curve.response) == len(curve.estimator.design.masses),
            estimator=_ESTIMATOR,
            response=_RESPONSE,
        ),
        "running": Record(
            RunningCurve,
            lambda curve: len(curve.response) == len(curve.around.points),
            around=_NEIGHBORHOODS,
            response=_RESPONSE,
        ),
    },
)
CURVE.records["trended"] = Record(Trended, curve=CURVE, trend=_TREND)
