"""Ways through a grid of penalties, for solvers that start each fit from the last."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.solvers.problem import Penalty, Solution


def along_paths(solve: Callable[[Penalty], Solution], penalty: Penalty, paths: Any) -> Solution:
    """Solve each path in descending order.

    `paths` has a row of grid positions for each l1_ratio, and the way back to the grid's order.
    """

    def along(path: jax.Array) -> Solution:
        order = jnp.argsort(-penalty.lam[path])
        solution = solve(penalty.at(path[order]))
        return jax.tree.map(lambda part: part[jnp.argsort(order)], solution)

    table, back = paths
    return jax.tree.map(lambda v: v.reshape(-1, *v.shape[2:])[back], jax.lax.map(along, table))


def in_blocks(L: int, most: int) -> jax.Array:
    """The numbers up to L, in the fewest equal rows of at most `most`. The last may repeat."""
    count = -(-L // most)
    return jnp.minimum(jnp.arange(L + -L % count), L - 1).reshape(count, -1)
