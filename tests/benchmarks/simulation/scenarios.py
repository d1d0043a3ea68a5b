"""Seeded data with a known truth.

Every frame holds the response ``y``, its true linear predictor ``eta`` and the predictors.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

TRUTHS = {
    "flat": np.zeros_like,
    "linear": lambda x: x,
    "smooth": lambda x: np.sin(2 * np.pi * x),
    "peaked": lambda x: np.exp(-0.5 * ((x - 0.35) / 0.05) ** 2),
}
# Each turns a standard normal into a predictor whose bulk lies in (0, 1).
MARGINS = (
    lambda z: 0.25 * np.exp(0.6 * z),
    lambda z: 0.5 + 0.17 * z,
    lambda z: 1 - special.ndtr(-z) ** (1 / 3),
    special.ndtr,
)
INVERSE_LINKS = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}
REAL, NOISE = 5, 20


def _tweedie(rng, mean):
    """A Poisson sum of exponentials, whose variance is mean^1.5."""
    return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)


RESPONSES = {
    "gaussian": lambda rng, mean: rng.normal(mean),
    "binomial": lambda rng, mean: rng.binomial(1, mean),
    "poisson": lambda rng, mean: rng.poisson(mean),
    "gamma": lambda rng, mean: rng.gamma(3, mean / 3),
    "inverse_gaussian": lambda rng, mean: rng.wald(mean, 6),
    "negative_binomial": lambda rng, mean: rng.negative_binomial(2, 2 / (2 + mean)),
    "tweedie": _tweedie,
    "quasipoisson": lambda rng, mean: rng.negative_binomial(mean, 0.5),
    "quasibinomial": lambda rng, mean: rng.beta(5 * mean, 5 * (1 - mean)),
}


@dataclass(frozen=True)
class Scenario:
    """A design, a family, and how many replicates each R peer fits.

    ``study`` names the tables that the scenario feeds. ``terms`` are either predictors, each to be
    smoothed by the kind under test, or one finished right-hand side.
    """

    name: str
    study: str
    design: Callable
    n: int
    terms: tuple[str, ...] | str
    family: str = "gaussian"
    link: str = "identity"
    peers: dict[str, int] = field(default_factory=dict)
    replicates: int = 1000

    def draw(self, replicate):
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), replicate])
        data = pd.DataFrame(self.design(rng, self.n))
        mean = INVERSE_LINKS[self.link](data["eta"].to_numpy())
        data["y"] = RESPONSES[self.family](rng, mean)
        # A second response at the same predictors, for prediction intervals.
        data["y_new"] = RESPONSES[self.family](rng, mean)
        return data


def correlated_normals(rng, n, columns, correlation=0.5):
    shared = np.sqrt(correlation) * rng.standard_normal(n)
    return shared + np.sqrt(1 - correlation) * rng.standard_normal((columns, n))


@cache
def _population_moments(truth, margin):
    values = TRUTHS[truth](MARGINS[margin](special.ndtri(np.linspace(0, 1, 20_001)[1:-1])))
    return values.mean(), values.std() or 1.0


def predictor_and_effect(z, truth, margin):
    """The predictor, and its effect scaled to mean 0 and variance 1 in the population."""
    margin %= len(MARGINS)
    x = MARGINS[margin](z)
    mean, spread = _population_moments(truth, margin)
    return x, (TRUTHS[truth](x) - mean) / spread


def four_curves(rng, n, *, sizes, turn=0, intercept=0.0, correlation=0.5):
    """A predictor named after each truth; ``turn`` rotates which of them are the skewed ones."""
    data = {"eta": intercept}
    normals = correlated_normals(rng, n, len(TRUTHS), correlation)
    for j, (truth, size) in enumerate(zip(TRUTHS, (0, *sizes), strict=True)):
        data[truth], effect = predictor_and_effect(normals[j], truth, j + turn)
        data[f"f_{truth}"] = size * effect
        data["eta"] = data["eta"] + size * effect
    return data


def concurvity(rng, n):
    """The covariate z is, for 85% of its variance, a curve in x1."""
    x1, x2 = special.ndtr(correlated_normals(rng, n, 2))
    z = np.cos(2 * np.pi * x1) + 0.3 * rng.standard_normal(n)
    return {"x1": x1, "x2": x2, "z": z, "eta": 0.5 * z + np.sin(np.pi * x1) + x2**2 - 1}


def sparse(rng, n):
    normals = correlated_normals(rng, n, REAL + NOISE, correlation=0.3)
    truths = ("linear", "smooth", "peaked", "smooth", "linear") + ("flat",) * NOISE
    data = {"eta": 0.0}
    for j, truth in enumerate(truths):
        data[f"x{j}"], effect = predictor_and_effect(normals[j], truth, j)
        data["eta"] = data["eta"] + 0.25 * effect
    return data


def one_term(rng, n, *, truth):
    """x is uniform, z skewed and correlated with it; g has 3 unequal levels and site has 40."""
    first, second = correlated_normals(rng, n, 2)
    x, z = special.ndtr(first), MARGINS[2](second)
    g, site = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.integers(40, size=n)
    eta = {
        "by-factor": np.choose(g, [np.sin(2 * np.pi * x), 1 + x, 2 * np.sin(np.pi * x)]),
        "by-numeric": 4 * z * np.sin(2 * np.pi * x),
        "cyclic": np.sin(2 * np.pi * x) + 0.5 * np.cos(4 * np.pi * x),
        "surface": 2 * np.exp(-((x - 0.4) ** 2 + (z - 0.3) ** 2) / 0.08) + 2 * x * z,
        "increasing": 2 * special.expit(12 * (x - 0.5)),
        "convex": 6 * (x - 0.4) ** 2,
        "random-intercept": rng.normal(0, 0.5, 40)[site],
    }[truth]
    return {"x": x, "z": z, "g": np.array(list("abc"))[g], "site": site.astype(str), "eta": eta}


_LINKS = {"gaussian": "identity", "binomial": "logit", "quasibinomial": "logit"}


def _curves(study, family, n, sizes, turn, peers):
    intercept = {"gaussian": 0.0, "binomial": -0.5, "poisson": 0.7}[family]
    design = partial(four_curves, sizes=sizes, turn=turn, intercept=intercept)
    name = f"{'weak-' if study == 'power' else ''}{family}-{n}"
    return Scenario(name, study, design, n, tuple(TRUTHS), family, _LINKS.get(family, "log"), peers)


def _main(family, n, size, turn, default, large):
    return _curves("main", family, n, (size,) * 3, turn, {"mgcv": default, "mgcv-k20": large})


def _alike(n):
    design = partial(four_curves, sizes=(0.4,) * 3, correlation=0.99)
    peers = {"mgcv": 40, "mgcv-k20": 40}
    return Scenario(f"alike-gaussian-{n}", "main", design, n, tuple(TRUTHS), peers=peers)


def _concurvity(family, n):
    name, peers = f"concurvity-{family}", {"R-gam": 1000}
    return Scenario(name, "concurvity", concurvity, n, ("x1", "x2"), family, _LINKS[family], peers)


def _term(name, terms):
    return Scenario(name, "terms", partial(one_term, truth=name), 600, terms)


def _family(family, link=None):
    design = partial(four_curves, sizes=(0.3, 0.3, 0.3))
    terms = " + ".join(f"s({truth})" for truth in TRUTHS)
    name, link = link or family, link or _LINKS.get(family, "log")
    return Scenario(name, "terms", design, 1000, terms, family, link)


_SPARSE_TERMS = tuple(f"x{j}" for j in range(REAL + NOISE))
_ALL = (
    _main("gaussian", 200, 0.6, turn=0, default=500, large=150),
    _main("gaussian", 1000, 0.4, turn=1, default=200, large=80),
    _main("gaussian", 10_000, 0.2, turn=2, default=25, large=15),
    _main("binomial", 200, 0.7, turn=3, default=1000, large=150),
    _main("binomial", 1000, 0.6, turn=0, default=200, large=60),
    _main("binomial", 10_000, 0.4, turn=1, default=20, large=12),
    _main("poisson", 200, 0.35, turn=2, default=400, large=100),
    _main("poisson", 2000, 0.2, turn=3, default=80, large=30),
    _alike(3000),
    # Effect sizes at which mgcv's test has a power of 40 to 80%.
    _curves("power", "gaussian", 200, (0.22, 0.23, 0.3), 0, {"mgcv": 1000}),
    _curves("power", "binomial", 400, (0.31, 0.34, 0.5), 1, {"mgcv": 1000}),
    _curves("power", "poisson", 200, (0.15, 0.16, 0.19), 2, {"mgcv": 1000}),
    _concurvity("gaussian", 500),
    _concurvity("binomial", 1000),
    _term("by-factor", "s(x, by=g)"),
    _term("by-numeric", "s(x, by=z)"),
    _term("cyclic", "s(x, period=1)"),
    _term("surface", "s(x, z)"),
    _term("increasing", "s(x, shape='increasing')"),
    _term("convex", "s(x, shape='convex')"),
    _term("random-intercept", "re(site)"),
    *map(_family, ("gamma", "inverse_gaussian", "negative_binomial", "tweedie")),
    *map(_family, ("quasipoisson", "quasibinomial")),
    _family("binomial", "probit"),
    _family("binomial", "cloglog"),
    Scenario(
        "select", "select", sparse, 2000, _SPARSE_TERMS, peers={"mgcv-select": 20}, replicates=20
    ),
)
SCENARIOS = {scenario.name: scenario for scenario in _ALL}

# Rows are independent draws, so the first hundred sample the function as the data do.
CHECKED_ROWS = 100
