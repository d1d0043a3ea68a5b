"""All that a smoother of your own has to provide."""

from typing import Protocol, runtime_checkable

from gamkit.arrays import Floats


class Curve(Protocol):
    """A fitted function.

    Examples
    --------
    >>> import numpy as np
    >>> from gamkit.smoothers import SmoothingSpline
    >>> x = np.linspace(0, 3, 50)
    >>> curve = SmoothingSpline(df=6).fit(x, np.sin(x), np.ones(50))
    >>> round(float(curve.df), 1), curve(np.array([1.5])).round(2)
    (6.0, array([1.]))
    """

    @property
    def df(self) -> float:
        """What the fit adds to a constant: the trace of the smoother minus 1, so 1 for a line."""

    def __call__(self, x: Floats) -> Floats:
        """The fit at `x`, which has shape (n,), or (n, d) for d predictors."""


@runtime_checkable
class Smoother(Protocol):
    """A way to smooth a scatterplot.

    Examples
    --------
    >>> import numpy as np
    >>> class Line:
    ...     df = 1.0
    ...
    ...     def fit(self, x, y, weights):
    ...         curve = Line()
    ...         curve.coefficients = np.polyfit(x, y, 1, w=np.sqrt(weights))
    ...         return curve
    ...
    ...     def __call__(self, x):
    ...         return np.polyval(self.coefficients, x)
    >>> Line().fit(np.arange(3.0), np.array([1.0, 3.0, 5.0]), np.ones(3))(np.array([1.5]))
    array([4.])
    """

    def fit(self, x: Floats, y: Floats, weights: Floats) -> Curve:
        """Smooth `y` against `x`, without changing `self`.

        The arrays are in data order and `x` may have ties. A row's variance is inversely
        proportional to its weight.
        """
