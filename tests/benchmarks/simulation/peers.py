"""R's figures on the same replicates, computed once and cached."""

import subprocess
import tempfile
import zlib
from pathlib import Path

import pandas as pd

from tests.benchmarks.simulation.scenarios import CHECKED_ROWS

SMOOTHS = {"mgcv": "s({})", "mgcv-k20": "s({}, k=20)", "mgcv-select": "s({})", "R-gam": "s({}, 4)"}
BATCH = 100


def peer_figures(scenario, peer, replicates, cache, rscript):
    """A row per replicate. Without ``rscript``, only those already in the cache."""
    wanted = min(replicates, scenario.peers[peer])
    # With a checksum of the data in the name, a changed scenario is never read from the cache.
    checksum = zlib.crc32(scenario.draw(0).to_csv(float_format="%.5g").encode())
    path = Path(cache) / f"{scenario.name}.{peer}.{checksum:08x}.csv"
    known = pd.read_csv(path, index_col="replicate") if path.exists() else pd.DataFrame()
    while rscript and len(known) < wanted:
        batch = range(len(known), min(len(known) + BATCH, wanted))
        known = pd.concat([known, _fit_in_r(scenario, peer, batch, rscript)])
        path.parent.mkdir(parents=True, exist_ok=True)
        known.to_csv(path, index_label="replicate")
    return known.head(wanted)


def _fit_in_r(scenario, peer, replicates, rscript):
    terms = [SMOOTHS[peer].format(name) for name in scenario.terms]
    formula = "y ~ " + " + ".join(["z", *terms] if scenario.study == "concurvity" else terms)
    data = pd.concat(scenario.draw(r).assign(replicate=r) for r in replicates)
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "data.csv"), Path(folder, "figures.csv")
        data.to_csv(source, index=False)
        script = Path(__file__).with_suffix(".R")
        arguments = [peer, formula, scenario.family, str(CHECKED_ROWS), source, result]
        subprocess.run([rscript, script, *arguments], check=True)
        return pd.read_csv(result, index_col="replicate")
