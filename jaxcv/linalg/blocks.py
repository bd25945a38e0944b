"""Work on a long array a block at a time, so that a CPU keeps the temporaries in its cache.

The work is a function of `cut`, where `cut(array, axis=0)` gives the block's part of an array.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

Cut = Callable[..., Array]
Terms = Callable[[Cut, Array], PyTree]  # of a block, given its rows' weights


def sum_over_rows(function: Terms, weight: Array, most: int, skips: bool = False) -> PyTree:
    """Add up `function(cut, w)` over blocks of at most `most` rows, whose weights are `w`.

    A sum that `skips` the blocks after the last weight cannot be differentiated.
    """
    n = len(weight)
    count, size = _blocks(n, most)
    if count == 1:
        return function(_whole, weight)

    @jax.jit  # so that it is traced once
    def of_block(block: Array | int) -> PyTree:
        first, cut = _block(block, size, n)
        return function(cut, cut(weight) * (first + jnp.arange(size) >= block * size))

    blocks = jnp.where(weight != 0, jnp.arange(n), 0).max() // size + 1 if skips else count
    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, 0))
    return lax.fori_loop(0, blocks, lambda i, sums: jax.tree.map(jnp.add, sums, of_block(i)), zero)


def sum_in_cache(function: Terms, weight: Array, most: int, skips: bool = False) -> PyTree:
    """`sum_over_rows` on a CPU alone."""
    return _on_cpu(partial(sum_over_rows, function, weight, skips=skips), len(weight), most)


def side_by_side(function: Callable[[Cut], Array], n: int, most: int) -> Array:
    """`function(cut)` for blocks of n rows or columns, joined along the last axis."""

    def in_blocks(most: int) -> Array:
        count, size = _blocks(n, most)
        if count == 1:
            return function(_whole)

        def place(block: Array, joined: Array) -> Array:
            first, cut = _block(block, size, n)
            return lax.dynamic_update_slice_in_dim(joined, function(cut), first, -1)

        blank = jnp.zeros_like(jax.eval_shape(lambda: function(_whole)))
        return lax.fori_loop(0, count, place, blank)

    return _on_cpu(in_blocks, n, most)


def _on_cpu(in_blocks: Callable[[int], PyTree], n: int, most: int) -> PyTree:
    """An accelerator needs all n at once to be busy."""
    if n <= most:
        return in_blocks(n)
    return lax.platform_dependent(cpu=partial(in_blocks, most), default=partial(in_blocks, n))


def _blocks(n: int, most: int) -> tuple[int, int]:
    """How many, and their size."""
    count = -(-n // most)
    return count, -(-n // count)


def _block(number: Array | int, size: int, n: int) -> tuple[Array, Cut]:
    """Where it starts, and its `cut`. The last block overlaps the one before."""
    first = jnp.minimum(number * size, n - size)

    def cut(array: Array, axis: int = 0) -> Array:
        return lax.dynamic_slice_in_dim(array, first, size, axis, allow_negative_indices=False)

    return first, cut


def _whole(array: Array, axis: int = 0) -> Array:
    return array
