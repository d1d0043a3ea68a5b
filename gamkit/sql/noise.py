"""Serial and tied noise as SQL."""

from __future__ import annotations

import numpy as np

from gamkit.errors import LimitError
from gamkit.smoothers.noise import NoiseCurve, unexplained
from gamkit.sql.dialect import Dialect, case, number
from gamkit.sql.pieces import MOST_COEFFICIENTS, search

_FADED = 100.0
"""The distance, in time constants, at which noise is taken as zero. Much further, and PostgreSQL
would report an underflow."""
_SAME_VALUE = 1e-15
"""A database's logarithm may differ from NumPy's in its last digits."""


def noise_sql(dialect: Dialect, curve: NoiseCurve, x: str, series: int | None) -> str:
    """Between two nodes the process's mean is a sum of two exponentials, one from each."""
    points, time_constant = curve.process.points, curve.process.time_constant
    if 4 * len(points) > MOST_COEFFICIENTS:
        raise LimitError(f'it has {len(points):,} values, too many for SQL. Use exclude="random".')
    own = slice(None) if series is None else points[:, 0] == series
    nodes, values = points[own, -1], curve.values[own]
    if not len(nodes):
        return number(0)
    if not time_constant:
        tests = (f"ABS({x} - {number(at)}) <= {number(_SAME_VALUE * abs(at))}" for at in nodes)
        cells = [case({test: number(v)}, number(0)) for test, v in zip(tests, values, strict=True)]
        return search(x, (nodes[1:] + nodes[:-1]) / 2, cells)

    def fading(amount: float, start: str, end: str) -> str:
        distance = dialect.clipped(f"({end} - {start}) / {number(time_constant)}", 0, _FADED)
        return f"{number(amount)} * EXP(-{distance})"

    gaps = np.diff(nodes) / time_constant
    links, whole = np.exp(-gaps), unexplained(gaps)
    onward = np.append((values[:-1] - links * values[1:]) / whole, values[-1])
    backward = np.append(values[0], (values[1:] - links * values[:-1]) / whole)
    after = [fading(amount, number(at), x) for amount, at in zip(onward, nodes, strict=True)]
    before = [fading(amount, x, number(at)) for amount, at in zip(backward, nodes, strict=True)]
    between = map("({} + {})".format, after[:-1], before[1:])
    return search(x, nodes, [before[0], *between, after[-1]])
