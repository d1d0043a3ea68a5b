"""Hastie and Loader's comparison of kernel smoothers, reproduced from effective kernels.

T. Hastie and C. Loader (1993), "Local regression: automatic kernel carpentry", Statistical Science
8(2), 120–129. This prints their Tables 1 and 2 beside ours, and saves two figures in the working
directory. Their third design is a random sample, so ours can match it only in kind.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import gamkit

ESTIMATORS = {
    "NW": {"kind": "nadaraya_watson"},
    "GM": {"kind": "gasser_muller"},
    "Loc lin": {"kind": "kernel", "degree": 1},
    "Mod NW": {"kind": "nadaraya_watson", "boundary": "kernel"},
    "Mod GM": {"kind": "gasser_muller", "boundary": "kernel"},
}

EVEN = np.linspace(0, 1, 50)
DESIGNS = {
    "Design 1": EVEN,
    "Design 2": (1 + np.sign(2 * EVEN - 1) * np.sqrt(np.abs(2 * EVEN - 1))) / 2,
    "Design 3": np.sort(np.random.default_rng(1993).beta(2, 2, 50)),
}

COLUMNS = pd.MultiIndex.from_product([DESIGNS, ["Boundary", "Center"]])
PUBLISHED_VARIANCE = pd.DataFrame(
    [
        [0.02310, 0.01633, 0.02429, 0.02615, 0.02232, 0.01309],
        [0.01346, 0.01631, 0.01924, 0.04676, 0.02722, 0.01934],
        [0.04127, 0.01633, 0.03584, 0.03363, 0.07631, 0.01372],
        [0.05453, 0.01633, 0.03097, 0.02616, 47.6342, 0.01309],
        [0.05407, 0.01631, 0.06006, 0.04676, 0.10885, 0.01934],
    ],
    index=list(ESTIMATORS),
    columns=COLUMNS,
)
PUBLISHED_SQUARED_BIAS = pd.DataFrame(
    [
        [0.01126, 0.00013, 0.00513, 0.00267, 0.01919, 0.00026],
        [0.04314, 0.00013, 0.04297, 0.00015, 0.04450, 0.00013],
        [0.00020, 0.00013, 0.00009, 0.00020, 0.00056, 0.00011],
        [0.00055, 0.00013, 0.00426, 0.00266, 8.88807, 0.00026],
        [0.00054, 0.00013, 0.00057, 0.00015, 0.00064, 0.00014],
    ],
    index=list(ESTIMATORS),
    columns=COLUMNS,
)

GRID = (np.arange(1000) + 0.5) / 1000
"""Midpoints, for the integrals."""


def bandwidth(x0):
    """0.3 in the center, and wider near the ends, so that a window always covers 0.6."""
    return np.maximum(0.3, np.abs(x0 - 0.5) + 0.1)


def fit(estimator, x):
    """Smooth the true mean, x², without noise."""
    return gamkit.smooth(x, x**2, bandwidth=bandwidth, support=(0, 1), **ESTIMATORS[estimator])


def bias_and_variance(estimator, x):
    """At each point of the grid, for errors of variance 1."""
    weights = fit(estimator, x).effective_kernel(GRID)
    return weights @ x**2 - GRID**2, (weights**2).sum(axis=1)


def tables():
    """The integrated variances and the integrated squared biases."""
    center = np.abs(GRID - 0.5) < 0.2
    variances = pd.DataFrame(np.nan, index=list(ESTIMATORS), columns=COLUMNS)
    squared_biases = variances.copy()
    for estimator in ESTIMATORS:
        for design, x in DESIGNS.items():
            bias, variance = bias_and_variance(estimator, x)
            for region, inside in {"Boundary": ~center, "Center": center}.items():
                variances.loc[estimator, (design, region)] = np.mean(variance * inside)
                squared_biases.loc[estimator, (design, region)] = np.mean(bias**2 * inside)
    return variances, squared_biases


def side_by_side(ours, published):
    both = pd.concat({"gamkit": ours, "paper": published}).swaplevel()
    return both.loc[list(ESTIMATORS)].to_string(float_format="{:.5f}".format)


def plot_effective_kernels():
    """After their Figures 1 to 5: each row's weight, inside the random design and at its end."""
    x = DESIGNS["Design 3"]
    figure, axes = plt.subplots(2, 5, figsize=(13, 5), sharex=True, layout="constrained")
    for row, x0 in zip(axes, (0.6, 0.0), strict=True):
        for ax, estimator in zip(row, ESTIMATORS, strict=True):
            ax.axhline(0, color="0.8")
            ax.axvline(x0, color="0.8", linestyle="--")
            ax.plot(x, fit(estimator, x).effective_kernel([x0])[0], "o", markersize=3)
            ax.set_title(f"{estimator} at {x0:g}")
    figure.supxlabel("x")
    figure.supylabel("Weight of the row")
    return figure


def plot_bias_and_variance():
    """After their Figure 7."""
    figure, axes = plt.subplots(3, 2, figsize=(9, 9), sharex=True, layout="constrained")
    for (left, right), (design, x) in zip(axes, DESIGNS.items(), strict=True):
        left.axhline(0, color="0.8")
        for estimator, style in {"Loc lin": "-", "NW": ":", "Mod GM": "--"}.items():
            bias, variance = bias_and_variance(estimator, x)
            left.plot(GRID, bias, style, label=estimator)
            right.plot(GRID, np.sqrt(variance), style)
        left.set(title=design, ylabel="Bias")
        right.set(title=design, ylabel="‖l(x)‖")
    axes[0, 0].legend()
    figure.supxlabel("x")
    return figure


def main():
    variances, squared_biases = tables()
    print("Table 1: integrated variance", side_by_side(variances, PUBLISHED_VARIANCE), sep="\n")
    print("\nTable 2: integrated squared bias")
    print(side_by_side(squared_biases, PUBLISHED_SQUARED_BIAS))
    plot_effective_kernels().savefig("hastie_loader_kernels.png")
    plot_bias_and_variance().savefig("hastie_loader_bias_variance.png")


if __name__ == "__main__":
    main()
