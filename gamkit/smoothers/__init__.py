"""The `Smoother` protocol, the registry and the built-in smoothers."""

from typing import Any

from gamkit.smoothers import registry
from gamkit.smoothers.protocol import Curve, Smoother
from gamkit.smoothers.registry import register_smoother, registered_smoothers

_CLASSES = {
    path.rpartition(".")[2]: path
    for path in (*registry.BUILT_IN.values(), *registry.VARIANTS.values())
}

__all__ = ["Curve", "Smoother", "register_smoother", "registered_smoothers"]
__all__ += list(_CLASSES)


def __getattr__(name: str) -> Any:
    if name not in _CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return registry.load(_CLASSES[name])


def __dir__() -> list[str]:
    return __all__
