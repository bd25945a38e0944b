"""How accurate an answer must be before a solver vouches for it."""

from typing import Any

import jax
import jax.numpy as jnp


def epsilon(array: jax.Array) -> float:
    """The relative size of one rounding error."""
    return float(jnp.finfo(array.dtype).eps)


def accuracy(array: jax.Array) -> float:
    """The relative error that a check allows.

    In float64 it is a tenth of the 1e-6 promised for curves. In float32 it is the most that
    moderately correlated columns permit.
    """
    return 1e-7 if array.dtype == jnp.float64 else 1e-3


def single(tree: Any) -> Any:
    """In float32, for work that only guides."""
    return jax.tree.map(lambda part: part.astype(jnp.float32), tree)


def divide(top: jax.Array | float, bottom: jax.Array) -> jax.Array:
    """top / bottom, and 0 where bottom is 0."""
    return jnp.where(bottom == 0, 0, top / jnp.where(bottom == 0, 1, bottom))
