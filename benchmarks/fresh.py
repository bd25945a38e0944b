"""Calls in a process that has compiled nothing yet."""

import multiprocessing
import os
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any


def in_fresh_process[T](function: Callable[..., T], *arguments: Any, cache: str = "off") -> T:
    """`cache` is its `JAXCV_CACHE`. The process has ended, and written all it will, on return."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _prepare, (cache,)) as pool:
        return pool.submit(function, *arguments).result()


def _prepare(cache: str) -> None:
    os.environ["JAXCV_CACHE"] = cache
    warnings.simplefilter("ignore")
