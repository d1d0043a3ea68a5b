"""Cleveland's (1979) robustness iterations, with the conventions of R's `loess`."""

from __future__ import annotations

import numpy as np

from gamkit.arrays import Floats

REWEIGHTINGS = 3
"""How many times a robust fit is repeated after the first."""


def bisquare_weights(residuals: Floats, negligible: float = 0.0) -> Floats:
    """(1 − u²)² for u = residual/(6·median|residual|), and 0 from |u| = 1 on.

    The cutoff is never below `negligible`, so that where most rows are fitted exactly it is not
    rounding error that sets the weights.
    """
    size = np.abs(residuals)
    cutoff = max(6 * float(np.median(size)), negligible)
    if cutoff < np.finfo(float).tiny:
        return np.ones(len(size))
    u = np.minimum(size, cutoff) / cutoff
    weights: Floats = (1 - u * u) ** 2
    weights[u > 0.999] = 0.0
    weights[u <= 0.001] = 1.0
    return weights


def pseudo_residuals(residuals: Floats, robustness: Floats) -> Floats:
    """ψ(residual)/mean(ψ′) for the bisquare ψ, given the `robustness` weights ψ(r)/r.

    A robust fit varies as an ordinary fit to the pseudo-values, fit + pseudo-residual, would.
    """
    root = np.sqrt(robustness)  # 1 − u², and ψ′ = (1 − u²)(1 − 5u²).
    return np.asarray(robustness * residuals / np.mean(root * (5 * root - 4)))
