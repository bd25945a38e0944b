"""Weighted nearest-neighbour means for every k, from one ordering.

Walk outwards, summing weights and weighted outcomes. A group of rows at one distance counts only
once it is complete, and the sum for k is linear between two such stops: tied rows share what is
left of k in proportion to their weights, so the order of the rows cannot matter.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.linalg.precision import epsilon
from jaxcv.linalg.products import take, transposed
from jaxcv.models.neighbours.sorting import least, sort_by

_SINGLE = float(jnp.finfo(jnp.float32).eps)
_OWN_ROUNDINGS, _COORDINATE_ROUNDINGS = 2000, 32  # the first allows for scaling by the user


class Ordering(NamedTuple):
    """The nearest D rows to each of m queries."""

    rows: jax.Array  # (D, m)
    stops: jax.Array  # (D, m) whether all rows up to this one's distance have now been seen


def tie_tolerance(values: jax.Array) -> float:
    """The most, relatively, by which equal distances or sums of weights may differ."""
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
        lengths = jnp.sum(a**2, axis=1) + jnp.sum(b**2, axis=1)[:, None]
        bound = lengths * (1 - 4 * (X.shape[1] + 2) * epsilon(X)) - b @ transposed(2 * a)
        bound = jnp.minimum(bound, jnp.finfo(jnp.float32).max).astype(jnp.float32).T
        rows, floor = least(bound if usable is None else jnp.where(usable, bound, jnp.inf), depth)
        horizon = floor[:, None].astype(X.dtype) * (1 - _SINGLE)
        near = X[rows]
    else:
        rows = jnp.broadcast_to(jnp.arange(len(X), dtype=jnp.int32), (len(queries), len(X)))
        horizon, near = jnp.full((len(queries), 1), jnp.inf, X.dtype), X
    distance = jnp.sum(((queries[:, None] - near) * scale) ** 2, axis=2)
    distance, rows = sort_by(distance, rows)
    following = jnp.minimum(jnp.concatenate([distance[:, 1:], horizon], axis=1), horizon)
    return Ordering(rows.T, (distance + _blur(distance, queries * scale) < following).T)


def _blur(distance: jax.Array, queries: jax.Array) -> jax.Array:
    """Squared distances this close are equal: 0.3 − 0.2 and 0.2 − 0.1 are not, in floating point.

    It is no more than the coordinates' rounding explains, or rows would tie by chance.
    """
    size = jnp.sqrt(distance * jnp.sum(queries**2, axis=1, keepdims=True))
    rounding = epsilon(distance) * (_OWN_ROUNDINGS * distance + _COORDINATE_ROUNDINGS * size)
    return jnp.fmin(rounding, tie_tolerance(distance) * distance)


def means(ordering: Ordering, weight: jax.Array, y: jax.Array, k: jax.Array) -> jax.Array:
    """The m×L×K means of y over the nearest k units of weight. NaN if the ordering ends first."""
    terms = weight * jnp.vstack([jnp.ones_like(weight), y.T])
    depth, m = ordering.rows.shape
    query = jnp.arange(m, dtype=jnp.int32)

    def step(sums: Any, neighbour: Ordering) -> tuple[Any, jax.Array]:
        running = sums[0] + jax.vmap(take, (0, None))(terms, neighbour.rows)
        stopped = jnp.where(neighbour.stops, running, sums[1])
        return (running, stopped), stopped

    zero = jnp.zeros((len(terms), m), terms.dtype)
    sums = lax.scan(step, (zero, zero), ordering)[1].ravel()

    def at(position: jax.Array, term: Any = 0) -> jax.Array:
        return take(sums, (jnp.clip(position, 0, depth - 1) * len(terms) + term) * m + query)

    k = k[:, None]
    wanted = k * (1 - tie_tolerance(k))  # fractional weights add up to k only roughly

    def halve(step: jax.Array, short: jax.Array) -> jax.Array:
        longer = short + (2 ** (depth.bit_length() - 1) >> step).astype(jnp.int32)
        return jnp.where(at(longer - 1) < wanted, longer, short)

    short = lax.fori_loop(0, depth.bit_length(), halve, jnp.zeros((len(k), m), jnp.int32))
    outputs = jnp.arange(1, len(terms), dtype=jnp.int32)[:, None, None]
    reached, before = (jnp.where(short > 0, at(short - 1, term), 0) for term in (0, outputs))
    share = jnp.minimum((k - reached) / (at(short) - reached), 1)
    total = before + (at(short, outputs) - before) * share
    return jnp.where(short < depth, total / k, jnp.nan).T
