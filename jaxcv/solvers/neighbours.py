"""Weighted nearest-neighbour means for every k, from one ordering.

Walk outwards, summing weights and weighted outcomes. A group of rows at one distance counts only
once it is complete, and the sum for k is linear between two such stops: tied rows share what is
left of k in proportion to their weights, so the order of the rows cannot matter.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.precision import epsilon

_SINGLE = float(jnp.finfo(jnp.float32).eps)


class Ordering(NamedTuple):
    """The nearest D rows to each of m queries."""

    rows: jax.Array  # (D, m)
    stops: jax.Array  # (D, m) whether all rows up to this one's distance have now been seen


def tie_tolerance(values: jax.Array) -> float:
    """Squared distances this close, relatively, are equal: 0.3 − 0.2 and 0.2 − 0.1 are not."""
    return 1e-10 if values.dtype == jnp.float64 else 16 * _SINGLE


def order(
    queries: jax.Array,
    X: jax.Array,
    scale: jax.Array,
    centre: jax.Array,
    usable: jax.Array | None,
    depth: int,
) -> Ordering:
    """The `depth` nearest `usable` rows of X, with each column multiplied by its scale."""
    if depth < len(X):
        # Select by a lower bound on the distance, which a matrix product gives, and in float32,
        # where XLA selects quickly. No other row is nearer than the last bound.
        a, b = (queries - centre) * scale, (X - centre) * scale
        lengths = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1)
        bound = lengths * (1 - 4 * (X.shape[1] + 2) * epsilon(X)) - 2 * a @ b.T
        bound = jnp.minimum(bound, jnp.finfo(jnp.float32).max).astype(jnp.float32)
        least, rows = lax.top_k(
            -bound if usable is None else jnp.where(usable, -bound, -jnp.inf), depth
        )
        horizon = -least.min(axis=1, keepdims=True).astype(X.dtype) * (1 - _SINGLE)
        near = X[rows]
    else:
        rows = jnp.broadcast_to(jnp.arange(len(X), dtype=jnp.int32), (len(queries), len(X)))
        horizon, near = jnp.full((len(queries), 1), jnp.inf, X.dtype), X
    distance = jnp.sum(((queries[:, None] - near) * scale) ** 2, axis=2)
    distance, rows = lax.sort((distance, rows), is_stable=False)
    following = jnp.minimum(jnp.concatenate([distance[:, 1:], horizon], axis=1), horizon)
    return Ordering(rows.T, (distance * (1 + tie_tolerance(X)) < following).T)


def means(ordering: Ordering, weight: jax.Array, y: jax.Array, k: jax.Array) -> jax.Array:
    """The m×L×K means of y over the nearest k units of weight. NaN if the ordering ends first."""
    terms = weight[:, None] * jnp.column_stack([jnp.ones_like(weight), y])
    depth, m = ordering.rows.shape

    def step(sums: Any, neighbour: Ordering) -> tuple[Any, jax.Array]:
        running = sums[0] + terms.at[neighbour.rows].get(mode="promise_in_bounds")
        stopped = jnp.where(neighbour.stops[:, None], running, sums[1])
        return (running, stopped), stopped

    zero = jnp.zeros((m, terms.shape[1]), terms.dtype)
    _, sums = lax.scan(step, (zero, zero), ordering)
    query = jnp.arange(m)[:, None]

    def at(position: jax.Array) -> jax.Array:
        return sums.at[jnp.clip(position, 0, depth - 1), query].get(mode="promise_in_bounds")

    wanted = k * (1 - tie_tolerance(k))  # fractional weights add up to k only roughly

    def halve(step: jax.Array, short: jax.Array) -> jax.Array:
        longer = short + (1 << depth.bit_length() - 1 >> step)
        return jnp.where(at(longer - 1)[..., 0] < wanted, longer, short)

    short = lax.fori_loop(0, depth.bit_length(), halve, jnp.zeros((m, len(k)), int))
    before, after = jnp.where(short[..., None] > 0, at(short - 1), 0), at(short)
    gain, k = after - before, k[:, None]
    total = before[..., 1:] + gain[..., 1:] * jnp.minimum((k - before[..., :1]) / gain[..., :1], 1)
    return jnp.where(short[..., None] < depth, total / k, jnp.nan)
