"""Threads for the row loops. Work is cut up by its size alone, so results never depend on them."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from itertools import pairwise
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from gamkit.grid.process import SharedSetting

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_ROWS_TO_SHARE = 80_000
_MOST_ROWS_IN_A_CHUNK = 2**18

_team: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("team", default=None)


@functools.cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  SciPy's own BLAS must be loaded to be found.

    return ThreadpoolController().select(user_api="blas")


# BLAS's idle threads spin, and would starve ours.
_serial_blas = SharedSetting(lambda: _blas().limit(limits=1))


def thread_count(n_jobs: int | None) -> int:
    """As in joblib, −1 is every core that the process may run on, and −2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max((cores or 1) + 1 + (n_jobs or -1), 1)


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Let `in_parallel` use `n_jobs` threads (by default one per core) inside the block."""
    if _team.get() is not None:
        yield
        return
    size = thread_count(n_jobs)
    with _serial_blas.held(), ThreadPoolExecutor(max(size - 1, 1)) as pool:
        token = _team.set((pool, size))
        try:
            yield
        finally:
            _team.reset(token)


def threads_for(n_rows: int, n_jobs: int | None) -> AbstractContextManager[None]:
    """`threads`, for work that is only ever cut into `chunks` of the rows. Few rows need none."""
    return threads(n_jobs) if n_rows >= _FEWEST_ROWS_TO_SHARE else nullcontext()


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order, shared between this thread and those of `threads`."""
    team = _team.get()
    if team is None or len(items) < 2:
        return [function(item) for item in items]
    pool, size = team
    waiting = list(enumerate(items))[::-1]
    results: list[Any] = [None] * len(items)

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.pop()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()  # An error or Ctrl-C in one thread stops the others.

    others = [pool.submit(work) for _ in range(min(size, len(items)) - 1)]
    token = _team.set((pool, 1))  # Nested calls stay on this thread.
    try:
        work()
    finally:
        _team.reset(token)
    for other in others:
        if not other.cancel():
            other.result()
    return results


def chunks(n_rows: int, most: int = _MOST_ROWS_IN_A_CHUNK) -> list[slice]:
    """Cut rows into an even number of equal slices of at most `most`, or leave few rows whole."""
    if n_rows < min(most, _FEWEST_ROWS_TO_SHARE):
        return [slice(0, n_rows)]
    count = 2 * -(-n_rows // (2 * most))
    return [slice(*ends) for ends in pairwise(n_rows * k // count for k in range(count + 1))]
