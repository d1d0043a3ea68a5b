"""Times one Python library on one job, in that library's own environment. Needs Linux's /proc."""

import json
import re
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks.speed.contenders import CONTENDERS


def read_data(job):
    folder = Path(job["folder"])
    columns = {name: np.fromfile(folder / name) for name in [*job["smooths"], "y"]}
    columns |= {name: (folder / name).read_text().splitlines() for name in job["factors"]}
    return pd.DataFrame(columns, copy=False)


def megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def prepare(job, contender, data):
    """Warm the library up. Return the work to time, and the model if that work is not a fit."""
    if job["task"] == "fit":
        contender.fit(data[:: max(len(data) // job["warm_rows"], 1)])
        return partial(contender.fit, data), None
    model = contender.fit(data.head(job["training_rows"]))
    predict = contender.predict_se if job["task"] == "predict-se" else contender.predict
    predict(model, contender.native(data.head(10)))
    if job["task"] == "predict-one":
        data = data.head(1)
    return partial(predict, model, contender.native(data)), model


def measure(job):
    contender, data = CONTENDERS[job["contender"]](job), read_data(job)
    work, model = prepare(job, contender, data)
    Path("/proc/self/clear_refs").write_text("5")  # Restarts this process's peak from now.
    before = megabytes("VmRSS")
    seconds, result = timed(work)
    peak, times = megabytes("VmHWM"), [seconds]
    while sum(times) < job["repeat_for"]:
        times.append(timed(work)[0])
    checked = contender.native(data.head(job["checked_rows"]))
    mean = contender.predict(result if model is None else model, checked)
    return {
        "seconds": min(times),
        "extra_mb": peak - before,
        "process_mb": peak,
        "mean": np.ravel(mean).tolist(),
    }


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(json.loads(Path(sys.argv[1]).read_text()))))
