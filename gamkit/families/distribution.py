"""A family of several parameters, any of which may have a linear predictor."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from gamkit.arrays import Floats
from gamkit.errors import GamError
from gamkit.families.likelihood import ResponseRange

Values: TypeAlias = Sequence[Any]
"""For each parameter, a number or an array that broadcasts against the rows."""
Information: TypeAlias = dict[tuple[int, int], Any]
"""By the positions j ≤ k of two parameters. A pair that is left out has none."""
InverseLink: TypeAlias = Callable[[str, str], str]
"""From a link's name and an SQL expression to its inverse link in SQL."""


class Parameter(NamedTuple):
    """One parameter of a `Distribution`.

    The first has the model's formula. One named "scale", "shape" or "zero" has the formula of that
    name, if it is given. Any other is a constant.

    Examples
    --------
    >>> from gamkit import Parameter
    >>> parameters = (Parameter("mean", "log"), Parameter("scale", "log"))
    """

    name: Any
    link: str = "identity"
    label: str = ""
    """What it is called in summaries and plots; by default its name."""
    low: float = -math.inf
    high: float = math.inf
    """Limits on the estimate of a constant."""
    power: float = 0.0
    """For a measure of spread, on a log link: the mean's precision goes as this power of it."""
    has_boundary: bool = False
    """Whether the best value may be one, such as 0, that the link can only approach."""
    formula: str | None = None
    """The formula that it has by default; "" for the model's own."""
    words: tuple[str, str] | None = None
    """The scale of an effect on it, and the name of that effect's exponential."""

    @property
    def title(self) -> str:
        return self.label or str(self.name)


class Distribution(ABC):
    """The base of a family of your own, to be given as `gam(..., family=Yours())`.

    Set `name` and `parameters`, and write `start`, `frozen` and `derivatives`. Their `values` are
    the parameters on their own scales, in order: numbers, or arrays with an entry for each row.
    gamkit applies the links and the weights. `gamkit.testing.check_family` checks the result.

    Examples
    --------
    >>> from scipy import stats
    >>> from gamkit import Distribution, Parameter
    >>> class Exponential(Distribution):
    ...     name = "exponential"
    ...     parameters = (Parameter("mean", "log"),)
    ...
    ...     def start(self, mean, variance):
    ...         return (mean,)
    ...
    ...     def frozen(self, mean):
    ...         return stats.expon(scale=mean)
    ...
    ...     def derivatives(self, y, mean):
    ...         return [(y - mean) / mean**2], {(0, 0): 1 / mean**2}
    """

    name: ClassVar[str]
    parameters: Any
    """A sequence of `Parameter`."""
    support: ClassVar[ResponseRange | None] = None
    """The values that a response can take, if not all."""
    is_discrete: ClassVar[bool] = False
    """Whether the responses are whole numbers."""
    weights_divide_variance: ClassVar[bool] = False
    """If so they act on the parameter that has a `power`. If not, a weight counts repeats."""

    predicts_mean: ClassVar[bool] = True
    """Whether `mean` is the response's expected value."""
    own_link: ClassVar[str | None] = None
    """The name of a link that is built into the density, and so cannot be changed."""
    information_is_observed: ClassVar[bool] = False
    mean_link: ClassVar[str | None] = None
    """The scale on which limits for the mean are symmetric, if not the first parameter's."""
    classes: tuple[Any, ...] = ()
    """The labels of a response that is a class, whose `mean` has a column for each."""

    @abstractmethod
    def start(self, mean: float, variance: float) -> Sequence[float]:
        """Rough values of the parameters, for a response with these moments."""

    @abstractmethod
    def derivatives(self, y: Floats, *values: Any) -> tuple[Values, Information]:
        """The log density's derivative in each parameter, and the expected information."""

    def frozen(self, *values: Any) -> Any:
        """The SciPy distribution, on which the next four methods fall back."""
        raise GamError(f"The {self.name} family has no distribution function.")

    def log_density(self, y: Floats, *values: Any) -> Floats:
        frozen = self.frozen(*values)
        return np.asarray(frozen.logpmf(y) if self.is_discrete else frozen.logpdf(y))

    def cdf(self, y: Floats, *values: Any) -> Floats:
        return np.asarray(self.frozen(*values).cdf(y))

    def ppf(self, q: Any, *values: Any) -> Floats:
        return np.asarray(self.frozen(*values).ppf(q))

    def variance(self, *values: Any) -> Floats:
        return np.asarray(self.frozen(*values).var())

    def mean(self, *values: Any) -> Floats:
        """What `predict` gives: by default, the first parameter."""
        return np.asarray(values[0])

    @property
    def has_own_mean(self) -> bool:
        """Whether `mean` has been replaced."""
        return type(self).mean is not Distribution.mean

    # A family may replace the rest, for speed or because its response is a class.

    def expansion(self, y: Floats, *values: Any) -> tuple[Floats, Values, Information]:
        """The log density and its `derivatives`, which may share their costly parts."""
        return self.log_density(y, *values), *self.derivatives(y, *values)

    def along(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Any, Any]:
        """The log density, with the score and the information for one parameter."""
        log_density, scores, information = self.expansion(y, *values)
        return log_density, scores[index], information[index, index]

    def mean_sql(self, inverse: InverseLink, *values: str) -> str | dict[Any, str] | None:
        """A replaced `mean` in SQL, from the parameters in SQL. Classes have an entry each."""
        return None

    def with_classes(self, classes: Sequence[Any], weights: Floats, is_penalised: bool) -> Self:
        """For a response with these `classes`, of these total `weights`."""
        return self

    def calibration(self, index: int, y: Floats, *values: Any) -> tuple[Floats, Floats]:
        """Observed and fitted values, to be plotted against each other for one predictor."""
        return y, self.mean(*values)

    @property
    def details(self) -> dict[str, str]:
        """Lines for the summary's header."""
        return {}

    @property
    def notes(self) -> tuple[str, ...]:
        """Lines for the summary's foot."""
        return ()
