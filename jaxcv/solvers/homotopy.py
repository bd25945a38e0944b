"""The exact lasso path, followed from the largest penalty down.

Between events the path is linear. With x'x swept on the active columns, two vectors u and v hold
all of it: u − lam·v is the coefficient of an active column, and the correlation of any other with
the residual. At an event one column enters or leaves, which is a rank-one change to the swept
matrix. Those changes are kept aside and applied in blocks, as one matrix product, so an event
costs O(p·block) however correlated the columns are.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.optimality import optimal
from jaxcv.solvers.precision import accuracy, epsilon
from jaxcv.solvers.problem import Gram, Penalty, Solution
from jaxcv.solvers.products import transposed

_EVENTS_PER_COLUMN = 20  # real paths have one to five; more means cycling on tied events


class _Path(NamedTuple):
    u: jax.Array
    v: jax.Array
    sign: jax.Array  # of each active coefficient, and 0 elsewhere
    diagonal: jax.Array  # of the swept matrix, whose own diagonal is not kept up


def block_size(p: int) -> int:
    """Events in a block: it balances their O(p·block) cost against the O(p²) update."""
    return min(p + 2, 8 * math.ceil(math.sqrt(p) / 3))


def homotopy(gram: Gram, penalty: Penalty, start: jax.Array | None = None) -> Solution:
    """The L×p lasso coefficients for one target. The path has no use for a `start`."""
    p, grid, w = len(gram.xy), penalty.lam, penalty.w1
    size, column = block_size(p), jnp.arange(p, dtype=jnp.int32)
    least_pivot = epsilon(w) / accuracy(w) / 100  # below this, a column depends on the active ones

    def follow(carry: Any) -> Any:
        events, swept, path, reached, coef = carry

        def event(carry: Any, t: jax.Array) -> tuple[Any, Any]:
            (u, v, sign, diagonal), changes, scales = carry
            active, side = sign != 0, jnp.sign(u)
            slope = jnp.where(active, side * v, side * v + w)
            possible = jnp.where(active, sign * u < 0, diagonal > least_pivot) & (slope > 0)
            when = jnp.where(possible, jnp.abs(u) / slope, 0)
            lam = when.max()
            k = jnp.where(when == lam, column, p - 1).min()
            here = (column == k) & (lam > 0)

            pivot, leaves = diagonal[k], active[k]
            scale = jnp.where(lam > 0, 1 / pivot, 0)
            change = swept[k] - (changes[:, k] * scales) @ changes
            change = jnp.where(here, pivot + jnp.where(leaves, 1, -1), change)
            u_k, v_k = u[k], jnp.where(leaves, v[k], v[k] + side[k] * w[k])
            path = _Path(
                jnp.where(here, jnp.where(leaves, -scale, scale) * u_k, u - change * (scale * u_k)),
                jnp.where(
                    here,
                    jnp.where(leaves, -scale, scale) * v_k - sign * w,
                    v - change * (scale * v_k),
                ),
                jnp.where(here, jnp.where(leaves, 0, side), sign),
                jnp.where(here, -scale, diagonal - change**2 * scale),
            )
            carry = path, changes.at[t].set(change), scales.at[t].set(scale)
            return carry, (lam, jnp.where(active, u, 0), jnp.where(active, v, 0))

        empty = path, jnp.zeros((size, p), w.dtype), jnp.zeros(size, w.dtype)
        (path, changes, scales), (ends, us, vs) = lax.scan(event, empty, jnp.arange(size))
        segment = jnp.argmax(ends <= grid[:, None], axis=1)
        coef = jnp.where((grid < reached)[:, None], us[segment] - grid[:, None] * vs[segment], coef)
        swept = swept - transposed(changes * scales[:, None]) @ changes
        return events + size, swept, path, jnp.minimum(reached, ends.min()), coef

    def unfinished(carry: Any) -> jax.Array:
        events, _, _, reached, _ = carry
        return (reached > grid.min()) & (events < _EVENTS_PER_COLUMN * p)

    zero = jnp.zeros_like(w)
    path = _Path(gram.xy, zero, zero, gram.diagonal())
    top, coef = jnp.asarray(jnp.inf, w.dtype), jnp.zeros((len(grid), p), w.dtype)
    *_, coef = lax.while_loop(unfinished, follow, (0, gram.xx, path, top, coef))
    unique = (grid > 0) | ((coef != 0) | (gram.diagonal() == 0)).all(axis=1)
    return coef, optimal(gram, penalty, coef) & unique
