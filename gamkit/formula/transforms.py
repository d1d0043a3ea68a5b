"""Transforms that learn from the training rows.

Each is a pair of functions. The first sees the training values and returns plain data. The second
gets that data as keywords, and works row by row.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from gamkit.arrays import Floats, Matrix
from gamkit.errors import DataError, FormulaError
from gamkit.formula.columns import any_in_row
from gamkit.formula.limits import MAX_COLUMNS, MAX_DEGREE, check_design_size
from gamkit.formula.tables import read_column

State = dict[str, Any]


@dataclass(frozen=True)
class Summary:
    """What a transform may know about its argument over the training rows."""

    values: Floats
    """All of the finite values or, for partitioned data, a uniform sample of them."""
    count: int
    mean: Any
    sum_of_squares: Any
    """About the mean."""
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats) -> Summary:
        unusable = any_in_row(~np.isfinite(values))
        values = values[~unusable] if unusable.any() else values
        mean = values.sum(axis=0) / max(len(values), 1)
        low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
        return cls(values, len(values), mean, ((values - mean) ** 2).sum(axis=0), low, high)


@dataclass(frozen=True)
class Transform:
    name: str
    learn: Callable[..., State]
    replay: Callable[..., Floats]
    is_basis: bool = True

    def apply(self, *arguments: Any, **state: Any) -> Floats:
        """Replay it. One column comes back as a vector, or it would broadcast against others."""
        values = self.replay(*arguments, **state)
        return values[:, 0] if values.shape[1:] == (1,) else values


def as_floats(values: Any) -> Floats:
    """A transform's argument as numbers, with dates in days."""
    return read_column(values, "the argument").as_quantity().floats()


def _learn_center(x: Summary) -> State:
    return {"mean": x.mean}


def _center(x: Any, *, mean: Any) -> Floats:
    return np.asarray(as_floats(x) - np.ravel(mean))


def _learn_standardize(
    x: Summary, center: bool = True, rescale: bool = True, ddof: int = 0
) -> State:
    if rescale and x.low == x.high:
        raise DataError(f"its argument is always {x.low:g}, so it cannot be rescaled.")
    deviation = np.sqrt(x.sum_of_squares / (x.count - ddof))
    return {"mean": x.mean if center else 0.0, "deviation": deviation if rescale else 1.0}


def _standardize(x: Any, *, mean: Any, deviation: Any) -> Floats:
    return np.asarray(_center(x, mean=mean) / np.ravel(deviation))


def _learn_poly(x: Summary, degree: int = 1, raw: bool = False) -> State:
    """The recurrence p[k+1] = ((x − shift[k]) p[k] − norm[k] p[k−1]) / norm[k+1].

    Its columns have unit length and are orthogonal to each other and to the constant, as in R.
    """
    degree = _whole("degree", degree, 1, MAX_DEGREE)
    if raw:
        return {"shifts": np.zeros(degree), "norms": None}
    values = _vector(x.values)
    if len(np.unique(values[:1000])) <= degree and (distinct := len(np.unique(values))) <= degree:
        raise DataError(
            f"degree {degree} needs more than the {distinct} distinct values there are."
        )
    centred = values - x.mean
    shifts, norms = [], [math.sqrt(len(values))]
    previous, current = np.zeros(len(values)), np.full(len(values), 1 / norms[0])
    for _ in range(degree):
        shifts.append(centred @ current**2)
        following = (centred - shifts[-1]) * current - norms[-1] * previous
        norms.append(float(np.linalg.norm(following)))
        previous, current = current, following / norms[-1]
    return {"shifts": np.array(shifts) + x.mean, "norms": np.array(norms)}


def _poly(x: Any, *, shifts: Floats, norms: Floats | None) -> Matrix:
    values = _vector(as_floats(x), len(_vector(as_floats(shifts))))
    if norms is None:
        return np.asarray(values[:, None] ** np.arange(1, len(shifts) + 1))
    norms = _vector(as_floats(norms))
    columns = [np.zeros(len(values)), np.full(len(values), 1 / norms[0])]
    for k, shift in enumerate(as_floats(shifts)):
        columns.append(((values - shift) * columns[-1] - norms[k] * columns[-2]) / norms[k + 1])
    return np.array(columns[2:]).T


def _learn_bs(
    x: Summary,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    degree = _whole("degree", degree, 0, MAX_DEGREE)
    intercept = bool(include_intercept)
    placed = _place_knots(x, df, knots, degree + intercept, lower_bound, upper_bound)
    return {"knots": placed, "degree": degree, "intercept": intercept}


def _bs(x: Any, *, knots: Floats, degree: int, intercept: bool) -> Matrix:
    """B-splines. Beyond the boundary knots the end polynomials continue, as in R."""
    splines = _b_splines(knots, _whole("degree", degree, 0, MAX_DEGREE))
    return np.asarray(splines(_vector(as_floats(x), len(knots)))[:, 0 if intercept else 1 :])


def _learn_ns(
    x: Summary,
    df: int | None = None,
    knots: Any = None,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    intercept = bool(include_intercept)
    placed = _place_knots(x, df, knots, 1 + intercept, lower_bound, upper_bound)
    return {"knots": placed, "intercept": intercept}


def _ns(x: Any, *, knots: Floats, intercept: bool) -> Matrix:
    """Cubic B-splines, rotated to have no curvature at the boundary knots; lines beyond them."""
    splines, first = _b_splines(knots, 3), 0 if intercept else 1
    values = _vector(as_floats(x), len(knots))
    inside = np.clip(values, knots[0], knots[-1])
    basis = splines(inside)
    beyond = np.flatnonzero(values != inside)
    basis[beyond] += splines(inside[beyond], 1) * (values - inside)[beyond, None]
    curvature = splines([knots[0], knots[-1]], 2)[:, first:]
    rotation = np.linalg.qr(curvature.T, mode="complete").Q
    return np.asarray(basis[:, first:] @ rotation[:, 2:])


def _b_splines(knots: Floats, degree: int) -> Any:
    from scipy.interpolate import BSpline

    check_design_size(len(knots))
    padded = np.pad(_vector(as_floats(knots)), degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def _place_knots(
    x: Summary, df: int | None, knots: Any, df_without_knots: int, lower: Any, upper: Any
) -> Floats:
    """The boundary knots, with the given ones or else quantiles between them."""
    low, high, inside = _bounds(x, lower, upper)
    count = 0 if df is None else _whole("df", df, max(df_without_knots, 1)) - df_without_knots
    if knots is not None:
        return _given_knots(knots, None if df is None else count, low, high)
    inner = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    # Ties can put a quantile on the boundary. R moves it an eighth of the way to the next knot.
    inner[inner == low] += (inner[inner > low].min(initial=high) - low) / 8
    inner[inner == high] -= (high - inner[inner < high].max(initial=low)) / 8
    return np.concatenate([[low], inner, [high]])


def _bounds(x: Summary, lower: Any, upper: Any) -> tuple[float, float, Floats]:
    low = x.low if lower is None else as_floats(lower).item()
    high = x.high if upper is None else as_floats(upper).item()
    values = _vector(x.values)
    inside = values[(values >= low) & (values <= high)]
    if not (low < high and len(inside)):
        raise DataError(f"a spline needs a range of values, but has from {low:g} to {high:g}.")
    return low, high, inside


def _given_knots(knots: Any, count: int | None, low: float, high: float) -> Floats:
    inner = np.sort(_vector(as_floats(knots)))
    if count not in (None, len(inner)):
        raise FormulaError(f"this df needs {count} knots, not {len(inner)}. Give df or knots.")
    outside = inner[~((inner > low) & (inner < high))]
    if len(outside):
        raise FormulaError(f"the knot {outside[0]:g} is not between {low:g} and {high:g}.")
    return np.concatenate([[low], inner, [high]])


def _cubic_regression_spline(name: str, ends: int) -> Transform:
    """patsy's `cr` or `cc`, whose two boundary knots give `ends` columns."""

    def replay(x: Any, *, knots: Floats, constraints: Matrix | None) -> Matrix:
        values = _vector(as_floats(x), len(knots))
        _check_constraints(constraints)
        finite = np.isfinite(values)
        basis = getattr(patsy, name)(
            np.where(finite, values, knots[0]), None, knots[1:-1], knots[0], knots[-1], constraints
        )
        return np.where(finite[:, None], basis, np.nan)

    def learn(
        x: Summary,
        df: int | None = None,
        knots: Any = None,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        constraints: Any = None,
    ) -> State:
        if df is None and knots is None:
            raise FormulaError("give df or knots.")
        low, high, inside = _bounds(x, lower_bound, upper_bound)
        fewest = ends - (0 if constraints is None else len(np.atleast_2d(constraints)))
        count = 0 if df is None else _whole("df", df, max(fewest, 1)) - fewest
        if knots is None:
            knots = np.quantile(np.unique(inside), np.linspace(0, 1, count + 2)[1:-1])
        placed = _given_knots(knots, None if df is None else count, low, high)
        matrix = _constraints(constraints, lambda: replay(x.values, knots=placed, constraints=None))
        return {"knots": placed, "constraints": matrix}

    return Transform(name, learn, replay)


def _learn_te(*margins: Summary, constraints: Any = None) -> State:
    bases = [margin.values for margin in margins]
    if all(basis.ndim == 1 for basis in bases):
        raise FormulaError("of plain columns, te() is a surface, and must be a term of its own.")
    return {"constraints": _constraints(constraints, lambda: _te(*bases, constraints=None))}


def _te(*margins: Any, constraints: Matrix | None) -> Matrix:
    bases = [as_floats(margin) for margin in margins]
    check_design_size(math.prod(math.prod(basis.shape[1:]) for basis in bases), len(bases[0]))
    _check_constraints(constraints)
    return np.asarray(patsy.te(*bases, constraints=constraints))


def _constraints(given: Any, free_basis: Callable[[], Matrix]) -> Matrix | None:
    if isinstance(given, str) and given == "center":
        return np.atleast_2d(free_basis().mean(axis=0))
    return None if given is None else np.array(given, dtype=np.float64, ndmin=2)


def _check_constraints(constraints: Matrix | None) -> None:
    """patsy factorises them into a square matrix before it looks at their shape."""
    if constraints is not None:
        check_design_size(max(np.shape(constraints), default=0))


def _vector(values: Floats, columns: int = 1) -> Floats:
    """Check the argument of a basis that is about to have so many columns."""
    if values.ndim != 1:
        raise FormulaError("its argument must be a single column.")
    check_design_size(columns, len(values))
    return values


def _whole(name: str, value: Any, least: int, most: int = MAX_COLUMNS) -> int:
    if not (isinstance(value, int | float | np.number) and value in range(least, most + 1)):
        shown = f", not {value!r}" if np.ndim(value) == 0 else ""
        raise FormulaError(f"{name} must be a whole number from {least} to {most:,}{shown}.")
    return int(value)


_STANDARDIZE = Transform("standardize", _learn_standardize, _standardize, is_basis=False)
TRANSFORMS = {
    "center": Transform("center", _learn_center, _center, is_basis=False),
    "standardize": _STANDARDIZE,
    "scale": _STANDARDIZE,
    "poly": Transform("poly", _learn_poly, _poly),
    "bs": Transform("bs", _learn_bs, _bs),
    "ns": Transform("ns", _learn_ns, _ns),
    "cr": _cubic_regression_spline("cr", ends=2),
    "cc": _cubic_regression_spline("cc", ends=1),
    "te": Transform("te", _learn_te, _te),
}
