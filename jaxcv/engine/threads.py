"""Running chunks side by side.

On a CPU, a batched LAPACK routine hands its matrices to XLA's threads and waits for them. Two such
calls can occupy every thread with waiting, and deadlock. So a program that has one is solitary.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any

import jax
from jax.extend.core import Primitive

from jaxcv.core.cores import one_blas_thread

lapack = threading.Lock()  # held while a solitary program runs

_LAPACK = {value for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)}


def in_order[T](function: Callable[[Any], T], items: Sequence[Any], threads: int) -> Generator[T]:
    """Map in other threads, a few items ahead. Closing it, as on Ctrl-C, waits for none of them."""
    pool = ThreadPoolExecutor(threads)
    with one_blas_thread() if threads > 1 else nullcontext():
        try:
            ahead = deque(pool.submit(function, item) for item in items[:threads])
            for item in items[threads:]:
                ahead.append(pool.submit(function, item))
                yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def batches_lapack(jaxpr: Any) -> bool:
    for equation in jaxpr.eqns:
        if equation.primitive in _LAPACK and math.prod(equation.invars[0].aval.shape[:-2]) > 1:
            return True
        for value in equation.params.values():
            parts = value if isinstance(value, tuple) else (value,)
            if any(hasattr(part, "eqns") and batches_lapack(part) for part in parts):
                return True
    return False
