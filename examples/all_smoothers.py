"""Every built-in smoother on one scatterplot, each choosing its own smoothness.

python examples/all_smoothers.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import gamkit
from gamkit.smoothers import registered_smoothers


def truth(x):
    return np.sin(2 * np.pi * x) + 2 * np.exp(-(((x - 0.7) / 0.1) ** 2)) + 2 * x


random = np.random.default_rng(3)
x = np.sort(random.random(200))
y = truth(x) + random.normal(0, 0.35, len(x))

figure, axes = plt.subplots(4, 4, figsize=(11, 8.5), sharex=True, sharey=True, layout="constrained")
panels = [(kind, {}) for kind in registered_smoothers()]
panels += [
    ("loess", {"degree": 2}),
    ("gasser_muller", {"boundary": "kernel"}),
    ("spline", {"shape": "increasing"}),
]
for ax, (kind, options) in zip(axes.flat, panels, strict=False):
    curve = gamkit.smooth(x, y, kind, **options)
    curve.plot(ax=ax)
    ax.plot(x, truth(x), "k--", linewidth=0.8)
    title = ", ".join([kind, *(f"{name}={value}" for name, value in options.items())])
    ax.set_title(title, fontsize=10)
    ax.text(0.03, 0.9, f"df {curve.df:.1f}", transform=ax.transAxes)
    ax.label_outer()
    print(curve)

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=90)
else:
    plt.show()
