"""All that a smoother of your own has to provide."""

from typing import Protocol, runtime_checkable

from gamkit.arrays import Floats


class Curve(Protocol):
    """A fitted function."""

    @property
    def df(self) -> float:
        """What the fit adds to a constant: the trace of the smoother minus 1, so 1 for a line."""

    def __call__(self, x: Floats) -> Floats:
        """The fit at `x`, which has shape (n,), or (n, d) for d predictors."""


@runtime_checkable
class Smoother(Protocol):
    """A way to smooth a scatterplot."""

    def fit(self, x: Floats, y: Floats, weights: Floats) -> Curve:
        """Smooth `y` against `x`, without changing `self`.

        The arrays are in data order and `x` may have ties. A row's variance is inversely
        proportional to its weight.
        """
