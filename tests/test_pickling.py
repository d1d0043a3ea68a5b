import copy
import io
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

from gamkit import gam
from tests.archive.models import TERM_TYPES, make_data

DATA = make_data()


def through_joblib(fit):
    file = io.BytesIO()
    joblib.dump(fit, file)
    file.seek(0)
    return joblib.load(file)


def assert_same(fit, other):
    tables = (each.get_prediction(DATA).summary_frame() for each in (fit, other))
    pd.testing.assert_frame_equal(*tables, rtol=0, atol=1e-12)
    pd.testing.assert_series_equal(fit.resid_deviance, other.resid_deviance, rtol=0, atol=1e-12)


@pytest.mark.parametrize("formula", TERM_TYPES.values(), ids=TERM_TYPES)
def test_each_term_type_is_copied_in_all_three_ways(formula):
    fit = gam(formula, DATA)
    for other in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit), through_joblib(fit)):
        assert_same(fit, other)


class Cubic:
    df = 3.0

    def __init__(self, coefficients=None):
        self.coefficients = coefficients

    def fit(self, x, y, weights):
        return Cubic(np.polyfit(x, y, 3, w=np.sqrt(weights)))

    def __call__(self, x):
        return np.polyval(self.coefficients, x)


def double(x):
    return 2 * x


def test_the_users_own_function_and_smoother_are_kept():
    fit = gam("count ~ double(z) + s(x, kind=Cubic())", DATA, "negative_binomial")
    assert_same(fit, pickle.loads(pickle.dumps(fit)))


def test_the_callers_other_variables_and_columns_are_left_behind():
    secret, shift = "not for the file", 2.5  # noqa: F841
    fit = gam("y ~ s(np.log(x + shift)) + g", DATA.assign(note=secret))
    content = pickle.dumps(fit)
    assert secret.encode() not in content
    assert_same(fit, pickle.loads(content))


def test_a_new_process_opens_pickled_and_saved_models(tmp_path):
    fit = gam("event ~ s(x) + lo(z) + bs(t, df=3) + re(site) + g", DATA, "binomial")
    fit.save(tmp_path / "model.gam")
    joblib.dump((fit, DATA), tmp_path / "model.joblib")
    script = (
        "import sys, joblib, gamkit; assert 'sklearn' not in sys.modules;"
        "fit, data = joblib.load('model.joblib', mmap_mode='r');"
        "fits = fit, gamkit.load('model.gam');"
        "joblib.dump([f.get_prediction(data).summary_frame() for f in fits], 'out.joblib')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = fit.get_prediction(DATA).summary_frame()
    for table in joblib.load(tmp_path / "out.joblib"):
        pd.testing.assert_frame_equal(table, expected, rtol=0, atol=1e-10)
