"""Penalized least squares through its residual r, which has n entries however wide the fit is.

At the optimum, b = shrink(x'r) and r = y − x b, where `shrink` is the penalty's proximal map with
no step size. That is the minimum of a piecewise quadratic in r, the dual problem, whose Hessian is
I + x diag(moving / l2) x'. Nonlinear conjugate gradients (Polak and Ribière 1969) find it for a
block of penalties at once, with one such Hessian as their preconditioner. They work in
float32, slow down as the L2 term falls, and cannot solve a lasso.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import row_dots, row_products, transposed
from jaxcv.linalg.sweeps import inverse
from jaxcv.linear.path.optimality import converged, resolved
from jaxcv.linear.penalty import Coefficients, Penalty, Shrinkage
from jaxcv.linear.problems import Rows
from jaxcv.linear.solver import Solution, Solver, Start, extrapolated

_SHARE = 1e-4  # of the gap to the residual, which one run leaves; float32 resolves little more
_MOST_STEPS, _MOST_RUNS = 40, 12  # a run that takes all its steps needs a new Hessian


class _Guess(NamedTuple):
    """A row for each penalty."""

    r: Float[Array, "L n"]
    shrink: Shrinkage  # from a change in x'r to the coefficients
    coef: Coefficients
    residual: Float[Array, "L n"]  # of `coef`, and so r again at the optimum
    solved: Bool[Array, " L"]

    @staticmethod
    def of(problem: Rows, penalty: Penalty, r: Array) -> "_Guess":
        zeros = jnp.zeros_like(penalty.l1)
        shrink = penalty.proximal(-r @ problem.x, zeros, 0)
        coef = shrink(zeros) + 0  # which makes −0 into 0
        solved = converged(problem, penalty, coef) & resolved(problem, penalty, coef)
        return _Guess(r, shrink, coef, problem.y - coef @ problem.x.T, solved)


class ConjugateGradients(Solver):
    """It takes runs of steps, each from an exact residual."""

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * (n + p) + 10 * L * p

    def __call__(self, problem: Rows, penalty: Penalty, start: Start) -> Solution:
        columns = single(problem.x.T)
        identity = jnp.eye(len(problem.y), dtype=columns.dtype)

        def run(carry: PyTree) -> PyTree:
            runs, steps, preconditioner, guess = carry

            def afresh() -> Array:
                root = jnp.sqrt(single(guess.shrink.slope_at(0)).mean(axis=0))
                return inverse(identity + row_products(transposed(columns) * root))

            preconditioner = lax.cond(steps == _MOST_STEPS, afresh, lambda: preconditioner)
            gap = guess.residual - guess.r
            size = jnp.sqrt(row_dots(gap, gap))
            unit = size + (size == 0)  # the steps work on changes, in units of the gap
            changes = guess.shrink.measured(lambda coef: (coef - guess.coef) / unit)
            gap, changes = single((gap / unit, changes))
            steps, change = _descend(columns, preconditioner, gap, changes)
            guess = _Guess.of(problem, penalty, guess.r + size * change)
            return runs + 1, steps, preconditioner, guess

        over_lam = (problem.y - start.coef @ problem.x.T) / start.lam[:, None]  # it changes slowly
        r = extrapolated(jnp.log(start.lam), over_lam, jnp.log(penalty.lam)) * penalty.lam[:, None]
        first = 0, _MOST_STEPS, identity, _Guess.of(problem, penalty, r)
        end = lax.while_loop(lambda c: (c[0] < _MOST_RUNS) & ~c[-1].solved.all(), run, first)[-1]
        return Solution(end.coef, end.solved)


def _descend(columns: Array, preconditioner: Array, gap: Array, shrink: Shrinkage) -> PyTree:
    """The steps taken, and the change in r that closes the `gap` to the residual."""

    def step(state: PyTree) -> PyTree:
        steps, change, moved, left, direction, scaled, size = state
        along = direction @ columns.T
        curvature = row_dots(direction, direction) + row_dots(along * shrink.slope_at(moved), along)
        length = divide(row_dots(left, direction), curvature)
        change, moved = change + length * direction, moved + length * along
        left = gap - change - shrink(moved) @ columns
        new = left @ preconditioner
        turn = jnp.maximum(divide(row_dots(left, new - scaled), size), 0)
        return steps + 1, change, moved, left, new + turn * direction, new, row_dots(left, new)

    def unfinished(state: PyTree) -> Array:
        return (state[0] < _MOST_STEPS) & (state[-1] > _SHARE**2 * size).any()

    scaled = gap @ preconditioner
    size = row_dots(gap, scaled)
    first = 0, jnp.zeros_like(gap), jnp.zeros_like(shrink.slope), gap, scaled, scaled, size
    return lax.while_loop(unfinished, step, first)[:2]
