"""The elastic net at a block of penalties: rough proximal solves, each from an exact gradient."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import unit_diagonal
from jaxcv.solvers.optimality import converged, resolved
from jaxcv.solvers.paths import Fits, extrapolated
from jaxcv.solvers.problem import Penalty, Problem, Solution
from jaxcv.solvers.proximal import Proximal

_SHARE = 3e-3  # see `Proximal.improve`
_MOST_SOLVES = 16  # three are usual; beyond that many, exact ones are quicker
_SLOW = 64  # steps in a solve, after which it pays to set the method up for the columns now in use


class _Solve(NamedTuple):
    method: Proximal
    start: jax.Array
    passes: jax.Array  # whether that met the conditions
    done: jax.Array
    end: jax.Array
    steps: Any = _SLOW
    number: Any = 0


class Refinement(Struct):
    inner: type[Proximal] = static()

    def __call__(self, problem: Problem, penalty: Penalty, near: Fits) -> Solution:
        size = jnp.sqrt(problem.yy) + (problem.yy == 0)  # so that y's units cannot overflow float32
        hessian, unit = unit_diagonal(single(problem).gram().xx)
        unit = unit.astype(size.dtype)
        own = penalty.replace(w1=penalty.w1 / size).scaled(unit)

        def set_up(coef: jax.Array) -> Proximal:
            return self.inner.of(hessian, own.at(len(coef) // 2), single(coef))

        def solve(last: _Solve) -> _Solve:
            pull, origin = problem.pull(last.end), divide(last.end, unit * size)
            passes = converged(pull, problem, penalty, last.end)
            # In float32 the allowance for rounding is wide, so go one solve further into it.
            done = passes & (last.passes | (size.dtype == jnp.float64))
            stale = (last.steps >= _SLOW) & ~done.all()
            method = lax.cond(stale, set_up, lambda _: last.method, origin)
            new, steps = method.improve(pull * unit / size, own, origin, _SHARE, done)
            return _Solve(method, last.end, passes, done, new * unit * size, steps, last.number + 1)

        guess = extrapolated(near.lam, near.coef, penalty.lam)
        crossed = (guess * near.coef[-1] <= 0) & (near.lam != penalty.lam)[:, None]
        blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(set_up, guess))
        none = jnp.zeros(len(guess), bool)
        first = _Solve(blank, guess, none, none, jnp.where(crossed, 0, guess))
        end = lax.while_loop(lambda s: (s.number < _MOST_SOLVES) & ~s.done.all(), solve, first)
        unique = penalty.lam > 0  # elsewhere, it takes an exact method to tell
        return end.start, end.done & unique & resolved(problem, penalty, end.start)
