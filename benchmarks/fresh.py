"""Calls in another process: one that has compiled nothing yet, or a peer's own Python."""

import multiprocessing
import os
import subprocess
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np


def in_fresh_process[T](function: Callable[..., T], *arguments: Any, cache: str = "off") -> T:
    """`cache` is its `JAXCV_CACHE`. The process has ended, and written all it will, on return."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _prepare, (cache,)) as pool:
        return pool.submit(function, *arguments).result()


def printed_by(python: str, script: str, **arrays: Any) -> list[float]:
    """The numbers that a script in this folder prints, given a file of the arrays."""
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "work.npz"), **arrays)
        printed = subprocess.check_output([python, Path(__file__).with_name(script), path])
    return [*map(float, printed.split())]


def _prepare(cache: str) -> None:
    os.environ["JAXCV_CACHE"] = cache
    warnings.simplefilter("ignore")
