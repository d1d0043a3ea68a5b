"""Save each kind of term and family, with predictions: python -m tests.archive.make_fixtures.

Every later release must open these files. Once a format version is released, never remake its own.
Until then, remake them whenever a record gains a field without a default.
"""

import json
from pathlib import Path

import pandas as pd

from gamkit import gam, load
from gamkit.io.document import VERSION
from tests.archive.models import FAMILIES, TERM_TYPES, family_predictions, make_data


def main():
    folder = Path(__file__).parent / "fixtures" / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    data = make_data()
    rows = data.head(6).assign(x=[0.03, 0.27, 0.44, 0.61, 0.78, 0.96])
    expected = {}
    for name, formula in TERM_TYPES.items():
        fit = gam(formula, data)
        fit.save(folder / f"{name}.gam", keep_noise=True)
        expected[name] = fit.get_prediction(rows).summary_frame()[["mean", "mean_se"]]
    rows.to_csv(folder / "rows.csv", index=False)
    pd.concat(expected, names=["model", "row"]).to_csv(folder / "expected.csv")
    (folder / "families").mkdir(exist_ok=True)
    predictions = {}
    for name, arguments in FAMILIES.items():
        path = folder / "families" / f"{name}.gam"
        gam(data=data, **arguments).save(path)
        # From the file, since a saved baseline hazard is coarser than the fit's.
        predictions[name] = family_predictions(load(path), rows[:2])
    (folder / "families" / "expected.json").write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    main()
