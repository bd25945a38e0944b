"""Products and sums in the form that XLA runs fastest.

On a CPU, a product that has to read an operand across its rows runs at about half speed.
"""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

_FEW_SLICES = 16


def transposed(x: jax.Array) -> jax.Array:
    """x' as an array of its own, which the compiler cannot fold back into a product."""
    return lax.optimization_barrier(x.T)


def combine_rows(weights: jax.Array, x: jax.Array) -> jax.Array:
    """The L×p×T combinations of the n rows of x, with L×n×T weights."""
    L, n, T = weights.shape
    flat = lax.optimization_barrier(weights.swapaxes(1, 2).reshape(-1, n))
    return (flat @ x).reshape(L, T, -1).swapaxes(1, 2)


def row_dots(a: jax.Array, b: jax.Array) -> jax.Array:
    """The dot product of each row of a with that of b, as a column. A sum takes three kernels."""
    return ((a * b) @ jnp.ones(a.shape[-1], a.dtype))[..., None]


def gram(x: jax.Array) -> jax.Array:
    """x'x. In float32 alone, XLA has a routine that is fast without the transposed copy."""
    return (transposed(x) if x.dtype == jnp.float64 else x.T) @ x


def fold(combine: Any, values: jax.Array, axis: int) -> jax.Array:
    """Reduce an axis to length 1. XLA is far faster on a few slices than on a short axis."""
    if values.shape[axis] > _FEW_SLICES:
        return combine.reduce(values, axis=axis, keepdims=True)
    return reduce(combine, jnp.split(values, values.shape[axis], axis=axis))
