"""Cox and quantile models beside R's: python -m tests.benchmarks.survival STUDY."""

import argparse
import json
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import gamkit
from tests.benchmarks.markdown import judged, table
from tests.benchmarks.survival import scenarios
from tests.benchmarks.survival.peers import peer_errors, run_peer
from tests.benchmarks.survival.scenarios import TERMS
from tests.reference import survival_models as models

COVERAGE, SIZE = (0.92, 0.97), (0.03, 0.08)


def _centred_error(data, eta):
    return np.var(eta - data["eta"])


def _error(data, eta):
    return np.mean((eta - data["eta"]) ** 2)


def _inference(fit, data):
    band, tests = fit.partial_effect("s(x1)", at=data["x1"].to_numpy()), fit.smooth_table()
    low, high = fit.conf_int().loc["z"]
    return {
        "Curve's band": (data["curve"] - data["curve"].mean())
        .between(band.lower, band.upper)
        .mean(),
        "Coefficient's limits": low < scenarios.COEFFICIENT < high,
        "Test of no effect": tests.loc["s(x3)", "pvalue"] < 0.05,
        "Test of a line": tests.loc["s(x2)", "pvalue_nonlinear"] < 0.05,
    }


def _measure_cox(data):
    fit = gamkit.gam(f"Surv(time, died) ~ {TERMS}", data, "cox")
    times = data["time"][data["died"] == 1].quantile([0.25, 0.5, 0.75], "lower").to_numpy()
    curves = fit.survival(data[:30], times)
    truth = np.exp(-np.outer(np.exp(data["eta"][:30]), scenarios.cumulative_hazard(times))).ravel()
    return _inference(fit, data) | {
        "error": _centred_error(data, fit.predict(which="linear")),
        "Survival's band": ((curves.lower < truth) & (truth < curves.upper)).mean(),
        "Test of proportionality": fit.proportional_hazards_test()["pvalue"]["all terms"] < 0.05,
    }


def _measure_quantile(data, quantile):
    fit = gamkit.gam(f"y ~ {TERMS}", data, "quantile", quantile=quantile)
    found = fit.get_prediction()
    return _inference(fit, data) | {
        "error": _error(data, found.predicted_mean),
        "Prediction's band": data["eta"].between(*found.conf_int().T).mean(),
    }


def _row(name, measures, peers):
    """Errors are compared on the first replicates, which are all that the peers fit."""
    row = {"Scenario": name, "RMSE": f"{measures['error'].mean() ** 0.5:.3f}"}
    for peer, (errors, most) in peers.items():
        if errors:
            ratio = (measures["error"][: len(errors)].sum() / sum(errors)) ** 0.5
            row[f"Over {peer}'s"] = judged(ratio, ".2f", high=most)
    for column, mean in measures.drop(columns="error").mean().items():
        row[column] = judged(mean, ".1%", *(SIZE if column.startswith("Test") else COVERAGE))
    return row


def _draws(options, make, cases):
    for number, (name, case) in enumerate(cases.items()):
        rng = np.random.default_rng([options.seed, number])
        yield name, case, [make(rng, *case) for _ in range(options.replicates)]


def cox(options):
    for name, _, frames in _draws(options, scenarios.cohort, scenarios.COHORTS):
        theirs = peer_errors(options, "cox.ph", TERMS, frames[: options.peers], _centred_error)
        yield _row(name, pd.DataFrame(map(_measure_cox, frames)), {"cox.ph": (theirs, 1.05)})


def quantile(options):
    for name, case, frames in _draws(options, scenarios.response, scenarios.RESPONSES):
        peer = "qgam_with_variance" if "spread" in name else "qgam"
        theirs = peer_errors(options, peer, TERMS, frames[: options.peers], _error, case[-1])
        ours = pd.DataFrame(_measure_quantile(data, case[-1]) for data in frames)
        yield _row(name, ours, {"qgam": (theirs, 1.15)})


def _gap(eta, peer):
    return np.sqrt(np.mean(((np.asarray(eta) - peer["eta"]) / peer["se"]) ** 2))


def _held_out_loss(quantile, data, eta):
    residuals = (data["y"] - eta)[data["held_out"] == 1]
    return np.sum(residuals * (quantile - (residuals < 0)))


def real(options):
    """Gaps from qgam in its standard errors, and the check loss on each half from the other."""
    reference = json.loads(models.R_FITS.read_text())["qgam"]
    for name, model in models.QGAM.items():
        response, terms = model.formula.split(" ~ ")
        data = models.load(name).rename(columns={response: "y"})
        half = np.random.default_rng(options.seed).permutation(len(data)) % 2
        halves = [data.assign(held_out=each) for each in (half, 1 - half)]
        whole, *parts = (
            gamkit.gam(f"y ~ {terms}", rows, "quantile", quantile=models.QUANTILES)
            for rows in (data, *(each[each["held_out"] == 0] for each in halves))
        )
        with warnings.catch_warnings(action="ignore", category=gamkit.ExtrapolationWarning):
            predicted = [part.predict(data) for part in parts]
        for level, forms in zip(models.QUANTILES, reference[name], strict=True):
            gap = _gap(whole.predict()[level][models.compared_rows(data)], forms["with_variance"])
            row = {"Data": name, "Quantile": level, "Gap": judged(gap, ".2f", high=0.7)}
            row["Plain qgam's gap"] = f"{_gap(forms['plain']['eta'], forms['with_variance']):.2f}"
            loss = partial(_held_out_loss, level)
            ours = sum(loss(each, eta[level]) for each, eta in zip(halves, predicted, strict=True))
            frames = [each.assign(level=level) for each in halves]
            if theirs := peer_errors(options, "qgam_with_variance", terms, frames, loss, level):
                row["Held-out loss over qgam's"] = f"{ours / sum(theirs):.3f}"
            yield row


def _five_curves(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((rows, 5)), columns=[f"x{k}" for k in range(5)])
    curves = [*scenarios.CURVES.values(), lambda x: x, lambda x: 0 * x]
    eta = sum(curve(data[name]) for curve, name in zip(curves, data, strict=True))
    failure, end = rng.exponential(np.exp(-eta)), rng.exponential(1, rows)
    data["time"], data["died"] = np.minimum(failure, end), 1 * (failure < end)
    return data.assign(y=eta + rng.normal(size=rows), above=1 * (eta + rng.logistic(size=rows) > 1))


def speed(options):
    """CPU seconds on one thread, for a fit and its summary: the least of three."""
    terms = " + ".join(f"s(x{k})" for k in range(5))
    models = {
        "binomial": ("above", {}, ()),
        "cox": ("Surv(time, died)", {}, ("coxph", "cox.ph")),
        "quantile": ("y", {"quantile": 0.9}, ("qgam",)),
    }
    for rows in options.rows:
        data, seconds = _five_curves(rows), {}
        for family, (left, extra, peers) in models.items():
            times = []
            for _ in range(3):
                start = time.process_time()
                gamkit.gam(f"{left} ~ {terms}", data, family, n_jobs=1, **extra).summary()
                times.append(time.process_time() - start)
            own = seconds[family] = min(times)
            row = {"Rows": f"{rows:,}", "Family": family, "Seconds": f"{own:.2f}"}
            row["Over binomial"] = f"{own / seconds['binomial']:.1f}"
            for peer in peers if options.rscript and rows <= 20_000 else ():
                theirs = run_peer(options.rscript, peer, terms, [data], 0.9)[0]["seconds"]
                row[peer] = f"{theirs:.1f} s, {judged(theirs / own, '.0f', low=20)} times"
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["cox", "quantile", "real", "speed"])
    parser.add_argument("--rscript", help="an Rscript that has mgcv, survival and qgam")
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--peers", type=int, default=20, help="the replicates that R fits too")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs="+", default=[20_000, 1_000_000])
    parser.add_argument("--cache", default="build/survival")
    options = parser.parse_args()
    print(table(list(globals()[options.study](options))))


if __name__ == "__main__":
    main()
