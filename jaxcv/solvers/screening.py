"""Follow a likelihood's path on wide data, a few penalties at a time, through a working set.

The set holds the columns in use, and those whose gradient presses hardest on the penalty. One
product then checks all the others, and a stretch on which any breaks its condition is solved again.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import single
from jaxcv.linalg.products import take, transposed
from jaxcv.solvers.least_norm import NEARLY, may_tie
from jaxcv.solvers.likelihood import Likelihood
from jaxcv.solvers.paths import in_blocks
from jaxcv.solvers.problem import Penalty, Solution
from jaxcv.solvers.working_set import IN_USE, largest, pressure

_MOST_ROUNDS = 20  # one is usual, and a coarse grid takes a few
_TREND = 3  # half stretches by which pressures are extrapolated, to choose the next set
STRETCH = 10  # penalties
_VISITED = 3  # the columns that a whole path uses, over those in a set, at most

Finish = Callable[[Likelihood, Penalty, jax.Array, jax.Array], Solution]  # of fits, and their marks


class _Round(NamedTuple):
    ranking: jax.Array  # of all coefficients, for the next set
    place: jax.Array  # of this set's coefficients among them
    fit: jax.Array  # a row of those for each penalty
    verified: jax.Array
    tied: jax.Array  # the coefficients that are in use or nearly so, here or earlier
    again: Any
    number: Any = 0


class Screened(Struct):
    solve: Callable[[Likelihood, Penalty, jax.Array], Solution]
    capacity: int = static()  # columns for each output
    sure: bool = static(default=False)  # checks in full precision, which settles tied columns
    persists: bool = static(default=False)  # after a failure, instead of leaving it to another

    def __call__(
        self, problem: Likelihood, penalty: Penalty, start: jax.Array, finish: Finish
    ) -> Solution:
        """The L×Kq solutions, for penalties in descending order. `start` is an intercept alone.

        `finish` gets the columns that could be tied, with the unpenalized ones first.
        """
        L, K, q = len(penalty.lam), len(problem.y), problem.x.shape[1]
        stretches, root = in_blocks(L, STRETCH), jnp.sqrt(problem.w)
        size, outputs = stretches.shape[1], q * jnp.arange(K)[:, None]
        x = problem.x[0] * root
        x = transposed(lax.optimization_barrier(x if self.sure else single(x)))

        def promise(eta: jax.Array, own: Penalty) -> jax.Array:
            """For each coefficient, above 1 if it cannot stay at zero: here, and further on."""
            residual = (problem.family.residual(problem.y, eta) * root).reshape(-1, len(root))
            each = pressure(residual, x, (own.lam * own.ratio).repeat(K)).reshape(len(eta), -1)
            ahead = each[-1] + _TREND * (each[-1] - each[len(each) // 2])
            both = jnp.stack([each.max(axis=0), ahead]) / penalty.w1
            return jnp.where(penalty.w1 == 0, jnp.inf, jnp.minimum(both, IN_USE / 2))

        def solve_stretch(last: _Round, index: jax.Array) -> tuple[_Round, Any]:
            own = penalty.at(index)

            def solve_round(before: _Round) -> _Round:
                chosen = largest(before.ranking.reshape(K, q), self.capacity)
                place = (outputs + chosen).ravel()
                origin = jnp.zeros_like(start).at[before.place].set(before.fit[0])[place]
                part = problem.replace(x=take(problem.x[0], chosen))
                fit, solved = self.solve(part, own.of(place), origin)
                (here, ahead), used = promise(part.eta(fit), own), (fit != 0).any(axis=0)
                complete = here.at[place].set(0).max() <= 1
                full = (used | (penalty.w1[place] == 0)).reshape(K, -1).all(axis=1).any()
                again = ~complete & solved.any() & ~full & (before.number + 1 < _MOST_ROUNDS)
                ranking = jnp.where(complete, ahead, here).at[place].max(IN_USE * used)
                tied = last.tied | (here >= 1 - NEARLY).at[place].max(used)
                verified = solved & complete
                return _Round(ranking, place, fit, verified, tied, again, before.number + 1)

            end = lax.while_loop(lambda state: state.again, solve_round, last)
            following = opening(
                end.ranking, end.place, end.fit[-1], end.tied, end.verified.all() | self.persists
            )
            return following, (end.place, end.fit, end.verified & (own.lam * own.ratio > 0))

        def opening(
            ranking: jax.Array, place: jax.Array, fit: jax.Array, tied: jax.Array, going: Any
        ) -> _Round:
            fits, verified = jnp.tile(fit, (size, 1)), jnp.zeros(size, bool)
            return _Round(ranking, place, fits, verified, tied, going)

        eta = problem.offset + start.reshape(K, q)[:, :1] * problem.x[0, 0]
        place = (outputs + jnp.arange(self.capacity)).ravel()
        ranking = promise(eta[None], penalty.at(stretches[0, :1]))[0]
        first = opening(ranking, place, start[place], penalty.w1 == 0, True)
        last, (places, fits, verified) = lax.scan(solve_stretch, first, stretches)
        rows = jnp.arange(stretches.size).reshape(-1, size, 1)
        theta = jnp.zeros((L, K * q), start.dtype).at[rows, places[:, None]].set(fits, mode="drop")
        return self._finished(problem, penalty, theta, verified.ravel()[:L], last.tied, finish)

    def _finished(
        self,
        problem: Likelihood,
        penalty: Penalty,
        theta: jax.Array,
        verified: jax.Array,
        tied: jax.Array,
        finish: Finish,
    ) -> Solution:
        K, q = len(problem.y), problem.x.shape[1]
        tied = tied.reshape(K, q).any(axis=0)
        count = q if self.sure else min(q, _VISITED * K * self.capacity)
        chosen = largest(tied + 1.0 * (penalty.w1[:q] == 0), count)
        place = (q * jnp.arange(K)[:, None] + chosen).ravel()
        own, fit = penalty.of(place), theta[:, place]
        verified &= (tied.sum() <= count) | ~may_tie(own, fit[:, None])
        fit, verified = finish(problem.replace(x=problem.x[:, chosen]), own, fit, verified)
        return theta.at[:, place].set(fit), verified
