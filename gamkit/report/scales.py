"""Shared vertical limits for panels, which one very wide band must not stretch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gamkit.inference.effects import SmoothEffect
from gamkit.report.panels import Panel

Limits = tuple[float, float]
_WIDE = 5
"""A band is an outlier where it is this many times the usual width."""
_NO_EDF = 0.05
_SLACK, _SHARED_SLACK = 0.5, 0.05
"""The room for outlying bands, as a share of the rest. One sparse tail must not flatten every
panel."""


def shared_limits(panels: Sequence[Panel]) -> list[Limits | None]:
    """The common limits for each panel; `None` for one that overflows them or is an outlier."""
    spans = np.array([np.ptp(_core(panel)) for panel in panels])
    # A term that is shrunk to nothing is no measure of the others.
    is_measure = np.array([not _has_vanished(panel) for panel in panels])
    others = [spans[is_measure & (np.arange(len(panels)) != k)] for k in range(len(panels))]
    usual = [
        not len(rest) or _usual_width(panel) <= 2 * _WIDE * np.median(rest)
        for panel, rest in zip(panels, others, strict=True)
    ]
    if not any(usual):
        return [None] * len(panels)
    low, high = _limits([panel for panel, keep in zip(panels, usual, strict=True) if keep])
    # A level that is out of range is marked at the edge, but a curve would just vanish.
    fits = [
        keep and (not panel.view.numeric or panel.table["effect"].between(low, high).all())
        for panel, keep in zip(panels, usual, strict=True)
    ]
    sharing = [panel for panel, keep in zip(panels, fits, strict=True) if keep]
    common = _limits(sharing, whole_curves=True) if sharing else None
    return [common if keep else None for keep in fits]


def own_limits(panel: Panel) -> Limits:
    return _limits([panel], whole_curves=True)


def _limits(panels: Sequence[Panel], *, whole_curves: bool = False) -> Limits:
    """Limits that hold all that is drawn, up to a margin beyond the well-determined part."""
    core = [end for panel in panels for end in _core(panel)]
    slack = np.ptp(core) * (_SLACK if len(panels) == 1 else _SHARED_SLACK)
    drawn = [panel.table[column] for panel in panels for column in ("lower", "upper")]
    drawn += [panel.residuals["effect"] for panel in panels if len(panel.residuals)]
    drawn += [panel.noise["effect"] for panel in panels if len(panel.noise)]
    shown = [np.clip(np.concatenate(drawn), min(core) - slack, max(core) + slack)]
    shown += [panel.table["effect"] for panel in panels if whole_curves and panel.view.numeric]
    low, high = (float(end) for end in np.nanquantile(np.concatenate(shown), [0, 1]))
    margin = (high - low) or abs(high) or 1.0
    return low - 0.08 * margin, high + 0.05 * margin


def _has_vanished(panel: Panel) -> bool:
    main = panel.view.main
    return isinstance(main, SmoothEffect) and main.model.smooths[main.position].edf < _NO_EDF


def _usual_width(panel: Panel) -> float:
    widths = (panel.table["upper"] - panel.table["lower"])[panel.table["central"]]
    return float(widths[widths > 0].quantile(0.5, "lower")) if widths.max() > 0 else 0.0


def _core(panel: Panel) -> Limits:
    """The extent of the band where it is of usual width, and of most of the residuals."""
    table = panel.table
    sure = table["upper"] - table["lower"] <= _WIDE * _usual_width(panel)
    ends = [table["lower"][sure].min(), table["upper"][sure].max()]
    if len(panel.residuals):
        ends += [*panel.residuals["effect"].quantile([0.03, 0.97])]
    if len(panel.noise):
        ends += [*panel.noise["effect"].quantile([0.002, 0.998])]
    return float(min(ends)), float(max(ends))
