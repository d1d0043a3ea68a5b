"""Time every smoother, family, term and method, as a multiple of a plain spline fit's time.

Times are CPU seconds, so that other work on the machine disturbs them little.
"""

import argparse
import io
import itertools
import signal
import sys
import tempfile
import time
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
from tests.benchmarks.markdown import failure, judged, table
from tests.benchmarks.simulation.fits import PLUG_IN  # noqa: F401 (a formula names it)
from tests.benchmarks.simulation.scenarios import RESPONSES, correlated_normals

PLAIN = "s(x) + s(z)"
FAR_SLOWER = 10
GROUPS = {
    "kind": "smoothers",
    "term": "terms",
    "family": "families and links",
    "option": "options",
    "function": "functions",
    "method": "methods",
}
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": "site"}}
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
    *("s(x, shape='increasing')", "s(x, shape='convex')", "s(x, u, isotropic=True)"),
    *("s(x) + s(u) + ti(x, u)", "s(x) + re(site, slope=u)", "s(x) + s(x, by=site, random=True)"),
    *("s(x) + re(site) + re(person)", "s(x) + ar1(step)"),
]
OTHER_FAMILIES = {
    "beta": "quasibinomial",
    "t": "gaussian",
    "box_cox_normal": "gamma",
    "multinomial": "grade",
    "ordinal": "grade",
    "zero_inflated_poisson": "excess_zeros",
    "zero_inflated_negative_binomial": "excess_zeros",
    "cox": "Surv(gamma, binomial)",
}
"""With the response of each."""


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
    data["grade"] = pd.cut(eta + rng.logistic(size=n), [-np.inf, 0, 1, np.inf])
    data["excess_zeros"] = data["negative_binomial"] * (rng.random(n) < 0.7)
    return pd.DataFrame(data | {"person": rng.integers(n // 100, size=n), "step": np.arange(n)})


def fit(data, terms=PLAIN, family="gaussian", **options):
    response = OTHER_FAMILIES.get(family, "gaussian" if family == "quantile" else family)
    return gamkit.gam(f"{response} ~ {terms}", data, family, **options)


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
    "draws of 1,000 rows": lambda model, data: model.draws(data.head(1000)),
    "average_effect": lambda model, data: model.average_effect("x"),
    "average_prediction": lambda model, data: model.average_prediction(by="g", data=data),
    "effect_table": lambda model, data: model.effect_table(),
    "rating_table": lambda model, data: model.rating_table(),
    "actual_vs_expected": lambda model, data: model.actual_vs_expected("x"),
    "explain": lambda model, data: model.explain(data),
    "importance": lambda model, data: model.importance(),
    "predict_quantiles": lambda model, data: model.predict_quantiles(data),
    "resid_quantile": lambda model, data: model.resid_quantile,
    "to_sql": lambda model, data: model.to_sql(),
    "save and load": _save_and_load,
}
CALLS = {
    "plain": fit,
    **{f"kind {k}": partial(fit, terms=f"s(x, kind='{k}') + s(z, kind='{k}')") for k in KINDS},
    **{f"family {f}": partial(fit, family=f) for f in RESPONSES if f != "gaussian"},
    **{f"family {f}": partial(fit, family=f) for f in OTHER_FAMILIES},
    "family quantile": partial(fit, family="quantile", quantile=0.9),
    "family gaussian with scale": partial(fit, scale="~ s(x)"),
    **{f"family {k}": partial(fit, family="binomial", link=k) for k in ("probit", "cloglog")},
    **{f"term {term}": partial(fit, terms=f"{term} + s(z)") for term in TERMS},
    "option weights": partial(fit, weights="u"),
    "option select": partial(fit, select=True),
    "option HC1": lambda data: fit(data, cov_type="HC1").smooth_table(),
    "option cluster": lambda data: fit(data, **CLUSTERED).smooth_table(),
    "option interactions": partial(fit, terms=f"{PLAIN} + s(u)", interactions="auto"),
    "function smooth": _smooth,
    "function smooth, local likelihood": partial(_smooth, kind="loess", family="binomial"),
    "function stepwise": lambda data: gamkit.stepwise(f"gaussian ~ {PLAIN} + s(u)", data),
    "function GAMRegressor": partial(_estimator, name="GAMRegressor", response="gaussian"),
    "function GAMClassifier": partial(_estimator, name="GAMClassifier", response="binomial"),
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
    "option Polars input": (lambda data: (pl.from_pandas(data),), fit),
}


def _stop(*_):
    raise TimeoutError("over the time limit")


def best_seconds(name, data, limit):
    """The best of up to three runs, or of one that takes over a fifth of a second."""
    set_up, call = WORK[name]
    times = []
    signal.signal(signal.SIGALRM, _stop)
    signal.alarm(limit)
    try:
        while len(times) < 3 and sum(times) < 0.2:
            times.append(timeit.timeit(partial(call, *set_up(data)), "", time.process_time, 1))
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


def every_case(seconds):
    """A row for each case, from `seconds`, which has a column for each data set."""
    ratios = (seconds / seconds.loc["plain"]).map(judged, form=".1f", high=FAR_SLOWER)
    ratios = ratios.where(seconds.notna(), "failed").drop("plain")
    return table(ratios.rename_axis("Work").reset_index().to_dict("records"))


def by_group(seconds):
    """For each group and data set, the median multiple and the cases that are far slower."""
    ratios, rows = (seconds / seconds.loc["plain"]).drop("plain").fillna(np.inf), []
    for group, own in ratios.groupby(lambda name: name.split()[0], sort=False):
        for column, multiples in own.items():
            slow = multiples[multiples > FAR_SLOWER].sort_values(ascending=False)
            listed = (
                f"`{name.split(maxsplit=1)[1]}` {f'{each:.0f}' if each < np.inf else 'failed'}"
                for name, each in slow.items()
            )
            rows.append(
                {
                    "Work": f"{len(own)} {GROUPS[group]}",
                    "Rows": column,
                    "Median": f"{multiples.median():.1f}",
                    f"Over {FAR_SLOWER}": ", ".join(listed),
                }
            )
    return table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--work", nargs="+", default=["*"], help="patterns, such as 'kind *' or '*loess*'")
    add("--rows", nargs="+", type=int, default=[1000, 1_000_000])
    add("--designs", nargs="+", default=["skewed"], choices=DESIGNS)
    add("--timeout", type=int, default=30, help="seconds allowed to each case")
    add("--each", action="store_true", help="print every case, and not only the slow ones")
    options = parser.parse_args()
    plt.switch_backend("agg")

    names = [n for n in WORK if n == "plain" or any(fnmatch(n, p) for p in options.work)]
    seconds, notes = pd.DataFrame(index=names), {}
    small = make_data("sorted", 300)
    for name in names:  # Compiles and imports before anything is timed.
        measure(name, small, options.timeout)
    for n, design in itertools.product(options.rows, options.designs):
        data = make_data(design, n)
        column = f"{n:,} {design}" if len(options.designs) > 1 else f"{n:,}"
        for name in names:
            seconds.loc[name, column], note = measure(name, data, options.timeout)
            print(f"{column}, {name}: {seconds.loc[name, column]:.3g} s", file=sys.stderr)
            if note:
                notes.setdefault(name, f"- {name} ({column}): {note}")
    print((every_case if options.each else by_group)(seconds))
    plain = ", ".join(f"{1000 * each:.0f} ms on {k}" for k, each in seconds.loc["plain"].items())
    print(f"\nMultiples of the time of `{PLAIN}`, which takes {plain} rows.\n")
    print("\n".join(notes.values()))


if __name__ == "__main__":
    main()
