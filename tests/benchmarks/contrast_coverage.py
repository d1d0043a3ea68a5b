"""How often the 95% limits of an effect against a reference, and of a slope, cover the truth.

    python -m tests.benchmarks.contrast_coverage [replicates] [first seed]

Each model has five curves. Each curve is compared at 20 points with its value in the middle.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit

from gamkit import gam
from tests.benchmarks.markdown import table

SIZES = {"gaussian": 400, "binomial": 1500}
CURVES = {
    "Line": lambda x: x,
    "U": lambda x: 4 * (x - 0.4) ** 2,
    "S": lambda x: 0.8 * np.tanh(6 * (x - 0.5)),
    "Sine": lambda x: np.sin(6 * x),
    "Hinge": lambda x: 2 * np.maximum(x - 0.6, 0),
}
POINTS, REFERENCE = np.linspace(0.04, 0.96, 20), 0.5


def coverages(seed, family):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({name: rng.uniform(size=SIZES[family]) for name in CURVES})
    eta = sum(curve(rows[name]) for name, curve in CURVES.items()) - 1.5
    rows["y"] = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    fit = gam("y ~ " + " + ".join(f"s({name})" for name in CURVES), rows, family, n_jobs=1)
    for name, curve in CURVES.items():
        effect = fit.partial_effect(name, POINTS, reference=REFERENCE)
        truth = curve(POINTS) - curve(REFERENCE)
        slope = fit.partial_effect(name, POINTS, derivative=1)
        true_slope = (curve(POINTS + 1e-6) - curve(POINTS - 1e-6)) / 2e-6
        pairs = (effect, truth), (slope, true_slope)
        yield [np.mean((each.lower <= true) & (true <= each.upper)) for each, true in pairs]


def report(replicates=100, first=500):
    lines = []
    for family, size in SIZES.items():
        rates = np.mean([[*coverages(k, family)] for k in range(first, first + replicates)], 0)
        for what, own in zip(("Contrast", "Slope"), rates.T, strict=True):
            cells = {name: f"{rate:.0%}" for name, rate in zip(CURVES, own, strict=True)}
            lines.append({"Family": family, "Rows": size, "Of a": what} | cells)
    return table(lines)


if __name__ == "__main__":
    print(report(*map(int, sys.argv[1:])))
