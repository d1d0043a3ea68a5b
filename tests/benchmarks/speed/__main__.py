"""Time gamkit and the installed peers on the same data, each in its own process (Linux)."""

import argparse
import json
import shutil
from pathlib import Path

from tests.benchmarks.speed.cases import CASES
from tests.benchmarks.speed.launch import command_for, measure_case, measure_startup
from tests.benchmarks.speed.report import comparisons, plot, report


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    names = [*CASES, "startup"]
    add("--cases", nargs="*", default=names, choices=names)
    add("--peers", nargs="*", help="these peers, slow ones included; none: gamkit alone")
    add(
        "--environments",
        type=Path,
        default="build/peers",
        help="holds a virtual environment, with pandas, named after each Python peer",
    )
    add("--rscript", default=shutil.which("Rscript"), help="R with mgcv, gam and jsonlite")
    add("--timeout", type=float, default=180, help="seconds allowed to each process")
    add("--output", type=Path, default="build/speed", help="folder for speed.json and speed.png")
    add("--update", action="store_true", help="keep the saved figures that are not measured again")
    return parser.parse_args()


def commands(case, options):
    peers = case.peers
    if options.peers is not None:
        peers = [peer for peer in case.peers + case.slow_peers if peer in options.peers]
    names = [*(target.ours for target in case.targets), *peers]
    found = {name: command_for(name, options.environments, options.rscript) for name in names}
    return {name: command for name, command in found.items() if command}


def main():
    options = parse_options()
    options.output.mkdir(parents=True, exist_ok=True)
    saved = options.output / "speed.json"
    results = json.loads(saved.read_text()) if options.update else {}
    for name in options.cases:
        if name == "startup":
            found = measure_startup()
        else:
            found = measure_case(CASES[name], commands(CASES[name], options), options.timeout)
        results[name] = results.get(name, {}) | found
        saved.write_text(json.dumps(results, indent=1))
    print(report(results))
    if any(comparisons(results)):
        plot(results).savefig(options.output / "speed.png", dpi=120)


if __name__ == "__main__":
    main()
