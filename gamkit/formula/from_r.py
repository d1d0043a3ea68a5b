"""Errors that give gamkit's spelling of R's functions and of mgcv's and lme4's terms."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

from gamkit.errors import FormulaError
from gamkit.formula.parsing import SmoothSyntax, Source
from gamkit.formula.tables import Table

R_NAMES = {
    "c": "a list, [1, 2]",
    "cbind": "successes + failures ~ ...",
    "factor": "C(g)",
    "relevel": "C(g, Treatment('a'))",
    "ifelse": "np.where(condition, a, b)",
    "frailty": "re(g)",
    "pspline": "s(x)",
    "cluster": "cov_type='cluster', cov_kwds={'groups': 'id'} beside the formula",
    "TRUE": "True",
    "FALSE": "False",
}
_BASES = {
    "cc": "s({all}, period=...), with the length of the cycle, such as period=12 for months",
    "cp": "s({all}, period=...), with the length of the cycle, such as period=12 for months",
    "ps": "s({all}, kind='pspline')",
    "bs": "s({all}, kind='pspline')",
    "re": "re({last}) for random intercepts",
    "fs": "s({first}, by={last}, random=True)",
    "sz": "s({first}, by={last})",
    "ts": "s({all}), and pass select=True",
    "cs": "s({all}), and pass select=True",
    "mpi": "s({all}, shape='increasing')",
    "mpd": "s({all}, shape='decreasing')",
    "cx": "s({all}, shape='convex')",
    "cv": "s({all}, shape='concave')",
}
_OPTIONS = {
    "fx": "For an unpenalised curve write ns({first}, df=4), where df is k − 1.",
    "k": (
        "A curve has no basis size here: write s({all}) to choose its smoothness from the data, "
        "or s({all}, df=4) to fix it."
    ),
    "sp": "Write lam=, though its values do not carry over, or df=.",
    "m": "To set a penalty's order, use kind='pspline' and its options.",
}


def check_not_mgcv(term: SmoothSyntax, kind: Any, options: Mapping[str, Any]) -> None:
    """Refuse mgcv's options on the default spline. Other kinds may have a `k` of their own."""
    if not (isinstance(kind, str) and kind in ("spline", "interaction")):
        return
    texts = [source.label for source in term.arguments]
    by = [f"by={term.by.label}"] if term.by else []
    names = {"all": ", ".join(texts + by), "first": texts[0], "last": texts[-1]}
    if (basis := options.get("bs")) is not None:
        spelling = _BASES.get(str(basis), "s({all}), a cubic spline, or choose another with kind=")
        advice = spelling.format(**names)
        if basis == "re" and len(texts) == 2:
            advice = f"re({texts[1]}, slope={texts[0]}, intercept=False), with the groups first"
        raise FormulaError(f"bs= is mgcv's spelling. Here, write {advice}.")
    for name in _OPTIONS:
        if options.get(name) is not None:
            raise FormulaError(f"{name}= is mgcv's spelling. {_OPTIONS[name].format(**names)}")


def check_not_lme4(source: Source, table: Table) -> None:
    """Refuse `(x | g)`, which Python takes for a bitwise or. Between booleans it is that."""
    match ast.parse(source.label, mode="eval").body:
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            slope, group = ast.unparse(left), ast.unparse(right)
        case _:
            return
    if isinstance(left, ast.Constant):
        raise FormulaError(
            f"{source.label}: write random intercepts as re({group}), and groups within them as "
            f"re({group}) + re({group}, inner)."
        )
    if table.has(group) and table[group].kind != "boolean":
        raise FormulaError(
            f"{source.label} is lme4's spelling. Here, write {_slopes(slope, group)}. "
            "A logical or goes in I()."
        )


def _slopes(written: str, group: str) -> str:
    terms = [each.strip() for each in written.replace("- 1", "+ 0").split("+")]
    slopes = ", ".join(each for each in terms if each not in ("0", "1"))
    slopes = f"[{slopes}]" if "," in slopes else slopes
    return f"re({group}, slope={slopes}{', intercept=False' * ('0' in terms)})"
