"""The elastic net by an active-set method, which ends at the optimum whatever the correlation.

With the signs of the coefficients fixed, the objective is quadratic, and one Cholesky solve finds
its minimum. Move towards it until a coefficient reaches zero, and drop that one. At the minimum,
admit every column that breaks its optimality condition. No step raises the objective.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jaxcv.solvers.optimality import least_pivot, optimal, rounding, violated
from jaxcv.solvers.precision import accuracy, epsilon
from jaxcv.solvers.problem import Gram, PathSolver, Penalty, Solution
from jaxcv.struct import Struct, static

_SPARE_STEPS = 50  # beyond a few for each column, which a cold start can need


def active_set(gram: Gram, penalty: Penalty, start: jax.Array | None = None) -> Solution:
    """The L×p coefficients for one target. Each starts from its neighbour or from `start`."""
    order = jnp.lexsort((-penalty.lam, penalty.ratio))

    def along_grid(previous: jax.Array, at: jax.Array) -> tuple[jax.Array, jax.Array]:
        one = penalty.at(at)
        if start is not None:
            better = optimal(gram, one, start[at]) | (
                _objective(gram, one, start[at]) < _objective(gram, one, previous)
            )
            previous = jnp.where(better, start[at], previous)
        return (descend(gram, one, previous),) * 2

    _, coef = lax.scan(along_grid, jnp.zeros_like(gram.xy), order)
    coef = coef[jnp.argsort(order)]
    unique = (penalty.lam > 0) | (accuracy(coef) * least_pivot(gram) > gram.noise)
    return coef, optimal(gram, penalty, coef) & unique


class Polished(Struct):
    """Finish what a quicker solver leaves: it may crawl, or drift on nearly collinear columns."""

    solve: PathSolver = static()

    def __call__(self, gram: Gram, penalty: Penalty) -> Solution:
        coef, verified = self.solve(gram, penalty)
        return lax.cond(
            verified.all(), lambda: (coef, verified), lambda: active_set(gram, penalty, coef)
        )


def descend(gram: Gram, penalty: Penalty, coef: jax.Array, least_steps: int = 0) -> jax.Array:
    """The optimum at one penalty, from `coef`."""
    p, l1, l2 = len(coef), penalty.l1, penalty.l2
    # Dependent columns make the system singular. A slight damping turns that into a long step,
    # which ends where one of them reaches zero.
    damping = 4 * p * epsilon(coef)

    def inspect(coef: jax.Array, sign: jax.Array, settled: Any, steps: Any) -> Any:
        correlation = gram.pull(coef)
        broken = violated(correlation, coef, penalty, rounding(gram, coef))
        entering = settled & broken & (coef == 0)
        return (
            coef,
            jnp.where(entering, jnp.sign(correlation), sign),
            correlation,
            broken.any(),
            steps,
        )

    def step(state: Any) -> Any:
        coef, sign, correlation, _, steps = state
        active = sign != 0
        system = jnp.where(active & active[:, None], gram.xx, 0) + jnp.diag(
            jnp.where(active, l2 + damping, 1)
        )
        factor = lax.linalg.cholesky(system, symmetrize_input=False)
        move = cho_solve((factor, True), jnp.where(active, correlation - l2 * coef - l1 * sign, 0))
        crosses = (sign * (coef + move) < 0) & (l1 > 0)
        reach = jnp.where(crosses, -coef / move, 1)
        dropped = crosses & (reach <= reach.min())
        coef = jnp.where(dropped, 0, coef + reach.min() * move)
        return inspect(coef, jnp.where(dropped, 0, sign), ~crosses.any(), steps + 1)

    def unfinished(state: Any) -> jax.Array:
        coef, _, _, broken, steps = state
        return (
            (broken | (steps < least_steps))
            & (steps < 4 * p + _SPARE_STEPS)
            & jnp.isfinite(coef).all()
        )

    coef = jnp.where(jnp.isfinite(coef).all(), coef, 0)
    return lax.while_loop(unfinished, step, inspect(coef, jnp.sign(coef), True, 0))[0]


def _objective(gram: Gram, penalty: Penalty, coef: jax.Array) -> jax.Array:
    return coef @ (gram.xx @ coef / 2 - gram.xy) + penalty(coef)
