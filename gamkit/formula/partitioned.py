"""Learn a formula from a Dask frame whose rows stay on the workers.

The driver learns it in the ordinary way from a frame of bounded size. One pass draws a uniform
sample, one more for each transform finds its exact moments and range, and the last adds example
rows: one for each level, each extreme and the first invalid response.
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gamkit.arrays import Floats, Indices
from gamkit.errors import DataError, LimitError
from gamkit.formula.columns import Column
from gamkit.formula.design import ModelSpec
from gamkit.formula.expressions import Expression, needed_columns
from gamkit.formula.frame import IncompleteRows, ModelFrame, check_policy, model_frame, read_weights
from gamkit.formula.learning import specify
from gamkit.formula.limits import MAX_BY_LEVELS, MAX_COLUMNS, MAX_PARTITIONED_LEVELS
from gamkit.formula.parsing import SmoothSyntax
from gamkit.formula.plan import Plan, check_row_wise, make_plan, predictors
from gamkit.formula.response import ResponseRange
from gamkit.formula.rewriting import Environment, Training
from gamkit.formula.tables import Subset, Table
from gamkit.formula.terms import joint_column
from gamkit.formula.transforms import Summary
from gamkit.terms.random import LevelTerm
from gamkit.terms.registry import is_kind, random_kind

T = TypeVar("T")

SAMPLE_ROWS = 100_000
_FAN_IN = 8


def learn_partitioned(
    formula: str,
    data: Any,
    *,
    environment: Environment,
    weights: str | None = None,
    missing: str = "warn",
    binomial: bool = False,
    response_range: ResponseRange | None = None,
    also: Sequence[str] = (),
) -> ModelSpec:
    """`learn` for a Dask frame. `ModelSpec.training_design` then reads each partition.

    Levels, ranges, means and deviations are exact. Quantile knots and orthogonal polynomials come
    from a uniform sample of `SAMPLE_ROWS` rows.
    """
    check_policy(missing)
    if missing == "level":
        raise DataError('missing="level" needs the rows in memory, not in a Dask frame.')
    if not (weights is None or isinstance(weights, str)):
        raise DataError("With a Dask frame, weights must be the name of a column.")
    empty = Table(data._meta)
    plan = make_plan(formula, empty, environment, binomial, also)
    read_weights(empty, weights)
    names = {*needed_columns(plan.expressions), *needed_columns(plan.settings), weights}
    partitions = data[[label for label in data.columns if str(label) in names]].to_delayed()

    sample = one_pass(partitions, _Sampler(plan, weights).draw, _Sample.merge)
    if not len(sample.data):
        raise sample.incomplete.nothing_left()
    table = Table(sample.data)
    plan = make_plan(
        formula, table, environment, binomial, also
    )  # Only real rows show the true dtypes.
    first = model_frame(
        table, plan.expressions, read_weights(table, weights), plan.counts, plan.learn
    )
    for source in plan.syntax.response:
        check_row_wise(first.expressions[source.text], first.rows, first.values[source.text])
    reader = _Reader(first.expressions, weights, plan.counts)
    if sample.is_partial:
        training = Training(first.rows, lambda *args: _pool(partitions, reader, *args))
        exact = {text: plan.freeze(each, training) for text, each in plan.expressions.items()}
        reader = replace(reader, expressions=exact)

    groups = _level_groups(plan, first.rows)
    if response_range and response_range.classes:
        groups[plan.syntax.response[0].text,] = MAX_COLUMNS
    finder = _ExampleFinder(reader, groups, response_range)
    examples, incomplete = one_pass(partitions, finder.find, finder.merge)
    if missing == "raise":
        incomplete.report(missing)
    data = _concat(sample.data, examples) if sample.is_partial else sample.data
    spec, _ = specify(plan, reader.model_frame(data), weights, missing, response_range)
    incomplete.report(missing)
    return spec


def one_pass(partitions: list[Any], task: Callable[[Any, int], T], merge: Callable[[T, T], T]) -> T:
    """Run a task on each partition, and merge the results in a tree on the workers."""
    from dask import delayed

    parts = [delayed(task)(partition, number) for number, partition in enumerate(partitions)]
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [delayed(reduce)(merge, parts[start : start + _FAN_IN]) for start in starts]
    result: T = parts[0].compute()
    return result


@dataclass(frozen=True)
class _Reader:
    """Finds the usable rows of a partition."""

    expressions: dict[str, Expression]
    weights: str | None
    counts: tuple[str, ...] = ()

    def model_frame(self, data: pd.DataFrame) -> ModelFrame:
        table = Table(data)
        return model_frame(table, self.expressions, read_weights(table, self.weights), self.counts)


@dataclass(frozen=True)
class _Sample:
    """The rows with the smallest of some random keys, which are a uniform sample."""

    data: pd.DataFrame
    keys: Floats
    incomplete: IncompleteRows
    is_partial: bool = False

    def merge(self, other: _Sample) -> _Sample:
        data, keys = _concat(self.data, other.data), np.concatenate([self.keys, other.keys])
        is_partial = self.is_partial or other.is_partial
        return _Sample(data, keys, self.incomplete + other.incomplete, is_partial).trimmed()

    def trimmed(self) -> _Sample:
        if len(self.keys) <= SAMPLE_ROWS:
            return self
        kept = np.sort(np.argpartition(self.keys, SAMPLE_ROWS)[:SAMPLE_ROWS])
        return _Sample(self.data.iloc[kept], self.keys[kept], self.incomplete, is_partial=True)


class _Sampler:
    """Samples the rows whose columns are complete, as nothing has been learnt yet."""

    def __init__(self, plan: Plan, weights: str | None) -> None:
        strict = [each for each in plan.expressions.values() if not each.handles_missing]
        inputs = {each.column: each for e in strict for each in e.inputs.values()}
        bare = {name: Expression(name, "_c0", {"_c0": each}) for name, each in inputs.items()}
        self.reader = _Reader(bare, weights)

    def draw(self, data: pd.DataFrame, number: int) -> _Sample:
        frame = self.reader.model_frame(data)
        usable = data if frame.used is None else data[frame.used]
        keys = np.random.default_rng(number).random(len(usable))
        return _Sample(usable, keys, frame.incomplete).trimmed()


def _pool(partitions: list[Any], reader: _Reader, argument: Expression, sample: Summary) -> Summary:
    """Replace a sample's moments and range by those of all rows."""

    def summarise(data: pd.DataFrame, _: int) -> Summary:
        values = argument.evaluate(reader.model_frame(data).rows).as_quantity().floats()
        return replace(Summary.of(values), values=np.empty(0))

    return replace(one_pass(partitions, summarise, _merge_summaries), values=sample.values)


def _merge_summaries(a: Summary, b: Summary) -> Summary:
    if not (a.count and b.count):
        return a if a.count else b
    count, step = a.count + b.count, b.mean - a.mean
    squares = a.sum_of_squares + b.sum_of_squares + step**2 * (a.count * b.count / count)
    mean = a.mean + step * (b.count / count)
    return Summary(a.values, count, mean, squares, min(a.low, b.low), max(a.high, b.high))


@dataclass(frozen=True)
class _ExampleFinder:
    reader: _Reader
    groups: dict[tuple[str, ...], int]
    """Expressions whose joint values are levels even if numeric, and how many to keep."""
    allowed: ResponseRange | None

    def find(self, data: pd.DataFrame, _: int = 0) -> tuple[pd.DataFrame, IncompleteRows]:
        frame = self.reader.model_frame(data)
        if not len(frame.rows):
            return data.iloc[:0], frame.incomplete
        values, expressions = frame.values, frame.expressions
        inputs = [frame.rows[name] for name in needed_columns(expressions)]
        rows = [_extremes(column) for column in (*values.values(), *inputs)]
        rows += [_one_per_level(column, len(column.levels)) for column in inputs if column.ordered]
        labelled = {(text,): MAX_BY_LEVELS for text, column in values.items() if column.has_levels}
        for texts, limit in (labelled | self.groups).items():
            column = joint_column(tuple(expressions[text] for text in texts), values)
            rows.append(_one_per_level(column, limit))
        rows.append(self._unusual_responses(next(iter(values.values()))))
        chosen, positions = np.unique(np.concatenate(rows)), frame.rows.rows.positions
        return data.iloc[chosen if positions is None else positions[chosen]], frame.incomplete

    def merge(
        self, a: tuple[pd.DataFrame, IncompleteRows], b: tuple[pd.DataFrame, IncompleteRows]
    ) -> tuple[pd.DataFrame, IncompleteRows]:
        return self.find(_concat(a[0], b[0]))[0], a[1] + b[1]

    def _unusual_responses(self, response: Column) -> Indices:
        """The first response that is neither 0 nor 1, and the first that is not allowed."""
        if response.kind != "number" or response.values.ndim > 1 or self.reader.counts:
            return np.empty(0, dtype=np.intp)
        y = response.floats()
        invalid = 0 if self.allowed is None else np.argmin(self.allowed.valid(y))
        return np.array([np.argmax((y != 0) & (y != 1)), invalid])


def _level_groups(plan: Plan, rows: Subset) -> dict[tuple[str, ...], int]:
    sources = [*plan.syntax.response, *predictors(plan.syntax)]
    groups: dict[tuple[str, ...], int] = {(s.text,): MAX_BY_LEVELS for s in sources if s.is_factor}
    for term in plan.syntax.terms:
        if isinstance(term, SmoothSyntax):
            kind = plan.setting(dict(term.options).get("kind"), rows)
            if is_kind(kind or term.function, LevelTerm):
                groups[tuple(source.text for source in term.arguments)] = MAX_PARTITIONED_LEVELS
            is_random = plan.setting(dict(term.options).get("random"), rows)
            if term.by and (is_random or random_kind(term.function)):
                groups[term.by.text,] = MAX_PARTITIONED_LEVELS
    return groups


def _extremes(column: Column) -> Indices:
    if column.has_levels:
        return np.empty(0, dtype=np.intp)
    values = column.floats() if column.missing is None else np.nan_to_num(column.floats())
    return np.append(values.argmin(axis=0), values.argmax(axis=0))


def _one_per_level(column: Column, limit: int) -> Indices:
    """Past its limit, one level more is kept: enough for the ordinary refusal."""
    rows = np.flatnonzero(~pd.Series(column.as_levels().values).duplicated())
    if len(rows) > limit == MAX_PARTITIONED_LEVELS:
        raise LimitError(f"{column.name} has over {limit:,} levels, the limit on a Dask frame.")
    return rows[: limit + 1]


def _concat(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """Stack two frames, keeping categoricals whose categories differ categorical."""
    if not (len(a) and len(b)):
        return a if len(a) else b
    both = pd.concat([a, b])
    was_categorical = a.select_dtypes("category").columns
    return both.astype(dict.fromkeys(was_categorical, "category"))


def is_dask_frame(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.DataFrame)


def is_dask_series(data: object) -> bool:
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(data, module.Series)


def narrowed(frame: Any, names: Collection[str]) -> Any:
    """Only the named columns, so that a columnar source reads no others."""
    return frame[[label for label in frame.columns if str(label) in names]]


def with_weights(frame: Any, weights: Any) -> tuple[Any, str]:
    """The frame with a Dask Series as one more column, and that column's name."""
    name = "weights"
    while name in frame.columns:
        name += "_"
    return frame.assign(**{name: weights}), name


def shared(value: object) -> Any:
    """A graph node that tasks receive as `Shared`. It is sent once a worker, not once a task."""
    from dask import delayed

    return delayed(Shared(value), pure=False, traverse=False)


class Shared:
    """Keeps Dask from searching a value for tasks, or taking it for one."""

    def __init__(self, value: Any, pickled: bytes | None = None) -> None:
        self.value, self._pickled = value, pickled

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle once. A worker that passes it on while a task fills its caches would fail to."""
        if self._pickled is None:
            import cloudpickle

            self._pickled = cloudpickle.dumps(self.value)
        return _unpickled, (self._pickled,)


def _unpickled(pickled: bytes) -> Shared:
    return Shared(pickle.loads(pickled), pickled)
