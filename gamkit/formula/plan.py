"""A parsed formula matched to the data's columns, before anything is learnt from their rows."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gamkit.arrays import Mask
from gamkit.errors import FormulaError, GamError, LimitError, unknown
from gamkit.formula.columns import Column, spread_rows
from gamkit.formula.expressions import MISSING_GROUP, Expression, Input
from gamkit.formula.frame import replay
from gamkit.formula.from_r import check_not_lme4
from gamkit.formula.limits import MAX_SMOOTH_PREDICTORS
from gamkit.formula.parsing import ProductSyntax, SmoothSyntax, Source, Syntax, parse
from gamkit.formula.rewriting import Environment, Training, bind, freeze
from gamkit.formula.tables import Subset, Table
from gamkit.terms.groups import GroupTerm
from gamkit.terms.random import LevelTerm
from gamkit.terms.registry import is_kind


@dataclass(frozen=True)
class Plan:
    formula: str
    syntax: Syntax
    binomial: bool
    expressions: dict[str, Expression]
    """The expressions that have a value for each row, by their text."""
    settings: dict[str, Expression]
    """The options of smooth terms and of `C()`, by their text."""

    @property
    def counts(self) -> tuple[str, ...]:
        """The text of the successes and of the failures, if the response is those."""
        response = self.syntax.response
        return tuple(source.text for source in response) if len(response) == 2 else ()

    def learn(self, expression: Expression, rows: Subset) -> tuple[Expression, Column]:
        """Freeze and evaluate one expression. Only the response is never needed for new rows."""
        if expression.is_bare:
            return replay(expression, rows)
        frozen = self.freeze(expression, Training(rows))
        column = frozen.evaluate(rows)
        if any(source.text == frozen.text for source in predictors(self.syntax)):
            check_row_wise(frozen, rows, column)
        return frozen, column

    def freeze(self, expression: Expression, training: Training) -> Expression:
        is_factor = any(s.is_factor for s in predictors(self.syntax) if s.text == expression.text)
        return freeze(expression, training, is_factor=is_factor)

    def setting(self, text: str | None, rows: Subset) -> Any:
        return None if text is None else self.settings[text].run(rows)


def make_plan(
    formula: str, table: Table, environment: Environment, binomial: bool, also: Sequence[str] = ()
) -> Plan:
    """Rows must be complete for the formulas in `also` too."""
    syntax = parse(formula)
    if len(syntax.response) > 1 + binomial:
        whole = " + ".join(source.text for source in syntax.response)
        raise FormulaError(
            f"The response has {len(syntax.response)} parts. Only a binomial one may have two, "
            f"successes + failures; for their sum write I({whole})."
        )
    terms = tuple(_disambiguate(term, table, environment) for term in syntax.terms)
    syntax = replace(syntax, terms=terms)
    sources = [*syntax.response, *syntax.times, *predictors(syntax)]
    by_text = {source.text: source for source in sources}
    table.read_ahead(by_text)
    expressions = {text: bind(text, table, environment) for text in by_text}
    for text, expression in expressions.items():
        if not expression.inputs:
            raise FormulaError(
                unknown("column", text, table.names)
                if text.isidentifier()
                else f"{text} uses no column of the data. Refer to columns by their names alone."
            )
    texts = [text for s in sources for text in (s.contrast, s.levels) if text is not None]
    texts += [text for t in terms if isinstance(t, SmoothSyntax) for _, text in t.options]
    settings = {text: bind(text, table, environment, per_row=False) for text in texts}
    for other in also:
        own = make_plan(other, table, environment, binomial).expressions
        expressions |= {text: each for text, each in own.items() if text not in expressions}
    return Plan(formula, syntax, binomial, expressions, settings)


def predictors(syntax: Syntax) -> list[Source]:
    """Every source on the right-hand side."""
    sources = [*syntax.offsets, *syntax.strata]
    for term in syntax.terms:
        if isinstance(term, SmoothSyntax):
            sources += [*term.arguments, *term.slopes, *([term.by] if term.by else [])]
        else:
            sources += term.sources
    return sources


def _disambiguate(
    term: ProductSyntax | SmoothSyntax, table: Table, environment: Environment
) -> ProductSyntax | SmoothSyntax:
    """Decide what depends on the data, such as whether `te(a, b)` is a smooth or a product."""
    if isinstance(term, ProductSyntax):
        for source in term.sources:
            check_not_lme4(source, table)
        return term
    if term.function == "te":
        arguments = (bind(source.text, table, environment) for source in term.arguments)
        if any(_is_a_basis(argument, table) for argument in arguments):
            return ProductSyntax(term.label, (Source(term.label, term.label),))
    return _split_off_df(term, table, environment)


def _is_a_basis(expression: Expression, table: Table) -> bool:
    """Whether it uses the caller's own matrix, or their own patsy transform."""
    constants = expression.constants.values()
    return any(table[name].values.ndim > 1 for name in expression.columns) or any(
        hasattr(each, "__patsy_stateful_transform__") for each in constants
    )


def _split_off_df(term: SmoothSyntax, table: Table, environment: Environment) -> SmoothSyntax:
    """Tell the 4 of `s(x, 4)`, which is `df`, from a further predictor."""
    *others, last = term.arguments
    if others and _is_a_number(bind(last.text, table, environment), table):
        if term.function not in ("s", "te") or "df" in dict(term.options):
            example = "span" if term.function == "lo" else "df"
            raise FormulaError(
                f"{term.label}: give {last.text} a name, as in {example}=, and once."
            )
        term = replace(term, arguments=tuple(others), options=(("df", last.text), *term.options))
    if len(term.arguments) > MAX_SMOOTH_PREDICTORS:
        raise LimitError(
            f"{term.label} has {len(term.arguments)} predictors, and the limit is "
            f"{MAX_SMOOTH_PREDICTORS}. Give them terms of their own."
        )
    if len({source.text for source in term.arguments}) < len(term.arguments):
        raise FormulaError(f"{term.label} has the same predictor twice.")
    return term


def _is_a_number(expression: Expression, table: Table) -> bool:
    return not expression.inputs and isinstance(expression.run(Subset(table)), numbers.Real)


def check_row_wise(expression: Expression, rows: Subset, result: Column) -> None:
    """Refuse an expression that gives some rows other values when they are taken on their own."""
    if expression.is_bare or expression.is_plain:
        return
    columns = [result, *(rows[name] for name in expression.columns)]
    vectors = [column.values for column in columns if column.values.ndim == 1]
    extremes = {int(pick(values)) for values in vectors for pick in (np.argmin, np.argmax)}
    probes = [spread_rows(len(rows), 100)[::-2], *(np.array([row]) for row in extremes)]
    for probe in probes:
        subset = rows.take(probe)
        try:
            agrees = _same(expression.evaluate(subset), result.take(probe, subset.rows))
        except GamError:
            agrees = False
        if not agrees:
            raise FormulaError(
                f"{expression.text} gives a row a value that depends on the other rows, so it "
                "cannot be repeated on new data. Compute it first and add it as a column."
            )


def _same(left: Column, right: Column) -> bool:
    if left.has_levels or right.has_levels:
        one, other = left.as_levels(), right.as_levels()
        return [(*one.levels, None)[code] for code in one.values] == [
            (*other.levels, None)[code] for code in other.values
        ]
    a, b = left.floats().ravel(), right.floats().ravel()
    noise = 1e-12 * np.abs(b[np.isfinite(b)]).max(initial=0)
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-9, atol=noise, equal_nan=True)


def with_missing_as_level(
    plan: Plan, table: Table, weights: Column | None, also: Sequence[str]
) -> Plan:
    """`missing="level"`: keep the rows with a missing predictor, and give missingness an effect.

    The terms read a typical value in place of a missing one, and the random term `missing(x)`
    measures how such rows differ from that. With many such rows its effect is unpenalised, so they
    do not bend the curve; with few, it is shrunk towards zero. To `re(g)`, missing is one more
    group. The model's other formulas, `also`, need only their responses, offsets and times.
    """
    syntax, others = plan.syntax, [parse(formula) for formula in also]
    texts = [source.text for source in predictors(syntax)]
    needed = {source.text for each in (syntax, *others) for source in _never_imputed(each)}
    spare = {source.text for each in others for source in predictors(each)} - needed - set(texts)
    expressions = {text: each for text, each in plan.expressions.items() if text not in spare}
    needed |= expressions.keys() - set(texts)
    strict = {name for text in needed for name in expressions[text].columns}
    rows = Subset(table, np.flatnonzero(_usable(table, strict, weights)))
    groups = [source.text for source in _groups(syntax)]
    # A shrunken interaction reads a factor as the other terms do.
    groups += [text for text in _interacting(syntax) if text in groups]
    typical: dict[str, Any] = {}
    for text in dict.fromkeys(texts):
        expression = expressions[text]
        if expression.handles_missing:
            continue
        is_group = expression.is_bare and groups.count(text) == texts.count(text)
        inputs = dict(expression.inputs)
        for alias, source in inputs.items():
            if (name := source.column) not in strict:
                if not (is_group or name in typical):
                    typical[name] = _typical(rows[name])
                inputs[alias] = replace(source, fill=MISSING_GROUP if is_group else typical[name])
        expressions[text] = replace(expression, inputs=inputs)

    patterns: dict[bytes, str] = {}
    for name, value in typical.items():
        if value is not None and (missing := rows[name].missing) is not None:
            patterns.setdefault(missing.tobytes(), name)
    added = [
        Expression.missing_indicator(Input(name, table[name].kind)) for name in patterns.values()
    ]
    terms = [SmoothSyntax(e.text, "re", (Source(e.text, e.text),), None, ()) for e in added]
    return replace(
        plan,
        syntax=replace(syntax, terms=(*syntax.terms, *terms)),
        expressions=expressions | {each.text: each for each in added},
    )


def _never_imputed(syntax: Syntax) -> Iterator[Source]:
    """What no typical value can replace: the response, the offsets and the times of `ar1`."""
    yield from (*syntax.response, *syntax.offsets)
    for term in syntax.terms:
        if isinstance(term, SmoothSyntax) and term.function == "ar1":
            yield from (*term.arguments, *([term.by] if term.by else []))


def _groups(syntax: Syntax) -> Iterator[Source]:
    """The factors whose levels are random."""
    for term in syntax.terms:
        if isinstance(term, SmoothSyntax) and is_kind(term.function, LevelTerm):
            yield from term.arguments
        elif isinstance(term, SmoothSyntax) and term.by:
            is_random = ("random", "True") in term.options or is_kind(term.function, GroupTerm)
            yield from [term.by] * is_random


def _interacting(syntax: Syntax) -> Iterator[str]:
    for term in syntax.terms:
        if isinstance(term, SmoothSyntax) and "shrink" in dict(term.options):
            yield from (source.text for source in term.arguments)


def _usable(table: Table, strict: set[str], weights: Column | None) -> Mask:
    usable = np.ones(len(table), bool) if weights is None else weights.floats() > 0
    for name in strict:
        if (missing := table[name].missing) is not None:
            usable &= ~missing
    return usable


def _typical(column: Column) -> Any:
    """The commonest level, or the lower median, which is a value that occurs. `None` if none is."""
    present = column.values if column.missing is None else column.values[~column.missing]
    if not len(present) or present.ndim > 1:
        return None
    if column.has_levels:
        return column.levels[np.bincount(present).argmax()]
    middle = (len(present) - 1) // 2
    median = np.partition(present, middle)[middle]
    return median if column.kind in ("date", "duration") else median.item()
