"""Read a formula's text into its response and terms. Nothing is evaluated here."""

from __future__ import annotations

import ast
import math
import tokenize
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from patsy import PatsyError
from patsy.desc import Evaluator
from patsy.parse_formula import parse_formula

from gamkit.errors import FormulaError, LimitError, unknown
from gamkit.formula.limits import MAX_FORMULA_LENGTH, MAX_INTERACTION_ORDER, MAX_TERMS
from gamkit.formula.transforms import TRANSFORMS
from gamkit.terms.registry import formula_functions

SMOOTH_KINDS = {"s": "spline", "te": "spline", "ti": "interaction", "lo": "loess"}
"""The kind that each function makes. That of a random term is its own name."""

_QUOTING = 'Write a column whose name is not a Python identifier as Q("its name").'
_CARET = "^ is not a power in Python. Write I(x**2) for a square, (a + b)**2 for interactions."


@dataclass(frozen=True)
class Source:
    """An expression that gives a value per row, taken out of its `C()` if it is in one."""

    text: str
    label: str
    """The whole factor, as patsy spells it in column names."""
    is_factor: bool = False
    contrast: str | None = None
    levels: str | None = None


@dataclass(frozen=True)
class ProductSyntax:
    """A parametric term: a product of factors."""

    label: str
    sources: tuple[Source, ...]


@dataclass(frozen=True)
class SmoothSyntax:
    label: str
    function: str
    arguments: tuple[Source, ...]
    by: Source | None
    options: tuple[tuple[str, str], ...]
    slopes: tuple[Source, ...] = ()


@dataclass(frozen=True)
class Syntax:
    response: tuple[Source, ...]
    has_intercept: bool
    terms: tuple[ProductSyntax | SmoothSyntax, ...]
    offsets: tuple[Source, ...]
    times: tuple[Source, ...] = ()
    """Of a `Surv()` response, whose event is `response`: the time, or the start and the stop."""
    strata: tuple[Source, ...] = ()


def term_functions() -> list[str]:
    return [*SMOOTH_KINDS, *formula_functions()]


def whole_term_functions() -> list[str]:
    return [*term_functions(), "offset", "strata", "Surv"]


def parse(formula: str) -> Syntax:
    if not isinstance(formula, str):
        raise FormulaError(f"The formula must be text such as 'y ~ s(x)', not {type(formula)}.")
    if len(formula) > MAX_FORMULA_LENGTH:
        raise LimitError(f"A formula may have at most {MAX_FORMULA_LENGTH:,} characters.")
    try:
        return _parse(formula)
    except PatsyError as error:
        raise FormulaError(f"The formula cannot be read: {error}\n{_hint(formula)}") from None
    except (LimitError, FormulaError):
        raise
    # patsy's tokenizer lets all of these through on malformed text.
    except (SyntaxError, tokenize.TokenError, AssertionError, ValueError, RecursionError):
        raise FormulaError(f"The formula {formula!r} cannot be read. {_hint(formula)}") from None


def _hint(text: str) -> str:
    if "^" in text:
        return _CARET
    if "||" in text:
        return "For lme4's (x || g), write re(g, slope=x, correlated=False)."
    if text.strip() == ".":
        return "A dot does not stand for the other columns: name each of them."
    return _QUOTING


@lru_cache(maxsize=256)
def _parse(formula: str) -> Syntax:
    tree = parse_formula(formula)
    if len(tree.args) != 2:
        raise FormulaError(f"The formula {formula!r} has no response. Write it as 'y ~ s(x)'.")
    response = tuple(_source(text.strip(), text.strip()) for text in _summands(tree.args[0]))
    description = _Algebra().expand(tree)
    terms: list[ProductSyntax | SmoothSyntax] = []
    offsets, strata = [], []
    for term in description.rhs_termlist:
        typed = [factor.origin.relevant_code() for factor in term.factors]
        functions = [_term_function(text) for text in typed]
        if len(typed) > 1:
            _check_interaction(typed, functions)
        if functions == ["offset"]:
            offsets.append(_offset(typed[0]))
        elif functions == ["strata"]:
            strata += _strata(typed[0])
        elif functions and functions[0] in term_functions():
            terms.append(_smooth(typed[0], functions[0]))
        elif functions:
            labels = (factor.name() for factor in term.factors)
            terms.append(ProductSyntax(term.name(), tuple(map(_source, typed, labels))))
    has_intercept = any(not term.factors for term in description.rhs_termlist)
    if len(response) == 1 and _called_name(_python(response[0].text)) == "Surv":
        # The baseline hazard holds any constant, so "- 1" changes nothing.
        *times, event = _survival(response[0].text)
        return Syntax((event,), True, tuple(terms), tuple(offsets), tuple(times), tuple(strata))
    if strata:
        raise FormulaError("strata() is for a Cox model, whose response is Surv(time, event).")
    if not (terms or has_intercept or offsets):
        raise FormulaError(f"The formula {formula!r} has no terms.")
    return Syntax(response, has_intercept, tuple(terms), tuple(offsets))


class _Algebra(Evaluator):  # type: ignore[misc]
    """patsy's term algebra, run from the leaves up: long sums then need no deep recursion."""

    def __init__(self) -> None:
        super().__init__()
        self._results: dict[int, Any] = {}

    def expand(self, tree: Any) -> Any:
        nodes = [tree]
        for node in nodes:
            nodes.extend(child for child in node.args if child.args)
        for node in reversed(nodes):
            if node.type in ("*", ":", "**"):
                self._check_product(node)
            self._results[id(node)] = self.eval(node, require_evalexpr=node is not tree)
            if len(getattr(self._results[id(node)], "terms", ())) > MAX_TERMS:
                raise LimitError(f"A formula may have at most {MAX_TERMS:,} terms.")
        return self._results[id(tree)]

    def eval(self, tree: Any, require_evalexpr: bool = True) -> Any:
        return self._results.get(id(tree)) or super().eval(tree, require_evalexpr)

    def _check_product(self, node: Any) -> None:
        left, right = node.args
        count = len(self.eval(left).terms)
        text = node.origin.relevant_code()
        if node.type != "**":
            work = count * len(self.eval(right).terms)
        elif count == 1:
            raise FormulaError(f"In a formula, {text} is only an interaction. Write I({text}).")
        else:
            power = right.token.extra if right.type == "NUMBER" else "1"
            work = count ** min(int(power) if power.isdecimal() else 1, count)
        if work > 50 * MAX_TERMS:
            raise LimitError(f"{text} expands to too many terms; the limit is {MAX_TERMS:,}.")


def _summands(node: Any) -> list[str]:
    if node.type == "+":
        return [text for child in node.args for text in _summands(child)]
    text: str = node.origin.relevant_code()
    if node.type != "PYTHON_EXPR":
        raise FormulaError(f"To do arithmetic in the response, write I({text}).")
    return [text]


def _python(text: str) -> ast.expr:
    try:
        tree = ast.parse(text, mode="eval").body
    except SyntaxError:
        raise FormulaError(f"{text!r} is not a Python expression. {_hint(text)}") from None
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.BitXor()):
                raise FormulaError(f"{text}: {_CARET}")
            case ast.BinOp(op=ast.Pow()) if _literal_size(node) == math.inf:
                raise FormulaError(f"{text} holds a number that is too large.")
    return tree


def _literal_size(node: ast.expr) -> float:
    """The size of a power of literals, found without Python's unbounded integers."""
    try:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return math.pow(_literal_size(left), _literal_size(right))
    except OverflowError:
        return math.inf
    return 1.0


def _called_name(node: ast.expr) -> str:
    return node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""


def _term_function(text: str) -> str:
    """The function that a factor calls. Of bases, `te` is patsy's product and not a smooth."""
    call = _python(text)
    if not isinstance(call, ast.Call) or _called_name(call) != "te":
        return _called_name(call)
    calls = (
        each.func for part in call.args for each in ast.walk(part) if isinstance(each, ast.Call)
    )
    names = {getattr(each, "id", None) or getattr(each, "attr", "") for each in calls}
    has_bases = any(TRANSFORMS[name].is_basis for name in names & TRANSFORMS.keys())
    return "" if has_bases or any(each.arg == "constraints" for each in call.keywords) else "te"


def _arguments(text: str) -> tuple[list[str], dict[str, str]]:
    """The text of a call's positional and keyword arguments."""
    call = _python(text)
    assert isinstance(call, ast.Call)
    names = [keyword.arg for keyword in call.keywords]
    if None in names or any(isinstance(argument, ast.Starred) for argument in call.args):
        raise FormulaError(f"{text}: write the arguments out; * and ** cannot unpack them here.")
    if len(set(names)) < len(names):
        raise FormulaError(f"{text} repeats a keyword.")

    def typed(node: ast.expr) -> str:
        return str(ast.get_source_segment(text, node))

    return [*map(typed, call.args)], {str(each.arg): typed(each.value) for each in call.keywords}


def _source(text: str, label: str) -> Source:
    if _called_name(_python(text)) != "C":
        return Source(text, label)
    positional, keywords = _arguments(text)
    names = ("data", "contrast", "levels")
    for keyword in keywords:
        if keyword not in names:
            raise FormulaError(f"{text}: {unknown('option', keyword, names)}")
    given = dict(zip(names, positional, strict=False)) | keywords
    if "data" not in given or len(given) != len(positional) + len(keywords):
        raise FormulaError(f"{text}: write C(column, contrast, levels=[...]).")
    return Source(given["data"], label, True, given.get("contrast"), given.get("levels"))


def _offset(label: str) -> Source:
    positional, keywords = _arguments(label)
    if len(positional) != 1 or keywords:
        raise FormulaError(f"{label}: offset() takes one expression, as in offset(np.log(t)).")
    return Source(positional[0], label)


def _survival(label: str) -> list[Source]:
    positional, keywords = _arguments(label)
    texts = positional + [keywords.pop(k) for k in ("time", "time2", "event") if k in keywords]
    if keywords or len(texts) not in (2, 3):
        raise FormulaError(
            f"{label}: write Surv(time, event) for right censoring, or Surv(start, stop, event) "
            "for delayed entry. Other kinds of censoring are not supported."
        )
    return [Source(text, text) for text in texts]


def _strata(label: str) -> list[Source]:
    positional, keywords = _arguments(label)
    if keywords or not positional:
        raise FormulaError(f"{label}: strata() takes only columns, as in strata(sex, centre).")
    return [Source(_source(text, text).text, text, is_factor=True) for text in positional]


def _smooth(label: str, function: str) -> SmoothSyntax:
    positional, options = _arguments(label)
    if not positional:
        raise FormulaError(f"{label} needs a column, as in {function}(x).")
    if SMOOTH_KINDS.get(function) != "spline" and "kind" in options:
        raise FormulaError(f"{label}: only s() takes kind=.")
    by = options.pop("by", "None")
    arguments = tuple(_source(text, text) for text in positional)
    slopes = _slopes(options.pop("slope", "None")) if function == "re" else ()
    factor = None if by == "None" else _source(by, by)
    return SmoothSyntax(label, function, arguments, factor, (*options.items(),), slopes)


def _slopes(text: str) -> tuple[Source, ...]:
    """One expression, or a list of them."""
    node = _python(text)
    parts = node.elts if isinstance(node, ast.List | ast.Tuple) else [node] * (text != "None")
    texts = (str(ast.get_source_segment(text, part)) for part in parts)
    return tuple(_source(each, each) for each in texts)


def _check_interaction(typed: list[str], functions: list[str]) -> None:
    label = ":".join(typed)
    if len(typed) > MAX_INTERACTION_ORDER:
        raise LimitError(f"{label}: at most {MAX_INTERACTION_ORDER} factors may interact.")
    for text, function in zip(typed, functions, strict=True):
        if function == "offset":
            raise FormulaError(f"{label}: an offset cannot be part of an interaction.")
        if function == "strata":
            raise FormulaError(f"{label}: for an effect in each stratum of g, write x:C(g).")
        if function in (smooths := term_functions()):
            plain = (t for t, f in zip(typed, functions, strict=True) if f not in smooths)
            other = next(plain, None)
            advice = f"{text[:-1]}, by={other})" if other else "s(x, z) for a surface"
            if other and "by=" in text.replace(" ", ""):
                advice = f"by= with a column that combines its present one with {other}"
            raise FormulaError(f"{label}: a smooth term cannot be multiplied. Write {advice}.")
