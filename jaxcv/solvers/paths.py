"""Ways through a grid of penalties, for solvers that start each fit from the last."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxcv.linalg.precision import divide
from jaxcv.solvers.problem import Penalty, Solution, Solver

_FARTHEST = 2  # that a line is followed, over the length on which it is known


class Fits(NamedTuple):
    """A block of a path."""

    lam: jax.Array
    coef: jax.Array  # a row for each

    def of(self, columns: jax.Array) -> "Fits":
        return Fits(self.lam, self.coef[:, columns])


class AlongPaths(Solver):
    """Give a solver each path in turn."""

    solver: Solver
    paths: Any  # see `along_paths`
    lasso: Solver | None = None  # a better one for a path whose l1_ratio is 1

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return self.solver.footprint(n, p, L, T)

    def __call__(self, problem: Any, penalty: Penalty) -> Solution:
        def path(own: Penalty) -> Solution:
            if self.lasso is None:
                return self.solver(problem, own)
            ways = (partial(way, problem, own) for way in (self.lasso, self.solver))
            return jax.lax.cond((own.ratio == 1).all(), *ways)

        return along_paths(path, penalty, self.paths)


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


def extrapolated(at: jax.Array, rows: jax.Array, to: jax.Array) -> jax.Array:
    """Rows at other points, on the line through the first and last. One that is known stays."""
    way = divide(to - at[-1], at[-1] - at[0])[:, None]
    return jnp.where(
        (to == at)[:, None], rows, rows[-1] + jnp.clip(way, 0, _FARTHEST) * (rows[-1] - rows[0])
    )
