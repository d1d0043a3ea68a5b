"""Smoothers by name."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from gamkit.errors import GamError, require_flag, unknown
from gamkit.smoothers.base import NodeSmoother
from gamkit.smoothers.plugin import Plugin
from gamkit.smoothers.protocol import Smoother

# Each is imported when first asked for, from ".module.Class".
BUILT_IN = {
    "spline": ".spline.SmoothingSpline",
    "loess": ".local.loess.Loess",
    "kernel": ".local.kernel.KernelRegression",
    "nadaraya_watson": ".classical.estimators.NadarayaWatson",
    "gasser_muller": ".classical.estimators.GasserMuller",
    "priestley_chao": ".classical.estimators.PriestleyChao",
    "bin": ".classical.bins.BinSmoother",
    "running_mean": ".classical.running.RunningMean",
    "running_line": ".classical.running.RunningLine",
    "bspline": ".basis.regression.BSpline",
    "natural": ".basis.regression.NaturalSpline",
    "truncated_power": ".basis.regression.TruncatedPower",
    "pspline": ".basis.pspline.PSpline",
}

# What `s()` becomes with two predictors, a period or a shape, and what `ti()` and `re()` are.
VARIANTS = {
    "tensor": ".basis.tensor.TensorSpline",
    "thin_plate": ".basis.thin_plate.ThinPlateSpline",
    "interaction": ".basis.interaction.PureInteraction",
    "shrunken": ".basis.shrunken.ShrunkenInteraction",
    "cyclic": ".cyclic.CyclicSpline",
    "shaped": ".basis.shaped.ShapedSpline",
    "re": ".random_effect.RandomIntercepts",
    "slopes": ".groups.RandomSlopes",
    "random_curves": ".groups.RandomCurves",
    "ar1": ".noise.SerialNoise",
    "tied": ".noise.TiedNoise",
}

_registered: dict[str, Callable[..., Smoother]] = {}


def register_smoother(name: str, factory: Callable[..., Smoother]) -> None:
    """Make `s(x, kind=name, **options)` mean `factory(**options)`.

    Parameters
    ----------
    name : str
        Any name that is not a built-in kind's. Registering it again replaces the factory.
    factory : callable
        A `Smoother` class, or a function that returns a `Smoother`.

    Examples
    --------
    >>> from functools import partial
    >>> from gamkit import datasets, gam, register_smoother
    >>> from gamkit.smoothers import Loess
    >>> register_smoother("lowess", partial(Loess, robust=True))
    >>> fit = gam("bmi ~ s(age, kind='lowess', span=0.6)", datasets.load_nhefs())
    """
    if not isinstance(name, str) or not callable(factory):
        raise GamError("register_smoother takes a name and a smoother's class.")
    if name in BUILT_IN or name in VARIANTS:
        raise GamError(f"{name!r} is a built-in smoother. Register yours under another name.")
    _registered[name] = factory


def registered_smoothers() -> tuple[str, ...]:
    """Every name that `kind=` accepts.

    Examples
    --------
    >>> from gamkit.smoothers import registered_smoothers
    >>> "loess" in registered_smoothers()
    True
    """
    return (*BUILT_IN, *_registered)


@functools.cache
def load(path: str, package: str | None = __package__) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module, package), name)


def make_smoother(kind: Any, options: Mapping[str, Any], n_predictors: int = 1) -> NodeSmoother:
    """The smoother that `s(..., kind=kind, **options)` asks for, in its node-level form."""
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(kind, str):
        kind = _variant(kind, options, n_predictors)
        smoother = construct(_factory(kind), options, f"the {kind} smoother")
    elif inspect.isclass(kind):
        smoother = construct(kind, options, kind.__name__)
    elif options:
        raise GamError(f"Give {', '.join(options)} to the smoother object itself, not beside it.")
    else:
        smoother = kind
    if isinstance(smoother, NodeSmoother):
        return smoother
    if not isinstance(smoother, Smoother):
        raise GamError(f"kind must be a name or have a fit(x, y, weights) method, unlike {kind!r}.")
    return Plugin(smoother=smoother)


def _variant(kind: str, options: dict[str, Any], n_predictors: int) -> str:
    """Takes out the options that only choose the variant."""
    if kind != "spline":
        return kind
    require_flag("isotropic", isotropic := options.pop("isotropic", False))
    asked = {
        "thin_plate": isotropic,
        "tensor": n_predictors > 1,
        "cyclic": "period" in options,
        "shaped": "shape" in options,
    }
    return next((variant for variant, wanted in asked.items() if wanted), kind)


def _factory(kind: str) -> Any:
    if path := BUILT_IN.get(kind) or VARIANTS.get(kind):
        return load(path)
    if kind in _registered:
        return _registered[kind]
    raise GamError(unknown("kind", kind, registered_smoothers()))


def construct(factory: Any, options: Mapping[str, Any], owner: str) -> Any:
    if inspect.isclass(factory) and issubclass(factory, NodeSmoother):
        accepted = [field.name for field in dataclasses.fields(factory)]
    else:
        parameters = inspect.signature(factory).parameters
        open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        accepted = list(options if open_ended else parameters)
    for name in options:
        if name not in accepted:
            if name in ("period", "shape", "robust", "isotropic"):
                raise GamError(f"{name}= is not supported by {owner}.")
            raise GamError(unknown(f"option for {owner}:", name, accepted))
    try:
        return factory(**options)
    except TypeError as error:
        raise GamError(f"The options do not suit {owner}: {error}") from error
