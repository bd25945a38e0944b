"""The elastic net through its residual r, which has n entries however many columns are active.

At the optimum, b = shrink(x'r, l1) / l2 and r = y − x b. That is the minimum of a piecewise
quadratic in r, whose Hessian is I + x diag(active / l2) x'. Conjugate gradients find it for a block
of penalties at once, with one such Hessian as their preconditioner. They run in float32 on the
change in r, and slow down as l2 falls: a lasso is beyond them.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.optimality import optimal, resolved
from jaxcv.solvers.precision import divide, single
from jaxcv.solvers.problem import Penalty, Rows
from jaxcv.solvers.products import row_dots, row_products, transposed
from jaxcv.solvers.sweeps import inverse

_SHARE = 1e-4  # of the gap, which one run leaves; float32 resolves little more
_MOST_STEPS = 40  # in a run; one that takes them all needs a new Hessian
_MOST_RUNS = 12  # two or three are usual


class Guess(NamedTuple):
    """A row for each penalty."""

    r: jax.Array
    correlation: jax.Array  # x'r
    coef: jax.Array
    residual: jax.Array  # of `coef`, and so r again at the optimum
    solved: jax.Array

    @staticmethod
    def of(problem: Rows, penalty: Penalty, r: jax.Array) -> "Guess":
        correlation = r @ problem.x
        coef = (correlation - jnp.clip(correlation, -penalty.l1, penalty.l1)) / penalty.l2
        solved = optimal(problem, penalty, coef) & resolved(problem, penalty, coef)
        return Guess(r, correlation, coef, problem.y - coef @ problem.x.T, solved)


def by_residuals(problem: Rows, penalty: Penalty, r: jax.Array) -> Guess:
    """For one target, from a row of r for each penalty."""
    columns, give = single((problem.x.T, 1 / penalty.l2))
    identity = jnp.eye(len(problem.y), dtype=columns.dtype)

    def run(carry: Any) -> Any:
        runs, steps, preconditioner, guess = carry

        def afresh() -> jax.Array:
            root = jnp.sqrt(jnp.mean(give * (guess.coef != 0), axis=0))
            return inverse(identity + row_products(transposed(columns) * root))

        preconditioner = lax.cond(steps == _MOST_STEPS, afresh, lambda: preconditioner)
        gap = guess.residual - guess.r
        size = jnp.sqrt(row_dots(gap, gap))
        bounds = (side * penalty.l1 - guess.correlation for side in (-1, 1))
        unit = single([v / (size + (size == 0)) for v in (gap, *bounds)])
        steps, change = _descend(columns, give, preconditioner, *unit)
        return runs + 1, steps, preconditioner, Guess.of(problem, penalty, guess.r + size * change)

    first = 0, _MOST_STEPS, identity, Guess.of(problem, penalty, r)
    return lax.while_loop(lambda c: (c[0] < _MOST_RUNS) & ~c[-1].solved.all(), run, first)[-1]


def _descend(
    columns: jax.Array,
    give: jax.Array,
    preconditioner: jax.Array,
    gap: jax.Array,
    low: jax.Array,
    high: jax.Array,
) -> tuple[Any, jax.Array]:
    """The steps taken, and the change in r that closes the `gap` to the residual.

    A column is inactive while the change in its correlation is between `low` and `high`.
    """

    def step(state: Any) -> Any:
        steps, change, moved, left, direction, scaled, size = state
        along = direction @ columns.T
        bend = give * along * ((moved < low) | (moved > high))
        curvature = row_dots(direction, direction) + row_dots(bend, along)
        length = divide(row_dots(left, direction), curvature)
        change, moved = change + length * direction, moved + length * along
        absorbed = jnp.clip(moved, low, high) - jnp.clip(0, low, high)
        left = gap - change - (give * (moved - absorbed)) @ columns
        new = left @ preconditioner
        turn = jnp.maximum(divide(row_dots(left, new - scaled), size), 0)  # Polak and Ribière's
        return steps + 1, change, moved, left, new + turn * direction, new, row_dots(left, new)

    scaled = gap @ preconditioner
    size = row_dots(gap, scaled)
    first = 0, jnp.zeros_like(gap), jnp.zeros_like(low), gap, scaled, scaled, size
    return lax.while_loop(
        lambda state: (state[0] < _MOST_STEPS) & (state[-1] > _SHARE**2 * size).any(), step, first
    )[:2]
