"""Work on a long array a block at a time, so that a CPU keeps the temporaries in its cache.

The work is a function of `cut`, where `cut(array, axis=0)` gives the block's part of an array.
It runs in NumPy if the weights are NumPy's.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from jaxcv.core.cores import over_blocks

Cut = Callable[..., Array]
Terms = Callable[[Cut, Array], PyTree]  # of a block, given its rows' weights


def sum_over_rows(function: Terms, weight: Array, most: int, skips: bool = False) -> PyTree:
    """Add up `function(cut, w)` over blocks of at most `most` rows, whose weights are `w`.

    A sum that `skips` the blocks after the last weight cannot be differentiated.
    """
    if isinstance(weight, np.ndarray):
        return _sum_on_host(function, weight, most)
    n = len(weight)
    count = -(-n // most)
    size = -(-n // count)
    if count == 1:
        return function(lambda array, axis=0: array, weight)

    @jax.jit  # so that it is traced once
    def of_block(block: Array | int) -> PyTree:
        first = jnp.minimum(block * size, n - size)  # the last block overlaps the one before
        cut = _cut(first, size)
        return function(cut, cut(weight) * (first + jnp.arange(size) >= block * size))

    blocks = _blocks_in_use(weight, size) if skips else count
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, 0))
    return lax.fori_loop(0, blocks, lambda i, sums: jax.tree.map(jnp.add, sums, of_block(i)), zero)


def sum_in_cache(function: Terms, weight: Array, most: int, skips: bool = False) -> PyTree:
    """`sum_over_rows` on a CPU alone. An accelerator needs all rows at once to be busy."""
    in_blocks, n = partial(sum_over_rows, function, weight, skips=skips), len(weight)
    if n <= most or isinstance(weight, np.ndarray):
        return in_blocks(most)
    return lax.platform_dependent(cpu=partial(in_blocks, most), default=partial(in_blocks, n))


def join_in_cache(function: Callable[[Cut], Array], weight: Array, most: int) -> Array:
    """`function(cut)` for each block, end to end. A CPU leaves zeros after the last weight."""
    whole = partial(function, lambda array, axis=0: array)
    if (n := len(weight)) <= most:
        return whole()
    size = -(-n // -(-n // most))

    def add_block(block: Array, so_far: Array) -> Array:
        first = jnp.minimum(block * size, n - size)
        own = function(_cut(first, size))
        return lax.dynamic_update_slice_in_dim(so_far, own, first, 0, allow_negative_indices=False)

    def in_blocks() -> Array:
        zeros = jnp.zeros_like(jax.eval_shape(whole))
        return lax.fori_loop(0, _blocks_in_use(weight, size), add_block, zeros)

    return lax.platform_dependent(cpu=in_blocks, default=whole)


def _cut(first: Array, size: int) -> Cut:
    def cut(array: Array, axis: int = 0) -> Array:
        return lax.dynamic_slice_in_dim(array, first, size, axis, allow_negative_indices=False)

    return cut


def _blocks_in_use(weight: Array, size: int) -> Array:
    return jnp.where(weight != 0, jnp.arange(len(weight)), 0).max() // size + 1


def _sum_on_host(function: Terms, weight: Any, most: int) -> PyTree:
    """In NumPy, on all cores. It skips the rows after the last weight."""
    n = 1 + int(np.flatnonzero(weight).max(initial=0))

    @np.errstate(all="ignore")  # as in a program
    def of_block(block: slice) -> PyTree:
        def cut(array: Any, axis: int = 0) -> Any:
            return array.swapaxes(0, axis)[:n][block].swapaxes(0, axis)

        return function(cut, cut(weight))

    add_up = partial(reduce, partial(jax.tree.map, np.add))
    return add_up(over_blocks(lambda blocks: add_up(map(of_block, blocks)), n, most))
