"""The contracts that smoothers and families keep, as checks that you can run on your own."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from gamkit import family_checks
from gamkit.arrays import Floats
from gamkit.errors import GamError, unknown
from gamkit.families import Distribution
from gamkit.smoothers.protocol import Curve, Smoother

__all__ = ["check_family", "check_smoother"]

_N_ROWS = 60


def check_smoother(
    smoother: Smoother,
    *,
    reproduces: Literal["constants", "lines"] | None = "constants",
    unit_free: bool = False,
    n_predictors: int = 1,
    tolerance: float = 1e-6,
    skip: Iterable[str] = (),
) -> None:
    """Check a smoother through its `fit`, on 60 weighted rows with ties and x between 0 and 1.

    Parameters
    ----------
    smoother : Smoother
        An instance, with the options to check.
    reproduces : "constants", "lines" or None
        What the smoother promises to give back unchanged.
    unit_free : bool
        Whether it promises the same fit in any units of x and of the weights. A span does, as
        should a smoothness chosen from the data; a given bandwidth or penalty does not.
    n_predictors : int
        The number of columns in x.
    tolerance : float
        The difference to allow between fits that should agree. The response is of size 1.
    skip : iterable of str
        Checks to leave out, by the names that a failure shows.

    Raises
    ------
    AssertionError
        With a line for each check that fails.

    Examples
    --------
    >>> from gamkit.smoothers import SmoothingSpline
    >>> from gamkit.testing import check_smoother
    >>> check_smoother(SmoothingSpline(df=4), reproduces="lines")
    """
    if isinstance(smoother, type) or not isinstance(smoother, Smoother):
        raise GamError(f"Give an instance that has a fit(x, y, weights) method, not {smoother!r}.")
    skipped = {skip} if isinstance(skip, str) else set(skip)
    for name in skipped - set(_CHECKS):
        raise GamError(unknown("check", name, _CHECKS))
    if reproduces not in ("constants", "lines", None):
        raise GamError(unknown("promise", reproduces, ["constants", "lines", None]))
    promised = {
        "constants": reproduces is not None,
        "lines": reproduces == "lines",
        "units of x": unit_free,
        "units of weight": unit_free,
        "accepts_nodes": getattr(smoother, "accepts_nodes", False),
    }
    failures, cause = [], None
    for name, check in _CHECKS.items():
        if name in skipped or not promised.get(name, True):
            continue
        try:
            check(_Trial.of(copy.deepcopy(smoother), n_predictors, tolerance))
        except _Broken as broken:
            failures.append(f"{name}: {broken}")
        except Exception as error:
            failures.append(f"{name}: raised {error!r}")
            cause = cause or error
        if failures and name == "curve":
            break  # The other checks would only repeat it.
    if failures:
        heading = f"{type(smoother).__name__} breaks the smoother contract."
        raise AssertionError("\n- ".join([heading, *failures])) from cause


def check_family(
    family: Distribution,
    values: Sequence[float] | None = None,
    *,
    tolerance: float = 1e-4,
    skip: Iterable[str] = (),
) -> None:
    """Check that a family's density, derivatives, quantiles and fit agree with each other.

    Parameters
    ----------
    family : Distribution
        An instance.
    values : sequence of float, optional
        The parameters at which to check; by default its `start` for a mean of 0.4 and a variance
        of 0.03.
    tolerance : float
        The relative difference to allow, and a hundred times as much in the information.
    skip : iterable of str
        Checks to leave out, by the names that a failure shows.

    Raises
    ------
    AssertionError
        With a line for each check that fails.

    Examples
    --------
    >>> from gamkit.families.beta import Beta
    >>> from gamkit.testing import check_family
    >>> check_family(Beta())
    """
    if not isinstance(family, Distribution):
        raise GamError(f"Give an instance of a subclass of gamkit.Distribution, not {family!r}.")
    checks, skipped = family_checks.CHECKS, {skip} if isinstance(skip, str) else set(skip)
    for name in skipped - set(checks):
        raise GamError(unknown("check", name, checks))
    given = [float(each) for each in (family.start(0.4, 0.03) if values is None else values)]
    if len(given) != len(family.parameters):
        raise GamError(f"There are {len(family.parameters)} parameters, but {len(given)} values.")
    trial, failures, cause = family_checks.Trial(family, given, tolerance), [], None
    for name in (name for name in checks if name not in skipped):
        try:
            failures += [f"{name}: {problem}" for problem in checks[name](trial)]
        except Exception as error:
            failures.append(f"{name}: raised {error!r}")
            cause = cause or error
    if failures:
        heading = f"{type(family).__name__} breaks the family contract."
        raise AssertionError("\n- ".join([heading, *failures])) from cause


class _Broken(Exception):
    """A promise is not kept."""


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise _Broken(otherwise)


@dataclass(frozen=True)
class _Trial:
    """A smoother, and the data that it is tried on."""

    smoother: Smoother
    x: Floats
    y: Floats
    weights: Floats
    tolerance: float

    @classmethod
    def of(cls, smoother: Smoother, n_predictors: int, tolerance: float) -> _Trial:
        random = np.random.default_rng(1993)
        distinct = random.random((_N_ROWS - 12, n_predictors))
        x = np.concatenate([distinct, distinct[:6], distinct[:6]])
        y = np.sin(5 * x).sum(axis=1) + random.normal(0, 0.3, _N_ROWS)
        weights = random.uniform(0.5, 2, _N_ROWS)
        return cls(smoother, x[:, 0].copy() if n_predictors == 1 else x, y, weights, tolerance)

    def fit(self, **changed: Floats) -> Curve:
        arrays = {"x": self.x, "y": self.y, "weights": self.weights} | changed
        return self.smoother.fit(*(array.copy() for array in arrays.values()))

    def values(self, **changed: Floats) -> Floats:
        """The fit to the data, with some arrays `changed`, at the original rows."""
        return np.asarray(self.fit(**changed)(self.x.copy()))

    @cached_property
    def fitted(self) -> Floats:
        return self.values()

    def agree(self, found: Floats, expected: Floats, otherwise: str) -> None:
        gap = np.abs(found - expected).max()
        _require(gap <= self.tolerance, f"{otherwise} (by up to {gap:.3g}).")


def _curve(trial: _Trial) -> None:
    curve = trial.fit()
    _require(callable(curve), f"fit must return a callable, not {curve!r}.")
    df: Any = getattr(curve, "df", None)
    _require(np.isscalar(df) and np.isfinite(df), f"the curve needs a finite `df`, not {df!r}.")
    for x in (trial.x, (trial.x[1:] + trial.x[:-1]) / 2, trial.x[:1]):
        values = np.asarray(curve(x.copy()))
        _require(values.shape == (len(x),), f"{len(x)} points gave shape {values.shape}.")
        _require(np.isfinite(values).all(), "the curve is not finite throughout the data's range.")
    one_by_one = np.concatenate([curve(trial.x[row : row + 1].copy()) for row in range(10)])
    trial.agree(one_by_one, trial.fitted[:10], "a value depends on the points asked for with it")


def _no_side_effects(trial: _Trial) -> None:
    originals = {"x": trial.x, "y": trial.y, "weights": trial.weights}
    given = copy.deepcopy(originals)
    before = _state(trial.smoother)
    curve = trial.smoother.fit(*given.values())
    for name, original in originals.items():
        _require(np.array_equal(given[name], original), f"fit changed the caller's {name}.")
    _require(_state(trial.smoother) == before, "fit changed self. Keep what it finds on the curve.")
    first = np.array(curve(trial.x.copy()))
    trial.fit(y=-trial.y)
    trial.agree(curve(trial.x.copy()), first, "a later fit changed an earlier curve")
    trial.agree(trial.values(), first, "two fits to the same data differ")


def _state(smoother: Smoother) -> str:
    return repr(smoother.__getstate__())


def _row_order(trial: _Trial) -> None:
    order = np.random.default_rng(0).permutation(_N_ROWS)
    shuffled = trial.values(x=trial.x[order], y=trial.y[order], weights=trial.weights[order])
    trial.agree(shuffled, trial.fitted, "shuffling the rows, some of them tied, changed the fit")


def _weights(trial: _Trial) -> None:
    x, side = np.concatenate([trial.x, trial.x]), np.repeat([1.0, -1.0], _N_ROWS)
    y = np.tile(trial.y, 2) + side
    up, down = (trial.values(x=x, y=y, weights=1 + lean * side) for lean in (0.8, -0.8))
    _require(
        np.mean(up - down) > 0.5,
        "of two tied rows, the fit does not favour the one with nine times the weight.",
    )


def _units_of_y(trial: _Trial) -> None:
    for factor in (1e-6, 1e6):
        rescaled = trial.values(y=trial.y * factor) / factor
        trial.agree(rescaled, trial.fitted, f"y times {factor:g} is not the fit times {factor:g}")


def _units_of_x(trial: _Trial) -> None:
    for factor, shift in ((1e-6, 0), (1e6, 0), (1, 1000)):
        x = trial.x * factor + shift
        trial.agree(trial.fit(x=x)(x), trial.fitted, f"{factor:g}·x + {shift} changed the fit")


def _units_of_weight(trial: _Trial) -> None:
    for factor in (1e-6, 1e6):
        rescaled = trial.values(weights=trial.weights * factor)
        trial.agree(rescaled, trial.fitted, f"weights times {factor:g} changed the fit")


def _constants(trial: _Trial) -> None:
    level = np.full(_N_ROWS, 3.0)
    trial.agree(trial.values(y=level), level, "a constant response came back changed")
    raised = trial.values(y=trial.y + 1000) - 1000
    trial.agree(raised, trial.fitted, "adding 1000 to y did not add 1000 to the fit")


def _lines(trial: _Trial) -> None:
    line = 1 - 2 * trial.x.reshape(_N_ROWS, -1).sum(axis=1)
    trial.agree(trial.values(y=line), line, "a straight line came back changed")


def _df(trial: _Trial) -> None:
    df = trial.fit().df
    _require(-1 <= df <= _N_ROWS - 1 + trial.tolerance, f"df is {df:g} for {_N_ROWS} rows.")
    other = np.cos(np.arange(_N_ROWS) ** 2)
    if np.abs(trial.values(y=trial.y + other) - trial.fitted - trial.values(y=other)).max() > 1e-9:
        return  # Only a linear smoother has a trace.
    trace = sum(trial.values(y=unit)[row] for row, unit in enumerate(np.eye(_N_ROWS)))
    _require(
        abs(df - (trace - 1)) <= _N_ROWS * trial.tolerance,
        f"df is {df:.6g}, but must be the smoother's trace minus 1, which is {trace - 1:.6g}.",
    )


def _accepts_nodes(trial: _Trial) -> None:
    x, node = np.unique(trial.x, axis=0, return_inverse=True)
    weights = np.bincount(node.ravel(), trial.weights)
    means = np.bincount(node.ravel(), trial.weights * trial.y) / weights
    pooled = trial.values(x=x, y=means, weights=weights)
    trial.agree(pooled, trial.fitted, "pooling tied rows into one of their total weight changed it")


def _pickling(trial: _Trial) -> None:
    smoother, curve = pickle.loads(pickle.dumps((trial.smoother, trial.fit())))
    trial.agree(curve(trial.x.copy()), trial.fitted, "the unpickled curve differs")
    refit = smoother.fit(trial.x.copy(), trial.y.copy(), trial.weights.copy())
    trial.agree(refit(trial.x.copy()), trial.fitted, "the unpickled smoother's fit differs")


_CHECKS: dict[str, Callable[[_Trial], None]] = {
    "curve": _curve,
    "no side effects": _no_side_effects,
    "row order": _row_order,
    "weights": _weights,
    "units of y": _units_of_y,
    "units of x": _units_of_x,
    "units of weight": _units_of_weight,
    "constants": _constants,
    "lines": _lines,
    "df": _df,
    "accepts_nodes": _accepts_nodes,
    "pickling": _pickling,
}
