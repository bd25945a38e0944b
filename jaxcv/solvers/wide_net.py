"""Follow the elastic net's path on many columns, a block of penalties at a time.

A net can use many times n columns, as it does when y is in large units. So each block takes the
least of a few sizes of working set that holds the columns expected in use. One product then checks
all the others, and a block on which any breaks its condition is solved again.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.columns import Columns
from jaxcv.solvers.conjugate import QUICK, SURE, by_residuals
from jaxcv.solvers.paths import along_paths, in_blocks
from jaxcv.solvers.problem import Penalty, Rows, Solution, Solver
from jaxcv.solvers.wide_homotopy import WideHomotopy
from jaxcv.solvers.working_set import IN_USE, PRESSING, largest
from jaxcv.struct import static

_BLOCKS, _MOST_BLOCK = 10, 20  # in a path, and penalties in one
_MOST_ROUNDS = 8  # one is usual


class _Round(NamedTuple):
    r: jax.Array  # (block, n) residuals over their penalties, which change slowly along the path
    promise: jax.Array  # (p,) above 1 for a column that is expected in use
    coef: jax.Array
    verified: jax.Array
    again: Any
    number: Any = 0


class WideNet(Solver):
    paths: Any  # see `along_paths`
    sizes: tuple[int, ...] = static()  # of the working set, upwards to p
    sure: bool = static()  # whether to take one penalty at a time, with more effort
    lasso: WideHomotopy | None  # for a path whose l1_ratio is 1

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * (n + p) + L * (2 + T) * p

    def __call__(self, problem: Columns | Rows, penalty: Penalty) -> Solution:
        def path(own: Columns, penalty: Penalty) -> Solution:
            if self.lasso is None:
                return self._path(own, penalty)
            ways = (partial(way, own, penalty) for way in (self.lasso.path, self._path))
            return lax.cond((penalty.ratio == 1).all(), *ways)

        return Columns.of(problem).by_target(
            lambda own: along_paths(partial(path, own), penalty, self.paths)
        )

    def _path(self, problem: Columns, penalty: Penalty) -> Solution:
        L, p = len(penalty.lam), len(penalty.w1)
        blocks = in_blocks(L, 1 if self.sure else min(-(-L // _BLOCKS), _MOST_BLOCK))
        m = blocks.shape[1]

        def on_set(size: int, own: Penalty, before: _Round) -> Any:
            chosen = largest(before.promise, size)
            end = by_residuals(
                problem.part(chosen),
                own.of(chosen),
                before.r * own.lam[:, None],
                SURE if self.sure else QUICK,
            )
            coef = jnp.zeros_like(before.coef).at[:, chosen].set(end.coef)
            return coef, end.residual, end.solved, jnp.ones(p, bool).at[chosen].set(False)

        def solve_round(own: Penalty, before: _Round) -> _Round:
            level = jnp.sum(jnp.sum(before.promise > PRESSING) > jnp.array(self.sizes[:-1]))
            ways = [partial(on_set, size) for size in self.sizes]
            coef, residual, solved, outside = lax.switch(level, ways, own, before)
            strength = own.lam * own.ratio  # where it is 0, no column can be left out
            each = problem.pressure(residual, strength, exact=False) / penalty.w1
            each = jnp.where(strength[:, None] > 0, each, IN_USE)
            complete = ~(outside & ~(each <= 1)).any(axis=1)
            again = ~complete.all() & solved.all() & (before.number + 1 < _MOST_ROUNDS)
            promise = jnp.where(again, each, jnp.maximum(_onwards(each), each[-1])).max(axis=0)
            r = residual / own.lam[:, None]
            return _Round(r, promise, coef, solved & complete, again, before.number + 1)

        def solve_block(last: _Round, index: jax.Array) -> Any:
            end = lax.while_loop(lambda r: r.again, partial(solve_round, penalty.at(index)), last)
            going = end.verified.all()  # or the next method will take the whole path
            following = opening(_onwards(end.r), end.promise, going)
            return following, (end.coef, end.verified)

        def opening(r: jax.Array, promise: jax.Array, going: Any) -> _Round:
            return _Round(r, promise, jnp.zeros((m, p), r.dtype), jnp.zeros(m, bool), going)

        entry = jnp.abs(problem.correlation()) / penalty.w1 / penalty.ratio[0]  # into an empty fit
        r = jnp.tile(problem.y / jnp.fmax(entry.max(), penalty.lam[0]), (m, 1))
        first = opening(r, jnp.nan_to_num(entry / penalty.lam[m - 1]), True)
        _, solution = lax.scan(solve_block, first, blocks)
        return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[:L], solution)


def _onwards(rows: jax.Array) -> jax.Array:
    """The next block's rows, if they go on as these did."""
    return 2 * rows[-1] - rows[::-1]
