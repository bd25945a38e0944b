"""Small loops that several layers need."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array


def if_needed[T](needed: Array, function: Callable[[T], T], value: T) -> T:
    """Unlike a branch of `lax.cond`, it is skipped under vmap too, unless some lane needs it."""

    def once(state: tuple[Array, T]) -> tuple[Array, T]:
        return jnp.zeros_like(needed), function(state[1])

    return lax.while_loop(lambda state: state[0], once, (needed, value))[1]


def map_over[T](function: Callable[[Array], T], items: Array) -> T:
    """`lax.map`, with no loop to compile where there is one item."""
    if len(items) == 1:
        return jax.tree.map(lambda part: part[None], function(items[0]))
    return lax.map(function, items)


def increasing_root(function: Callable[[Array], Array], like: Array) -> Array:
    """Where an increasing function of each entry crosses 0, at any scale, by bisection.

    Positive floats are ordered as their bits are, so this settles one bit at a time. A point at
    which the function overflows to NaN counts as too far.
    """
    bits, side = jnp.finfo(like.dtype).bits, -jnp.sign(function(jnp.zeros_like(like)))

    def settle(step: Array, size: Array) -> Array:
        larger = size | (1 << (bits - 2 - step.astype(size.dtype)))
        return jnp.where(side * function(side * larger.view(like.dtype)) < 0, larger, size)

    zero = jnp.zeros(like.shape, f"int{bits}")
    return side * lax.fori_loop(0, bits - 1, settle, zero).view(like.dtype)
