"""The node-level interface, from which the built-in smoothers get their speed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from gamkit.arrays import Floats
from gamkit.errors import GamError, require_flag, require_number
from gamkit.smoothers.choice import least_risk
from gamkit.smoothers.nodes import Nodes, Period, Resolution
from gamkit.smoothers.operator import Operator
from gamkit.smoothers.protocol import Curve
from gamkit.smoothers.tuner import Tuner


class Pilot(NamedTuple):
    """A term's estimate from a pilot fit, in which a spline takes its smoother's place."""

    curve: Callable[[Floats], Floats]
    lam: Any
    scale: float
    response: Floats
    """The partial residuals on the term's own nodes."""


@dataclass(frozen=True, kw_only=True)
class NodeSmoother(ABC):
    """A smoother's options. A subclass adds its own as fields, and checks them on creation."""

    df: float | None = None
    """What the curve adds to a constant: the trace of the smoother minus 1."""
    warp: bool = field(default=True, repr=False)

    parameter: ClassVar[str]
    """The name of the option that sets the smoothness."""
    most_predictors: ClassVar[int] = 1
    is_penalised: ClassVar[bool] = False
    """Whether it is linear and minimises a penalised sum of squares, so that REML can choose."""
    is_projection: ClassVar[bool] = False
    """Whether it is least squares on a basis, once its smoothness is settled."""
    is_random: ClassVar[bool] = False
    """Whether it is a random effect: zero on average over its levels, and not over the rows."""
    is_bounded: ClassVar[bool] = True
    """Whether its curve holds only over the data, and is continued as a line beyond them."""
    can_warp: ClassVar[bool] = False
    """Whether it uses `Nodes.warp`."""
    fitter: ClassVar[Callable[..., Curve]]
    """What `fit` calls. `gamkit.smooth` supplies it, as the engine lies above the smoothers."""
    needs_even_weights: ClassVar[bool] = False
    """Whether local scoring, whose weights can vanish in a sparse tail, may be unstable with it."""

    def __post_init__(self) -> None:
        require_number("df", self.df, at_least=0)
        require_flag("warp", self.warp)
        if self.df is not None and self.smoothness is not None:
            raise GamError(f"Give df or {self.parameter}, not both.")

    def fit(self, x: Floats, y: Floats, weights: Floats | None = None) -> Curve:
        """Smooth `y` against `x`, of shape (n,) or (n, d). A zero weight leaves its row out."""
        return self.fitter(x, y, weights)

    @abstractmethod
    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        """This smoother on the given weighted nodes. A model calls it once per scoring step."""

    @abstractmethod
    def reproduces(self, nodes: Nodes) -> int:
        """1 if lines pass through the smoother unchanged, 0 if only constants, −1 if neither."""

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution()

    @property
    def smoothness(self) -> Any:
        """The smoothness as the user gave it, or `None`."""
        return getattr(self, self.parameter)

    @property
    def automatic(self) -> bool:
        return self.df is None and self.smoothness is None

    @property
    def warps(self) -> bool:
        """Whether a long-tailed predictor is to be compressed."""
        return self.can_warp and self.warp and self.automatic and self.cycle is None

    @property
    def cycle(self) -> Period:
        """The period, if the curve is cyclic. The smoother then only ever sees x mod the period."""
        return None

    @property
    def is_robust(self) -> bool:
        """Whether rows are to be reweighted by the size of their residuals."""
        return False

    def extent(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Where the curve holds, if the data run from `low` to `high`."""
        return low, high

    def following(self, tuner: Tuner, pilot: Pilot) -> Operator:
        """The automatic operator of a smoother that is not penalised."""
        return least_risk(tuner, pilot.curve, pilot.scale)

    def fixed(self, tuner: Tuner) -> Operator:
        """The operator that the options ask for, if they do not leave it to the data."""
        return tuner.at(self.smoothness) if self.df is None else tuner.for_df(self.df)


@dataclass(frozen=True, kw_only=True)
class PenalisedSmoother(NodeSmoother):
    """A smoother whose smoothness is the multiplier `lam` of one penalty."""

    lam: float | None = None

    parameter: ClassVar[str] = "lam"
    is_penalised: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("lam", self.lam, at_least=0)


@dataclass(frozen=True, kw_only=True)
class RandomOptions(NodeSmoother):
    """The options of a random term whose variances are always estimated, with the whole model."""

    parameter: ClassVar[str] = "lam"
    is_penalised: ClassVar[bool] = True
    is_random: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.df is not None:
            raise GamError("This term takes no df: its variances are estimated.")

    @property
    def smoothness(self) -> Any:
        return None

    def tuner(self, nodes: Nodes, weights: Floats) -> Tuner:
        raise GamError(f"{type(self).__name__} is a term of a model, not a smoother. Use gam().")

    def reproduces(self, nodes: Nodes) -> int:
        return 0

    def resolution(self, n_predictors: int) -> Resolution:
        return Resolution("distinct")
