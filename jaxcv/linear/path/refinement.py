"""Penalized least squares at a block of penalties, by iterative refinement.

Each round takes the gradient in full precision, and then a rough solve in float32 from there, by a
method of `proximal`. So each gains a few digits, as in Wilkinson's refinement of a linear solve.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxcv.core import static
from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import unit_diagonal
from jaxcv.linear.path.optimality import converged, resolved, well_conditioned
from jaxcv.linear.path.proximal import Proximal
from jaxcv.linear.penalty import Coefficients, Penalty
from jaxcv.linear.problems import Formed, Gram
from jaxcv.linear.solver import Solution, Solver, Start, extrapolated

_SHARE = 3e-3  # how closely each rough solve converges; see `Proximal.improve`
_MOST_ROUNDS = 16  # three are usual; beyond that many, exact solves are quicker
_SLOW = 64  # steps in a solve, after which it pays to set the method up for the columns now in use


class _Round(NamedTuple):
    """One rough solve, from `start` to `end`."""

    method: Proximal
    start: Coefficients
    passes: Bool[Array, " L"]  # whether the start met the KKT conditions
    done: Bool[Array, " L"]
    end: Coefficients
    steps: Array | int = _SLOW
    number: Array | int = 0


class Refinement(Solver):
    """Its warm start must have as many fits as there are penalties."""

    inner: type[Proximal] = static()

    def __call__(self, problem: Formed, penalty: Penalty, start: Start) -> Solution:
        size = jnp.sqrt(problem.yy) + (problem.yy == 0)  # so that y's units cannot overflow float32
        hessian, unit = unit_diagonal(single(problem).gram().xx)
        unit = unit.astype(size.dtype)
        own = penalty.replace(w1=penalty.w1 / size / size, w2=penalty.w2 / size / size)
        own = own.scaled(unit * size)

        def set_up(coef: Coefficients) -> Proximal:
            return self.inner.of(hessian, own.at(len(coef) // 2), single(coef))

        def solve(last: _Round) -> _Round:
            passes, origin = converged(problem, penalty, last.end), divide(last.end, unit * size)
            # In float32 the allowance for rounding is wide, so go one solve further into it.
            done = passes & (last.passes | (size.dtype == jnp.float64))
            stale = (last.steps >= _SLOW) & ~done.all()
            method = lax.cond(stale, set_up, lambda _: last.method, origin)
            gradient = problem.gradient(last.end) * unit / size
            new, steps = method.improve(gradient, own, origin, _SHARE, done)
            new = jnp.where(done[:, None], last.end, new * unit * size)
            return _Round(method, last.end, passes, done, new, steps, last.number + 1)

        guess = penalty.project(extrapolated(start.lam, start.coef, penalty.lam))
        crossed = (guess * start.coef[-1] <= 0) & (start.lam != penalty.lam)[:, None]
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(set_up, guess))
        none = jnp.zeros(len(guess), bool)
        first = _Round(blank, guess, none, none, jnp.where(crossed, 0, guess))
        end = lax.while_loop(lambda r: (r.number < _MOST_ROUNDS) & ~r.done.all(), solve, first)
        # With no penalty, it takes an exact method to tell whether the optimum is unique.
        verified = end.done & (penalty.lam > 0) & resolved(problem, penalty, end.start)
        if isinstance(problem, Gram):  # a small gradient says little about a flat direction
            verified &= well_conditioned(problem, penalty)
        return Solution(end.start, verified)
