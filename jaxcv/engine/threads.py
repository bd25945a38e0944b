"""Running chunks side by side."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

from jaxcv.core.cores import one_blas_thread


def in_order[T](function: Callable[[Any], T], items: Sequence[Any], threads: int) -> Generator[T]:
    """Map in other threads, a few items ahead. Closing it, as on Ctrl-C, waits for none of them."""
    pool = ThreadPoolExecutor(threads)
    with one_blas_thread() if threads > 1 else nullcontext():
        try:
            yield from pool.map(function, items, buffersize=threads)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
