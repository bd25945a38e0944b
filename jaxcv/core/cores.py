"""Sharing the processor's cores between NumPy, BLAS and the kernel."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

_BLOCKS_PER_THREAD = 4  # at least, or it does not pay

exclusive = threading.RLock()  # held for a whole job, against the user's own threads


def cores() -> int:
    """Those that the process's affinity and any CPU quota allow."""
    return joblib.cpu_count()


def over_blocks[T](function: Callable[[list[slice]], T], n: int, step: int) -> list[T]:
    """Cut n rows into blocks of `step`, and give each thread a run of them."""
    blocks = np.array([slice(start, start + step) for start in range(0, n, step)])
    if (most := len(blocks) // _BLOCKS_PER_THREAD) < 2 or (threads := min(cores(), most)) < 2:
        return [function(list(blocks))]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, map(list, np.array_split(blocks, threads))))


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS's own threads compete with the kernel's, and spin for 0.1 s after their last product."""
    with exclusive, _blas("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas"):
        yield


@lru_cache
def _blas(with_lapack: bool) -> ThreadpoolController:
    """The libraries loaded so far. SciPy brings its own, if it is imported later."""
    return ThreadpoolController()
