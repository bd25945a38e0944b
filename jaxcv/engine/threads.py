"""When programs may run side by side on a CPU.

A batched LAPACK routine hands its matrices to XLA's threads and waits for them. Two such calls can
occupy every thread with waiting, and deadlock. So a program that has one runs alone.
"""

import math
import os
import threading
from functools import lru_cache
from typing import Any

import jax
from jax.extend.core import Primitive
from threadpoolctl import ThreadpoolController

exclusive = threading.RLock()  # held for a whole job, against the user's own threads

_LAPACK = {value for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)}


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):  # a container or a scheduler may allow fewer than exist
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def single_threaded_blas() -> Any:
    """A context for running chunks side by side, which BLAS's own threads would slow threefold."""
    return _blas().limit(limits=1, user_api="blas")


@lru_cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (the LAPACK that jaxlib calls must be loaded to be found)

    return ThreadpoolController()


@lru_cache(maxsize=256)
def must_run_alone(jaxpr: Any) -> bool:
    return _batches_lapack(jaxpr)


def _batches_lapack(jaxpr: Any) -> bool:
    for equation in jaxpr.eqns:
        if equation.primitive in _LAPACK and math.prod(equation.invars[0].aval.shape[:-2]) > 1:
            return True
        for value in equation.params.values():
            parts = value if isinstance(value, tuple) else (value,)
            if any(hasattr(part, "eqns") and _batches_lapack(part) for part in parts):
                return True
    return False
