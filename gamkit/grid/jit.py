"""Compilation of plain scalar loops, each for the one signature that its annotations give."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def _array(dtype: Any, axes: int = 1, *, written: bool = False) -> Any:
    return numba.types.Array(dtype, axes, "C", readonly=not written)


_TYPES = {
    "bool": numba.boolean,
    "int": numba.int64,
    "float": numba.float64,
    "Floats": _array(numba.float64),
    "Matrix": _array(numba.float64, 2),
    "Codes": _array(numba.uint32),
    "Fractions": _array(numba.float32),
    "Indices": _array(numba.intp),
    "OutFloats": _array(numba.float64, written=True),
    "OutMatrix": _array(numba.float64, 2, written=True),
    "OutCodes": _array(numba.uint32, written=True),
    "OutFractions": _array(numba.float32, written=True),
}


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    """Compile `loop` on its first call, without the GIL and cached on disk.

    Its module needs `from __future__ import annotations`, and its parameters the names in
    `gamkit.arrays`. Nothing checks bounds: the caller must.
    """
    signature = tuple(_TYPES[p.annotation] for p in inspect.signature(loop).parameters.values())

    @functools.cache
    def machine_code() -> Callable[..., R]:
        with global_compiler_lock:
            try:
                dispatcher = numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(loop)
            except RuntimeError:  # A read-only install with no home has nowhere to cache.
                dispatcher = numba.njit(**_OPTIONS)(loop)
            dispatcher.compile(signature)
            dispatcher.disable_compile()
        return cast("Callable[..., R]", dispatcher)

    @functools.wraps(loop)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return machine_code()(*args, **kwargs)

    return call


def inlined(step: Callable[P, R]) -> Callable[P, R]:
    """Make a scalar function callable from the compiled loops of its own module."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("Callable[P, R]", numba.njit(forceinline=True, **options)(step))
