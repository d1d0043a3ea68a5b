"""`load()`: open a saved model."""

from __future__ import annotations

import os

from gamkit.model import fitter_for
from gamkit.results import GAMResults


def load(path: str | os.PathLike[str]) -> GAMResults:
    """Open a model that `GAMResults.save` wrote. No code in the file is run.

    The model has its predictions, intervals, effects, plots and summary, but no training rows, and
    so no residuals.

    Raises
    ------
    GamError
        If the file is damaged, is not a saved model, or is in a newer format.

    Examples
    --------
    >>> from gamkit import datasets, gam, load
    >>> gam("death ~ s(age)", datasets.load_nhefs(), "binomial").save("death.gam")
    >>> load("death.gam").predict({"age": [40, 60]}).round(2).tolist()
    [0.08, 0.49]
    """
    from gamkit.io import read_archive

    parts = read_archive(path)
    return fitter_for(parts[0][0].family).loaded(parts)
