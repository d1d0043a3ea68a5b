"""Random curves in simulation: python -m tests.benchmarks.random_curves --rscript RSCRIPT."""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import gamkit
from tests.benchmarks.caching import cache_path, cached
from tests.benchmarks.markdown import judged, table
from tests.benchmarks.mgcv import fit_mgcv

TERM = "s(x, by=g, random=True)"
GRID = np.linspace(0.05, 0.95, 30)


def population(x):
    return np.sin(2 * np.pi * x) + x


@dataclass(frozen=True)
class Scenario:
    groups: int
    rows: int
    """In a group, on average."""
    deviation: float = 0.5
    family: str = "gaussian"
    fans_out: bool = False

    def data(self, seed):
        rng = np.random.default_rng(seed)
        g = np.repeat(np.arange(self.groups), 1 + rng.poisson(self.rows - 1, self.groups))
        x, orders = rng.uniform(size=len(g)), np.arange(6)
        x[:2] = 0, 1
        effects = self.deviation * rng.normal(size=(self.groups, 6)) / np.maximum(orders, 1) ** 1.5
        own = np.vecdot(effects[g], np.cos(np.pi * np.outer(x, orders)))
        eta = population(x) + own * (2 * x if self.fans_out else 1)
        y = rng.normal(eta, 0.4) if self.family == "gaussian" else rng.binomial(1, expit(eta))
        return pd.DataFrame({"x": x, "g": np.char.add("g", g.astype(str)), "y": y, "eta": eta})


SCENARIOS = {
    "few-groups": Scenario(10, 30),
    "few-rows": Scenario(45, 6),
    "fanning-out": Scenario(20, 15, fans_out=True),
    "binary": Scenario(15, 60, family="binomial"),
    "no-differences": Scenario(20, 10, 0.0),
    "no-differences-many": Scenario(45, 6, 0.0),
}


def replicate(name, seed, rscript, cache):
    scenario = SCENARIOS[name]
    data = scenario.data(seed)
    fit = gamkit.gam(f"y ~ s(x) + {TERM}", data, scenario.family)
    low, high = fit.get_prediction({"x": GRID}, "linear", exclude="random").conf_int().T
    lower, upper = fit.get_prediction(which="linear").conf_int().T
    result = {
        "error": np.mean((fit.predict(which="linear") - data.eta) ** 2),
        "population": np.mean((low < population(GRID)) & (population(GRID) < high)),
        "groups": np.mean((lower < data.eta) & (data.eta < upper)),
        "rejected": fit.smooth_table().loc[TERM, "pvalue"] < 0.05,
        "mgcv": np.nan,
    }

    def peer():
        formula = "y ~ s(x) + s(x, g, bs='fs')"
        link = fit_mgcv(rscript, formula, scenario.family, data, data, "bam", discrete=True)["link"]
        return {"mgcv": np.mean((link - data.eta) ** 2)}

    return result | (cached(cache_path(cache, name, data), peer) if rscript else {})


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--rscript")
    parser.add_argument("--cache", default="build/random_curves")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    options, rows = parser.parse_args(), []
    for name in options.names:
        seeds = range(options.seed, options.seed + options.replicates)
        mean = pd.DataFrame(
            replicate(name, s, options.rscript, options.cache) for s in seeds
        ).mean()
        rows.append(
            {
                "Scenario": name,
                "RMSE ÷ mgcv's": judged(np.sqrt(mean["error"] / mean["mgcv"]), ".2f", high=1.05),
                "Population covered": judged(mean["population"], ".1%", 0.92, 0.97),
                "Groups covered": f"{mean['groups']:.1%}",
                "Rejected": f"{mean['rejected']:.1%}",
            }
        )
    print(table(rows))


if __name__ == "__main__":
    main()
