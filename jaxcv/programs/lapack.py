"""Programs that must not run side by side.

On a CPU, a batched LAPACK routine hands its matrices to XLA's threads and waits for them. Two such
calls can occupy every thread with waiting, and deadlock. So a program that has one is solitary.
"""

import math
import threading
from typing import Any

import jax
from jax.extend.core import Primitive, subjaxprs

lapack = threading.Lock()  # held while a solitary program runs

_LAPACK = {value for value in vars(jax.lax.linalg).values() if isinstance(value, Primitive)}


def batches_lapack(jaxpr: Any) -> bool:
    own = (one.invars[0].aval.shape[:-2] for one in jaxpr.eqns if one.primitive in _LAPACK)
    return any(math.prod(batch) > 1 for batch in own) or any(map(batches_lapack, subjaxprs(jaxpr)))
