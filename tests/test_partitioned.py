import copy
import os
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import gamkit
from gamkit import gam
from gamkit.errors import DataError, GamError, MissingDataWarning
from gamkit.formula.partitioned import Shared
from gamkit.partitioned import results as partitioned_results
from tests.simulated import additive_frame

N = 24_000  # Enough rows for the grids to be found from bins.
CUTS = [0, 0, 3, 9000, 9000, 9500, N]
DATA = additive_frame(N).sort_values("x", ignore_index=True)
DATA["site"] = np.arange(N) // 500
DATA["h"] = DATA.g.mask(DATA.index.isin(range(9100, 9200)), "rare")
DATA["gappy"] = DATA.v.mask(DATA.index.isin([1, 12_000]))
DATA["some"] = DATA.w.mask(DATA.index % 7 == 5, 0)


def in_parts(data=DATA):
    """Sorted, uneven and empty partitions, of which one holds every "rare"."""
    parts = [data.iloc[start:stop] for start, stop in pairwise(CUTS)]
    return dd.from_map(lambda part: part, parts, meta=data.iloc[:0])


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(
            n_workers=2, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    # By name: a worker that restarts is sent the configuration, and a client does not pickle.
    with dask.config.set(scheduler="distributed"), cluster.as_current():
        yield cluster


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def fits():
    """The same model, with gaps and zero weights, on Dask and in memory."""
    options = {"formula": "y ~ s(x) + gappy + h", "weights": "some", "missing": "drop"}
    return gam(data=in_parts(), **options), gam(data=DATA, **options)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("event ~ s(x) + s(z) + v + h", "binomial"),
        ("y ~ lo(x) + s(z, by=g) + re(site)", "gaussian"),
        ("y ~ s(x, z) + h", "gaussian"),
        ("overdispersed ~ s(x) + h + offset(log(w))", "negative_binomial"),
    ],
)
def test_a_cluster_agrees_with_memory(client, formula, family):
    fit, expected = gam(formula, in_parts(), family), gam(formula, DATA, family)
    rows = DATA.iloc[::10]
    ours, theirs = (each.get_prediction(rows, "linear") for each in (fit, expected))
    assert np.abs((ours.predicted_mean - theirs.predicted_mean) / theirs.se_mean).max() < 0.2
    assert np.abs((fit.params - expected.params) / expected.bse).max() < 0.2
    assert_allclose(ours.se_mean, theirs.se_mean, rtol=0.02)
    for name in ("nobs", "deviance", "null_deviance", "llf", "scale"):
        assert getattr(fit, name) == pytest.approx(getattr(expected, name), rel=1e-4)


def test_a_workers_error_arrives_as_it_would_in_memory(client):
    data = DATA.assign(z=DATA.z.mask(DATA.index == 9300, np.inf))
    with pytest.raises(DataError) as expected:
        gam("y ~ s(z)", data)
    with pytest.raises(DataError) as raised:
        gam("y ~ s(z)", in_parts(data))
    assert str(raised.value) == str(expected.value)


def test_lazy_predictions_run_on_a_cluster(client, fits):
    frame = in_parts()
    both = frame.assign(mean=fits[0].predict(frame))[["x", "mean"]].compute()
    assert_array_equal(both.x, DATA.x)
    assert_allclose(both["mean"], fits[0].predict(DATA))


class Sabotage(SchedulerPlugin):
    """Kills a worker of this cluster as it hands in a partition's sums, some passes into a fit."""

    def __init__(self):
        self.countdown = 6 * (len(CUTS) - 1) + 2

    def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if finish == "memory" and "summarise" in str(key):
            self.countdown -= 1
            if self.countdown == 0:
                psutil.Process(self.pids[worker]).kill()


def test_losing_a_worker_midway_changes_nothing(client):
    formula = "event ~ s(x) + h"
    expected = gam(formula, in_parts(), "binomial")
    plugin = Sabotage()
    plugin.pids = client.run(os.getpid)
    client.cluster.scheduler.add_plugin(plugin)
    fit = gam(formula, in_parts(), "binomial")
    client.wait_for_workers(2, timeout=60)  # A cluster cannot close while a worker restarts.
    assert plugin.countdown < 0
    assert sum(map(psutil.pid_exists, plugin.pids.values())) == 1
    assert_array_equal(fit.params, expected.params)
    assert_array_equal(fit.bse, expected.bse)
    assert_array_equal(fit.predict(DATA), expected.predict(DATA))


@pytest.mark.parametrize("name", ["fittedvalues", "resid_pearson", "resid_deviance"])
def test_per_row_results_are_lazy(fits, name):
    lazy, expected = (getattr(fit, name) for fit in fits)
    assert isinstance(lazy, dd.Series)
    assert_series_equal(lazy.compute(), expected, atol=1e-3)


@pytest.mark.parametrize("new", [False, True])
def test_predictions_are_lazy(fits, new):
    (fit, expected), (frame, data) = fits, (in_parts(), DATA) if new else (None, None)
    terms = fit.predict(frame, "terms")
    assert_frame_equal(terms.compute(), expected.predict(data, "terms"), atol=1e-3)
    prediction, table = fit.get_prediction(frame), expected.get_prediction(data).summary_frame(0.1)
    assert_frame_equal(prediction.summary_frame(0.1).compute(), table, atol=1e-3)
    assert_allclose(prediction.se_mean.compute(), table.mean_se, rtol=1e-2)
    assert_allclose(prediction.conf_int(0.1, obs=True).compute(), table.iloc[:, 4:], atol=1e-3)


def test_predictions_line_up_with_a_frame_whose_labels_repeat(fits):
    frame = in_parts().reset_index(drop=True)
    means = frame.assign(mean=fits[0].predict(frame))["mean"].compute()
    assert_allclose(means, fits[0].predict(DATA))


def test_a_wrong_request_is_refused_before_anything_is_computed(fits):
    with pytest.raises(GamError, match="Did you mean 'linear'"):
        fits[0].get_prediction(which="linaer")
    with pytest.raises(DataError, match="needs the column 'h'"):
        fits[0].predict(in_parts().drop(columns="h"))
    with pytest.raises(GamError, match="Dask Series"):
        fits[0].get_prediction(weights=DATA.w)


def test_weights_may_be_a_dask_series():
    frame = in_parts()
    fit, expected = gam("y ~ v", frame, weights=2 * frame.w), gam("y ~ v", DATA, weights=2 * DATA.w)
    assert_allclose([*fit.params, fit.scale], [*expected.params, expected.scale])
    limits = fit.get_prediction(frame, weights=frame.w).conf_int(obs=True).compute()
    assert_allclose(limits, expected.get_prediction(DATA, weights=DATA.w).conf_int(obs=True))
    with pytest.raises(DataError, match="name of a column or a Dask Series"):
        gam("y ~ v", frame, weights=DATA.w)


def test_missing_rows_are_counted_over_all_partitions():
    with pytest.warns(MissingDataWarning, match=r"2 of 24,000 rows .* gappy \(2\)") as caught:
        fit = gam("y ~ gappy", in_parts())
    assert [warning.filename for warning in caught] == [__file__]
    assert fit.nobs == N - 2


@pytest.mark.parametrize(
    ("term", "options"),
    [("s(x, kind='running_mean')", {}), ("lo(x, robust=True)", {}), ("s(x)", {"exact": True})],
)
def test_a_term_that_needs_all_rows_is_refused_by_name(term, options):
    with pytest.raises(GamError, match=f"^{re.escape(term)}: .*all (its|the) rows"):
        gam(f"y ~ {term}", in_parts(), **options)


def test_unused_columns_are_never_read_and_passes_are_few():
    reads = []

    def read(start, columns=None):
        reads.append(tuple(columns))
        return DATA.iloc[start::2][columns]

    frame = dd.from_map(read, [0, 1], meta=DATA.iloc[:0])
    fit = gam("y ~ s(x) + v", frame, weights="w")
    fit.summary()
    assert {frozenset(columns) for columns in reads} == {frozenset("yxvw")}
    assert len(reads) <= 2 * 15


def test_reports_and_storage_need_no_rows(fits, tmp_path):
    fit, expected = fits
    assert_allclose(fit.smooth_table().edf, expected.smooth_table().edf, rtol=1e-2)
    fit.save(tmp_path / "model")
    pickled = pickle.dumps(fit)
    assert b"dask" not in pickled
    for restored in (gamkit.load(tmp_path / "model"), pickle.loads(pickled)):
        assert_allclose(restored.predict(DATA), fit.predict(DATA))
        assert_allclose(restored.bse, fit.bse)
    with pytest.raises(GamError, match="does not keep its Dask frame"):
        pickle.loads(pickled).predict()
    assert len(copy.deepcopy(fit).fittedvalues) == fit.nobs


def test_residual_plots_show_a_bounded_sample(fits, monkeypatch):
    monkeypatch.setattr(partitioned_results, "_ROWS_TO_PLOT", 500)
    fit, axes = copy.deepcopy(fits[0]), Figure().subplots(5)
    fit.plot("x", residuals=True, ax=axes[4])
    fit.plot_diagnostics(ax=axes[:4])
    assert all(ax.has_data() for ax in axes)
    assert len(fit._sample.rows) == pytest.approx(500, rel=0.1)


def test_threads_are_left_to_the_scheduler():
    with pytest.raises(GamError, match="n_jobs does not apply"):
        gam("y ~ x", in_parts(), n_jobs=2)


def test_a_short_fit_in_memory_imports_neither_dask_nor_tqdm():
    code = (
        "import sys, gamkit; gamkit.gam('y ~ x', {'x': [1, 2, 3], 'y': [1, 3, 2]});"
        "sys.exit('dask' in sys.modules or 'tqdm' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_fit_made_in_memory_predicts_lazily_for_a_dask_frame():
    data = additive_frame(300)
    fit, frame = gam("y ~ s(x) + g", data), dd.from_pandas(data, npartitions=3)
    assert_series_equal(fit.predict(frame).compute(), fit.predict(data))
    lazy, eager = (fit.get_prediction(each).summary_frame() for each in (frame, data))
    assert_frame_equal(lazy.compute(), eager)


def test_a_worker_passes_on_what_it_was_sent_whatever_its_tasks_have_cached_since():
    received = pickle.loads(pickle.dumps(Shared({"sent": 1})))
    received.value["cached"] = 2
    assert pickle.loads(pickle.dumps(received)).value == {"sent": 1}


@pytest.mark.parametrize(
    "change",
    [
        lambda part, rng: part.assign(y=part.y + rng.normal(0, 0.01, len(part))),
        lambda part, rng: part.assign(x=rng.permutation(part.x.tolist())),
        lambda part, rng: part.assign(g=rng.permutation(part.g.tolist())),
        lambda part, rng: part.sample(frac=0.9, random_state=rng),
    ],
)
def test_a_frame_that_changes_between_passes_is_refused(change):
    rng = np.random.default_rng(0)
    frame = in_parts().map_partitions(lambda part: change(part, rng), meta=DATA.iloc[:0])
    with pytest.raises(DataError, match="different rows on two passes"):
        gam("y ~ s(x) + g", frame)


def test_the_order_of_the_rows_may_change_between_passes():
    rng = np.random.default_rng(0)
    frame = in_parts().map_partitions(
        lambda part: part.sample(frac=1, random_state=rng), meta=DATA.iloc[:0]
    )
    assert_allclose(gam("y ~ x + g", frame).params, gam("y ~ x + g", DATA).params)


def test_fractions_without_trials_are_found_in_any_partition():
    data = DATA.assign(event=DATA.event.mask(DATA.index == 9300, 0.5))
    with pytest.raises(DataError, match=r"0\.5 in row 9300"):
        gam("event ~ x", in_parts(data), "binomial")


@pytest.mark.parametrize("write_index", [False, True])
def test_residuals_line_up_with_parquet_files_that_have_incomplete_rows(tmp_path, write_index):
    dd.from_pandas(DATA, npartitions=4).to_parquet(tmp_path, write_index=write_index)
    frame = dd.read_parquet(tmp_path)
    fit, expected = (gam("y ~ gappy", each, missing="drop") for each in (frame, DATA))
    scored = frame.assign(r=fit.resid_response)
    for found in (scored.compute().r, scored.r.compute(), scored[["z", "r"]].compute().r):
        assert_allclose(found, expected.resid_response.reindex(DATA.index), atol=1e-8)


def test_fits_in_several_threads_leave_dasks_configuration_alone():
    frame = dd.from_pandas(DATA.iloc[::50], npartitions=2)
    before = copy.deepcopy(dask.config.get("distributed"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: gam("y ~ x", frame), range(8)))
    assert dask.config.get("distributed") == before
