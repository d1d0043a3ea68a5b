"""What the formula tests share."""

import numpy as np
import pandas as pd

from gamkit.formula import capture_environment, learn


def frame(n=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.normal(size=n),
            "x": rng.uniform(1, 5, n),
            "z": rng.normal(size=n),
            "k": rng.permutation(np.arange(n) % 4 + 1),
            "g": rng.permutation(np.resize(["b", "a", "c"], n)),
            "h": rng.permutation(np.resize(["u", "v"], n)),
            "flag": rng.permutation(np.arange(n) % 2 == 0),
        }
    )


def fit(formula, data, **options):
    return learn(formula, data, environment=capture_environment(1), **options)


def matrix(spec, design):
    """The whole parametric design, with its factors expanded."""
    layout, rows = spec.layout, design.rows
    whole = np.full((len(rows), len(layout.names)), np.nan)
    whole[:, layout.dense_columns] = rows.dense.T
    for columns, coding, codes in zip(
        layout.factor_columns, layout.codings, rows.factors, strict=True
    ):
        whole[:, columns] = coding[codes]
    return whole


def everything(spec, design):
    """Every array that prediction uses, side by side."""
    rows = design.rows
    arrays = [each for s in rows.smooths for each in (*s.x, s.level, s.multiplier)]
    present = [each for each in (*arrays, rows.offset) if each is not None]
    return np.column_stack([matrix(spec, design), *present])
