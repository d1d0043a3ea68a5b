"""The compressed scale on which a long-tailed predictor is smoothed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from gamkit import defaults
from gamkit.arrays import Floats
from gamkit.grid.histogram import Histogram

_SCORES = 41
_CENTRES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
"""The candidate centres, as quantiles."""
NORMAL_RANGE = 2.563
"""The normal's range from the 10th to the 90th percentile, in standard deviations."""


@dataclass(frozen=True)
class Warp:
    """u = asinh((x − centre)/scale): a line within `scale` of the centre, a logarithm beyond."""

    centre: float
    scale: float

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(np.arcsinh((x - self.centre) / self.scale))

    def inverse(self, u: Floats) -> Floats:
        return np.asarray(self.centre + self.scale * np.sinh(u))

    def derivatives(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The first three derivatives of u."""
        first = 1 / np.hypot(self.scale, x - self.centre)
        sine = (x - self.centre) * first
        return first, -sine * first**2, (3 * sine**2 - 1) * first**3

    def distinct(self, x: Floats) -> Floats:
        """u at increasing x. Values that rounding has merged are parted again."""
        u = self(x)
        if (u[1:] > u[:-1]).all():
            return u
        steps = np.arange(len(u)) * 4 * np.spacing(np.abs(u).max())
        return np.asarray(np.maximum.accumulate(u - steps) + steps)


def warp_for(histogram: Histogram) -> Warp | None:
    """The warp that straightens a predictor's normal quantile plot most, if that is by enough.

    It is chosen from x alone. A centre at one end makes it a logarithm, and one in the middle
    compresses both tails.
    """
    n_rows = histogram.counts.sum()
    scores = np.linspace(1, -1, _SCORES) * ndtri(0.5 / n_rows)
    quantiles = histogram.quantile(
        np.append(_CENTRES, (ndtr(scores) - 0.5 / n_rows).clip(0) / (1 - 1 / n_rows))
    )
    centres, x = np.split(quantiles, [len(_CENTRES)])
    density = np.exp(-(scores**2) / 2)
    density /= density.sum()

    def straightness(u: Floats) -> Floats:
        u = u - (u @ density)[..., None]
        return np.asarray(u @ (density * scores) / np.sqrt(u**2 @ density + 1e-300))

    needed = straightness(x) + defaults.LEAST_WARP_GAIN + 1 / n_rows
    if needed > 1:
        return None
    # If most rows have one value, it is the others that have a spread.
    spread = (centres[-2] - centres[1]) / NORMAL_RANGE or np.sqrt((x - centres[3]) ** 2 @ density)
    scales = spread * np.array(defaults.WARP_SCALES)
    found = straightness(np.arcsinh((x - centres[:, None, None]) / scales[:, None]))
    at, width = np.unravel_index(found.argmax(), found.shape)
    return Warp(float(centres[at]), float(scales[width])) if found.max() > needed else None
