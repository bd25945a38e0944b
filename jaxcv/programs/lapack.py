"""Programs that must not run side by side.

On a CPU, a batched LAPACK routine hands its matrices to XLA's threads and waits for them. Two such
calls can occupy every thread with waiting, and deadlock. So a program that has one is solitary.
"""

import math
import threading
from typing import Any

import jax
from jax.extend.core import Primitive

lapack = threading.Lock()  # held while a solitary program runs

_LAPACK = {value for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)}


def batches_lapack(jaxpr: Any) -> bool:
    for equation in jaxpr.eqns:
        if equation.primitive in _LAPACK and math.prod(equation.invars[0].aval.shape[:-2]) > 1:
            return True
        for value in equation.params.values():
            parts = value if isinstance(value, tuple) else (value,)
            if any(hasattr(part, "eqns") and batches_lapack(part) for part in parts):
                return True
    return False
