import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gamkit
from gamkit.families.registry import _BUILT_IN
from gamkit.io.document import VERSION
from tests.archive.models import FAMILIES, TERM_TYPES, family_predictions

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


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v1/*.gam")), ids=lambda path: path.stem)
def test_a_file_of_version_1_can_be_saved_again_without_its_rows(path, tmp_path):
    rows = pd.read_csv(path.with_name("rows.csv"), parse_dates=["day"])
    old = gamkit.load(path)
    old.save(tmp_path / "new.gam")
    new = gamkit.load(tmp_path / "new.gam")
    assert b'"response"' not in (tmp_path / "new.gam").read_bytes()
    assert str(new.summary()) == str(old.summary())
    before, after = old.get_prediction(rows), new.get_prediction(rows)
    assert (np.abs(after.linear - before.linear) < 0.1 * before.linear_se).all()
    np.testing.assert_allclose(after.linear_se, before.linear_se, rtol=0.03)


def test_each_family_has_a_fixture_in_the_current_format():
    assert {path.stem for path in FIXTURES.glob(f"v{VERSION}/families/*.gam")} == set(FAMILIES)
    assert {each.get("family", "gaussian") for each in FAMILIES.values()} >= set(_BUILT_IN)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/families/*.gam")), ids=lambda p: p.stem)
def test_a_saved_family_predicts_as_it_did(path):
    rows = pd.read_csv(path.parent.with_name("rows.csv"), parse_dates=["day"])
    expected = json.loads(path.with_name("expected.json").read_text())[path.stem]
    fit = gamkit.load(path)
    # Some errors come from central differences, which magnify rounding.
    np.testing.assert_allclose(family_predictions(fit, rows[:2]), expected, rtol=1e-6)
    assert fit.formula in str(fit.summary())
