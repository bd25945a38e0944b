"""Matrix products in the form that XLA runs fastest.

On a CPU, a product that has to read an operand across its rows runs at about half speed.
"""

import jax
import jax.numpy as jnp
from jax import lax


def transposed(x: jax.Array) -> jax.Array:
    """x' as an array of its own, which the compiler cannot fold back into a product."""
    return lax.optimization_barrier(x.T)


def row_dots(a: jax.Array, b: jax.Array) -> jax.Array:
    """The dot product of each row of a with that of b, as a column. A sum takes three kernels."""
    return ((a * b) @ jnp.ones(a.shape[-1], a.dtype))[..., None]


def gram(x: jax.Array) -> jax.Array:
    """x'x. In float32 alone, XLA has a routine that is fast without the transposed copy."""
    return (transposed(x) if x.dtype == jnp.float64 else x.T) @ x
