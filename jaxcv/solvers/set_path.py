"""Follow a lasso or elastic-net path through working sets, a block of penalties at a time.

A net uses anything from a few columns to many times n, as it does when y is in large units. So each
block takes the least of a few sizes of set that holds the columns expected in use, and each size
has the method that suits it. One product then checks all the other columns, and a block on which
any breaks its condition is solved again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.solvers.columns import Columns
from jaxcv.solvers.paths import Fits, in_blocks
from jaxcv.solvers.problem import Penalty, Problem, Rows, Solution, Solver
from jaxcv.solvers.working_set import IN_USE, largest, least_that_holds, pressing

_MOST_ROUNDS = 12  # one or two are usual, and up to five for a whole path
# Few of many correlated columns that press will enter. So make room for at most so many times
# those in use, and so many more in each round.
_GROWTH, _SPARE = 1.5, 48

BlockSolver = Callable[[Any, Penalty, Fits], Solution]  # which starts from the nearest fits
Sets = tuple[tuple[int, BlockSolver], ...]  # sizes upwards, with their methods


class _Round(NamedTuple):
    fits: Fits
    promise: jax.Array  # (p,) above 1 for a column that is expected in use
    verified: jax.Array
    again: Any
    number: Any = 0


class SetPath(Struct):
    sets: Sets = static()
    block: int = static()  # penalties in one, at most
    least_blocks: int = static(default=10)  # as far as there are that many penalties

    def __call__(self, problem: Problem | Columns, penalty: Penalty) -> Solution:
        """The L×p coefficients for one target, for blocks of penalties in descending order."""
        L, p = len(penalty.lam), len(penalty.w1)
        blocks = in_blocks(L, min(-(-L // self.least_blocks), self.block))
        m, sizes = blocks.shape[1], [size for size, _ in self.sets]

        def on_set(size: int, solve: BlockSolver, own: Penalty, before: _Round) -> Any:
            chosen, strength = largest(before.promise, size), own.lam * own.ratio
            fit, solved = solve(problem.part(chosen), own.of(chosen), before.fits.of(chosen))
            each = problem.pressure(chosen, fit, strength) / penalty.w1
            each = jnp.where(strength[:, None] > 0, each, IN_USE)  # no column can be left out
            outside = jnp.ones(p, bool).at[chosen].set(False)
            return jnp.zeros_like(each).at[:, chosen].set(fit), solved, each, outside

        def solve_round(own: Penalty, before: _Round) -> _Round:
            most = _GROWTH * jnp.sum(before.promise >= IN_USE) + _SPARE * (1 + before.number)
            level = least_that_holds(sizes, jnp.minimum(pressing(before.promise), most))
            ways = [partial(on_set, *one) for one in self.sets]
            coef, solved, each, outside = lax.switch(level, ways, own, before)
            complete, used = ~(outside & ~(each <= 1)).any(axis=1), (coef != 0).any(axis=0)
            hopeful = (used.sum() < sizes[-1]) & (before.number + 1 < _MOST_ROUNDS)
            again = (solved & ~complete).any() & hopeful
            ahead = jnp.maximum(2 * each[-1] - each[::-1], each[-1])
            promise = jnp.where(used, IN_USE, jnp.where(again, each, ahead).max(axis=0))
            return _Round(Fits(own.lam, coef), promise, solved & complete, again, before.number + 1)

        def solve_block(last: _Round, index: jax.Array) -> Any:
            end = lax.while_loop(lambda r: r.again, partial(solve_round, penalty.at(index)), last)
            going = end.verified.all()  # or the later blocks repeat this one, unverified
            return opening(end.fits, end.promise, going), (end.fits.coef, end.verified)

        def opening(fits: Fits, promise: jax.Array, going: Any) -> _Round:
            return _Round(fits, promise, jnp.zeros(m, bool), going)

        entry = jnp.abs(problem.correlation()) / penalty.w1 / penalty.ratio[0]  # into an empty fit
        top = jnp.maximum(jnp.nan_to_num(entry, posinf=0).max(), penalty.lam[0])
        empty = Fits(jnp.full(m, top), jnp.zeros((m, p), top.dtype))
        first = opening(empty, jnp.nan_to_num(entry / penalty.lam[m - 1]), True)
        _, solution = lax.scan(solve_block, first, blocks)
        return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[:L], solution)


class WideNet(Solver):
    path: SetPath

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * (n + p) + L * (2 + T) * p

    def __call__(self, problem: Columns | Rows, penalty: Penalty) -> Solution:
        return Columns.of(problem).by_target(partial(self.path, penalty=penalty))
