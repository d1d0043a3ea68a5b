from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gamkit
from gamkit.archive.document import VERSION
from tests.archive.models import TERM_TYPES

FIXTURES = Path(__file__).parent / "fixtures"


def test_each_term_type_has_a_fixture_in_the_current_format():
    assert {path.stem for path in FIXTURES.glob(f"v{VERSION}/*.gam")} == set(TERM_TYPES)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.gam")), ids=lambda path: path.stem)
def test_a_file_from_an_earlier_release_predicts_as_it_did(path):
    rows = pd.read_csv(path.with_name("rows.csv"), parse_dates=["day"])
    expected = pd.read_csv(path.with_name("expected.csv"), index_col=[0, 1]).loc[path.stem]
    fit = gamkit.load(path)
    predicted = fit.get_prediction(rows).summary_frame()[expected.columns]
    np.testing.assert_allclose(predicted, expected, rtol=0, atol=1e-10)
    assert "Intercept" in str(fit.summary())
