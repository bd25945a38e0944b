"""Small loops that several layers need."""

import threading
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxcv.core.cores import cores, in_threads
from jaxcv.core.data import aligned

_WORTH_A_THREAD = 150_000  # numbers; with fewer, threads mostly wait for the interpreter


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


def map_leading[T](function: Callable[[Any], T], items: Any, cells: int) -> T:
    """`lax.map`, or its like for NumPy's arrays. Each item reads about so many `cells`."""
    if not isinstance(first := jax.tree.leaves(items)[0], np.ndarray):
        return lax.map(function, items)
    stacked: list[np.ndarray] = []
    allocating = threading.Lock()

    def fill(number: int) -> Any:
        parts, structure = jax.tree.flatten(function(jax.tree.map(itemgetter(number), items)))
        with allocating:
            stacked[:] = stacked or [aligned((len(first), *v.shape), v.dtype) for v in parts]
        for whole, part in zip(stacked, parts, strict=True):
            whole[number] = part
        return structure

    each = partial(in_threads, threads=cores()) if cells > _WORTH_A_THREAD else map
    structure, *_ = each(fill, range(len(first)))
    return jax.tree.unflatten(structure, stacked)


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
