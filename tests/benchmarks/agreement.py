"""How far gamkit's fits lie from R's: python -m tests.benchmarks.agreement [MODEL ...]."""

import json
import sys
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

import gamkit
from tests.benchmarks.markdown import failure, judged, table
from tests.reference.models import FITS, FIXED_DF, MODELS, TOTALS, load


@dataclass(frozen=True)
class Agreement:
    """Link-scale distances in R's standard errors, and gamkit's totals against R's."""

    farthest: float
    rms: float
    deviance_ratio: float
    df_difference: float


@cache
def _r_fits():
    return pd.read_csv(FITS, index_col=["model", "row"]).sort_index()


def agreement(name):
    model, r_fit = MODELS[name], _r_fits().loc[name]
    r_totals = json.loads(TOTALS.read_text())[name]
    data = load(model.data)
    fit = gamkit.gam(model.formula, data, model.family, link=model.link, weights=model.weights)
    link = fit.predict(data.loc[r_fit.index], which="linear")
    distance = np.abs((link - r_fit["link"]) / r_fit["se"]).to_numpy()
    return Agreement(
        farthest=distance.max(),
        rms=np.sqrt(np.mean(distance**2)),
        deviance_ratio=fit.deviance / r_totals["deviance"],
        df_difference=r_totals["df_resid"] - fit.df_resid,
    )


def _row(name):
    model, fixed = MODELS[name], name in FIXED_DF
    row = {"Model": name, "Data": model.data, "Against": "gam" if fixed else "mgcv"}
    try:
        found = agreement(name)
    except Exception as error:
        return row | {"Failed": failure(error)}
    return row | {
        "Distance (se)": judged(found.farthest if fixed else found.rms, ".3f", high=model.bound),
        "Bound": f"{model.bound} {'at every row' if fixed else 'rms'}",
        "Deviance ratio": f"{found.deviance_ratio:.5f}",
        "Extra df": f"{found.df_difference:+.2f}",
    }


if __name__ == "__main__":
    print(table([_row(name) for name in sys.argv[1:] or MODELS]))
