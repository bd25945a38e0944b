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
from jaxcv.solvers.precision import accuracy, divide
from jaxcv.solvers.problem import Penalty, Solution
from jaxcv.solvers.products import fold
from jaxcv.solvers.sparse import largest
from jaxcv.struct import Struct, static

_MOST_ROUNDS = 20  # one is usual, and a coarse grid takes a few
_STRETCH = 5  # penalties


class Screened(Struct):
    solve: Callable[[Likelihood, Penalty, jax.Array], Solution]
    capacity: int = static()
    persists: bool = static(default=False)  # after a failure, instead of leaving it to another

    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        """The L×Kq solutions, for penalties in descending order."""
        L, K, q = len(penalty.lam), len(problem.y), len(problem.xt)
        size = min(L, _STRETCH)
        stretches = jnp.minimum(jnp.arange(L + -L % size), L - 1).reshape(-1, size)

        def promise(theta: jax.Array, eta: jax.Array, own: Penalty) -> jax.Array:
            """For each column: infinite if it is in use, and else above 1 if it should be."""
            pull = problem.pull(problem.family.residual(problem.y, eta)).reshape(theta.shape)
            pressure = jnp.abs(pull) * divide(1, own.lam * own.ratio)[:, None]
            used = (theta != 0).any(axis=0) | (penalty.w1 == 0)
            return (
                jnp.where(used, jnp.inf, fold(jnp.maximum, pressure, 0)[0] / penalty.w1)
                .reshape(K, q)
                .max(axis=0)
            )

        def solve_stretch(last: Any, index: jax.Array) -> tuple[Any, Any]:
            own = penalty.at(index)

            def solve_round(state: Any) -> Any:
                rounds, ranking, theta, _, _ = state
                chosen = largest(ranking, self.capacity)
                place = (jnp.arange(K)[:, None] * q + chosen).ravel()
                part = problem.replace(x=problem.xt[chosen].T, xt=problem.xt[chosen])
                fit, solved = self.solve(part, own.of(place), theta[0, place])
                theta = jnp.zeros_like(theta).at[:, place].set(fit)
                ranking = promise(theta, part.eta(fit), own)
                complete = ranking.at[chosen].set(0).max() <= 1 + accuracy(theta)
                again = ~complete & solved.any() & (jnp.isinf(ranking).sum() < self.capacity)
                return rounds + 1, ranking, theta, solved & complete, again

            ranking, theta, alive = last
            state = 0, ranking, jnp.broadcast_to(theta, (size, K * q)), jnp.zeros(size, bool), alive
            _, ranking, theta, verified, _ = lax.while_loop(
                lambda state: state[-1] & (state[0] < _MOST_ROUNDS), solve_round, state
            )
            return (ranking, theta[-1], verified.all() | self.persists), (
                theta,
                verified & (own.lam * own.ratio > 0),
            )

        first = promise(start[None], problem.eta(start[None]), penalty.at(stretches[0, :1]))
        _, (theta, verified) = lax.scan(solve_stretch, (first, start, jnp.asarray(True)), stretches)
        return theta.reshape(-1, K * q)[:L], verified.ravel()[:L]
