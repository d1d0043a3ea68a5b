"""The likelihood with the random effects integrated out, by which mixed models are compared.

A random intercept can take over almost all of an effect that varies between its groups, so the
deviance given the intercepts hardly notices whether that effect is in the model. The marginal
likelihood does. It is exact for the Gaussian, and otherwise Laplace's approximation:

    −2ℓ = −2ℓ(y | b) + bᵀPb/φ + log|ZᵀWZ + P| − log|P|.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gamkit import defaults
from gamkit.fitting.fit import Fit
from gamkit.fitting.long_series import has_long_series
from gamkit.fitting.newton import minimise


class Integration(NamedTuple):
    penalty: float = 0.0
    """bᵀPb."""
    determinants: float = 0.0
    """Less what is gained by moving the variances from REML's to the maximum likelihood."""


def integration(fit: Fit) -> Integration:
    if (random := fit.solution.coupling.absorbed.random) is None:
        return Integration()
    effects, gain = fit.solution.coefficients[random.block.cells], 0.0
    choice = (fit.pilot or fit).solution.choice
    if choice and choice.trial.criterion.random:
        trial, unpenalised = choice.trial, choice.trial.criterion.system.n_unpenalised
        scale = choice.variance_scale._replace(df=choice.scale.df + unpenalised)
        free = np.arange(len(trial.parameters)) >= trial.penalties.shape[0]
        tol = defaults.LONG_SERIES_GAIN if has_long_series(fit.problem) else 1e-4
        best = minimise(trial, free, choice.bounds, scale, tol, restricted=False)
        gain = trial.value(scale, restricted=False) - best.value(scale, restricted=False)
    determinants = random.log_determinant - random.prior.log_determinant
    return Integration(float(effects @ (random.precision @ effects)), determinants - gain)
