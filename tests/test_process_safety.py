"""A fit as a guest in someone else's program."""

import ast
import gc
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import warnings
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from graphlib import TopologicalSorter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

import gamkit
from gamkit import gam, smooth, stepwise
from gamkit.formula import design as design_module
from gamkit.grid.threads import threads
from tests.simulated import additive_frame

DATA = additive_frame(300)
MODELS = [
    ("y ~ s(x) + lo(z) + g", "gaussian"),
    ("event ~ s(x, by=g) + z", "binomial"),
    ("overdispersed ~ s(x, kind='bin') + re(g)", "negative_binomial"),
    ("amount ~ s(x, z) + ns(v, 3)", "gamma"),
]
needs_posix = pytest.mark.skipif(
    os.name != "posix", reason="needs fork, signals or resource limits"
)


def numbers(fit):
    return np.append(fit.get_prediction().summary_frame(), fit.smooth_table().pvalue)


def numbers_of(model, data=DATA, **options):
    return numbers(gam(model[0], data, model[1], **options))


def use_everything(data, path):
    fit = gam("count ~ s(x) + lo(z) + g + center(v)", data, "poisson", weights="w")
    str(fit.summary())
    fit.get_prediction(data).summary_frame()
    fit.partial_effect("x", simultaneous=True)
    fit.save(path)
    gamkit.load(path).predict(data)
    stepwise("y ~ s(x) + g", data)
    curve = smooth(data["x"], data["event"], "loess", span=0.8, family="binomial")
    for draw in (lambda: fit.plot(residuals=True), fit.plot_diagnostics, curve.plot):
        plt.close(draw())


def global_state():
    return {
        "numpy's generator": np.random.get_state()[1].tolist(),  # noqa: NPY002
        "its position": np.random.get_state()[2:],  # noqa: NPY002
        "python's generator": random.getstate(),
        "floating-point errors": np.geterr(),
        "printing": np.get_printoptions(),
        "warning filters": list(warnings.filters),
        "plot style": dict(plt.rcParams),
        "figures": plt.get_fignums(),
        "environment": dict(os.environ),
        "threads": threading.active_count(),
        "BLAS threads": [pool["num_threads"] for pool in threadpool_info()],
        "Ctrl-C": signal.getsignal(signal.SIGINT),
    }


def test_the_callers_data_and_global_state_are_left_alone(tmp_path):
    use_everything(DATA.copy(), tmp_path / "first")  # Other libraries set things on import.
    data, before = DATA.copy(), global_state()
    use_everything(data, tmp_path / "second")
    assert global_state() == before
    pd.testing.assert_frame_equal(data, DATA, check_exact=True)


def test_read_only_arrays_will_do():
    arrays = {name: column.to_numpy(copy=True) for name, column in DATA.items()}
    for array in arrays.values():
        array.flags.writeable = False
    assert_array_equal(numbers_of(MODELS[0], arrays), numbers_of(MODELS[0]))


@pytest.mark.parametrize("model", MODELS)
def test_the_callers_floating_point_policy_changes_nothing(model):
    with np.errstate(all="raise"):
        strict = numbers_of(model)
    assert_array_equal(strict, numbers_of(model))


@pytest.mark.parametrize("n", [300, 12_000])
def test_later_edits_of_the_data_do_not_reach_the_fit(n):
    data = additive_frame(n)
    expected, fit = (gam("y ~ s(x) + z", each, weights="w") for each in (data.copy(), data))
    data.loc[:, ["x", "y", "z", "w"]] = 1.0
    assert_array_equal(numbers(fit), numbers(expected))


def test_the_number_of_threads_changes_no_bit():
    data, model = additive_frame(90_000), ("event ~ s(x) + s(z) + g", "binomial")
    assert_array_equal(*(numbers_of(model, data, n_jobs=count) for count in (1, 3)))


def test_fits_in_several_threads_equal_fits_in_one():
    expected, before = [numbers_of(model) for model in MODELS], global_state()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(numbers_of, MODELS))
    assert global_state() == before
    assert_array_equal(np.concatenate(found), np.concatenate(expected))


def test_stepwise_in_several_threads_leaves_the_warning_filters_alone():
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: stepwise("y ~ s(x) + g", DATA), range(4)))
    assert warnings.filters == before


def test_one_fit_can_be_shared_between_threads():
    shared = gam(MODELS[0][0], DATA)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(numbers, [shared] * 4))
    assert_array_equal(found, [numbers_of(MODELS[0])] * 4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", [pytest.param("fork", marks=needs_posix), "spawn"])
def test_a_worker_process_gives_the_same_bits(method):
    expected = gam("y ~ s(x) + g", DATA)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        fit = pool.submit(gam, "y ~ s(x) + g", DATA).result(timeout=300)
    assert_array_equal(numbers(fit), numbers(expected))


@needs_posix
def test_ctrl_c_stops_a_fit_at_once_and_leaves_nothing_behind():
    calls = []

    class Interrupting:
        def fit(self, x, y, weights):
            calls.append(None)
            if len(calls) == 2:
                signal.raise_signal(signal.SIGINT)
            return gamkit.smoothers.SmoothingSpline(df=4).fit(x, y, weights)

    expected, before = numbers_of(MODELS[0]), global_state()
    with pytest.raises(KeyboardInterrupt):
        gam("event ~ s(x, kind=Interrupting()) + s(z)", DATA, "binomial")
    assert len(calls) == 2
    assert global_state() == before
    assert_array_equal(numbers_of(MODELS[0]), expected)


def test_an_install_with_nowhere_to_write_still_fits(tmp_path):
    """Files stand where the caches would go, which stops even an administrator from making them."""
    package = tmp_path / "gamkit"
    shutil.copytree(Path(gamkit.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for source in package.rglob("__init__.py"):
        (source.parent / "__pycache__").touch()
    (tmp_path / "home").touch()
    places = ("HOME", "XDG_CACHE_HOME", "LOCALAPPDATA", "NUMBA_CACHE_DIR")
    files = sorted(tmp_path.rglob("*"))
    script = "import gamkit; print(gamkit.__file__, gamkit.smooth(range(9), range(0, 18, 2))(4))"
    output = subprocess.check_output(
        [sys.executable, "-W", "error::UserWarning", "-c", script],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(places, str(tmp_path / "home" / "cache")),
        text=True,
    )
    location, value = output.rsplit(maxsplit=1)
    assert Path(location).parent.samefile(package)
    assert float(value) == pytest.approx(8)
    assert sorted(tmp_path.rglob("*")) == files


def test_a_fit_runs_with_compilation_and_progress_bars_switched_off():
    script = (
        "from gamkit import gam; from tests.simulated import additive_frame;"
        f"print(gam({MODELS[0][0]!r}, additive_frame(300), progress=True).smooth_table().edf.sum())"
    )
    run = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", script],
        cwd=Path(__file__).parent.parent,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1", "TQDM_DISABLE": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.stderr == ""
    assert float(run.stdout) == pytest.approx(gam(MODELS[0][0], DATA).edf.sum(), rel=1e-4)


@needs_posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_fits_can_fit(monkeypatch):
    started, finish, parent = threading.Event(), threading.Event(), os.getpid()
    needed_columns = design_module.needed_columns

    def waiting(expressions):  # A cached property of the formula calls this.
        if os.getpid() == parent:
            started.set()
            finish.wait()
        return needed_columns(expressions)

    def fit_and_predict():
        with threads():
            gam("y ~ s(x)", DATA).predict(DATA)

    monkeypatch.setattr(design_module, "needed_columns", waiting)
    thread = threading.Thread(target=fit_and_predict)
    thread.start()
    assert started.wait(60)
    child = multiprocessing.get_context("fork").Process(target=fit_and_predict)
    child.start()
    finish.set()
    thread.join()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_no_modules_import_each_other_in_a_circle():
    root = Path(gamkit.__file__).parent
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in root.rglob("*.py")
    }

    def imported(path):
        for each in ast.parse(path.read_text(encoding="utf-8")).body:
            for alias in each.names if isinstance(each, ast.ImportFrom) else ():
                submodule = f"{each.module}.{alias.name}"
                yield submodule if submodule in paths else each.module

    order = TopologicalSorter({name: imported(path) for name, path in paths.items()}).static_order()
    assert set(order) >= set(paths)


@pytest.mark.parametrize("formula", ["y ~ s(x) + s(z)", "y ~ lo(x) + z"])
def test_a_fit_frees_its_rows_without_waiting_for_the_garbage_collector(formula):
    gc.disable()
    try:
        fit = gam(formula, additive_frame(300))
        fit.summary()
        rows = weakref.ref(fit._derived.fit.problem.pieces)
        del fit
        assert rows() is None
    finally:
        gc.enable()
