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

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import accuracy, epsilon
from jaxcv.solvers.optimality import least_pivot, optimal, rounding, violated, well_conditioned
from jaxcv.solvers.problem import Gram, PathSolver, Penalty, Rows, Solution

_REFINEMENTS = 2  # steps from the rows' gradient, each of which gains three digits or more
_SPARE_STEPS = 50  # beyond a few for each column, which a cold start can need


def active_set(gram: Gram, penalty: Penalty, rows: Rows | None = None) -> Solution:
    """The L×p coefficients for one target. Each starts from its neighbour."""
    return _along_grid(gram, penalty, rows, None)


class Polished(Struct):
    """Finish what a quicker solver leaves: it may crawl, or drift on nearly collinear columns."""

    solve: PathSolver = static()

    def __call__(self, gram: Gram, penalty: Penalty, rows: Rows | None = None) -> Solution:
        first = self.solve(gram, penalty, rows)
        return lax.cond(
            first[1].all(), lambda: first, lambda: _along_grid(gram, penalty, rows, first)
        )


def _along_grid(
    gram: Gram, penalty: Penalty, rows: Rows | None, first: Solution | None
) -> Solution:
    """Gradients from the `rows` refine a fit beyond what the rounding in x'x would allow."""
    order = jnp.lexsort((-penalty.lam, penalty.ratio))

    def along_grid(previous: jax.Array, at: jax.Array) -> tuple[jax.Array, jax.Array]:
        one, steps = penalty.at(at), jnp.asarray(0 if rows is None else _REFINEMENTS)
        if first is not None:
            start, verified = (part[at] for part in first)
            better = optimal(gram, one, start) | (
                _objective(gram, one, start) < _objective(gram, one, previous)
            )
            previous, steps = jnp.where(better, start, previous), steps * ~verified
        return (descend(gram, one, previous, steps, rows),) * 2

    _, coef = lax.scan(along_grid, jnp.zeros_like(gram.xy), order)
    coef = coef[jnp.argsort(order)]
    unique = (penalty.lam > 0) | (accuracy(coef) * least_pivot(gram.xx) > gram.noise)
    if rows is None:
        unique &= well_conditioned(gram, penalty) | (first is not None and first[1])
    return coef, optimal(rows or gram, penalty, coef) & unique


def descend(
    gram: Gram, penalty: Penalty, coef: jax.Array, last_steps: Any = 0, rows: Rows | None = None
) -> jax.Array:
    """The optimum at one penalty, from `coef`. At least `last_steps` are on its final signs."""
    p, l1, l2 = len(coef), penalty.l1, penalty.l2
    # Dependent columns make the system singular. A slight damping turns that into a long step,
    # which ends where one of them reaches zero.
    damping = 4 * p * epsilon(coef)

    def inspect(coef: jax.Array, sign: jax.Array, settled: Any, steps: Any, due: Any) -> Any:
        correlation = (rows or gram).pull(coef)
        broken = violated(correlation, coef, penalty, rounding(gram, coef))
        entering = settled & broken & (coef == 0)
        return (
            coef,
            jnp.where(entering, jnp.sign(correlation), sign),
            correlation,
            broken.any(),
            steps,
            jnp.where(entering.any(), last_steps, due),
        )

    def step(state: Any) -> Any:
        coef, sign, correlation, _, steps, due = state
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
        due = jnp.where(crosses.any(), last_steps, due - 1)
        return inspect(coef, jnp.where(dropped, 0, sign), ~crosses.any(), steps + 1, due)

    def unfinished(state: Any) -> jax.Array:
        coef, _, _, broken, steps, due = state
        return (broken | (due > 0)) & (steps < 4 * p + _SPARE_STEPS) & jnp.isfinite(coef).all()

    coef = jnp.where(jnp.isfinite(coef).all(), coef, 0)
    return lax.while_loop(unfinished, step, inspect(coef, jnp.sign(coef), True, 0, last_steps))[0]


def _objective(gram: Gram, penalty: Penalty, coef: jax.Array) -> jax.Array:
    return coef @ (gram.xx @ coef / 2 - gram.xy) + penalty(coef)
