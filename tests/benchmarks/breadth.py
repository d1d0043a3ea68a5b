"""Time every smoother, family, term and method, as a multiple of a plain spline fit's time."""

import argparse
import io
import signal
import sys
import tempfile
import timeit
import warnings
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
from scipy import special

import gamkit
from tests.benchmarks.markdown import MISS, failure, judged, table
from tests.benchmarks.simulation.fits import PLUG_IN  # noqa: F401 (a formula names it)
from tests.benchmarks.simulation.scenarios import RESPONSES, correlated_normals

PLAIN = "s(x) + s(z)"
FAR_SLOWER = 10
PROPORTIONS = ("binomial", "quasibinomial")
# Each design's correlation, and the map from standard normals to predictors.
DESIGNS = {
    "skewed": (0.3, lambda z: np.exp(1.5 * z)),
    "tied": (0.3, lambda z: np.round(4 * z)),
    "sorted": (0.3, lambda z: z[:, np.argsort(z[0])]),
    "correlated": (0.98, lambda z: z),
}
KINDS = [
    *("loess", "kernel", "nadaraya_watson", "gasser_muller", "priestley_chao", "bin"),
    *("running_mean", "running_line", "bspline", "natural", "truncated_power", "pspline"),
]
TERMS = [
    *("s(x, 4)", "lo(x, span=0.3)", "lo(x, degree=2)", "lo(x, robust=True)", "s(x, kind=PLUG_IN)"),
    *("bs(x, df=8)", "ns(x, df=8)", "poly(x, 3)", "s(x) + g", "s(x) + C(site)", "s(x) + re(site)"),
    *("s(x, by=g)", "s(x, by=u)", "lo(x, by=g)", "s(hour, period=24)", "lo(hour, period=24)"),
    *("s(x, u)", "lo(x, u)", "lo(x, u, hour)", "s(x) + offset(u)"),
    *("s(x, shape='increasing')", "s(x, shape='convex')"),
]


def make_data(design, n):
    """A response for every family, each in a column named after it."""
    rng, (correlation, transform) = np.random.default_rng(n), DESIGNS[design]
    x, z = transform(correlated_normals(rng, n, 2, correlation))
    ranks = pd.DataFrame({"x": x, "z": z}).rank(pct=True)
    eta = (ranks["x"] ** 2 + 0.5 * np.sin(6 * ranks["z"])).to_numpy()
    data = {"x": x, "z": z, "u": rng.uniform(0.5, 1.5, n), "hour": rng.uniform(0, 24, n)}
    data |= {"g": rng.choice(list("abc"), n), "site": rng.integers(50, size=n).astype(str)}
    for family, draw in RESPONSES.items():
        data[family] = draw(rng, special.expit(eta) if family in PROPORTIONS else np.exp(eta))
    return pd.DataFrame(data)


def fit(data, terms=PLAIN, family="gaussian", **options):
    return gamkit.gam(f"{family} ~ {terms}", data, family, **options)


def _draw(figure):
    figure.savefig(io.BytesIO())
    plt.close(figure)


def _save_and_load(model, data):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        gamkit.load(Path(folder, "model"))


def _estimator(data, name, response):
    import gamkit.sklearn

    x = data[["x", "z"]]
    getattr(gamkit.sklearn, name)().fit(x, data[response]).predict(x)


def _smooth(data, **options):
    return gamkit.smooth(data["x"], data["binomial"], **options).fittedvalues


def _as_is(data):
    return (data,)


def _fitted(data):
    return fit(data), data


METHODS = {
    "summary": lambda model, data: str(model.summary()),
    "smooth_table": lambda model, data: model.smooth_table(),
    "residuals and aic": lambda model, data: (model.resid_deviance, model.aic),
    "concurvity": lambda model, data: model.concurvity(),
    "predict": lambda model, data: model.predict(data),
    "predict terms": lambda model, data: model.predict(data, which="terms"),
    "get_prediction": lambda model, data: model.get_prediction(data).summary_frame(),
    "partial_effect": lambda model, data: model.partial_effect("x"),
    "derivative": lambda model, data: model.partial_effect("x", derivative=1),
    "simultaneous band": lambda model, data: model.partial_effect("x", simultaneous=True),
    "plot": lambda model, data: _draw(model.plot()),
    "plot with residuals": lambda model, data: _draw(model.plot(residuals=True)),
    "plot_diagnostics": lambda model, data: _draw(model.plot_diagnostics()),
    "save and load": _save_and_load,
}
CALLS = {
    "plain": fit,
    **{f"kind {k}": partial(fit, terms=f"s(x, kind='{k}') + s(z, kind='{k}')") for k in KINDS},
    **{f"family {f}": partial(fit, family=f) for f in RESPONSES if f != "gaussian"},
    **{f"link {k}": partial(fit, family="binomial", link=k) for k in ("probit", "cloglog")},
    **{f"term {term}": partial(fit, terms=f"{term} + s(z)") for term in TERMS},
    "option weights": partial(fit, weights="u"),
    "option select": partial(fit, select=True),
    "function smooth": _smooth,
    "function smooth, local likelihood": partial(_smooth, kind="loess", family="binomial"),
    "function stepwise": lambda data: gamkit.stepwise(f"gaussian ~ {PLAIN} + s(u)", data),
    "sklearn GAMRegressor": partial(_estimator, name="GAMRegressor", response="gaussian"),
    "sklearn GAMClassifier": partial(_estimator, name="GAMClassifier", response="binomial"),
}
# Each is an untimed set-up and the timed call on its result. A method gets a new fit every time,
# because a fit keeps the inference that it has computed.
WORK = {
    **{name: (_as_is, call) for name, call in CALLS.items()},
    **{f"method {name}": (_fitted, method) for name, method in METHODS.items()},
    "function anova": (
        lambda data: (fit(data, "x + s(z)"), fit(data)),
        lambda *f: gamkit.anova(*f),
    ),
    "input Polars": (lambda data: (pl.from_pandas(data),), fit),
}


def _stop(*_):
    raise TimeoutError("over the time limit")


def best_seconds(name, data, limit):
    """The best of up to three runs, or of one that takes over a second."""
    set_up, call = WORK[name]
    times = []
    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(limit)
    try:
        while len(times) < 3 and sum(times) < 1:
            times.append(timeit.timeit(partial(call, *set_up(data)), number=1))
    finally:
        signal.alarm(0)
    return min(times)


def measure(name, data, limit):
    """Seconds (NaN on failure), and the error or the first warning, if any."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            seconds = best_seconds(name, data, limit)
        except Exception as error:
            return np.nan, failure(error)
    return seconds, failure(caught[0].message) if caught else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--work", nargs="+", default=["*"], help="patterns, such as 'kind *' or '*loess*'")
    add("--rows", nargs="+", type=int, default=[1000, 1_000_000])
    add("--designs", nargs="+", default=list(DESIGNS), choices=DESIGNS)
    add("--timeout", type=int, default=30, help="seconds allowed to each cell")
    options = parser.parse_args()
    plt.switch_backend("agg")

    names = [n for n in WORK if n == "plain" or any(fnmatch(n, p) for p in options.work)]
    rows, notes = {name: {"Work": name} for name in names}, {}
    small = make_data("sorted", 1000)
    for name in names:  # Compiles and imports before anything is timed.
        measure(name, small, options.timeout)
    for n in options.rows:
        for design in options.designs:
            data, column = make_data(design, n), f"{n:,} {design}"
            for name in names:
                seconds, note = measure(name, data, options.timeout)
                print(f"{column}, {name}: {seconds:.3g} s", file=sys.stderr)
                if name == "plain":
                    plain, cell = seconds, f"{1000 * seconds:.3g} ms"
                else:
                    cell = judged(seconds / plain, ".1f", high=FAR_SLOWER)
                rows[name][column] = "failed" if np.isnan(seconds) else cell
                if note:
                    notes.setdefault(name, f"- {name} ({column}): {note}")
    print(table(list(rows.values())))
    print(f"\nMultiples of the time of `{PLAIN}`; {MISS} marks over {FAR_SLOWER}.\n")
    print("\n".join(notes.values()))


if __name__ == "__main__":
    main()
