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

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import row_dots, row_products, transposed
from jaxcv.linalg.sweeps import inverse
from jaxcv.solvers.optimality import converged, resolved
from jaxcv.solvers.paths import Fits, extrapolated
from jaxcv.solvers.problem import Penalty, Rows, Solution

_SHARE = 1e-4  # of the gap, which one run leaves; float32 resolves little more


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


class _Guess(NamedTuple):
    """A row for each penalty."""

    r: jax.Array
    margins: _Margins
    coef: jax.Array
    residual: jax.Array  # of `coef`, and so r again at the optimum
    solved: jax.Array

    @staticmethod
    def of(problem: Rows, penalty: Penalty, r: jax.Array, margins: Any = None) -> "_Guess":
        if margins is None:
            correlation = r @ problem.x
            margins = _Margins(-penalty.l1 - correlation, penalty.l1 - correlation)
        coef = margins.passed(0) / penalty.l2
        residual = problem.y - coef @ problem.x.T
        solved = converged(residual @ problem.x, problem, penalty, coef)
        return _Guess(r, margins, coef, residual, solved & resolved(problem, penalty, coef))


class ByResiduals(Struct):
    rough: bool = static()  # whether to take the steps in float32
    steps: int = static()  # in a run; one that takes them all needs a new Hessian
    runs: int = static()
    trials: int = static()  # that improve a step's length

    def __call__(self, problem: Rows, penalty: Penalty, near: Fits) -> Solution:
        cast = single if self.rough else lambda parts: parts
        columns, give = cast((problem.x.T, 1 / penalty.l2))
        identity = jnp.eye(len(problem.y), dtype=columns.dtype)

        def run(carry: Any) -> Any:
            runs, steps, preconditioner, guess = carry

            def afresh() -> jax.Array:
                root = jnp.sqrt(jnp.mean(give * (guess.coef != 0), axis=0))
                return inverse(identity + row_products(transposed(columns) * root))

            preconditioner = lax.cond(steps == self.steps, afresh, lambda: preconditioner)
            gap = guess.residual - guess.r
            size = jnp.sqrt(row_dots(gap, gap))
            unit = cast(jax.tree.map(lambda v: v / (size + (size == 0)), (gap, guess.margins)))
            steps, change, moved = _descend(self, columns, give, preconditioner, *unit)
            # A small l2 would magnify the rounding in a new x'r, so carry exact margins on.
            margins = None if self.rough else _Margins(*(v - size * moved for v in guess.margins))
            guess = _Guess.of(problem, penalty, guess.r + size * change, margins)
            return runs + 1, steps, preconditioner, guess

        over_lam = (problem.y - near.coef @ problem.x.T) / near.lam[:, None]  # which changes slowly
        r = extrapolated(jnp.log(near.lam), over_lam, jnp.log(penalty.lam)) * penalty.lam[:, None]
        first = 0, self.steps, identity, _Guess.of(problem, penalty, r)
        end = lax.while_loop(lambda c: (c[0] < self.runs) & ~c[-1].solved.all(), run, first)[-1]
        return end.coef, end.solved


QUICK, SURE = ByResiduals(True, 40, 12, 0), ByResiduals(False, 4, 50, 7)


def _descend(
    effort: ByResiduals,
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
