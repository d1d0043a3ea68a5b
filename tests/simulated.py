"""Seeded frames with a known additive truth."""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr


def additive_frame(n=400, seed=0, noise=0.5):
    """Correlated x (uniform), z (skewed) and v, a factor g, and a response for each family."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(size=n)
    a, b, c = 0.6 * shared + 0.8 * rng.normal(size=(3, n))
    frame = pd.DataFrame({"x": ndtr(a), "z": np.exp(0.5 * b), "v": c})
    frame["g"] = rng.choice(["a", "b", "c"], n)
    eta = np.sin(2 * np.pi * frame.x) + 0.7 * np.log(frame.z) + 0.4 * (frame.g == "b")
    frame["eta"] = eta
    frame["w"] = rng.uniform(0.5, 3, n)
    frame["y"] = eta + noise * rng.normal(size=n)
    frame["event"] = rng.binomial(1, expit(eta))
    frame["count"] = rng.poisson(frame.w * np.exp(eta))
    frame["overdispersed"] = rng.negative_binomial(2, 2 / (2 + 3 * np.exp(eta)))
    frame["amount"] = rng.gamma(4, np.exp(eta) / 4)
    return frame


def distance_in_errors(fit, other):
    """The largest gap between two fits' linear predictors, in the second's standard errors."""
    theirs = other.get_prediction(which="linear").summary_frame()
    return (np.abs(fit.predict(which="linear") - theirs["mean"]) / theirs["mean_se"]).max()


def spline_penalty(x):
    """Green and Silverman's K, with fᵀKf = ∫f″², and the rows' incidence on the distinct x."""
    knots, position = np.unique(x, return_inverse=True)
    h = np.diff(knots)
    second = np.diff(np.diff(np.eye(len(knots)), axis=0) / h[:, None], axis=0)
    gram = np.diag((h[:-1] + h[1:]) / 3) + np.diag(h[1:-1] / 6, 1) + np.diag(h[1:-1] / 6, -1)
    return second.T @ np.linalg.solve(gram, second), np.eye(len(knots))[position]
