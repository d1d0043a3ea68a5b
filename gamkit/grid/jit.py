"""Compilation of plain scalar loops, each for the one signature that its annotations give."""

import functools
import inspect
import pickle
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
import numpy as np
from numba.core.compiler_lock import global_compiler_lock

from gamkit.grid.process import at_fork

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}
# The loops make no arrays, and compile a tenth sooner without the machinery for that.
_OPTIONS |= {"_nrt": False, "no_rewrites": True}

# A fork waits for any compilation to end, or the child would inherit a lock that nobody releases.
at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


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
    `gamkit.arrays`. It cannot allocate. Nothing checks bounds: the caller must.
    """
    signature = tuple(_TYPES[p.annotation] for p in inspect.signature(loop).parameters.values())

    @functools.cache
    def machine_code() -> Callable[..., R]:
        if numba.config.DISABLE_JIT:
            return np.errstate(all="ignore")(loop)
        with global_compiler_lock:
            try:
                dispatcher = _from_cache(loop, signature)
            except (RuntimeError, OSError):  # There is nowhere to cache, or the disk is full.
                dispatcher = numba.njit(**_OPTIONS)(loop)
                dispatcher.compile(signature)
            dispatcher.disable_compile()
        return cast("Callable[..., R]", dispatcher)

    @functools.wraps(loop)
    def call(*args: Any) -> R:
        return machine_code()(*args)

    return cast("Callable[P, R]", call)


def _from_cache(loop: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    dispatcher = numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(loop)
    try:
        dispatcher.compile(signature)
    except (EOFError, pickle.UnpicklingError):  # A crash can leave a file empty or cut short.
        dispatcher.recompile()  # This clears the loop's cache.
        dispatcher.compile(signature)
    return dispatcher


def inlined(step: Callable[P, R]) -> Callable[P, R]:
    """Make a scalar function callable from the compiled loops of its own module."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast("Callable[P, R]", numba.njit(forceinline=True, **options)(step))
