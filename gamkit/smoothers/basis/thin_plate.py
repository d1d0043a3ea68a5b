"""The isotropic surface, for maps."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import xlogy

from gamkit.arrays import Floats, Matrix
from gamkit.errors import GamError
from gamkit.smoothers.basis.knots import resolving_breaks
from gamkit.smoothers.basis.surface import Margin, Subspace
from gamkit.smoothers.basis.tensor import Penalty, SurfaceTuner, TensorSpline
from gamkit.smoothers.nodes import Nodes
from gamkit.smoothers.tuner import Tuner

_MOST_ASPECT = 6.0


@dataclass(frozen=True, kw_only=True)
class ThinPlateSpline(TensorSpline):
    """A surface that is as smooth in one direction as in any other: `isotropic=True`.

    It minimises Σ wᵢ(yᵢ − fᵢ)² + lam·∬(f_xx² + 2f_xz² + f_zz²) over the whole plane, so both
    predictors must be in the same units. The surface is held by its values on a lattice of about
    15 × 15 knots, more for many rows or a high `df`. Its penalty is that of the thin plate spline
    through those values, and between them it is a bicubic. The smoothest surface is a plane.

    Parameters
    ----------
    lam, df : float, optional
        With neither, REML chooses the smoothness.

    References
    ----------
    Wood (2003). Thin plate regression splines. Journal of the Royal Statistical Society B 65,
    95-114.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit import gam
    >>> rng = np.random.default_rng(0)
    >>> east, north = rng.uniform(-1, 1, (2, 400))
    >>> sites = {"east": east, "north": north, "y": rng.normal(east**2 + north**2, 0.1)}
    >>> fit = gam("y ~ s(east, north, isotropic=True)", sites)
    >>> fit.predict({"east": [0.3, 0.8], "north": 0.5}).round(1).tolist()
    [0.3, 0.8]
    """

    usual_knots: ClassVar[int] = 15

    def __post_init__(self) -> None:
        if self.period is not None:
            raise GamError("A surface cannot be both isotropic and cyclic.")
        super().__post_init__()

    @property
    def n_penalties(self) -> int:
        return 1

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        if self not in nodes.memo:
            margins = self.margins(nodes)
            nodes.memo[self] = margins, *_bending_modes(margins)
        margins, mixing, energies = nodes.memo[self]
        bends = energies[3:]
        penalty = Penalty(
            energies, 1e2 * float(np.median(bends)), (1e-9 / bends[-1], 1e4 / bends[0])
        )
        design = Subspace(self.design(nodes, weights, margins), mixing)
        order = np.arange(len(energies))
        return SurfaceTuner(design, [penalty], np.sqrt(order), order < 3)

    def margins(self, nodes: Nodes) -> tuple[Margin, Margin]:
        """The basis of each axis. The longer side gets more of the knots."""
        x, z = nodes.histograms
        aspect = np.clip(np.ptp(x.values) / np.ptp(z.values), 1 / _MOST_ASPECT, _MOST_ASPECT)
        first, second = (
            Margin.on(resolving_breaks(histogram, round(self.knots_for(nodes) * share) - 1))
            for histogram, share in ((x, aspect**0.5), (z, aspect**-0.5))
        )
        return first, second


def _bending_modes(margins: tuple[Margin, Margin]) -> tuple[Matrix, Floats]:
    """The coefficients of a plane and of ever rougher surfaces, and their bending energies.

    With E the matrix of r²·log(r)/8π between the knots, less its part in the planes, the thin plate
    spline through an eigenvector of E has the inverse of the eigenvalue as its energy.
    """
    x, z = (margin.space.breaks for margin in margins)
    unit = max(np.ptp(x), np.ptp(z))
    knots = np.stack(np.meshgrid(x - x[0], z - z[0], indexing="ij"), axis=-1).reshape(-1, 2) / unit
    squares = cdist(knots, knots, "sqeuclidean")
    rotation = np.linalg.qr(np.column_stack([np.ones(len(knots)), knots]), mode="complete")[0]
    beyond = rotation[:, 3:]
    variances, modes = np.linalg.eigh(beyond.T @ xlogy(squares, squares) @ beyond / (16 * math.pi))
    values = np.hstack([rotation[:, :3], beyond @ modes[:, ::-1]]) / rotation[0, 0]
    energies = len(knots) / unit**2 / np.maximum(variances[::-1], 1e-14 * variances[-1])
    from_values = (np.linalg.inv(margin.functions(margin.space.breaks)) for margin in margins)
    return np.kron(*from_values) @ values, np.append(np.zeros(3), energies)
