"""Runs each contender in a process of its own, on data shared through files."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pandas.api.types import is_numeric_dtype
from scipy import special

from tests.benchmarks.speed.contenders import CONTENDERS

ROOT = Path(__file__).parents[3]
SETTINGS = {
    "warm_rows": 5000,
    "training_rows": 100_000,
    "checked_rows": 50_000,
    "repeat_for": 5.0,
}
FIRST_FIT = """
from gamkit import gam
from gamkit.datasets import load_nhefs
print(gam("death ~ s(age) + lo(bmi) + sex", load_nhefs(), "binomial").summary())
"""


def command_for(contender, environments, rscript):
    """The command that starts a contender's worker, or None if it is not installed."""
    if contender not in CONTENDERS:
        return [rscript, Path(__file__).with_name("worker.R")] if rscript else None
    ours = contender.startswith("gamkit")
    python = Path(sys.executable) if ours else environments.absolute() / contender / "bin/python"
    return [python, "-m", "tests.benchmarks.speed.worker"] if python.exists() else None


def write_job(case, data, folder):
    """Store each column in a file that R and Python both read quickly, and describe the work."""
    smooths, factors = [], {}
    for name, column in data.drop(columns="truth").items():
        if is_numeric_dtype(column):
            column.to_numpy(float).tofile(folder / name)
            smooths.append(name)
        else:
            (folder / name).write_text("\n".join(column) + "\n")
            factors[name] = sorted(set(column))
    smooths.remove("y")
    return SETTINGS | {
        "folder": str(folder),
        "rows": len(data),
        "smooths": smooths,
        "factors": factors,
        "family": case.family,
        "task": case.task,
        "formulas": case.formulas,
        "knots": case.bam_knots,
    }


def run_job(job, command, truth, timeout):
    """The contender's time, memory and link-scale RMSE, or why it failed."""
    request, result = Path(job["folder"], "job.json"), Path(job["folder"], "result.json")
    request.write_text(json.dumps(job))
    try:
        done = subprocess.run(
            [*command, request, result], cwd=ROOT, capture_output=True, text=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        return {"failed": f"stopped after {timeout:g} s"}
    if done.returncode:
        print(done.stderr[-2000:], file=sys.stderr)
        return {"failed": f"exit status {done.returncode}"}
    figures = json.loads(result.read_text())
    mean = np.array(figures.pop("mean"))
    link = special.logit(mean) if job["family"] == "binomial" else mean
    return figures | {
        "error": float(np.sqrt(np.mean((link - truth[: len(link)]) ** 2))),
        "input_mb": 8e-6 * job["rows"] * (len(job["smooths"]) + len(job["factors"]) + 1),
    }


def measure_case(case, commands, timeout):
    data, results = case.data(), {}
    with tempfile.TemporaryDirectory() as folder:
        job, truth = write_job(case, data, Path(folder)), data["truth"].to_numpy()
        for name, command in commands.items():
            results[name] = run_job(job | {"contender": name}, command, truth, timeout)
            print(f"{case.title}: {name} {results[name]}", file=sys.stderr)
    return results


def measure_startup():
    """Seconds for a new process to fit and summarise NHEFS, with Numba's cache empty and full."""

    def seconds(code, **variables):
        start = time.perf_counter()
        environment = os.environ | variables
        subprocess.run(
            [sys.executable, "-c", code], env=environment, check=True, stdout=subprocess.DEVNULL
        )
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        first, *later = (seconds(FIRST_FIT, NUMBA_CACHE_DIR=cache) for _ in range(4))
    baseline = min(seconds("import statsmodels.api") for _ in range(3))
    return {"first": first, "later": min(later), "statsmodels": baseline}
