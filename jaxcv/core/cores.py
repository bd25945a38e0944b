"""Sharing the processor's cores between NumPy, BLAS and the kernel."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

_BLOCKS_PER_THREAD = 4  # at least, or it does not pay

exclusive = threading.RLock()  # held for a whole job, against the user's own threads


@cache
def cores() -> int:
    """Those that the process's affinity and any CPU quota allow. XLA too counts them once."""
    return joblib.cpu_count()


def over_blocks[T](function: Callable[[list[slice]], T], n: int, step: int) -> list[T]:
    """Cut n rows into blocks of `step`, and give each thread a run of them."""
    blocks = np.array([slice(start, start + step) for start in range(0, n, step)])
    if (most := len(blocks) // _BLOCKS_PER_THREAD) < 2 or (threads := min(cores(), most)) < 2:
        return [function(list(blocks))]
    return in_threads(function, [*map(list, np.array_split(blocks, threads))], threads)


def in_threads[T](function: Callable[[Any], T], items: Iterable[Any], threads: int) -> list[T]:
    """`map`. An error, such as Ctrl-C, does not wait for the items that have started."""
    pool = ThreadPoolExecutor(threads)
    try:
        return [*pool.map(function, items)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads compete with the kernel's, and spin for 0.1 s after their last product."""
    with exclusive, _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@cache
def _blas(with_lapack: bool) -> ThreadpoolController:
    """The libraries loaded so far. SciPy brings its own, if it is imported later."""
    return ThreadpoolController()
