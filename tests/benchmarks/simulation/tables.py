"""The study's tables. Each function turns one run into that run's row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tests.benchmarks.markdown import MISS, judged, table
from tests.benchmarks.simulation.scenarios import NOISE, REAL, TRUTHS, Scenario

LEVEL = 0.05
ERROR_BOUNDS = {("spline", "mgcv"): 1.0, ("spline", "mgcv-k20"): 1.08, ("loess", "mgcv"): 1.1}


@dataclass(frozen=True)
class Run:
    """One scenario and smoother kind: gamkit's figures and each peer's, by replicate."""

    scenario: Scenario
    kind: str
    figures: pd.DataFrame
    peers: dict[str, pd.DataFrame]

    @property
    def ours(self):
        return self.figures[~self.figures["failed"]]

    def paired(self, peer):
        """gamkit's figures and the peer's, on the replicates that both fitted."""
        return self.ours.align(self.peers[peer], join="inner", axis=0)


def _rejected(pvalues):
    return (pvalues < LEVEL).mean()


def coverage(run):
    means = run.ours.filter(like="coverage:").mean()
    row = {x: judged(means[f"coverage:{x}"], ".1%", 0.93, 0.97) for x in TRUTHS}
    row["All four"] = judged(means.mean(), ".1%", 0.93, 0.97)
    if "mgcv-k20" in run.peers and run.kind == "spline":
        theirs = run.peers["mgcv-k20"].filter(like="coverage:").mean()
        row["mgcv, k=20"] = ", ".join(f"{value:.0%}" for value in theirs)
    return row


def intervals(run):
    row = {x: judged(run.ours[f"simultaneous:{x}"].mean(), ".1%", low=0.92) for x in TRUTHS}
    if "prediction" in run.ours:
        row["Prediction interval"] = judged(run.ours["prediction"].mean(), ".1%", 0.94, 0.96)
    return row


def size(run):
    nulls = {
        "No effect, flat truth": "pvalue:flat",
        "A line, flat truth": "pvalue_nonlinear:flat",
        "A line, linear truth": "pvalue_nonlinear:linear",
    }
    return {name: judged(_rejected(run.ours[p]), ".1%", 0.03, 0.07) for name, p in nulls.items()}


def power(run):
    row = {}
    for x in ("linear", "smooth", "peaked"):
        row[x] = f"{_rejected(run.ours[f'pvalue:{x}']):.1%}"
        if "mgcv" in run.peers:
            ours, theirs = (_rejected(side[f"pvalue:{x}"]) for side in run.paired("mgcv"))
            row[x] = f"{judged(ours, '.1%', low=0.9 * theirs)} ({theirs:.1%})"
    for x in ("smooth", "peaked"):
        row[f"Nonlinearity, {x}"] = f"{_rejected(run.ours[f'pvalue_nonlinear:{x}']):.1%}"
    return row


def concurvity(run):
    def ratio(figures):
        return figures["se"].mean() / figures["estimate"].std()

    row = {"gamkit": judged(ratio(run.ours), ".2f", 0.9, 1.1)}
    return row | {peer: f"{ratio(figures):.2f}" for peer, figures in run.peers.items()}


def error(run):
    row = {"Error": f"{np.exp(np.log(run.ours['error']).mean()):.4f}"}
    for peer in run.peers:
        ours, theirs = run.paired(peer)
        ratios = ours["error"] / theirs["error"]
        bound = ERROR_BOUNDS.get((run.kind, peer), np.inf)
        mean = judged(np.exp(np.log(ratios).mean()), ".3f", high=bound)
        row[f"÷ {peer} (replicates)"] = f"{mean} ({len(ratios)})"
        if peer == "mgcv":
            # The plug-in does not choose its smoothness, so its error is not gamkit's doing.
            bound = np.inf if run.kind == "plug-in" else 0.01
            row["Over twice mgcv's"] = judged((ratios > 2).mean(), ".1%", high=bound)
    return row


def term_coverage(run):
    terms = run.scenario.terms
    return {
        "Terms": f"`{terms}`",
        "Coverage": judged(run.ours["coverage"].mean(), ".1%", 0.92, 0.98),
    }


def selection(run):
    def counts(figures):
        edf = figures.filter(like="edf:").to_numpy()
        return (edf[:, :REAL] > 0.5).sum(axis=1).mean(), (edf[:, REAL:] < 0.1).sum(axis=1).mean()

    ours, theirs = run.paired("mgcv-select") if run.peers else (run.ours, None)
    kept, dropped = counts(ours)
    row = {
        f"Kept of {REAL}": judged(kept, ".2f", low=REAL),
        f"Dropped of {NOISE}": f"{dropped:.2f}",
    }
    if theirs is not None:
        their_kept, their_dropped = counts(theirs)
        row[f"Dropped of {NOISE}"] = judged(dropped, ".2f", low=their_dropped)
        row |= {"mgcv kept": f"{their_kept:.2f}", "mgcv dropped": f"{their_dropped:.2f}"}
    return row


TABLES = (
    (coverage, {"main"}, "Coverage of 95% bands across the function, by truth (93 to 97%)"),
    (intervals, {"main"}, "Simultaneous bands (92% or more) and prediction intervals (94 to 96%)"),
    (size, {"main", "power"}, "True null hypotheses rejected at level 0.05 (3 to 7%)"),
    (power, {"power"}, "Power, with mgcv's in brackets (at least 90% of it)"),
    (concurvity, {"concurvity"}, "Under concurvity, reported error ÷ true spread (0.9 to 1.1)"),
    (error, {"main"}, "Link-scale RMSE against the truth, as a geometric mean"),
    (term_coverage, {"terms"}, "Other terms and families: coverage on the link scale (92 to 98%)"),
    (selection, {"select"}, "select=True: terms kept (edf > 0.5) and dropped (edf < 0.1)"),
)


def _label(run):
    return {"Scenario": run.scenario.name, "Kind": run.kind, "Replicates": len(run.ours)}


def _trouble(run):
    trouble, failed = run.figures["trouble"].dropna(), run.figures["failed"].sum()
    first = f"replicate {trouble.index[0]}: {trouble.iloc[0]}"
    return _label(run) | {"Failed": failed, "Warned": len(trouble) - failed, "First": first}


def report(runs):
    sections = {
        title: [_label(r) | row(r) for r in runs if r.scenario.study in studies and len(r.ours)]
        for row, studies, title in TABLES
    }
    sections["Errors and warnings"] = [_trouble(r) for r in runs if r.figures["trouble"].count()]
    text = [f"### {title}\n\n{table(rows)}" for title, rows in sections.items() if rows]
    return "\n\n".join([*text, f"{MISS} marks a figure outside its bounds."])
