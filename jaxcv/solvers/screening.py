"""Follow a likelihood's path on wide data, a few penalties at a time, through a working set.

The set holds the columns in use, and those whose gradient presses hardest on the penalty. One
product then checks all the others, and a stretch on which any breaks its condition is solved again.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.likelihood import Likelihood
from jaxcv.solvers.precision import single
from jaxcv.solvers.problem import Penalty, Solution
from jaxcv.solvers.products import fold
from jaxcv.solvers.shared_hessian import in_blocks
from jaxcv.solvers.working_set import IN_USE, largest, pressure
from jaxcv.struct import Struct, static

_MOST_ROUNDS = 20  # one is usual, and a coarse grid takes a few
STRETCH = 10  # penalties


class Screened(Struct):
    solve: Callable[[Likelihood, Penalty, jax.Array], Solution]
    capacity: int = static()  # columns for each output
    sure: bool = static(default=False)  # checks in full precision, which settles tied columns
    persists: bool = static(default=False)  # after a failure, instead of leaving it to another

    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        """The L×Kq solutions, for penalties in descending order. `start` is an intercept alone."""
        L, K, q = len(penalty.lam), len(problem.y), problem.x.shape[2]
        stretches = in_blocks(L, STRETCH)
        size, root = stretches.shape[1], jnp.sqrt(problem.w)
        x = problem.x[0] * root[:, None]
        x = x if self.sure else single(x)

        def promise(eta: jax.Array, own: Penalty) -> jax.Array:
            """For each coefficient: above 1 if it cannot stay at zero."""
            residual = (problem.family.residual(problem.y, eta) * root).reshape(-1, len(root))
            each = pressure(residual, x, (own.lam * own.ratio).repeat(K)).reshape(len(eta), -1)
            most = jnp.minimum(fold(jnp.maximum, each, 0)[0] / penalty.w1, IN_USE / 2)
            return jnp.where(penalty.w1 == 0, jnp.inf, most)

        def solve_stretch(last: Any, index: jax.Array) -> tuple[Any, Any]:
            own = penalty.at(index)

            def solve_round(state: Any) -> Any:
                rounds, ranking, place, fit, _, _ = state
                chosen = largest(ranking.reshape(K, q), self.capacity)
                origin = jnp.zeros_like(start).at[place].set(fit[0])
                place = (jnp.arange(K)[:, None] * q + chosen).ravel()
                part = problem.replace(x=problem.x[0][:, chosen].swapaxes(0, 1))
                fit, solved = self.solve(part, own.of(place), origin[place])
                ranking, used = promise(part.eta(fit), own), (fit != 0).any(axis=0)
                complete = ranking.at[place].set(0).max() <= 1
                full = (used | (penalty.w1[place] == 0)).reshape(K, -1).all(axis=1).any()
                ranking = ranking.at[place].max(IN_USE * used)
                again = ~complete & solved.any() & ~full
                return rounds + 1, ranking, place, fit, solved & complete, again

            ranking, place, fit, alive = last
            fit = jnp.broadcast_to(fit, (size, len(fit)))
            _, ranking, place, fit, verified, _ = lax.while_loop(
                lambda state: state[-1] & (state[0] < _MOST_ROUNDS),
                solve_round,
                (0, ranking, place, fit, jnp.zeros(size, bool), alive),
            )
            last = ranking, place, fit[-1], verified.all() | self.persists
            return last, (place, fit, verified & (own.lam * own.ratio > 0))

        eta = problem.offset + start.reshape(K, q)[:, :1] * problem.x[0, :, 0]
        ranking = promise(eta[None], penalty.at(stretches[0, :1]))
        place = (jnp.arange(K)[:, None] * q + jnp.arange(self.capacity)).ravel()
        first = ranking, place, start[place], jnp.asarray(True)
        _, (places, fits, verified) = lax.scan(solve_stretch, first, stretches)
        rows, theta = (
            jnp.arange(stretches.size).reshape(-1, size, 1),
            jnp.zeros((L, K * q), start.dtype),
        )
        return theta.at[rows, places[:, None]].set(fits, mode="drop"), verified.ravel()[:L]
