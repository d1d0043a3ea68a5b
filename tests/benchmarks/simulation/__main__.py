"""The simulation study of gamkit's intervals, tests and error, beside mgcv and R's gam."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from tests.benchmarks.simulation.fits import KINDS, gamkit_figures, kinds_of
from tests.benchmarks.simulation.peers import peer_figures
from tests.benchmarks.simulation.scenarios import SCENARIOS
from tests.benchmarks.simulation.tables import Run, report


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"Scenarios: {' '.join(SCENARIOS)}"
    )
    add = parser.add_argument
    studies = "main, power, concurvity, terms, select"
    add("--scenarios", nargs="+", default=["*"], help=f"names, patterns or studies: {studies}")
    add("--kinds", nargs="*", default=list(KINDS), choices=KINDS, help="none: only fill the cache")
    add("--replicates", type=int, default=1000, help="at most this many of each scenario")
    add("--jobs", type=int, default=1, help="processes that fit gamkit")
    add("--cache", type=Path, default="build/simulation", help="where R's figures are kept")
    add("--rscript", help="path of Rscript; without it only cached R figures are used")
    add("--save", type=Path, help="CSV file for gamkit's figures on every replicate")
    return parser.parse_args()


def run_scenario(scenario, options, mapper):
    replicates = min(options.replicates, scenario.replicates)
    peers = {
        peer: peer_figures(scenario, peer, replicates, options.cache, options.rscript)
        for peer in scenario.peers
    }
    peers = {peer: figures for peer, figures in peers.items() if len(figures)}
    for kind in kinds_of(scenario):
        if kind in options.kinds:
            print(scenario.name, kind, file=sys.stderr)
            yield Run(scenario, kind, gamkit_figures(scenario, kind, replicates, mapper), peers)


def main():
    options = parse_options()
    scenarios = [
        scenario
        for name, scenario in SCENARIOS.items()
        if any(fnmatch(name, wanted) or wanted == scenario.study for wanted in options.scenarios)
    ]
    with ProcessPoolExecutor(options.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        mapper = partial(pool.map, chunksize=5)
        runs = [run for scenario in scenarios for run in run_scenario(scenario, options, mapper)]
    print(report(runs))
    if options.save:
        figures = {(run.scenario.name, run.kind): run.figures for run in runs}
        pd.concat(figures, names=["scenario", "kind", "replicate"]).to_csv(options.save)


if __name__ == "__main__":
    main()
