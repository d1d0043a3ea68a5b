"""How often `anova` rejects a true null at level 0.05: python -m tests.benchmarks.anova_size."""

import sys
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

from gamkit import anova, gam
from gamkit.inference.quadratic_forms import chi_square_tail

PAIRS = [
    ("s(x)", "s(x) + s(z)"),
    ("s(x) + z", "s(x) + s(z)"),
    ("s(x)", "s(x) + z"),
    ("s(x)", "s(x) + s(z) + s(u)"),
    ("s(x) + z", "s(x) + s(z) + s(u)"),
    ("lo(x)", "lo(x) + lo(z) + lo(u)"),
]


def replicate(seed, family, n=300):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    data = {"x": x, "z": x / 2 + rng.uniform(size=n), "u": rng.normal(size=n)}
    eta = 1.5 * np.sin(6 * x)
    data["y"] = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    fit = cache(partial(gam, data=data, family=family, n_jobs=1))
    for pair in PAIRS:
        small, large = (fit(f"y ~ {terms}") for terms in pair)
        row = anova(small, large).iloc[1]
        df_scale = large.df_resid if family == "gaussian" else np.inf
        plain = chi_square_tail(row.deviance_diff / large.scale, max(row.df_diff, 1), df_scale)
        yield family, *pair, row.pvalue < 0.05, plain < 0.05


def rejection_rates(replicates, families=("gaussian", "binomial")):
    seeds = range(1000, 1000 + replicates)
    rows = [row for family in families for seed in seeds for row in replicate(seed, family)]
    keys = ["family", "small", "large"]
    return pd.DataFrame(rows, columns=[*keys, "anova", "plain"]).groupby(keys, sort=False).mean()


if __name__ == "__main__":
    print(rejection_rates(int(sys.argv[1]) if len(sys.argv) > 1 else 400))
