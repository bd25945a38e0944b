"""The elastic net through its residual r, which has n entries however many columns are active.

At the optimum, b = shrink(x'r, l1) / l2 and r = y − x b. That is the minimum of a piecewise
quadratic in r, whose Hessian is I + x diag(active / l2) x'. Conjugate gradients find it for a block
of penalties at once, with one such Hessian as their preconditioner. They slow down as l2 falls, and
then need a new Hessian every few steps. A lasso is beyond them.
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


class Effort(NamedTuple):
    rough: bool  # whether to take the steps in float32
    steps: int  # in a run; one that takes them all needs a new Hessian
    runs: int
    trials: int  # that improve a step's length


QUICK, SURE = Effort(True, 40, 12, 0), Effort(False, 4, 50, 7)


class _Margins(NamedTuple):
    """How far each column's x'r may change and leave it inactive. An active one's exclude 0."""

    low: jax.Array
    high: jax.Array

    def passed(self, moved: Any) -> jax.Array:
        """l2·b, after such a change."""
        return moved - jnp.clip(moved, self.low, self.high)

    def gained(self, moved: jax.Array) -> jax.Array:
        """`passed(moved) − passed(0)`, without the cancellation."""
        return moved - (jnp.clip(moved, self.low, self.high) - jnp.clip(0, self.low, self.high))


class Guess(NamedTuple):
    """A row for each penalty."""

    r: jax.Array
    margins: _Margins
    coef: jax.Array
    residual: jax.Array  # of `coef`, and so r again at the optimum
    solved: jax.Array

    @staticmethod
    def of(problem: Rows, penalty: Penalty, r: jax.Array, margins: Any = None) -> "Guess":
        if margins is None:
            correlation = r @ problem.x
            margins = _Margins(-penalty.l1 - correlation, penalty.l1 - correlation)
        coef = margins.passed(0) / penalty.l2
        solved = optimal(problem, penalty, coef) & resolved(problem, penalty, coef)
        return Guess(r, margins, coef, problem.y - coef @ problem.x.T, solved)


def by_residuals(problem: Rows, penalty: Penalty, r: jax.Array, effort: Effort) -> Guess:
    """For one target, from a row of r for each penalty."""
    cast = single if effort.rough else lambda parts: parts
    columns, give = cast((problem.x.T, 1 / penalty.l2))
    identity = jnp.eye(len(problem.y), dtype=columns.dtype)

    def run(carry: Any) -> Any:
        runs, steps, preconditioner, guess = carry

        def afresh() -> jax.Array:
            root = jnp.sqrt(jnp.mean(give * (guess.coef != 0), axis=0))
            return inverse(identity + row_products(transposed(columns) * root))

        preconditioner = lax.cond(steps == effort.steps, afresh, lambda: preconditioner)
        gap = guess.residual - guess.r
        size = jnp.sqrt(row_dots(gap, gap))
        unit = cast(jax.tree.map(lambda v: v / (size + (size == 0)), (gap, guess.margins)))
        steps, change, moved = _descend(effort, columns, give, preconditioner, *unit)
        # A small l2 would magnify the rounding in a new x'r, so carry exact margins on.
        margins = None if effort.rough else _Margins(*(v - size * moved for v in guess.margins))
        guess = Guess.of(problem, penalty, guess.r + size * change, margins)
        return runs + 1, steps, preconditioner, guess

    first = 0, effort.steps, identity, Guess.of(problem, penalty, r)
    return lax.while_loop(lambda c: (c[0] < effort.runs) & ~c[-1].solved.all(), run, first)[-1]


def _descend(
    effort: Effort,
    columns: jax.Array,
    give: jax.Array,
    preconditioner: jax.Array,
    gap: jax.Array,
    margins: _Margins,
) -> Any:
    """The steps taken, and the changes in r and in x'r that close the `gap` to the residual."""

    def step(state: Any) -> Any:
        steps, change, moved, left, direction, scaled, size = state
        along = direction @ columns.T
        slope, plain = row_dots(left, direction), row_dots(direction, direction)

        def curvature(moved: jax.Array) -> jax.Array:
            return plain + row_dots(give * along * (margins.passed(moved) != 0), along)

        def trial(_: int, search: Any) -> Any:
            """Newton's step for the length, or halfway between one too short and one too long."""
            length, short, long = search
            there = moved + length * along
            gain = give * (margins.gained(there) - margins.gained(moved))
            fall = slope - length * plain - row_dots(gain, along)
            short, long = jnp.where(fall > 0, length, short), jnp.where(fall > 0, long, length)
            length += divide(fall, curvature(there))
            inside = (short <= length) & (length <= long)
            return jnp.where(inside, length, (short + long) / 2), short, long

        length, far = divide(slope, curvature(moved)), jnp.full_like(slope, jnp.inf)
        search = length, jnp.where(slope > 0, 0, -far), jnp.where(slope > 0, far, 0)
        length = lax.fori_loop(0, effort.trials, trial, search)[0]
        change, moved = change + length * direction, moved + length * along
        left = gap - change - (give * margins.gained(moved)) @ columns
        new = left @ preconditioner
        turn = jnp.maximum(divide(row_dots(left, new - scaled), size), 0)  # Polak and Ribière's
        return steps + 1, change, moved, left, new + turn * direction, new, row_dots(left, new)

    scaled = gap @ preconditioner
    size = row_dots(gap, scaled)
    first = 0, jnp.zeros_like(gap), jnp.zeros_like(give), gap, scaled, scaled, size
    return lax.while_loop(
        lambda state: (state[0] < effort.steps) & (state[-1] > _SHARE**2 * size).any(), step, first
    )[:3]
