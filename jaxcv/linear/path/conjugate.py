"""Penalized least squares through its residual r, which has n entries however wide the fit is.

At the optimum, b = shrink(x'r) and r = y − x b, where `shrink` is the penalty's proximal map with
no step size. That is the minimum of a piecewise quadratic in r, the dual problem, whose Hessian is
I + x diag(moving / l2) x'. Nonlinear conjugate gradients (Polak and Ribière 1969) find it for a
block of penalties at once, with one such Hessian as their preconditioner. They slow down as the L2
term falls, and then need a new Hessian every few steps. A lasso is beyond them.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from jaxcv.core import static
from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import row_dots, row_products, transposed
from jaxcv.linalg.sweeps import inverse
from jaxcv.linear.path.optimality import converged, resolved
from jaxcv.linear.penalty import Coefficients, Penalty, Shrinkage
from jaxcv.linear.problems import Rows
from jaxcv.linear.solver import Solution, Solver, Start, extrapolated

_SHARE = 1e-4  # of the gap to the residual, which one run leaves; float32 resolves little more


class _Guess(NamedTuple):
    """A row for each penalty."""

    r: Float[Array, "L n"]
    shrink: Shrinkage  # from a change in x'r to the coefficients
    coef: Coefficients
    residual: Float[Array, "L n"]  # of `coef`, and so r again at the optimum
    solved: Bool[Array, " L"]

    @staticmethod
    def of(problem: Rows, penalty: Penalty, r: Array, shrink: Shrinkage | None = None) -> "_Guess":
        zeros = jnp.zeros_like(penalty.l1)
        shrink = shrink or penalty.proximal(-r @ problem.x, zeros, 0)
        coef = shrink(zeros) + 0  # which makes −0 into 0
        solved = converged(problem, penalty, coef) & resolved(problem, penalty, coef)
        return _Guess(r, shrink, coef, problem.y - coef @ problem.x.T, solved)


class ConjugateGradients(Solver):
    """It takes runs of steps, each from an exact residual."""

    rough: bool = static()  # whether to take the steps in float32
    steps: int = static()  # in a run; one that takes them all needs a new Hessian
    runs: int = static()
    trials: int = static()  # in the line search of each step

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * (n + p) + 10 * L * p

    def __call__(self, problem: Rows, penalty: Penalty, start: Start) -> Solution:
        cast: Callable[[PyTree], PyTree] = single if self.rough else lambda parts: parts
        columns = cast(problem.x.T)
        identity = jnp.eye(len(problem.y), dtype=columns.dtype)

        def run(carry: PyTree) -> PyTree:
            runs, steps, preconditioner, guess = carry

            def afresh() -> Array:
                root = jnp.sqrt(cast(guess.shrink.slope_at(0)).mean(axis=0))
                return inverse(identity + row_products(transposed(columns) * root))

            preconditioner = lax.cond(steps == self.steps, afresh, lambda: preconditioner)
            gap = guess.residual - guess.r
            size = jnp.sqrt(row_dots(gap, gap))
            unit = size + (size == 0)  # the steps work on changes, in units of the gap
            changes = guess.shrink.measured(lambda coef: (coef - guess.coef) / unit)
            gap, changes = cast((gap / unit, changes))
            steps, change, moved = self._descend(columns, preconditioner, gap, changes)
            # A small l2 would magnify the rounding in a new x'r, so carry an exact one on.
            shrink = None if self.rough else guess.shrink.shifted(size * moved)
            guess = _Guess.of(problem, penalty, guess.r + size * change, shrink)
            return runs + 1, steps, preconditioner, guess

        over_lam = (problem.y - start.coef @ problem.x.T) / start.lam[:, None]  # it changes slowly
        r = extrapolated(jnp.log(start.lam), over_lam, jnp.log(penalty.lam)) * penalty.lam[:, None]
        first = 0, self.steps, identity, _Guess.of(problem, penalty, r)
        end = lax.while_loop(lambda c: (c[0] < self.runs) & ~c[-1].solved.all(), run, first)[-1]
        return Solution(end.coef, end.solved)

    def _descend(self, columns: Array, inverse: Array, gap: Array, shrink: Shrinkage) -> PyTree:
        """The steps taken, and the changes in r and in x'r that close the `gap` to the residual."""

        def step(state: PyTree) -> PyTree:
            steps, change, moved, left, direction, scaled, size = state
            along = direction @ columns.T
            slope, plain = row_dots(left, direction), row_dots(direction, direction)

            def curvature(moved: Array) -> Array:
                return plain + row_dots(along * shrink.slope_at(moved), along)

            def trial(_: int, search: PyTree) -> PyTree:
                """Newton's step for the length, or bisection if that leaves its bracket."""
                length, short, long = search
                there = moved + length * along
                fall = slope - length * plain - row_dots(shrink(there) - shrink(moved), along)
                short, long = jnp.where(fall > 0, length, short), jnp.where(fall > 0, long, length)
                length += divide(fall, curvature(there))
                inside = (short <= length) & (length <= long)
                unbounded = jnp.isinf(short + long)  # such a bracket has no middle
                return jnp.where(inside | unbounded, length, (short + long) / 2), short, long

            length, far = divide(slope, curvature(moved)), jnp.full_like(slope, jnp.inf)
            search = length, jnp.where(slope > 0, 0, -far), jnp.where(slope > 0, far, 0)
            length = lax.fori_loop(0, self.trials, trial, search)[0]
            change, moved = change + length * direction, moved + length * along
            left = gap - change - shrink(moved) @ columns
            new = left @ inverse
            turn = jnp.maximum(divide(row_dots(left, new - scaled), size), 0)
            return steps + 1, change, moved, left, new + turn * direction, new, row_dots(left, new)

        def unfinished(state: PyTree) -> Array:
            return (state[0] < self.steps) & (state[-1] > _SHARE**2 * size).any()

        scaled = gap @ inverse
        size = row_dots(gap, scaled)
        first = 0, jnp.zeros_like(gap), jnp.zeros_like(shrink.slope), gap, scaled, scaled, size
        return lax.while_loop(unfinished, step, first)[:3]
