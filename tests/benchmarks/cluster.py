"""Time and memory of a binomial fit with five smooth terms, on two workers of 2 GB each.

    python -m tests.benchmarks.cluster [--rows 10000000 100000000]

The rows are never stored: each pass generates its partitions again from their seeds. Each size
runs in a new process, with a new cluster on the loopback interface.
"""

import argparse
import pickle
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from gamkit import gam
from tests.benchmarks.markdown import table

TRUTH = {
    "x1": lambda x: np.sin(6 * x),
    "x2": lambda x: 4 * (x - 0.5) ** 2,
    "x3": lambda x: np.exp(-30 * (x - 0.4) ** 2),
    "x4": lambda x: -x,
    "x5": lambda x: 0 * x,
}
FORMULA = "y ~ " + " + ".join(f"s({name})" for name in TRUTH)
MB = 1e6


def true_predictor(columns):
    return sum(function(columns[name]) for name, function in TRUTH.items())


def partition(seed, n_rows):
    """Single precision keeps generating cheap beside fitting."""
    *predictors, chance = np.random.default_rng(seed).random((6, n_rows), np.float32)
    columns = dict(zip(TRUTH, predictors, strict=True))
    event = chance * (1 + np.exp(-true_predictor(columns))) < 1
    return pd.DataFrame(columns | {"y": event}, copy=False)


def simulated(n_rows, partition_rows):
    sizes = np.diff([*range(0, n_rows, partition_rows), n_rows]).tolist()
    return dd.from_map(partition, range(len(sizes)), sizes, meta=partition(0, 0))


class Meter:
    """A scheduler that hands each pass to the client, and notes the size of its result.

    A total has the shape of each partition's sums, so that is also what a partition sends.
    """

    def __init__(self, client):
        self.client, self.sizes = client, []

    def __call__(self, graph, keys, **options):
        result = self.client.get(graph, keys, **options)
        self.sizes.append(0)
        pickle.dump(result, self, protocol=5)
        return result

    def write(self, chunk):
        self.sizes[-1] += memoryview(chunk).nbytes


def peak_memory():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def warm_up():
    """Import gamkit and load its compiled loops."""
    gam(FORMULA, partition(0, 30_000), "binomial", n_jobs=1, progress=False).summary()


def measure(n_rows, partition_rows):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        warm_up()
        client.run(warm_up)
        frame, meter, workers = simulated(n_rows, partition_rows), Meter(client), client.nthreads()
        idle, start = peak_memory(), time.perf_counter()
        with dask.config.set(scheduler=meter):
            fit = gam(FORMULA, frame, "binomial")
        seconds, driver = time.perf_counter() - start, peak_memory()
        peaks = client.run(peak_memory)
    new = partition(2**32, 2000)
    errors = fit.predict(new, "linear", "constant") - true_predictor(new)
    return {
        "Rows": f"{fit.nobs:,}",
        "Partitions": frame.npartitions,
        "Seconds": f"{seconds:.1f}",
        "Passes": len(meter.sizes),
        "Driver peak, MB (before the fit)": f"{driver / MB:.0f} ({idle / MB:.0f})",
        "Worker peak, MB": f"{max(peaks.values()) / MB:.0f}",
        "Workers lost": len(workers.keys() - peaks.keys()),
        "MB per partition, largest pass": f"{max(meter.sizes) / MB:.1f}",
        "MB per partition, all passes": f"{sum(meter.sizes) / MB:.1f}",
        "RMS error of η": f"{np.sqrt(np.mean(errors**2)):.4f}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000, 100_000_000])
    parser.add_argument("--partition-rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [pool.submit(measure, rows, arguments.partition_rows) for rows in arguments.rows]
        print(table([run.result() for run in runs]))


if __name__ == "__main__":
    main()
