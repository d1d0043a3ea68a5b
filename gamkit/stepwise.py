"""`stepwise()`: choose each term's form by an information criterion."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from gamkit.distributional.classes import MultinomialResults
from gamkit.distributional.results import DistributionResults
from gamkit.errors import GamError, GamWarning, MissingDataWarning, muting, unknown
from gamkit.families import make_likelihood
from gamkit.formula import Environment, ModelSpec, ParametricTerm, SmoothTerm, capture_environment
from gamkit.formula.frame import read_weights
from gamkit.formula.parsing import parse
from gamkit.formula.tables import Table
from gamkit.model import gam
from gamkit.noise.shared import SharedNoise
from gamkit.results import GAMResults
from gamkit.survival.results import CoxResults

_CRITERIA = ("aic", "bic")
_TIE = 0.01
"""The gain that a more complex form must bring, so that a smooth fitted as a line becomes
linear."""

State = tuple[int, ...]
"""The position of each term among its forms."""


class StepwiseResults(GAMResults):
    """The fit that `stepwise` chose.

    Examples
    --------
    >>> from gamkit import datasets, stepwise
    >>> fit = stepwise("death ~ s(age) + sex", datasets.load_nhefs(), "binomial", criterion="bic")
    >>> fit.path["formula"].tolist()
    ['death ~ s(age) + sex', 'death ~ age + sex']
    """

    path: pd.DataFrame
    """A row per step, from the whole formula on: the `term` that changed, the forms that it went
    `from` and `to`, the model's `formula`, `df_model` and `deviance`, and the criterion."""

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__()[:2], {"path": self.path}


class StepwiseCoxResults(StepwiseResults, CoxResults):
    """The Cox model that `stepwise` chose."""


class StepwiseDistributionResults(StepwiseResults, DistributionResults):
    """A model whose first formula `stepwise` chose."""


class StepwiseMultinomialResults(StepwiseResults, MultinomialResults):
    """The multinomial model that `stepwise` chose."""


_KINDS: dict[type, type[StepwiseResults]] = {
    GAMResults: StepwiseResults,
    CoxResults: StepwiseCoxResults,
    DistributionResults: StepwiseDistributionResults,
    MultinomialResults: StepwiseMultinomialResults,
}


def stepwise(
    formula: str,
    data: Any,
    family: Any = "gaussian",
    *,
    criterion: str = "aic",
    keep: str | Sequence[str] = (),
    weights: Any = None,
    missing: str = "warn",
    eval_env: int | Environment = 0,
    **options: Any,
) -> StepwiseResults:
    """Choose whether each term of a formula is absent, linear or smooth.

    The search starts from the whole formula, and ends where no change to one term improves the
    criterion. Every candidate is fitted to the rows that the whole formula can use.

    Parameters
    ----------
    formula : str
        The largest model to consider. Its intercept and offsets always stay, and so does a term
        while an interaction that contains it does.
    criterion : {"aic", "bic"}
    keep : str or sequence of str
        Terms that stay as they are written.
    data, family, weights, missing, eval_env, **options
        As for `gam`.

    Returns
    -------
    StepwiseResults
        A `GAMResults` with the steps in `path`. Its tests take no account of the search.

    References
    ----------
    Hastie (1992). Generalized additive models. Chapter 7 of Statistical Models in S, edited by
    Chambers and Hastie. Wadsworth and Brooks/Cole.

    Examples
    --------
    >>> from gamkit import datasets, stepwise
    >>> cohort = datasets.load_nhefs()
    >>> stepwise("death ~ s(age) + s(years_of_school)", cohort, "binomial", criterion="bic").formula
    'death ~ age + years_of_school'
    """
    if not isinstance(criterion, str) or criterion.lower() not in _CRITERIA:
        raise GamError(unknown("criterion", criterion, _CRITERIA))
    criterion = criterion.lower()
    if make_likelihood(family).is_quasi:
        raise GamError("A quasi family has no likelihood, so no AIC or BIC. Use select=True.")
    table = Table(data)
    environment = capture_environment(eval_env + 1) if isinstance(eval_env, int) else eval_env
    options |= {"family": family, "eval_env": environment}

    quietly = "level" if missing == "level" else "drop"

    def fit(formula: str, weights: Any, missing: str = quietly) -> GAMResults:
        return gam(formula, data, weights=weights, missing=missing, **options)

    with _silence():
        whole = fit(formula, weights, missing)
    if whole.cov_type != "nonrobust":
        raise GamError(
            f"AIC and BIC take no account of cov_type={whole.cov_type!r}. Use select=True, "
            "which does."
        )
    if (used := whole._design(None).used) is not None:
        given = read_weights(table, weights)
        weights = np.where(used, 1.0 if given is None else given.floats(), 0.0)

    # Every candidate has the whole formula's noise, or the criterion would compare that too.
    options["noise"], spec = (
        SharedNoise.of([(whole._model, whole._design(None))]),
        whole._model.spec,
    )
    written = tuple(term for term in spec.terms if term.label not in whole._model.added)
    scope = _Scope.of(replace(spec, terms=written), [keep] if isinstance(keep, str) else keep)

    @cache
    def measure(formula: str) -> dict[str, float]:
        with _silence():
            candidate = whole if formula == scope.formula(scope.whole) else fit(formula, weights)
        return {name: getattr(candidate, name) for name in ("df_model", "deviance", criterion)}

    states = list(_descend(scope, lambda state: measure(scope.formula(state))[criterion]))
    formulas = [scope.formula(state) for state in states]
    final = fit(formulas[-1], weights)
    for part in (final, *final.predictors.values()):
        part._model = replace(part._model, n_missing=whole._model.n_missing)
    chosen = object.__new__(_KINDS[type(final)])
    vars(chosen).update(vars(final))
    steps = zip([states[0], *states], states, formulas, strict=False)
    chosen.path = pd.DataFrame(
        scope.change(old, new) | {"formula": text} | measure(text) for old, new, text in steps
    ).rename_axis("step")
    return chosen


def _silence() -> AbstractContextManager[None]:
    """Mute the warnings about a fit's result, which matter only for the model that is chosen."""
    return muting({*GamWarning.__subclasses__()} - {MissingDataWarning})


def _descend(scope: _Scope, criterion: Callable[[State], float]) -> Iterator[State]:
    """The states visited. Each round ranks all changes, and makes in turn those that still help."""

    def cost(state: State) -> float:
        return criterion(state) + _TIE * sum(state) if scope.allows(state) else math.inf

    def moved(state: State, term: int, form: int) -> State:
        return (*state[:term], form, *state[term + 1 :])

    moves = [(k, form) for k, term in enumerate(scope.terms) for form in range(len(term.forms))]
    state = scope.whole
    yield state
    while True:
        costs = {move: cost(moved(state, *move)) for move in moves}
        helpful = [move for move in moves if costs[move] < cost(state)]
        if not helpful:
            return
        for move in sorted(helpful, key=costs.__getitem__):
            if cost(moved(state, *move)) < cost(state):
                state = moved(state, *move)
                yield state


@dataclass(frozen=True)
class _Form:
    name: str
    pieces: tuple[str, ...]
    """What it adds to the formula."""


@dataclass(frozen=True)
class _Choice:
    """A term of the whole formula, and its forms from the simplest to the one written."""

    label: str
    forms: tuple[_Form, ...]
    columns: frozenset[str]
    is_interaction: bool

    @classmethod
    def of(cls, term: ParametricTerm | SmoothTerm, is_kept: bool) -> _Choice:
        is_curve = isinstance(term, SmoothTerm) or term.is_basis
        is_factor = any(variable.levels is not None for variable in term.variables)
        line = _line(term)
        name = "smooth" if is_curve else "present" if is_factor else "linear"
        simpler = [_Form("absent", ()), *([_Form("linear", line)] if line else [])]
        forms = (*([] if is_kept else simpler), _Form(name, (term.label,)))
        columns = frozenset(name for each in term.variables for name in each.predictor.variables)
        return cls(term.label, forms, columns, len(term.variables) > 1)


def _line(term: ParametricTerm | SmoothTerm) -> tuple[str, ...]:
    """The terms of a curve's linear form, if it has one."""
    if isinstance(term, ParametricTerm):
        if not (term.is_basis and len(term.variables) == len(term.predictors) == 1):
            return ()
        name = term.predictors[0].name
        return (name if name.isidentifier() else f"Q({name!r})",)
    is_monotone = term.options.get("shape") in ("increasing", "decreasing")
    has_no_line = term.kind == "interaction" or term.options.get("period") or is_monotone
    if term.is_noise or any(each.levels for each in term.predictors) or has_no_line:
        return ()
    lines = tuple(_as_factor(argument.expressions[0].text) for argument in term.arguments)
    if term.by_variable is None:
        return lines
    source = term.by_variable.expressions[0]
    by = _as_factor(source.text)
    if term.by_variable.levels and all(each.kind == "number" for each in source.inputs.values()):
        by = f"C({source.text})"
    return (by, *(f"{by}:{line}" for line in lines))


def _as_factor(text: str) -> str:
    is_whole = isinstance(ast.parse(text, mode="eval").body, ast.Name | ast.Call | ast.Attribute)
    return text if is_whole else f"I({text})"


@dataclass(frozen=True)
class _Scope:
    """The models that a formula contains."""

    response: str
    has_intercept: bool
    terms: tuple[_Choice, ...]
    offsets: tuple[str, ...]

    @classmethod
    def of(cls, spec: ModelSpec, keep: Sequence[str]) -> _Scope:
        labels = {label.replace(" ", ""): label for label in spec.term_labels}
        for label in keep:
            if str(label).replace(" ", "") not in labels:
                raise GamError(unknown("term to keep", label, spec.term_labels))
        kept = {labels[label.replace(" ", "")] for label in keep}
        syntax = parse(spec.formula)
        response = " + ".join(source.label for source in syntax.response)
        if syntax.times:
            response = f"Surv({', '.join(source.label for source in syntax.times)}, {response})"
        strata = (f"strata({source.label})" for source in syntax.strata)
        terms = tuple(_Choice.of(term, term.label in kept) for term in spec.written_terms)
        return cls(response, spec.has_intercept, terms, (*spec.offset_labels, *strata))

    @property
    def whole(self) -> State:
        return tuple(len(term.forms) - 1 for term in self.terms)

    def allows(self, state: State) -> bool:
        """Whether the model is not empty, and no absent term is part of a present interaction."""
        present = [
            term for term, at in zip(self.terms, state, strict=True) if term.forms[at].pieces
        ]
        absent = [term for term in self.terms if term not in present]
        wholes = [term.columns for term in present if term.is_interaction]
        is_hierarchical = not any(term.columns < whole for term in absent for whole in wholes)
        return is_hierarchical and bool(present or self.has_intercept)

    def formula(self, state: State) -> str:
        forms = [term.forms[at] for term, at in zip(self.terms, state, strict=True)]
        # A smooth holds its own line, which another term's linear form need not repeat.
        held = {
            term.forms[1].pieces[0]
            for term, at in zip(self.terms, state, strict=True)
            if at == 2 and not term.is_interaction
        }
        pieces = dict.fromkeys(p for form in forms for p in form.pieces if p not in held)
        right = [*([] if self.has_intercept else ["0"]), *pieces, *self.offsets]
        return f"{self.response} ~ {' + '.join(right) or 1}"

    def change(self, old: State, new: State) -> dict[str, str]:
        for term, before, after in zip(self.terms, old, new, strict=True):
            if before != after:
                forms = term.forms
                return {"term": term.label, "from": forms[before].name, "to": forms[after].name}
        return {"term": "", "from": "", "to": ""}
