"""Additive models as scikit-learn estimators. Install them with `pip install gamkit[sklearn]`."""

from __future__ import annotations

import keyword
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from gamkit import defaults
from gamkit.arrays import Floats, Matrix
from gamkit.errors import (
    AliasingWarning,
    DataError,
    ExtrapolationWarning,
    FormulaError,
    MissingDataWarning,
    muting,
    require_choice,
)
from gamkit.fitting.solution import Controls
from gamkit.formula.columns import Column
from gamkit.formula.levels import is_quantity
from gamkit.formula.tables import Subset, Table
from gamkit.model import gam

__all__ = ["GAMClassifier", "GAMRegressor"]

_POLICIES = ("linear", "constant")


class _AdditiveEstimator(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share."""

    def __init__(
        self,
        formula: str | None = None,
        *,
        link: Any = None,
        noise: str = "auto",
        interactions: int | str = 0,
        select: bool = False,
        exact: bool = False,
        extrapolate: str = "linear",
        tol: float = Controls.tol,
        max_iter: int = Controls.max_iter,
        n_jobs: int | None = None,
    ) -> None:
        self.noise = noise
        self.interactions = interactions
        self.formula, self.link, self.select, self.exact = formula, link, select, exact
        self.extrapolate, self.tol, self.max_iter, self.n_jobs = extrapolate, tol, max_iter, n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _columns(self, X: Any, *, reset: bool) -> dict[str, Any]:
        """X by column name. A frame's columns keep their types, so that text can be a factor."""
        frame = X if isinstance(X, pd.DataFrame) else nw.from_native(X, pass_through=True)
        if isinstance(frame, pd.DataFrame | nw.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
            columns = [frame[label] for label in frame.columns]
        else:
            checks = {"ensure_min_samples": 2 if reset else 1, "ensure_all_finite": "allow-nan"}
            columns = list(validate_data(self, X, reset=reset, **checks).T)
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(len(columns))])
        return dict(zip(names, columns, strict=True))

    def _training(self, X: Any, y: Any, weights: Any) -> tuple[dict[str, Any], Any, Floats | None]:
        require_choice("extrapolate", self.extrapolate, _POLICIES)
        if y is None:
            raise DataError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        columns = self._columns(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else weights
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
            if weights.ndim > 1 or not weights.any():
                raise DataError("sample_weight must hold a weight for each row, not all zero.")
        check_consistent_length(*columns.values(), y, weights)
        return columns, y, weights

    def _right_side(self, columns: dict[str, Any], weights: Floats | None) -> str:
        if self.formula is None:
            return _default_formula(Table(columns), weights)
        if not isinstance(self.formula, str):
            raise FormulaError(f"The formula must be text such as 's(x)', not {self.formula!r}.")
        before, tilde, after = self.formula.partition("~")
        if tilde and before.strip().isidentifier():
            raise FormulaError(f"y is the response, so give only {after.strip()!r} as the formula.")
        return after if tilde and not before.strip() else self.formula

    def _fit(self, columns: dict[str, Any], y: Any, weights: Any, family: Any) -> Self:
        response = "y"
        while response in columns:
            response += "_"
        shared = ("link", "noise", "interactions", "select", "exact", "tol", "max_iter", "n_jobs")
        # A raw table often holds a total beside its parts, which is no mistake of the user's.
        with muting([MissingDataWarning, *[AliasingWarning] * (self.formula is None)]):
            results = gam(
                f"{response} ~ {self._right_side(columns, weights)}",
                columns | {response: y},
                family,
                weights=weights,
                missing="level",
                progress=False,
                eval_env={},
                **{name: getattr(self, name) for name in shared},
            )
        _require_complete(results._model.n_missing)
        self.results_, self.formula_ = results, results.formula.partition(" ~ ")[2]
        self.n_iter_ = len(results.fit_history["deviance"])
        return self

    def _predict(self, X: Any, which: str = "mean") -> Any:
        """Predict with no extrapolation warning, which most folds of a search would raise."""
        check_is_fitted(self, "results_")
        with muting([ExtrapolationWarning]):
            values = self.results_.predict(self._columns(X, reset=False), which, self.extrapolate)
        _require_complete(int(pd.DataFrame(values).isna().any(axis=1).sum()))
        return values


class GAMRegressor(RegressorMixin, _AdditiveEstimator):  # type: ignore[misc]
    """A generalized additive model for a numeric response.

    Parameters
    ----------
    formula : str, optional
        A formula's right-hand side, such as `"s(age) + sex"`. An array's columns are named `x0`,
        `x1` and so on. By default, each numeric column with 10 or more distinct values is
        smoothed, and the others are linear terms or factors; a factor with many levels, or a rare
        one, is shrunk. Missing values and unseen levels are taken as by `missing="level"`.
    extrapolate : {"linear", "constant"}
        How a smooth continues beyond its training range.
    family, link, noise, interactions, select, exact, tol, max_iter, n_jobs
        As for `gamkit.gam`.

    Attributes
    ----------
    results_ : GAMResults
        The fit, with its summary, plots and intervals.
    formula_ : str
        The right-hand side that was fitted, with any interactions that were found.
    n_iter_ : int
        The number of scoring steps.

    Examples
    --------
    >>> from gamkit import datasets
    >>> from gamkit.sklearn import GAMRegressor
    >>> cohort = datasets.load_nhefs()
    >>> GAMRegressor().fit(cohort[["age", "sex"]], cohort["bmi"]).formula_
    's(age) + sex'
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: Any = "gaussian",
        link: Any = None,
        noise: str = "auto",
        interactions: int | str = 0,
        select: bool = False,
        exact: bool = False,
        extrapolate: str = "linear",
        tol: float = Controls.tol,
        max_iter: int = Controls.max_iter,
        n_jobs: int | None = None,
    ) -> None:
        self.family = family
        self.noise = noise
        self.interactions = interactions
        self.formula, self.link, self.select, self.exact = formula, link, select, exact
        self.extrapolate, self.tol, self.max_iter, self.n_jobs = extrapolate, tol, max_iter, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model; `sample_weight` holds the prior weights of `gamkit.gam`."""
        return self._fit(*self._training(X, y, sample_weight), self.family)

    def predict(self, X: Any) -> Floats:
        """The mean response."""
        return np.array(self._predict(X))


class GAMClassifier(ClassifierMixin, _AdditiveEstimator):  # type: ignore[misc]
    """A binomial additive model, or with more than two classes a multinomial one.

    The parameters are those of `GAMRegressor`, without `family`.

    Attributes
    ----------
    classes_ : ndarray
    results_, formula_, n_iter_
        As for `GAMRegressor`. Of two classes, the event is `classes_[1]`.

    Examples
    --------
    >>> from gamkit import datasets
    >>> from gamkit.sklearn import GAMClassifier
    >>> cohort = datasets.load_nhefs()
    >>> model = GAMClassifier().fit(cohort[["age", "sex"]], cohort["death"])
    >>> model.predict_proba(cohort[["age", "sex"]].head(2)).round(2)
    array([[0.87, 0.13],
           [0.93, 0.07]])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model. Whole `sample_weight`s count rows; others are relative."""
        columns, y, weights = self._training(X, y, sample_weight)
        weights = None if weights is None else _as_trials(weights)
        check_classification_targets(y)
        if len(np.unique(y if weights is None else y[weights != 0])) < 2:
            raise DataError("y has only one class, but a classifier needs at least two.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        family = "binomial" if len(self.classes_) == 2 else "multinomial"
        return self._fit(columns, pd.Categorical.from_codes(codes, self.classes_), weights, family)

    def decision_function(self, X: Any) -> Floats:
        """For two classes the linear predictor, and otherwise each class's log probability."""
        check_is_fitted(self, "results_")
        if len(self.classes_) == 2:
            return np.array(self._predict(X, "linear"))
        return np.log(np.maximum(self.predict_proba(X), 1e-300))

    def predict_proba(self, X: Any) -> Matrix:
        """Each class's probability."""
        chances = self._predict(X)
        if chances.ndim == 1:
            return np.column_stack([1 - chances, chances])
        return np.array(chances.reindex(columns=self.classes_, fill_value=0.0))

    def predict(self, X: Any) -> Any:
        """The most probable class."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


def _as_trials(weights: Floats) -> Floats:
    """Binomial trials say how much evidence there is, which a weight's unit should not decide.

    Whole numbers are counts of rows, as everywhere in scikit-learn, less any common factor. Other
    weights are scaled to sum to Kish's effective number of rows, (Σw)²/Σw².
    """
    weights = np.asarray(weights, dtype=np.float64)
    if weights.min() < 0:
        raise DataError(f"sample_weight cannot be negative, but one is {weights.min():g}.")
    if weights.max() < 2**53 and (weights == np.round(weights)).all():
        return np.asarray(weights / np.gcd.reduce(weights.astype(np.int64)))
    shares = weights / weights.max()
    return np.asarray(shares * (shares.sum() / (shares @ shares)))


def _require_complete(n_missing: int) -> None:
    if n_missing:
        raise DataError(
            f"X has missing values (NaN) in {n_missing:,} rows where nothing can stand in for "
            "them, as in an offset. Drop those rows, or impute the values earlier in a Pipeline."
        )


def _default_formula(table: Table, weights: Floats | None) -> str:
    """The default right-hand side: a term for each column but constants and identifiers."""
    rows = Subset(table, None if weights is None else np.flatnonzero(weights))
    return " + ".join(filter(None, (_default_term(rows[name]) for name in table.names))) or "1"


def _default_term(column: Column) -> str | None:
    name = column.name
    text = name if name.isidentifier() and not keyword.iskeyword(name) else f"Q({name!r})"
    present = column.values if column.missing is None else column.values[~column.missing]
    counts = np.unique_counts(present).counts
    if len(counts) < 2:  # A flag is often coded as one value or missing.
        return f"re({text})" if len(counts) and column.missing is not None else None
    if len(counts) >= defaults.FEWEST_VALUES_TO_SMOOTH and is_quantity(column):
        return f"s({text})"
    if not column.has_levels:
        return text
    if counts.max() == 1:  # An identifier.
        return None
    is_sparse = counts.min() < defaults.FEWEST_ROWS_PER_FIXED_LEVEL
    return f"re({text})" if is_sparse or len(counts) > defaults.MOST_FIXED_LEVELS else text
