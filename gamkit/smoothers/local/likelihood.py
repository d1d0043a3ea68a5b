"""Local likelihood (Tibshirani and Hastie 1987): a kernel-weighted GLM at each point."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gamkit.arrays import Floats, Indices, Matrix
from gamkit.errors import GamError
from gamkit.families import Family
from gamkit.smoothers.local.fit import LocalFit
from gamkit.smoothers.local.orthogonal import Window, monomials

_RIDGE = 1e-9
"""The share of a window's information that holds a separated fit back from infinity."""
_MOST_STEPS = 100
_MOST_HALVINGS = 30


@dataclass(frozen=True)
class LocalLikelihood:
    """The windows of a local polynomial fit, and the mean response at each node."""

    fit: LocalFit
    family: Family
    means: Floats

    def models(self, x: Floats) -> Iterator[LocalModels]:
        return (LocalModels(self, window) for window in self.fit.windows(x))

    def estimates(self, x: Floats) -> tuple[Floats, Floats]:
        """η at each x, and its influence: roughly its variance per unit of scale."""
        eta, influence = np.empty((2, len(x)))
        for models in self.models(x):
            eta[models.rows], influence[models.rows] = models.estimate(), models.influence
        return eta, influence

    @cached_property
    def overall_mean(self) -> float:
        """Kept off the edge of the family's range."""
        sites = self.fit.sites
        mean = float(np.average(self.means[sites.node], weights=sites.weights))
        if self.family.has_boundary and mean <= 0:
            return 1e-3
        return 1 - 1e-3 if self.family.is_binomial and mean >= 1 else mean


class LocalModels:
    """The GLMs at the points of one window, fitted side by side by Fisher scoring.

    Each has η = level + basis·coefficients, where the basis is orthonormal under its weights.
    """

    def __init__(self, likelihood: LocalLikelihood, window: Window) -> None:
        sites, self._family = likelihood.fit.sites, likelihood.family
        self.rows: Indices = window.rows
        # Each model keeps only a stretch of the sites, as long as the longest that any reaches.
        width, size = (window.end - window.first).max(), window.kernel.shape[1]
        own = np.minimum(window.first, size - width)[:, None] + np.arange(width)
        self.columns: Indices = np.arange(len(sites.node))[window.columns][own]
        """A row for each model."""
        self._y = likelihood.means[sites.node[self.columns]]
        weights = np.take_along_axis(window.kernel, own, axis=1) * sites.weights[self.columns]
        self._total = weights.sum(axis=1)
        self._shares = weights / self._total[:, None]
        # Near the edge of the range the deviance is tiny, but its rounding error is not.
        self._rounding = 1e-14 * self._family.has_boundary
        self._powers = monomials(len(window.sites), likelihood.fit.degree)
        inside = weights > 0
        offsets = (window.sites[:, own] - window.centres[:, :, None]) * inside
        products = [math.prod((offsets[k] for k in axes), start=inside) for axes in self._powers]
        design = np.stack(products, axis=1).astype(float)
        self._to_monomials = _orthonormaliser(design, self._shares)
        self._basis = self._to_monomials @ design
        start = 0.99 * np.vecdot(self._shares, self._y) + 0.01 * likelihood.overall_mean
        start = np.where(self._is_valid(start), start, likelihood.overall_mean)
        with np.errstate(all="ignore"):
            self._level = self._link(start, likelihood.overall_mean)
            slope = self._family.mean_slope(self._level)
            self._ridge = _RIDGE * slope**2 / self._family.variance(self._family.mean(self._level))
            self._coefficients = self._maximise()

    def estimate(self, derivative: int = 0, axis: int = 0) -> Floats:
        """η, or its derivative along `axis`, at each model's own point."""
        change = np.vecdot(self._contrast(derivative, axis), self._coefficients)
        return np.asarray(change + self._level * (derivative == 0))

    def sensitivity(self, derivative: int = 0, axis: int = 0) -> Matrix:
        """How far `estimate` moves per unit of each site's mean response."""
        _, gain, information = self._at_maximum
        direction = np.linalg.solve(information, self._contrast(derivative, axis)[:, :, None])
        return np.asarray((direction.mT @ self._basis)[:, 0] * gain)

    @property
    def site_variances(self) -> Matrix:
        """V(μ) at each site, as each model has it."""
        return self._family.variance(self._at_maximum[0])

    @property
    def influence(self) -> Floats:
        """The change in η at each point per unit of score at that point."""
        contrast = self._contrast(0, 0)
        direction = np.linalg.solve(self._at_maximum[2], contrast[:, :, None])[:, :, 0]
        return np.asarray(np.vecdot(contrast, direction) / self._total)

    @cached_property
    def _at_maximum(self) -> tuple[Matrix, Matrix, Floats]:
        return self._linearise(slice(None), self._coefficients)

    def _contrast(self, derivative: int, axis: int) -> Matrix:
        if (axis,) * derivative not in self._powers:
            return np.zeros(self._coefficients.shape)
        monomial = self._powers.index((axis,) * derivative)
        return np.asarray(math.factorial(derivative) * self._to_monomials[:, :, monomial])

    def _link(self, means: Floats, fallback: float) -> Floats:
        eta = self._family.link(means)
        eta = np.where(np.isfinite(eta), eta, self._family.link(fallback))
        if not np.isfinite(eta).all():
            raise GamError(
                f"The {self._family.link_name} link does not suit a mean of {fallback:g}."
            )
        return np.asarray(eta)

    def _is_valid(self, mean: Floats) -> Any:
        least, most = self._family.mean_range
        return (mean > least) & (mean < most)

    def _eta(self, which: Any, coefficients: Matrix) -> Matrix:
        return np.asarray(
            self._level[which, None] + (coefficients[:, None] @ self._basis[which])[:, 0]
        )

    def _linearise(self, which: Any, coefficients: Matrix) -> tuple[Matrix, Matrix, Floats]:
        """The means, the score per unit of residual, and the information."""
        eta, basis = self._eta(which, coefficients), self._basis[which]
        mean, slope = self._family.mean(eta), self._family.mean_slope(eta)
        gain = self._shares[which] * slope / self._family.variance(mean)
        ridge = self._ridge[which, None, None] * np.eye(len(self._powers))
        information = (basis * (gain * slope)[:, None]) @ basis.mT
        return mean, gain, information + ridge + 1e-14 * information * np.eye(len(self._powers))

    def _loss(self, which: Any, coefficients: Matrix) -> Floats:
        mean = self._family.mean(self._eta(which, coefficients))
        deviances = self._family.unit_deviance(self._y[which], mean)
        loss = np.vecdot(self._shares[which], deviances)
        loss += self._ridge[which] * np.vecdot(coefficients, coefficients)
        return np.where(self._is_valid(mean).all(axis=1) & np.isfinite(loss), loss, np.inf)

    def _maximise(self) -> Matrix:
        coefficients = np.zeros(self._basis.shape[:2])
        moving = np.arange(len(coefficients))
        loss = self._loss(moving, coefficients)
        for _ in range(_MOST_STEPS):
            current = coefficients[moving]
            mean, gain, information = self._linearise(moving, current)
            score = self._basis[moving] @ (gain * (self._y[moving] - mean))[:, :, None]
            score -= (self._ridge[moving, None] * current)[:, :, None]
            step = np.linalg.solve(information, score)[:, :, 0]
            # In units where the window's information at the start is 1.
            decrement = np.vecdot(step, score[:, :, 0]) * _RIDGE / self._ridge[moving]
            stuck = self._descend(moving, step, coefficients, loss)
            moving = np.setdiff1d(moving[decrement > 1e-15], stuck, assume_unique=True)
            if not moving.size:
                break
        return coefficients

    def _descend(self, which: Indices, step: Matrix, coefficients: Matrix, loss: Floats) -> Indices:
        """Take each step, halved until the loss does not rise. Return the models that cannot."""
        for _ in range(_MOST_HALVINGS):
            trial = coefficients[which] + step
            trial_loss = self._loss(which, trial)
            better = trial_loss <= loss[which] * (1 + 1e-12) + self._rounding
            coefficients[which[better]], loss[which[better]] = trial[better], trial_loss[better]
            which, step = which[~better], step[~better] / 2
            if not which.size:
                break
        return which


def _orthonormaliser(design: Floats, shares: Matrix) -> Floats:
    """Gram-Schmidt, as coefficients of the monomials. One that adds nothing is dropped."""
    gram = (design * shares[:, None]) @ design.mT
    combinations = np.zeros(gram.shape)
    for k in range(gram.shape[1]):
        overlaps = combinations @ gram[:, :, k, None]
        new = -(overlaps * combinations).sum(axis=1)
        new[:, k] = 1.0
        norm = gram[:, k, k] - (overlaps**2).sum(axis=(1, 2))
        kept = norm > 1e-11 * gram[:, k, k]
        combinations[kept, k] = new[kept] / np.sqrt(norm[kept, None])
    return combinations
