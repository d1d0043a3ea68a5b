"""Time and memory with many groups: python -m tests.benchmarks.group_speed [--rscript R].

Each fit runs in a process of its own, on one thread. Times are CPU seconds, with the summary.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

import gamkit
from tests.benchmarks.markdown import table

BAM = "bam(y ~ s(x) + s(x, g, bs = 'fs'), data = d, discrete = TRUE)"
BAM_BY = "bam(y ~ g + s(x, by = g), data = d, discrete = TRUE)"
LMER = "lmer(y ~ x + (x | g), d)"


@dataclass(frozen=True)
class Case:
    formula: str
    rows: int
    groups: int
    peer: str | None = None

    def data(self):
        rng = np.random.default_rng(0)
        x, (g, h) = rng.uniform(size=self.rows), rng.integers(self.groups, size=(2, self.rows))
        a, b, c, crossed = rng.normal(size=(4, self.groups))
        y = a[g] + rng.normal(size=self.rows)
        if "re(h)" in self.formula:
            y += x + crossed[h] / 2
        elif "slope" in self.formula:
            y += (1 + b[g] + a[g] / 2) * x
        else:
            y += b[g] * x + (1 + c[g] / 2) * np.sin(6 * x)
        return pd.DataFrame({"y": y, "x": x, "g": g, "h": h})


CURVES, CROSSED = "y ~ s(x) + s(x, by=g, random=True)", "y ~ x + re(g) + re(h)"
BY = "y ~ s(x, by=C(g))"
CASES = {
    "curves-200": Case(CURVES, 20_000, 200, BAM),
    "curves-10000": Case(CURVES, 1_000_000, 10_000),
    "slopes-100000": Case("y ~ x + re(g, slope=x)", 1_000_000, 100_000, LMER),
    **{f"crossed-{m}": Case(CROSSED, 5 * m, m) for m in (10_000, 100_000, 1_000_000)},
    "by-30": Case(BY, 3000, 30, BAM_BY),
    **{f"by-{m}": Case(BY, 100 * m, m) for m in (100, 300, 1000, 3000)},
    "by-1000-dummies": Case("y ~ C(g) + s(x, by=C(g))", 100_000, 1000),
}


def measure(case):
    """Seconds for the fit and for its summary, and the peak memory in GB."""
    gamkit.gam(case.formula, Case(case.formula, 20_000, 25).data(), n_jobs=1).summary()
    data, start = case.data(), time.process_time()
    fit = gamkit.gam(case.formula, data, n_jobs=1)
    fitted = time.process_time()
    fit.summary()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return fitted - start, time.process_time() - fitted, peak


def peer_seconds(case, rscript):
    """For the fit alone."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        case.data().to_csv(file.name, index=False)
        code = (
            "suppressMessages({library(mgcv); library(lme4)});"
            f"d <- read.csv('{file.name}'); d$g <- factor(d$g);"
            f"cat(sum(system.time(suppressWarnings({case.peer}))[1:2]))"
        )
        return float(subprocess.check_output([rscript, "-e", code]))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(CASES), help="cases, or their first words")
    parser.add_argument("--rscript")
    options, rows = parser.parse_args(), []
    for name, case in CASES.items():
        if not {name, name.partition("-")[0]} & {*options.names}:
            continue
        with ProcessPoolExecutor(1) as pool:
            fit, summary, peak = pool.submit(measure, case).result()
        row = {"Case": name, "Rows": f"{case.rows:,}", "Fit": f"{fit:.2f}"}
        rows.append(row | {"Summary": f"{summary:.2f}", "GB": f"{peak:.2f}"})
        if case.peer and options.rscript:
            seconds = peer_seconds(case, options.rscript)
            rows[-1] |= {"R's fit": f"{seconds:.1f}", "Ratio": f"{seconds / fit:.1f}"}
    print(table(rows))


if __name__ == "__main__":
    main()
