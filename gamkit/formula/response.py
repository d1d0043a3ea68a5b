"""The response: numbers, a factor, successes and failures, or `Surv()` with its strata."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gamkit.arrays import Floats, Indices, Mask
from gamkit.errors import DataError, FormulaError, LimitError
from gamkit.families import Likelihood
from gamkit.families.risk_sets import FollowUp, is_later
from gamkit.formula.columns import Column, listing
from gamkit.formula.expressions import Expression
from gamkit.formula.frame import ModelFrame, model_frame
from gamkit.formula.levels import are_words, check_not_numbers, check_spelling, find_levels
from gamkit.formula.limits import MAX_CLASSES
from gamkit.formula.parsing import Source, parse
from gamkit.formula.tables import Table
from gamkit.formula.terms import Variable, joint_column


class ResponseRange(Protocol):
    """The values that a family's response can take."""

    @property
    def requirement(self) -> str: ...

    @property
    def needs_trials(self) -> bool:
        """Whether a fraction means nothing without its number of trials."""

    @property
    def classes(self) -> str | None:
        """If it is one of several classes, whether they are "ordered" or "unordered"."""

    def valid(self, y: Floats, /) -> Mask: ...


@dataclass(frozen=True, eq=False)
class Response:
    """How to read the response and the weights from training rows."""

    variables: tuple[Variable, ...]
    """One, or the successes and the failures."""
    weights: str | None
    """The column of prior weights, if they came from one."""
    missing: str
    times: tuple[Variable, ...] = ()
    """The times of a `Surv()` response, whose event is the one variable."""
    also: Mapping[str, Expression] = field(default_factory=dict, kw_only=True)
    """Whatever else a row must have if it is to be used, as for the model's other formulas."""

    @property
    def counts(self) -> tuple[str, ...]:
        """The text of the successes and of the failures, if the response is those."""
        texts = tuple(variable.expressions[0].text for variable in self.variables)
        return texts if len(texts) == 2 else ()

    def read(self, frame: ModelFrame) -> tuple[Floats, Floats | None]:
        """The response and the weights."""
        encoded = [variable.read(frame.values) for variable in self.variables]
        if not self.counts:
            return np.ascontiguousarray(encoded[0], dtype=np.float64), frame.weights
        for text, count in zip(self.counts, encoded, strict=True):
            if (count < 0).any():
                raise frame.values[text].error(count < 0, ", but a count cannot be negative.")
        trials = encoded[0] + encoded[1]
        weights = trials if frame.weights is None else trials * frame.weights
        return encoded[0] / trials, weights


def describe_response(
    sources: Sequence[Source], frame: ModelFrame, binomial: bool, levels: Sequence[object] | None
) -> tuple[tuple[Variable, ...], str | None]:
    """The response's variables, and the text that names a binomial event."""
    expressions = [frame.expressions[source.text] for source in sources]
    columns = [frame.values[source.text] for source in sources]
    for column in columns:
        if column.values.ndim > 1:
            raise DataError(f"The response {column.name} must be a single column.")
        if column.kind == "date":
            raise DataError(f"The response {column.name} holds dates. Subtract a starting date.")
    numeric = tuple(Variable((expression,)) for expression in expressions)
    column = columns[0]
    if len(columns) == 2:
        return numeric, column.name
    is_factor = column.has_levels or sources[0].is_factor
    if not binomial:
        if is_factor and len(found := find_levels(column)) == 2 and not _are_numbers(column):
            raise DataError(
                f"The response {column.name} has the levels {listing(found)}, not numbers. "
                "Use family='binomial' for a response with two outcomes."
            )
        if is_factor and not _are_numbers(column) and are_words(column):
            raise DataError(
                f"The response {column.name} has the levels {listing(found)}, not numbers. "
                "Use family='multinomial', or 'ordinal' if they are in order."
            )
        return numeric, None
    if is_factor:
        outcomes = tuple(levels) if levels and len(levels) == 2 else _outcomes(column)
        return (Variable((expressions[0],), outcomes),), str(outcomes[1])
    if column.kind == "boolean":
        return numeric, "True"
    return numeric, "1" if ((column.values == 0) | (column.values == 1)).all() else None


def describe_classes(
    source: Source, frame: ModelFrame, kind: str, given: Sequence[object] | None
) -> Variable:
    """A response that is one of several classes, of the `kind` "ordered" or "unordered"."""
    column = frame.values[source.text]
    if column.values.ndim > 1:
        raise DataError(f"The response {column.name} must be a single column.")
    found = find_levels(column)
    check_spelling(column.name, found, case=column.kind == "text")
    if len(found) < 2:
        raise DataError(f"The response {column.name} has only one class, {listing(found)}.")
    if len(found) > MAX_CLASSES:
        raise LimitError(
            f"The response {column.name} has {len(found):,} classes, and the limit is "
            f"{MAX_CLASSES}. Merge some, or model it as a number."
        )
    if kind == "ordered" and column.has_levels and not (column.ordered or given):
        raise DataError(
            f"The classes of {column.name} have no order: {listing(found)}. Make it an ordered "
            f"categorical, or write C({source.text}, levels=[...]) from lowest to highest."
        )
    levels = tuple(each for each in given if each in found) if given else found
    return Variable((frame.expressions[source.text],), levels)


def check_range(column: Column, response: Floats, allowed: ResponseRange) -> None:
    invalid = ~allowed.valid(response)
    if invalid.any():
        raise column.error(invalid, f", but {allowed.requirement.rstrip('.')}.")


def check_trials(column: Column, response: Floats, trials: Floats) -> None:
    """One trial cannot give a fraction. Counted as one, it would get far too wide an error."""
    fractions = (response > 0) & (response < 1)
    if fractions.any() and trials[fractions].max() <= 1:
        raise column.error(
            fractions,
            ", a fraction with no number of trials. Give the trials as weights=, or use "
            "family='quasibinomial', which estimates the spread from the data.",
        )


def _are_numbers(column: Column) -> bool:
    try:
        column.as_numbers()
    except DataError:
        return False
    return True


def _outcomes(column: Column) -> tuple[object, ...]:
    """The non-event and the event."""
    levels = find_levels(column)
    check_spelling(column.name, levels, case=column.kind == "text" or len(levels) > 2)
    if len(levels) != 2:
        check_not_numbers(column, strict=True)
        raise DataError(
            f"A binomial response has two outcomes, but {column.name} has {len(levels):,}: "
            f"{listing(levels)}. To choose the event, write I({column.name} == {levels[-1]!r})."
        )
    if column.kind == "text" and all(isinstance(level, str) for level in levels):
        return tuple(sorted(levels, key=lambda level: level.strip().casefold()))
    return levels


def describe_event(source: Source, frame: ModelFrame) -> tuple[tuple[Variable, ...], str | None]:
    """The variable that is 1 for an event, and the text that names it. Of 1 and 2, it is 2."""
    expressions, column = (frame.expressions[source.text],), frame.values[source.text]
    name, levels = column.name, find_levels(column)
    if set(levels) == {1, 2}:
        return (Variable(expressions, (1, 2)),), f"{name} = 2"
    if not set(levels) <= {0, 1}:
        raise DataError(
            f"An event is 1 and censoring is 0, but {name} has the values {listing(levels)}. "
            f"Choose the event inside Surv(), as in {name} == {levels[-1]!r}; the rest is censored."
        )
    if not any(levels):
        raise DataError(f"There are no events: {name} is {levels[0]!r} in every row that is used.")
    return (Variable(expressions),), name if column.kind == "boolean" else f"{name} = 1"


def describe_times(sources: Sequence[Source], frame: ModelFrame) -> tuple[Variable, ...]:
    """The time, or the start and the stop."""
    columns = [frame.values[source.text].as_quantity() for source in sources]
    dates = [column.name for column in columns if column.kind == "date"]
    if len(dates) == 1:
        raise DataError(
            f"{dates[0]} holds dates. Subtract the date on which follow-up began, or give two "
            "dates, as in Surv(entry, exit, event), to follow the calendar."
        )
    return tuple(Variable((frame.expressions[s.text],), is_date=bool(dates)) for s in sources)


def describe_strata(sources: Sequence[Source], frame: ModelFrame) -> Variable | None:
    """Several columns stand for their combinations."""
    if not sources:
        return None
    for column in (frame.values[source.text] for source in sources):
        if column.has_levels:
            check_spelling(column.name, find_levels(column), case=False)
    expressions = tuple(frame.expressions[source.text] for source in sources)
    return Variable(expressions, find_levels(joint_column(expressions, frame.values)))


def read_follow_up(
    event: Floats, times: Sequence[Variable], strata: Variable | None, values: Mapping[str, Column]
) -> FollowUp:
    *starts, stop = (each.read(values) for each in times)
    column = values[times[-1].expressions[0].text]
    if not starts and (stop < 0).any():
        raise column.error(stop < 0, ", but a survival time cannot be negative.")
    if starts and (is_empty := ~is_later(stop, starts[0])).any():
        raise column.error(
            is_empty,
            f", which is not after {times[0].predictor.name}, so the row is never at risk. "
            "Correct or drop it; for an event on the day of entry, add half a day.",
        )
    codes = np.zeros(len(stop), np.intp) if strata is None else strata.read(values)
    return FollowUp(event, stop, codes, *starts)


def read_strata(strata: Variable | None, data: Any) -> Indices:
    """Each new row's stratum, or −1 if it is missing."""
    table = Table(data)
    if strata is None:
        return np.zeros(len(table), np.intp)
    for name in strata.predictor.variables:
        if not table.has(name):
            raise DataError(
                f"Survival depends on the stratum, so the data need the column {name!r}."
            )
    frame = model_frame(table, {each.text: each for each in strata.expressions})
    codes = np.full(len(table), -1)
    codes[slice(None) if frame.used is None else frame.used] = strata.read(frame.values)
    return codes


def check_survival(formula: str, family: Likelihood) -> None:
    """`Surv()` and a family of survival times go together."""
    if bool(parse(formula).times) != family.is_survival:
        raise FormulaError(
            f"The {family.name} family needs a response such as Surv(time, event)."
            if family.is_survival
            else f"A Surv() response needs family='cox', not {family.name!r}."
        )
