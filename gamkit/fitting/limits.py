"""The stated limits on smooth terms, checked before their blocks are allocated."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from gamkit import defaults
from gamkit.errors import LimitError
from gamkit.fitting.problem import Problem
from gamkit.grid.grids import Axis, ProductGrid
from gamkit.smoothers.layout import Layout
from gamkit.terms.base import TermSpec
from gamkit.terms.smooth import Component

MAX_CURVES = 20_000
"""In the whole model, where `by=` makes one for each level."""

MAX_JOINT_CURVES = 2_000
"""Of those, the ones whose levels are not eliminated one by one."""

MAX_BY_NODES = 5_000_000
"""Levels × nodes."""

MAX_BORDER = 5_000_000
"""The curves that are eliminated, times the columns that belong to no one level."""

_CURVES_IN_A_SURFACE = 10
_BY_NODES_TO_REFINE_TO = 50_000
_FIRST_NODES, _FEWEST_FOR_A_LEVEL = 4_000, 48
"""Many levels start by sharing the first number of nodes, but each has at least the second."""

_REMEDY = "Give a factor with many levels s(x) + s(x, by=g, random=True)."


def within_limits(specs: Sequence[TermSpec], layouts: Sequence[Layout]) -> list[Layout]:
    """Refuse terms that are too large, and keep the others from being refined until they are."""
    n_curves = sum(spec.n_curves for spec in specs)
    if n_curves > MAX_CURVES:
        raise LimitError(
            f"The smooth terms have {n_curves:,} curves, counting each by= level, and the limit is "
            f"{MAX_CURVES:,}. {_REMEDY}"
        )
    return [
        _limited(spec, layout) if spec.n_curves > 1 else layout
        for spec, layout in zip(specs, layouts, strict=True)
    ]


def check_border(problem: Problem, eliminated: Collection[Component]) -> None:
    """Refuse a model that has too much beside the curves that are `eliminated` level by level."""
    joint = problem.cells.keys() - eliminated
    n_joint = sum(_CURVES_IN_A_SURFACE if part.nodes.n_predictors > 1 else 1 for part in joint)
    if n_joint > MAX_JOINT_CURVES:
        raise LimitError(
            f"{n_joint:,} curves would have to be solved for together, counting a surface as "
            f"{_CURVES_IN_A_SURFACE}, and the limit is "
            f"{MAX_JOINT_CURVES:,}. Levels are solved for one by one only for one by= factor, and "
            f"not in a Cox model or beside noise or a large random term. {_REMEDY}"
        )
    if eliminated and problem.levels is not None:
        parametric = problem.levels[: problem.smooth_slices[0].start]
        width = int((parametric < 0).sum()) + sum(t.size for t in problem.random_terms.values())
        width += min(n_joint * defaults.FEWEST_COLUMNS, defaults.MOST_COLUMNS) + 2 * n_joint
        if len(eliminated) * width > MAX_BORDER:
            raise LimitError(
                f"There are {len(eliminated):,} curves by level beside about {width:,} other "
                f"columns, and their product is limited to {MAX_BORDER:,}. {_REMEDY}"
            )


def _limited(spec: TermSpec, layout: Layout) -> Layout:
    resolution, usual = layout.resolution, len(layout.grid.points)
    first = max(_FIRST_NODES // spec.n_curves, _FEWEST_FOR_A_LEVEL, 10 * (spec.smoother.df or 0))
    if resolution.placement == "grid" and spec.n_predictors == 1 and first < usual:
        layout = replace(layout, grid=ProductGrid((Axis.over(layout.histograms[0], round(first)),)))
    n_nodes = len(layout.grid.points)
    if spec.n_curves * n_nodes > MAX_BY_NODES:
        cheaper = "" if resolution.placement == "grid" else "a spline or loess without exact=True, "
        raise LimitError(
            f"{spec.label} has {spec.n_curves:,} levels on {n_nodes:,} nodes, and levels × nodes "
            f"is limited to {MAX_BY_NODES:,}. Use {cheaper}fewer levels, or random=True."
        )
    # Few levels have dense columns, each of which spans every level's nodes.
    room = max(_BY_NODES_TO_REFINE_TO, MAX_BY_NODES // spec.n_curves, usual * spec.n_curves)
    most = min(resolution.most, min(room, MAX_BY_NODES) // spec.n_curves)
    return replace(layout, resolution=replace(resolution, most=most))
