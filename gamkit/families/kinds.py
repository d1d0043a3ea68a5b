"""The table of exponential families: each one's statsmodels class, usual link and responses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from statsmodels.genmod import families

from gamkit.arrays import Floats, Mask
from gamkit.errors import GamError, unknown


def _is_proportion(y: Floats) -> Mask:
    return (y >= 0) & (y <= 1)


def _is_not_negative(y: Floats) -> Mask:
    return y >= 0


def is_positive(y: Floats) -> Mask:
    return y > 0


RANGES: dict[Callable[[Floats], Mask], str] = {
    _is_proportion: "must lie between 0 and 1",
    _is_not_negative: "cannot be negative",
    is_positive: "must be above zero",
}


def _gamma_deviances(y: Floats, mean: Floats) -> Floats:
    """statsmodels clips a tiny y/mean, which flattens the slope."""
    return np.asarray(2 * (y / mean - 1 - np.log(y / mean)))


class Kind(NamedTuple):
    distribution: Any
    link: str
    valid: Callable[[Floats], Mask] | None
    known_scale: bool = False
    deviances: Callable[[Floats, Floats], Floats] | None = None
    """Each row's deviance, where that of statsmodels will not do."""

    @property
    def has_boundary(self) -> bool:
        """Whether a response can be a value, such as 0, that the mean can only approach."""
        return self.valid in (_is_proportion, _is_not_negative)


KINDS = {
    "gaussian": Kind(families.Gaussian, "identity", None),
    "binomial": Kind(families.Binomial, "logit", _is_proportion, known_scale=True),
    "poisson": Kind(families.Poisson, "log", _is_not_negative, known_scale=True),
    "gamma": Kind(families.Gamma, "log", is_positive, deviances=_gamma_deviances),
    "inverse_gaussian": Kind(families.InverseGaussian, "log", is_positive),
    "negative_binomial": Kind(families.NegativeBinomial, "log", _is_not_negative, True),
    "tweedie": Kind(families.Tweedie, "log", _is_not_negative),
    "quasibinomial": Kind(families.Binomial, "logit", _is_proportion),
    "quasipoisson": Kind(families.Poisson, "log", _is_not_negative),
}
SYNONYMS = {"normal": "gaussian", "nb": "negative_binomial"}


def name_of_kind(family: Any) -> str:
    for name, kind in KINDS.items():
        if type(family) is kind.distribution:
            return name
    raise GamError(unknown("family", type(family).__name__, KINDS))
