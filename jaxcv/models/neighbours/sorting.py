"""Selecting from, and sorting, many short rows. XLA's own ways branch too much for a CPU."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxcv.core.sizes import power_of_two
from jaxcv.linalg.products import take

LANES = 64  # rows that a CPU's vectors take at a time
_MOST_COLUMNS = 2**13  # whose numbers leave ten bits of precision in a key
_SHORT = 256
_LEAST_MEMBERS = 3  # of a group, for thinning to pay
_LAST = np.iinfo(np.int32).max


def least(values: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """Where about the `count` least float32 values of each row are, and a floor under the rest."""
    if values.shape[1] > _MOST_COLUMNS or 2 * len(values) < LANES:
        return _by_heap(values, count)
    return lax.platform_dependent(
        values, cpu=partial(_by_network, count=count), default=partial(_by_heap, count=count)
    )


def sort_by(keys: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Both, with each row in the order of its keys. A short row counts the keys below each."""
    m, size = keys.shape
    if size > _SHORT:
        return lax.sort_key_val(keys, values, is_stable=False)
    place, own, other = jnp.arange(size, dtype=jnp.int32), keys[:, :, None], keys[:, None]
    rank = jnp.where(place < place[:, None], other <= own, other < own).sum(2, dtype=jnp.int32)
    source = jnp.zeros_like(rank).at[jnp.arange(m)[:, None], rank].set(place)
    return jnp.take_along_axis(keys, source, 1), jnp.take_along_axis(values, source, 1)


def _by_heap(values: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    top, columns = lax.top_k(-values, count)
    return columns, jnp.maximum(-top.min(axis=1), 0)


def _by_network(values: jax.Array, count: int) -> tuple[jax.Array, jax.Array]:
    """`least`, on integer keys that hold each value's column in their last bits.

    A long row is first dealt into groups. Only those with the least minima can hold its least keys.
    """
    (m, n), size = values.shape, power_of_two(count)
    low, members = power_of_two(n) - 1, math.isqrt(n // size)
    keys = jnp.where(values > 0, values, 0).T.view(jnp.int32) & ~low
    keys |= jnp.arange(n, dtype=jnp.int32)[:, None]
    keys = jnp.pad(keys, ((0, -n % max(members, 1)), (0, -m % LANES)), constant_values=_LAST)
    if members >= _LEAST_MEMBERS:
        groups = keys.reshape(members, -1, keys.shape[1])
        chosen = (_bitonic(groups.min(axis=0), size) & low) % groups.shape[1]
        keys = take(groups, np.s_[:, chosen, jnp.arange(keys.shape[1])]).reshape(-1, keys.shape[1])
    best = _bitonic(keys, size)[:count, :m]
    return (best & low).T, (best[-1] & ~low).view(jnp.float32)


def _bitonic(keys: jax.Array, size: int) -> jax.Array:
    """The `size` least of each lane, upwards, by Batcher's network.

    Sort a run of keys downwards. Beside the least so far, which ascend, the lesser of each pair
    are the least of both, and one merge sorts those.
    """
    levels, place = size.bit_length() - 1, jnp.arange(size, dtype=jnp.int32)
    stages = np.array([(2 << a, 1 << b) for a in range(levels) for b in range(a, -1, -1)], np.int32)

    def exchange(upwards: bool, run: jax.Array, stage: jax.Array) -> tuple[jax.Array, None]:
        lesser = ((place & stage[0] == 0) == (place & stage[1] == 0)) == upwards
        other = take(run, place ^ stage[1])
        return jnp.where(lesser[:, None], jnp.minimum(run, other), jnp.maximum(run, other)), None

    def merge(best: jax.Array, run: jax.Array) -> tuple[jax.Array, None]:
        run = lax.scan(partial(exchange, False), run, stages, unroll=2)[0]
        return lax.scan(partial(exchange, True), jnp.minimum(best, run), stages[-levels:], unroll=2)

    runs = jnp.pad(keys, ((0, -len(keys) % size), (0, 0)), constant_values=_LAST)
    runs = runs.reshape(-1, size, keys.shape[1])
    return lax.scan(merge, jnp.full_like(runs[0], _LAST), runs)[0]
