"""Build the model specification from a formula and the training data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gamkit.errors import DataError, FormulaError, LimitError, blaming, require_flag
from gamkit.formula.columns import Column, brief, in_days
from gamkit.formula.contrasts import Factor, code_terms
from gamkit.formula.design import Design, ModelSpec
from gamkit.formula.expressions import explaining, needed_columns
from gamkit.formula.frame import ModelFrame, check_policy, model_frame, read_weights
from gamkit.formula.from_r import check_not_mgcv
from gamkit.formula.levels import (
    are_words,
    check_not_numbers,
    check_spelling,
    find_levels,
    is_quantity,
)
from gamkit.formula.limits import MAX_BY_LEVELS, MAX_COLUMNS, MAX_SLOPES
from gamkit.formula.parsing import SMOOTH_KINDS, ProductSyntax, SmoothSyntax, Source
from gamkit.formula.plan import Plan, make_plan, with_missing_as_level
from gamkit.formula.response import (
    Response,
    ResponseRange,
    check_range,
    check_trials,
    describe_classes,
    describe_event,
    describe_response,
    describe_strata,
    describe_times,
)
from gamkit.formula.rewriting import Environment
from gamkit.formula.tables import Table
from gamkit.formula.terms import SmoothTerm, Variable, joint_column
from gamkit.terms.groups import GroupTerm
from gamkit.terms.noise import NoiseTerm
from gamkit.terms.random import LevelTerm
from gamkit.terms.registry import is_kind

_IDENTIFIER_ROWS = 20
"""From this many rows on, a factor with a level for every row is taken for an identifier."""


def learn(
    formula: str,
    data: Any,
    *,
    environment: Environment,
    weights: Any = None,
    missing: str = "warn",
    binomial: bool = False,
    response_range: ResponseRange | None = None,
    also: Sequence[str] = (),
) -> tuple[ModelSpec, Design]:
    """Learn a formula's levels and transforms from the usable rows, and build their design.

    Parameters
    ----------
    environment
        The caller's variables, from `capture_environment`.
    weights
        A column's name, an array, or a Series, which is matched by label.
    missing
        "warn", "drop", "raise" or "level".
    binomial
        Whether the response may be a two-level factor, or successes + failures.
    response_range
        The values that the response may take.
    also
        The model's other formulas, whose incomplete rows are left out too.
    """
    check_policy(missing)
    table = Table(data)
    plan = make_plan(formula, table, environment, binomial, also)
    if not len(table):
        raise DataError(f"The data have no rows of {', '.join(needed_columns(plan.expressions))}.")
    prior = read_weights(table, weights)
    if missing == "level":
        plan = with_missing_as_level(plan, table, prior, also)
    frame = model_frame(table, plan.expressions, prior, plan.counts, plan.learn)
    if missing == "raise":
        frame.incomplete.report(missing)
    spec, design = specify(plan, frame, weights, missing, response_range)
    frame.incomplete.report(missing)
    return spec, design.with_own_arrays()


def specify(
    plan: Plan, frame: ModelFrame, weights: Any, missing: str, allowed: ResponseRange | None
) -> tuple[ModelSpec, Design]:
    """The specification and design, from a model frame that holds every level and extreme."""
    syntax, builder = plan.syntax, _TermBuilder(plan, frame)
    given = builder.given_levels(syntax.response[0])
    if syntax.times:
        variables, event = describe_event(syntax.response[0], frame)
    elif allowed and allowed.classes:
        classes = describe_classes(syntax.response[0], frame, allowed.classes, given)
        variables, event = (classes,), None
    else:
        variables, event = describe_response(syntax.response, frame, plan.binomial, given)
    times = describe_times(syntax.times, frame)
    response = Response(
        variables,
        weights if isinstance(weights, str) else None,
        missing,
        times,
        also=frame.expressions,
    )
    products = [term for term in syntax.terms if isinstance(term, ProductSyntax)]
    sources = {source.label: source for product in products for source in product.sources}
    factors = {label: builder.factor(source) for label, source in sources.items()}
    names, coded = code_terms(products, factors, syntax.has_intercept, frame)
    spec = ModelSpec(
        plan.formula,
        " + ".join(variable.predictor.name for variable in times[-1:] or variables),
        event,
        syntax.has_intercept,
        names,
        tuple(
            builder.smooth(term) if isinstance(term, SmoothSyntax) else coded[term.label]
            for term in syntax.terms
        ),
        {source.label: builder.offset(source) for source in syntax.offsets},
        response,
        strata=describe_strata(syntax.strata, frame),
    )
    design = spec.design_with_response(frame, response)
    if allowed is not None and design.rows.response is not None:
        column = frame.values[syntax.response[0].text]
        check_range(column, design.rows.response, allowed)
        if allowed.needs_trials and event is None:
            check_trials(column, design.rows.response, design.rows.prior_weights)
    return spec, design


class _TermBuilder:
    """Decides, from its values and its place in the formula, the type of each variable."""

    def __init__(self, plan: Plan, frame: ModelFrame) -> None:
        self.plan, self.rows = plan, frame.rows
        self.expressions, self.values = frame.expressions, frame.values

    def factor(self, source: Source) -> Factor:
        variable = self._variable(source, self.given_levels(source))
        if variable.levels is not None and len(variable.levels) < 2:
            raise DataError(
                f"{source.label} is {brief(variable.levels[0])} in every row that is used, so it "
                "has no effect to estimate. Remove it from the formula."
            )
        return Factor(source.label, variable, self.plan.setting(source.contrast, self.rows))

    def offset(self, source: Source) -> Variable:
        with blaming(source.label):
            _check_single(self.values[source.text].as_numbers())
        return Variable((self.expressions[source.text],))

    def smooth(self, term: SmoothSyntax) -> SmoothTerm:
        with blaming(term.label):
            options = {name: self.plan.setting(text, self.rows) for name, text in term.options}
            kind = options.pop("kind", SMOOTH_KINDS.get(term.function, term.function))
            check_not_mgcv(term, kind, options)
            if any(each and each.contrast for each in (*term.arguments, term.by)):
                raise FormulaError("contrasts do not apply inside a smooth term.")
            require_flag("random", is_random := options.pop("random", False))
            if term.slopes or is_random or is_kind(kind, GroupTerm):
                return self._by_group(term, kind, options)
            if term.function == "ti" and "shrink" in options:
                return self._shrunken(term, options)
            if is_kind(kind, LevelTerm):
                arguments: tuple[Variable, ...] = (self._groups(term.arguments),)
            else:
                self._check_not_by(term)
                arguments = tuple(map(self._smoothed, term.arguments))
                kinds = [self.values[source.text].as_quantity().kind for source in term.arguments]
                options = in_days(options, kinds)
            if is_kind(term.function, NoiseTerm):
                return SmoothTerm(term.label, kind, options, (*self._series(term), *arguments))
            by = None if term.by is None else self._by(term.by)
        return SmoothTerm(term.label, kind, options, arguments, by)

    def _by_group(self, term: SmoothSyntax, kind: Any, options: dict[str, Any]) -> SmoothTerm:
        """Random slopes or curves. The groups are their last predictor."""
        if term.slopes and term.by is None:
            kind, sources, groups = "slopes", term.slopes, term.arguments
            _check_slopes(sources, [each.text for each in sources if self._is_labels(each)])
        elif kind == "spline" and term.by and len(term.arguments) == 1:
            kind, sources, groups = "random_curves", term.arguments, (term.by,)
        elif is_kind(term.function, GroupTerm):
            if term.by is None:
                raise FormulaError(f"name the groups, as in {term.function}(x, by=g).")
            sources, groups = term.arguments, (term.by,)
        else:
            raise FormulaError(
                "write re(g, slope=x) for random slopes, or s(x, by=g, random=True) for random "
                "curves, which are splines in one predictor."
            )
        arguments = (*map(self._smoothed, sources), self._groups(groups))
        kinds = [self.values[source.text].as_quantity().kind for source in sources]
        return SmoothTerm(term.label, kind, in_days(options, kinds), arguments)

    def _shrunken(self, term: SmoothSyntax, options: dict[str, Any]) -> SmoothTerm:
        """An interaction whose predictors may be factors."""
        if term.by is not None:
            raise FormulaError("by= does not go with shrink=.")
        arguments = []
        for source in term.arguments:
            column = self.values[source.text]
            is_factor = source.is_factor or column.kind in ("boolean", "category")
            is_factor |= column.kind == "text" and not is_quantity(column)
            arguments.append(self._groups((source,)) if is_factor else self._smoothed(source))
        n_levels = tuple(len(each.levels or ()) for each in arguments)
        return SmoothTerm(term.label, "shrunken", options | {"n_levels": n_levels}, (*arguments,))

    def given_levels(self, source: Source) -> tuple[Any, ...] | None:
        given = self.plan.setting(source.levels, self.rows)
        if given is None:
            return None
        with explaining(source.label):
            levels = tuple(given.tolist() if hasattr(given, "tolist") else given)
            if not levels or len(set(levels)) < len(levels):
                raise FormulaError("levels= must list each level once.")
        return levels

    def _variable(
        self, source: Source, given: tuple[Any, ...] | None, most: int = MAX_COLUMNS
    ) -> Variable:
        """A factor if it is text, categorical, boolean or in `C()`, and otherwise numeric."""
        column, expression = self.values[source.text], self.expressions[source.text]
        if not (source.is_factor or column.has_levels or column.kind == "boolean"):
            width = column.values.shape[1] if column.values.ndim > 1 else 1
            return Variable((expression,), is_date=column.kind == "date", width=width)
        is_guess = column.kind == "text" and not source.is_factor
        if is_guess:
            check_not_numbers(column)
        levels = given or find_levels(column)
        if len(levels) > most or len(levels) == len(self.rows) >= _IDENTIFIER_ROWS:
            raise LimitError(
                f"{source.label} has {len(levels):,} levels. A factor may have up to "
                f"{most:,}, and not one for every row. Leave an identifier out, or write "
                f"re({source.text}) for random intercepts."
            )
        check_spelling(column.name, levels, case=is_guess)
        return Variable((expression,), levels)

    def _by(self, source: Source) -> Variable:
        column = self.values[source.text]
        _check_single(column)
        given = self.given_levels(source)
        if given:
            absent = set(given).difference(find_levels(column))
            given = tuple(level for level in given if level not in absent)
        return self._variable(source, given, MAX_BY_LEVELS)

    def _check_not_by(self, term: SmoothSyntax) -> None:
        """mgcv puts the factor of a curve for each level among the predictors."""
        factors = [each for each in term.arguments if self._is_labels(each)]
        others = [each.text for each in term.arguments if each not in factors]
        if len(factors) == 1 and others and term.by is None:
            function = "lo" if term.function == "lo" else "s"
            raise FormulaError(
                f"{factors[0].text} is a factor, which cannot be smoothed. For a curve for each "
                f"level, write {function}({', '.join(others)}, by={factors[0].label})."
            )

    def _is_labels(self, source: Source) -> bool:
        column = self.values[source.text]
        return source.is_factor or (column.has_levels and are_words(column))

    def _series(self, term: SmoothSyntax) -> tuple[Variable, ...]:
        """The `by` of `ar1` is its first predictor, so that a new level is a new series."""
        if term.function == "ar1" and len(term.arguments) > 1:
            raise FormulaError("write ar1(time), or ar1(time, by=group) for several series.")
        if term.function == "tied" and (term.by or len(term.arguments) > 2):
            raise FormulaError("write tied(x) or tied(x, z). For the cells of factors, use re().")
        return () if term.by is None else (self._groups((term.by,)),)

    def _smoothed(self, source: Source) -> Variable:
        if source.is_factor:
            raise FormulaError(f"a factor cannot be smoothed. Use by= or re({source.text}).")
        column = self.values[source.text].as_quantity()
        _check_single(column)
        values = column.values
        if values[0] == values[-1] and (values == values[0]).all():
            raise DataError(f"{column.name} is always {column.show(0)}, so it cannot be smoothed.")
        return Variable((self.expressions[source.text],), is_date=column.kind == "date")

    def _groups(self, sources: tuple[Source, ...]) -> Variable:
        if any(source.levels for source in sources):
            raise FormulaError("levels= does not apply to random intercepts.")
        expressions = tuple(self.expressions[source.text] for source in sources)
        column = joint_column(expressions, self.values)
        levels = find_levels(column)
        for part in (self.values[source.text] for source in sources):
            if part.has_levels:
                check_spelling(
                    part.name, levels if part is column else find_levels(part), case=False
                )
            elif part.maybe_infinite:
                part.finite_floats()
        if len(levels) < 2:
            raise DataError(f"{column.name} is always {brief(levels[0])}, so there are no groups.")
        return Variable(expressions, levels)


def _check_slopes(slopes: tuple[Source, ...], factors: list[str]) -> None:
    if factors:
        raise FormulaError(
            f"a slope needs numbers, and {factors[0]} is a factor. Write slope=I({factors[0]} == "
            f"...) for one level, or add re(g, {factors[0]}) for an intercept in each cell."
        )
    if len(slopes) > MAX_SLOPES or len(set(slopes)) < len(slopes):
        raise FormulaError(f"give up to {MAX_SLOPES} slopes, and each of them once.")


def _check_single(column: Column) -> None:
    if column.values.ndim > 1:
        raise FormulaError(
            f"{column.name} has {column.values.shape[1]} columns, but must have one."
        )
