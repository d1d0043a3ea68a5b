"""`anova()`: the analysis of deviance for nested fits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from gamkit import defaults
from gamkit.errors import GamError, GamWarning, warn
from gamkit.formula import Design, ParametricTerm, SmoothTerm
from gamkit.inference.fitted import FittedModel
from gamkit.inference.quadratic_forms import chi_square_tail
from gamkit.inference.tables import wald_test
from gamkit.model import refitted
from gamkit.noise.shared import SharedNoise
from gamkit.results import GAMResults

_COLUMNS = ("df_diff", "deviance_diff", "test", "df_test", "statistic", "pvalue")


def anova(*fits: GAMResults) -> pd.DataFrame:
    """Test each of some nested fits against the one before it.

    The fall in deviance is referred to χ² if the family's scale is known, and otherwise to F with
    the scale of the largest fit, as in R. Smoothness that was chosen from the data would make that
    test reject too often, so it is allowed for: where two fits differ by one such smooth, the test
    is that of `smooth_table`, and otherwise such smooths are charged more df than their edf.
    Beside `re()` it is a likelihood-ratio test, with the random effects integrated out.
    If noise was added to some of the fits, the others are fitted again with it. Under a
    sandwich `cov_type`, added parametric terms get a Wald test with that covariance.

    Parameters
    ----------
    *fits : GAMResults
        Two or more, with the same rows, response, weights, family and link.

    Returns
    -------
    DataFrame
        A row per fit: its `formula`, `df_resid` and `deviance`; the falls in those from the row
        above, `df_diff` and `deviance_diff`; the `test` ("chi2", "F", "LR" or "score"), its
        `df_test` and `statistic`; and the `pvalue`.

    Examples
    --------
    >>> from gamkit import anova, datasets, gam
    >>> cohort = datasets.load_nhefs()
    >>> line, curve = gam("bmi ~ age", cohort), gam("bmi ~ s(age, df=4)", cohort)
    >>> anova(line, curve)[["formula", "df_diff", "test", "statistic"]].round(1)
                  formula  df_diff test  statistic
    0           bmi ~ age      NaN  NaN        NaN
    1  bmi ~ s(age, df=4)      3.0    F        1.3
    """
    if len(fits) < 2 or not all(isinstance(fit, GAMResults) for fit in fits):
        raise GamError(
            "anova compares two or more fits, as in anova(small, large). For the terms of one "
            "fit, see its summary() or smooth_table()."
        )
    fits = _with_the_same_noise(fits)
    for family in (fit._model.family for fit in fits):
        if family.is_quasi and not family.has_deviance:
            raise GamError(
                f"{family.name.capitalize()} fits have no likelihoods to compare. Use term_tests() "
                "of the larger."
            )
    for position, fit in enumerate(fits[1:], start=2):
        for difference in _differences(fits[0], fit):
            raise GamError(f"Fits 1 and {position} cannot be compared: {difference}.")
    largest = min(fits, key=lambda fit: fit.df_resid)
    own = [(fit.formula, fit.df_resid, fit.deviance) for fit in fits]
    steps = [{}, *(_compare(before, after, largest) for before, after in pairwise(fits))]
    return pd.DataFrame(own, columns=["formula", "df_resid", "deviance"]).join(
        pd.DataFrame(steps, columns=_COLUMNS)
    )


def _with_the_same_noise(fits: tuple[GAMResults, ...]) -> tuple[GAMResults, ...]:
    """Refit so that all have the same noise terms, or a difference would be taken for an effect."""

    def noise_of(model: FittedModel) -> tuple[frozenset[str], int]:
        return frozenset(model.added), model.n_repeated

    if len({noise_of(fit._model) for fit in fits}) == 1:
        return fits
    if any(fit._training is None for fit in fits):
        raise GamError(
            "Different noise was added to these fits, and they hold no rows to be fitted again. "
            'Write the same noise terms in each formula, and give noise="independent".'
        )
    designs = [fit._design(None) for fit in fits]
    if not all(_observed(each).equals(_observed(designs[0])) for each in designs):
        raise GamError(
            "Different noise was added to these fits, so they can be compared only if they have "
            "the same rows in the same order."
        )
    noise = SharedNoise.of([(fit._model, fit._design(None)) for fit in fits])
    wanted = (
        frozenset(noise.gains),
        0 if noise.counted is None else len(designs[0].rows) - len(noise.counted),
    )
    return tuple(fit if noise_of(fit._model) == wanted else refitted(fit, noise) for fit in fits)


def _differences(one: GAMResults, other: GAMResults) -> Iterator[str]:
    """The reasons why two fits' deviances are not about the same data."""
    families = _family(one._model), _family(other._model)
    if families[0] != families[1]:
        yield "one is {} and the other {}".format(*families)
    if one._model.cov_type != other._model.cov_type:
        yield "they have different cov_type or clusters"
    same_rows = "Fit both to the same rows, dropping those with missing values first"
    if one.nobs != other.nobs:
        yield f"they use {one.nobs:,} and {other.nobs:,} rows. {same_rows}"
    designs = [fit._training for fit in (one, other) if isinstance(fit._training, Design)]
    if len(designs) == 2 and not _observed(designs[0]).equals(_observed(designs[1])):
        rows = _by_label(_observed(designs[0])), _by_label(_observed(designs[1]))
        if not rows[0].index.equals(rows[1].index):
            yield f"their rows have different index labels. {same_rows}"
        if not np.allclose(*rows, rtol=1e-12, atol=0):
            yield "their rows have different responses or weights"
    sums = one._derived.goodness.fingerprint, other._derived.goodness.fingerprint
    total_weight, _, squares = sums[0]
    noise = 1e-12 * total_weight * math.sqrt(squares / one.nobs)
    if not np.allclose(*sums, rtol=1e-9, atol=[0, noise, 0]):
        yield "they have different rows, responses or weights"


def _family(model: FittedModel) -> str:
    family = model.family
    given = (f"{name} {value}" for name, value in family.settings.items() if value is not None)
    return f"{family.name} ({', '.join(given)})"


def _observed(design: Design) -> pd.DataFrame:
    weights = design.series(design.rows.prior_weights)
    return pd.DataFrame(design.rows.y, weights.index).assign(weight=weights.to_numpy())


def _by_label(observed: pd.DataFrame) -> pd.DataFrame:
    """The rows in an order that does not depend on the data's."""
    labels, values = pd.util.hash_pandas_object(observed.index).to_numpy(), observed.to_numpy()
    order = np.lexsort([*values.T, labels])
    return pd.DataFrame(values[order], labels[order])


def _compare(before: GAMResults, after: GAMResults, largest: GAMResults) -> dict[str, object]:
    row = {"df_diff": before.df_resid - after.df_resid, "deviance_diff": _fall(before, after)}
    small, large = (after, before) if _is_larger(before, after) else (before, after)
    _warn_unless_nested(small, large)
    if (pvalue := _score_test(small, large)) is not None:
        return row | {"test": "score", "pvalue": pvalue}
    if large._model.cov_type.is_sandwich:
        return row | _wald_test(small, large)
    df = _test_df(large) - _test_df(small)
    is_automatic = any(term.automatic for model in _models(small, large) for term in model.smooths)
    if is_automatic and _terms(small).keys() != _terms(large).keys():
        df = max(df, 1.0)
    if df < 1e-3:
        return dict(row)
    if _has_random_terms(small, large) or not _have_deviances(small, large):
        return row | _likelihood_ratio(small, large, df)
    fall, df_scale = _fall(small, large) / max(largest.scale, 1e-300), largest._model.df_scale
    test, statistic = ("chi2", fall) if math.isinf(df_scale) else ("F", fall / df)
    pvalue = chi_square_tail(fall, df, df_scale)
    return row | {"test": test, "df_test": df, "statistic": statistic, "pvalue": pvalue}


def _wald_test(small: GAMResults, large: GAMResults) -> dict[str, object]:
    """Under a sandwich covariance, a fall in deviance has no known distribution."""
    null, full = small._model.spec, large._model.spec
    smooths = [{_key(term.label) for term in spec.smooth_terms} for spec in (null, full)]
    added = [k for k, name in enumerate(full.column_names) if name not in null.column_names]
    is_nested = set(null.column_names) <= set(full.column_names) and smooths[0] == smooths[1]
    if not is_nested or set(null.offset_labels) != set(full.offset_labels):
        raise GamError(
            f"With cov_type={large.cov_type!r}, each fit must add only parametric columns to the "
            "last, or only one automatic smooth. Add the terms one at a time, or see term_tests()."
        )
    test = wald_test(large._model, large._derived.analysis, np.array(added, np.intp))
    return dict(zip(_COLUMNS[2:], test, strict=True))


def _likelihood_ratio(small: GAMResults, large: GAMResults, df: float) -> dict[str, object]:
    """Random effects take over what a smaller model lacks, so they must be integrated out."""
    if small._model.family.is_quasi:
        raise GamError(
            "Beside re(), fits are compared by their likelihoods, which a quasi family lacks. Use "
            "term_tests() of the larger fit, or the negative_binomial family."
        )
    statistic = 2 * (large.llf - small.llf)
    pvalue = chi_square_tail(statistic, df, math.inf)
    return {"test": "LR", "df_test": df, "statistic": statistic, "pvalue": pvalue}


def _fall(before: GAMResults, after: GAMResults) -> float:
    """The fall in deviance, or in −2·llf if the family estimates a parameter such as α."""
    if before._model.family.n_extra or not _have_deviances(before, after):
        return 2 * (after.llf - before.llf)
    return before.deviance - after.deviance


def _models(*fits: GAMResults) -> list[FittedModel]:
    """The models of all the fits' linear predictors."""
    return [part._model for fit in fits for part in fit.predictors.values()]


def _has_random_terms(*fits: GAMResults) -> bool:
    return any(term.is_random for model in _models(*fits) for term in model.smooths)


def _have_deviances(*fits: GAMResults) -> bool:
    return all(fit._model.family.has_deviance for fit in fits)


def _is_larger(one: GAMResults, other: GAMResults) -> bool:
    """Judged by the formulas if one contains the other, and otherwise by the df.

    An automatic smooth may use fewer df in the larger model.
    """

    def reach(fit: GAMResults) -> set[str]:
        lines = (_line(term) for term in fit._model.spec.smooth_terms)
        return {*_terms(fit), *filter(None, lines)}

    if reach(one) > reach(other) or reach(one) < reach(other):
        return reach(one) > reach(other)
    return one.df_resid < other.df_resid


def _warn_unless_nested(small: GAMResults, large: GAMResults) -> None:
    used = (
        {name: None for m in _models(fit) for name in m.spec.variables} for fit in (small, large)
    )
    smaller, larger = used
    own = [name for name in smaller if name not in larger]
    if own:
        warn(
            f"{small.formula} uses {', '.join(own)}, and the larger {large.formula} does not. The "
            "p-value holds only for nested models; compare others by their aic.",
            GamWarning,
        )


def _test_df(fit: GAMResults) -> float:
    df = fit._model.n_parameters
    smooths = (zip(each.spec.smooth_terms, each.smooths, strict=True) for each in _models(fit))
    for term, summary in chain.from_iterable(smooths):
        n_curves = len(term.by.levels) if term.by and term.by.levels else 1
        has_lines = not (term.kind == "interaction" or term.options.get("period"))
        lines = has_lines * n_curves * len(term.predictors)
        if summary.automatic and not summary.is_random:
            df += defaults.ANOVA_DF_PER_AUTOMATIC_SMOOTH
            df += defaults.ANOVA_DF_PER_NONLINEAR_DF * max(summary.edf - lines, 0)
    return df


def _score_test(small: GAMResults, large: GAMResults) -> float | None:
    """The large fit's own test, if all that it adds is one automatic smooth, or its curvature."""
    if len(_models(small, large)) > 2:
        return None
    null, specs = _terms(small), (small._model.spec, large._model.spec)
    added = [term for key, term in _terms(large).items() if key not in null]
    fixed = {(spec.has_intercept, frozenset(spec.offset_labels)) for spec in specs}
    if len(added) != 1 or not isinstance(term := added[0], SmoothTerm) or len(fixed) > 1:
        return None
    position = specs[1].smooth_terms.index(term)
    removed, line = null.keys() - _terms(large).keys(), _line(term)
    # The term's own test takes the means of its levels as given.
    adds_means = term.by is not None and term.by.levels and _key(term.by.name) not in null
    if not large._model.smooths[position].automatic or adds_means or not removed <= {line}:
        return None
    tests = large._derived.analysis.tests[position]
    pvalue = tests.pvalue_nonlinear if line in null else tests.pvalue
    return None if math.isnan(pvalue) else pvalue


def _terms(fit: GAMResults) -> dict[str, ParametricTerm | SmoothTerm]:
    """The terms by their labels, with a ~ prefixed for each earlier linear predictor."""
    models = enumerate(_models(fit))
    return {"~" * k + _key(term.label): term for k, model in models for term in model.spec.terms}


def _line(term: SmoothTerm) -> str | None:
    """The key of the parametric term that is a curve's straight line."""
    is_curve = len(term.variables) == 1 and term.predictors[0].levels is None
    if not is_curve or term.is_noise or term.options.get("period"):
        return None
    return _key(term.arguments[0].expressions[0].text)


def _key(label: str) -> str:
    return label.replace(" ", "")
