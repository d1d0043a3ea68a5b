"""Turn the text of an expression into code that gives the same values on new data.

`bind` decides whether each name is a column, a function or a variable of the caller's. `freeze`
replaces whatever depends on the training rows by a constant: `x - x.mean()` becomes `x - 3.2`, and
`bs(x, df=4)` gets its knots. R calls this safe prediction.
"""

from __future__ import annotations

import ast
import builtins
import copy
import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy

from gamkit.errors import DataError, FormulaError, unknown
from gamkit.formula.columns import Column, listing
from gamkit.formula.expressions import ELEMENTWISE, Expression, Input, explaining
from gamkit.formula.from_r import R_NAMES
from gamkit.formula.levels import check_not_numbers
from gamkit.formula.parsing import whole_term_functions
from gamkit.formula.tables import Subset, Table
from gamkit.formula.transforms import TRANSFORMS, Summary, Transform

Environment = Mapping[str, Any]

_CONTRASTS = ("ContrastMatrix", "Diff", "Helmert", "Poly", "Sum", "Treatment")
_PROVIDED: dict[str, Any] = {
    "np": np,
    "pd": pd,
    "log": np.log,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    **TRANSFORMS,
    **{name: getattr(patsy, name) for name in _CONTRASTS},
}
_QUANTILES = {"median", "quantile", "percentile"}
_REDUCTIONS = _QUANTILES | {"mean", "average", "std", "var", "sum", "min", "max", "ptp", "len"}


def capture_environment(depth: int = 0) -> Environment:
    """The variables that a formula may use: at depth 0 the caller's, at 1 those of its caller."""
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals)


def bind(text: str, table: Table, environment: Environment, *, per_row: bool = True) -> Expression:
    """Replace each free name in `text` by one for a column or a constant.

    If `per_row`, a caller's array with a value per row is taken as one more column of `table`.
    """
    if text.isidentifier() and (column := table.find(text)) is not None:
        return Expression(text, "_c0", {"_c0": Input.of(table[column])})
    with explaining("" if text.isidentifier() else text):
        tree = ast.parse(text, mode="eval").body
        binder = _Binder(table, environment, local_names(tree), per_row)
        code = ast.unparse(binder.visit(tree))
    inputs = {alias: Input.of(table[name]) for name, alias in binder.aliases.items()}
    return Expression(text, code, inputs, binder.constants)


def local_names(tree: ast.AST) -> set[str]:
    """The names that lambdas and comprehensions bind."""
    nodes = list(ast.walk(tree))
    targets = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return targets | {n.arg for n in nodes if isinstance(n, ast.arg)}


class _Binder(ast.NodeTransformer):
    def __init__(self, table: Table, environment: Environment, local: set[str], per_row: bool):
        self.table, self.environment, self.local, self.per_row = table, environment, local, per_row
        self.aliases: dict[str, str] = {}
        self.constants: dict[str, Any] = {}

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name = node.id
        if name in self.local:
            return node
        if (column := self.table.find(name)) is not None:
            return self._column(column)
        for scope in (self.environment, _PROVIDED, vars(builtins)):
            if name in scope:
                if self.per_row and self._is_per_row(scope[name]):
                    self.table.add(name, scope[name])
                    return self._column(name)
                return self._constant(scope[name])
        raise self._unknown("column", name, self.table.names)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if (column := self.table.find(ast.unparse(node))) is not None:  # As in Sepal.Length.
            return self._column(column)
        if isinstance(node.value, ast.Name) and node.value.id == "np" and hasattr(np, node.attr):
            return self._constant(getattr(np, node.attr))
        try:
            return self.generic_visit(node)
        except FormulaError:
            if isinstance(node.value, ast.Name) and any("." in name for name in self.table.names):
                raise self._unknown("column", ast.unparse(node), self.table.names) from None
            raise

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        if node.arg != "knots":
            return self.generic_visit(node)
        per_row, self.per_row = self.per_row, False
        self.generic_visit(node)
        self.per_row = per_row
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """A name that is called is never a column, so columns may be named C, Q or log."""
        if not isinstance(node.func, ast.Name) or node.func.id in self.local:
            return self.generic_visit(node)
        name = node.func.id
        if name in ("I", "Q"):
            if len(node.args) != 1 or node.keywords:
                raise FormulaError(f"{name}() takes one argument.")
            return self.visit(node.args[0]) if name == "I" else self._quoted(node.args[0])
        function = self._constant(self._function(name))
        return ast.Call(function, [*map(self.visit, node.args)], [*map(self.visit, node.keywords)])

    def _quoted(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name) and isinstance(self.environment.get(node.id), str):
            node = ast.Constant(self.environment[node.id])
        if not isinstance(node, ast.Constant):
            raise FormulaError('Q() takes the name of a column in quotes, as in Q("a b").')
        name = str(node.value)
        return self._column(name) if self.table.has(name) else self.visit_Name(ast.Name(name))

    def _function(self, name: str) -> Any:
        own = self.environment.get(name)
        if name in _PROVIDED:
            # Only a function written for the purpose replaces ours: not math.log, nor a number.
            library = getattr(own, "__module__", None) or ""
            replaces = inspect.isfunction(own) and not library.startswith(("patsy", "numpy"))
            return own if replaces else _PROVIDED[name]
        if name in (*whole_term_functions(), "C"):
            raise FormulaError(f"{name}() cannot be used inside another expression.")
        function = own if callable(own) else getattr(builtins, name, None)
        if not callable(function):
            if hasattr(np, name) and name not in R_NAMES:
                raise FormulaError(f"Unknown function {name!r}. Did you mean np.{name}?")
            raise self._unknown("function", name, (*whole_term_functions(), *"CIQ", *_PROVIDED))
        return function

    def _unknown(self, what: str, name: str, choices: tuple[str, ...]) -> FormulaError:
        if name in R_NAMES and (what == "function") == name.islower():
            return FormulaError(f"{name} is R's spelling. Here, write {R_NAMES[name]}.")
        if what == "column" and len(choices) == 1:
            for separator in ",;\t|":
                if name in choices[0].split(separator):
                    return FormulaError(
                        f"The data have the one column {choices[0]!r}, so the file was not split "
                        f"into its columns. Read it with sep={separator!r}."
                    )
        return FormulaError(unknown(what, name, choices))

    def _is_per_row(self, value: Any) -> bool:
        is_array = isinstance(value, np.ndarray | pd.Series | pd.Categorical | list)
        return is_array and getattr(value, "ndim", 1) > 0 and len(value) == len(self.table)

    def _column(self, name: str) -> ast.expr:
        return ast.Name(self.aliases.setdefault(name, f"_c{len(self.aliases)}"))

    def _constant(self, value: Any) -> ast.expr:
        name = f"_k{len(self.constants)}"
        self.constants[name] = value
        return ast.Name(name)


@dataclass(frozen=True)
class Training:
    """The rows to learn from. If they are only a sample, `pool` gives summaries of them all."""

    rows: Subset
    pool: Callable[[Expression, Summary], Summary] | None = None

    def summarise(self, argument: Expression) -> Summary:
        summary = Summary.of(argument.evaluate(self.rows).as_quantity().floats())
        if not summary.count:
            raise DataError("its argument has no finite values.")
        return self.pool(argument, summary) if self.pool else summary


def freeze(expression: Expression, training: Training, *, is_factor: bool) -> Expression:
    """Products are taken in floats, as integers overflow silently, unless they name levels."""
    if expression.is_bare or expression.is_missingness:
        return expression
    with explaining(expression.text):
        tree = ast.parse(expression.code, mode="eval").body
        freezer = _Freezer(expression, training, local_names(tree), is_factor)
        return freezer.expression(freezer.visit(tree))


class _Freezer(ast.NodeTransformer):
    def __init__(self, source: Expression, training: Training, local: set[str], is_factor: bool):
        self.is_factor = is_factor
        self.source, self.training, self.local = source, training, local
        self.constants = dict(source.constants)

    def expression(self, node: ast.expr) -> Expression:
        """The expression for a node, holding nothing that the node does not use."""
        names = _names(node)
        return Expression(
            self.source.text,
            ast.unparse(node),
            {name: each for name, each in self.source.inputs.items() if name in names},
            {name: value for name, value in self.constants.items() if name in names},
        )

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.Constant):
            return node
        is_fragment = isinstance(node, ast.Starred | ast.Slice | ast.FormattedValue | ast.JoinedStr)
        if not isinstance(node, ast.expr) or is_fragment:
            return self.generic_visit(node)
        if self._varies(node):
            node = super().visit(node)
        assert isinstance(node, ast.expr)
        return node if self._varies(node) else self._constant(self._value(node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self._check_operands(node.left, node.right)
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult | ast.Pow):
            node.left = self._in_floats(node.left)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        operands = [node.left, *node.comparators]
        if not any(
            isinstance(each, ast.Constant) and isinstance(each.value, str) for each in operands
        ):
            self._check_operands(*operands)
        if any(isinstance(each, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for each in node.ops):
            self._check_order(*operands)
        return self.generic_visit(node)

    def _check_order(self, *operands: ast.expr) -> None:
        """Categories with no order are compared as text, which may contradict their listing."""
        for column in self._columns(operands):
            is_text = all(isinstance(level, str) for level in column.levels)
            is_listed = column.kind == "category" and not column.ordered and is_text
            if is_listed and list(column.levels) != sorted(column.levels):
                raise DataError(
                    f"the categories of {column.name} ({listing(column.levels)}) are not declared "
                    "to be in order. Use .cat.as_ordered(), or .astype(str) for alphabetical order."
                )

    def _columns(self, operands: tuple[ast.expr, ...]) -> list[Column]:
        """Those of the operands that are columns of the data."""
        inputs = self.source.inputs
        names = (each.id for each in operands if isinstance(each, ast.Name) and each.id in inputs)
        return [self.training.rows[inputs[name].column] for name in names]

    def _check_operands(self, *operands: ast.expr) -> None:
        """Python would join, repeat or alphabetise numbers that are stored as text."""
        for column in self._columns(operands):
            check_not_numbers(column, strict=True)

    def _in_floats(self, node: ast.expr) -> ast.expr:
        if self.is_factor or self.local:
            return node
        product = ast.BinOp(node, ast.Mult(), ast.Constant(1.0))
        return product if self._varies(node) else self._constant(self._value(product))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = None if self._varies(node.func) else self._value(node.func)
        name = getattr(function, "__name__", getattr(node.func, "attr", ""))
        if str(getattr(function, "__module__", "")).startswith("patsy"):
            function = TRANSFORMS.get(getattr(node.func, "attr", ""), function)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if isinstance(function, Transform):
            return self._learn(function, node)
        if hasattr(function, "__patsy_stateful_transform__"):
            return self._learn_own(function, node)
        if name in ELEMENTWISE and function is getattr(np, name):
            node.func = ast.Attribute(ast.Name("np"), name)
            if name in ("multiply", "power", "square"):
                node.args[:1] = map(self._in_floats, node.args[:1])
            return node
        node.func = self.visit(node.func)
        if name.removeprefix("nan") in _REDUCTIONS and self.local.isdisjoint(_names(node)):
            return self._reduce(name.removeprefix("nan"), node)
        return node

    def _reduce(self, name: str, node: ast.Call) -> ast.expr:
        value = self._value(node)
        if np.ndim(value) and len(value) == len(self.training.rows) and name not in _QUANTILES:
            return node  # It ran along each row.
        if name not in _QUANTILES:
            self._need_all_rows(f"{name}()")
        return self._constant(value)

    def _learn(self, transform: Transform, node: ast.Call) -> ast.expr:
        count = len(node.args) if transform.name == "te" else 1
        arguments, settings = node.args[:count], [*map(self._value, node.args[count:])]
        keywords = {str(keyword.arg): self._value(keyword.value) for keyword in node.keywords}
        if not arguments:
            raise FormulaError(f"{transform.name}() needs a column as its first argument.")
        signature = inspect.signature(transform.learn)
        for keyword in keywords:
            if keyword not in signature.parameters:
                raise FormulaError(unknown("option", keyword, list(signature.parameters)[1:]))
        summaries = [self.training.summarise(self.expression(each)) for each in arguments]
        signature.bind(
            *summaries, *settings, **keywords
        )  # Its complaint names no private function.
        state = transform.learn(*summaries, *settings, **keywords)
        stored = [ast.keyword(name, self._constant(value)) for name, value in state.items()]
        return ast.Call(ast.Name(transform.name), arguments, stored)

    def _learn_own(self, function: Any, node: ast.Call) -> ast.expr:
        """Train one of the user's `patsy.stateful_transform`s."""
        self._need_all_rows(f"{function.__name__}()")
        learner = function.__patsy_stateful_transform__()
        self._value(ast.Call(self._constant(learner.memorize_chunk), node.args, node.keywords))
        learner.memorize_finish()
        return ast.Call(self._constant(learner.transform), node.args, node.keywords)

    def _need_all_rows(self, what: str) -> None:
        if self.training.pool:
            raise FormulaError(
                f"{what} needs all rows in one place. On partitioned data use center() or "
                "standardize(), or compute the value first."
            )

    def _varies(self, node: ast.AST) -> bool:
        return any(name in self.source.inputs or name in self.local for name in _names(node))

    def _value(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name) and node.id in self.constants:
            return self.constants[node.id]
        return self.expression(node).run(self.training.rows)

    def _constant(self, value: Any) -> ast.expr:
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = pd.Index([value])[0]
        elif isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        elif isinstance(value, np.ndarray | list | dict | set):
            value = copy.copy(value)  # The caller may edit theirs later.
        name = f"_k{len(self.constants)}"
        self.constants[name] = value
        return ast.Name(name)


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
