"""Surfaces against mgcv in simulation: python -m tests.benchmarks.surfaces --rscript RSCRIPT."""

import argparse
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import gamkit
from tests.benchmarks.caching import cache_path, cached
from tests.benchmarks.markdown import judged, table
from tests.benchmarks.mgcv import fit_mgcv

INTERACTION = "s(x) + s(z) + ti(x, z)", "s(x) + s(z) + ti(x, z)"
SURFACE = "s(x, z)", "te(x, z, k=8)"
CYCLIC = "s(x, z, period=(1, None))", "te(x, z, bs=c('cc', 'cr'), k=8)"
MAP = "s(x, z, isotropic=True)", "s(x, z, k=60)"


def additive(x, z):
    return np.sin(5 * x) + 2 * (z - 0.3) ** 2


def hills(x, z):
    first = np.exp(-((x - 0.25) ** 2 + (z - 0.3) ** 2) / 0.06)
    return 2 * first + 1.4 * np.exp(-((x - 0.7) ** 2 + (z - 0.75) ** 2) / 0.03)


@dataclass(frozen=True)
class Scenario:
    truth: object
    formulas: tuple[str, str]
    family: str = "gaussian"
    rows: int = 400
    correlation: float = 0.0
    options: dict = field(default_factory=dict)

    def data(self, seed):
        rng = np.random.default_rng(seed)
        covariance = [[1, self.correlation], [self.correlation, 1]]
        x, z = ndtr(rng.multivariate_normal([0, 0], covariance, self.rows)).T
        eta = self.truth(x, z)
        y = {
            "gaussian": lambda: rng.normal(eta, 0.5),
            "binomial": lambda: rng.binomial(1, expit(eta)),
            "gamma": lambda: rng.gamma(4, np.exp(eta) / 4),
            "poisson": lambda: rng.poisson(np.exp(eta)),
        }[self.family]()
        return pd.DataFrame({"x": x, "z": z, "y": y, "eta": eta})


SCENARIOS = {
    "ti-none": Scenario(additive, INTERACTION),
    "ti-none-correlated": Scenario(additive, INTERACTION, correlation=0.7),
    "ti-none-binary": Scenario(additive, INTERACTION, "binomial", 1000),
    "ti-product": Scenario(lambda x, z: additive(x, z) + 2 * x * z, INTERACTION),
    "ti-amplitude": Scenario(lambda x, z: np.sin(6 * x) * (0.5 + z), INTERACTION),
    "ti-hills": Scenario(hills, INTERACTION),
    "ti-ridge": Scenario(lambda x, z: np.sin(4 * (x - z)), INTERACTION, "binomial", 1000),
    "tensor": Scenario(hills, SURFACE),
    "tensor-counts": Scenario(lambda x, z: np.sin(4 * x * z), SURFACE, "poisson"),
    "tensor-gamma": Scenario(lambda x, z: np.sin(3 * x) * z + x, SURFACE, "gamma", 120, 0.5),
    "cyclic": Scenario(
        lambda x, z: np.sin(2 * np.pi * (x + z / 4)) * (1 + z) + z,
        CYCLIC,
        options={"knots": {"x": [0, 1]}},
    ),
    "map": Scenario(hills, MAP),
    "map-presence": Scenario(lambda x, z: 2 * hills(x, z) - 1, MAP, "binomial", 1000),
}


def replicate(name, seed, rscript, cache):
    scenario = SCENARIOS[name]
    data, (ours, theirs) = scenario.data(seed), scenario.formulas
    start = time.process_time()
    fit = gamkit.gam(f"y ~ {ours}", data, scenario.family)
    found = fit.get_prediction(which="linear").summary_frame()
    result = {
        "seconds": time.process_time() - start,
        "error": np.mean((found["mean"] - data.eta) ** 2),
        "coverage": np.mean(np.abs(found["mean"] - data.eta) < 1.96 * found["mean_se"]),
        "rejected": fit.smooth_table()["pvalue"].iloc[-1] < 0.05,
    }

    def peer():
        arguments = f"y ~ {theirs}", scenario.family, data, data
        fit = fit_mgcv(rscript, *arguments, method="REML", **scenario.options)
        misses = fit["link"] - data.eta
        return {
            "mgcv error": np.mean(misses**2),
            "mgcv coverage": np.mean(np.abs(misses) < 1.96 * fit["se"]),
            "mgcv rejected": float(fit["pvalues"][-1] < 0.05),
        }

    return result | (cached(cache_path(cache, name, data), peer) if rscript else {})


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--rscript")
    parser.add_argument("--cache", default="build/surfaces")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    options, rows = parser.parse_args(), []
    for name in options.names:
        seeds = range(options.seed, options.seed + options.replicates)
        runs = pd.DataFrame(replicate(name, s, options.rscript, options.cache) for s in seeds)
        mean = runs.mean().reindex([*runs, "mgcv error", "mgcv coverage", "mgcv rejected"])
        mean = mean[~mean.index.duplicated()]
        rows.append(
            {
                "Scenario": name,
                "RMSE ÷ mgcv's": judged(
                    np.sqrt(mean["error"] / mean["mgcv error"]), ".2f", high=1.05
                ),
                "Coverage (mgcv's)": f"{mean['coverage']:.1%} ({mean['mgcv coverage']:.1%})",
                "Rejected (mgcv's)": f"{mean['rejected']:.1%} ({mean['mgcv rejected']:.1%})",
                "Seconds": f"{runs['seconds'].median():.3f}",
            }
        )
    print(table(rows))


if __name__ == "__main__":
    main()
