"""gamkit's figures on each replicate, through the public interface only."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

import gamkit
from tests.benchmarks.markdown import failure
from tests.benchmarks.simulation.scenarios import CHECKED_ROWS


@dataclass(frozen=True)
class PlugInCurve:
    spline: BSpline
    df: float

    def __call__(self, x):
        return self.spline(x)


class PlugIn:
    """A user's own smoother: B-splines on quantile knots, with a light fixed difference penalty."""

    def fit(self, x, y, weights):
        knots = np.pad(np.unique(np.quantile(x, np.linspace(0, 1, 19))), 3, mode="edge")
        basis = BSpline.design_matrix(x, knots, 3).toarray()
        gram = basis.T @ (weights[:, None] * basis)
        # Divided differences at the basis functions' centres leave a line unpenalised.
        centres = np.convolve(knots[1:-1], np.ones(3) / 3, "valid")
        slopes = np.diff(np.eye(len(gram)), axis=0) / np.diff(centres)[:, None]
        bends = np.diff(slopes, axis=0)
        bends /= np.linalg.norm(bends, axis=1, keepdims=True)
        inverse = np.linalg.inv(gram + 2.0 * bends.T @ bends)
        spline = BSpline(knots, inverse @ (basis.T @ (weights * y)), 3)
        return PlugInCurve(spline, np.trace(inverse @ gram) - 1)


PLUG_IN = PlugIn()
# The template for each predictor in turn.
KINDS = {
    "spline": ["s({})"],
    "loess": ["lo({})"],
    "mixture": ["lo({})", "s({})", "s({}, kind='kernel')", "s({}, kind='pspline')"],
    "plug-in": ["s({}, kind=PLUG_IN)"],
}


def kinds_of(scenario):
    return ("spline",) if scenario.study in ("terms", "select") else tuple(KINDS)


def _fit(scenario, kind, data):
    terms = scenario.terms
    if not isinstance(terms, str):
        forms = KINDS[kind]
        terms = " + ".join(forms[j % len(forms)].format(x) for j, x in enumerate(terms))
    formula = f"y ~ z + {terms}" if scenario.study == "concurvity" else f"y ~ {terms}"
    select = scenario.study == "select"
    return gamkit.gam(formula, data, scenario.family, link=scenario.link, select=select, n_jobs=1)


def _inside(values, lower, upper):
    # A band of no width, round a term shrunk to nothing, covers a truth of zero up to rounding.
    values = np.asarray(values)
    return (np.asarray(lower) - 1e-12 <= values) & (values <= np.asarray(upper) + 1e-12)


def _by_term(scenario, figure, values):
    return {f"{figure}:{x}": value for x, value in zip(scenario.terms, values, strict=True)}


def _tests(scenario, fit, data):
    smooths = fit.smooth_table()
    no_effect = _by_term(scenario, "pvalue", smooths["pvalue"])
    return no_effect | _by_term(scenario, "pvalue_nonlinear", smooths["pvalue_nonlinear"])


def _curves(scenario, fit, data):
    figures = _tests(scenario, fit, data)
    figures["error"] = np.sqrt(np.mean((fit.predict(which="linear") - data["eta"]) ** 2))
    checked = data.head(CHECKED_ROWS)
    for x in scenario.terms:
        rows = checked.sort_values(x)
        truth = rows[f"f_{x}"] - data[f"f_{x}"].mean()
        band = fit.partial_effect(x, at=rows[x].to_numpy())
        figures[f"coverage:{x}"] = _inside(truth, band["lower"], band["upper"]).mean()
        band = fit.partial_effect(x, at=rows[x].to_numpy(), simultaneous=True)
        figures[f"simultaneous:{x}"] = float(_inside(truth, band["lower"], band["upper"]).all())
    if scenario.family == "gaussian":
        frame = fit.get_prediction(checked).summary_frame()
        inside = _inside(checked["y_new"], frame["obs_ci_lower"], frame["obs_ci_upper"])
        figures["prediction"] = inside.mean()
    return figures


def _coefficient(scenario, fit, data):
    return {"estimate": fit.params["z"], "se": fit.bse["z"]}


def _link_coverage(scenario, fit, data):
    checked = data.head(CHECKED_ROWS)
    frame = fit.get_prediction(checked, which="linear").summary_frame()
    inside = _inside(checked["eta"], frame["mean_ci_lower"], frame["mean_ci_upper"])
    return {"coverage": inside.mean()}


def _edf(scenario, fit, data):
    return _by_term(scenario, "edf", fit.edf)


MEASURES = {
    "main": _curves,
    "power": _tests,
    "concurvity": _coefficient,
    "terms": _link_coverage,
    "select": _edf,
}


def _replicate(scenario, kind, replicate):
    data = scenario.draw(replicate)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            figures = MEASURES[scenario.study](scenario, _fit(scenario, kind, data), data)
        except Exception as error:
            return {"trouble": failure(error), "failed": True}
    trouble = failure(caught[0].message) if caught else None
    return figures | {"trouble": trouble, "failed": False}


def gamkit_figures(scenario, kind, replicates, mapper=map):
    """A row per replicate. ``trouble`` holds its error, or else its first warning."""
    return pd.DataFrame(mapper(partial(_replicate, scenario, kind), range(replicates)))
