"""Passes over a large NumPy array, on all the processor's cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

_BLOCKS_PER_THREAD = 4  # at least, or it does not pay

T = TypeVar("T")


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # a container or a scheduler may allow fewer than exist
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def over_blocks(function: Callable[[list[slice]], T], n: int, step: int) -> list[T]:
    """Cut n rows into blocks of `step`, and give each thread a run of them."""
    blocks = np.array([slice(start, start + step) for start in range(0, n, step)])
    threads = min(cores(), len(blocks) // _BLOCKS_PER_THREAD)
    if threads < 2:
        return [function(list(blocks))]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, map(list, np.array_split(blocks, threads))))
