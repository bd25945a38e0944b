"""Penalized least squares by an active-set method, which ends at the optimum at any correlation.

The penalty has a kink at 0, under an L1 term, and at each bound. While no coefficient crosses one,
the objective is quadratic, and one Cholesky solve finds its minimum. Move towards that until a
coefficient reaches a kink, and hold it there. At the minimum, release every coefficient that breaks
its KKT condition. No step raises the objective. See Osborne, Presnell and Turlach (2000), "A new
approach to variable selection in least squares problems".
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxcv.core import static
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, epsilon
from jaxcv.linalg.products import least_pivot, solution_on
from jaxcv.linear.path.optimality import kkt_ratio, optimal, resolved, rounding, well_conditioned
from jaxcv.linear.penalty import Penalty, Piece, sides
from jaxcv.linear.problems import Formed, Gram, Rows
from jaxcv.linear.solver import Solution, Solver, Start

_REFINEMENTS = 2  # steps from the rows' gradient, each of which gains three digits or more
_SPARE_STEPS = 50  # beyond a few for each column, which a cold start can need

Descent = Callable[[Formed, Gram, Any, Array, ArrayLike], Array]  # see `descend`


class ActiveSet(Solver):
    """Each fit starts from the one before. Given `Rows`, it refines fits past x'x's rounding."""

    quick: Solver | None = static(default=None)  # runs first, and its verified fits need no steps
    descent: Descent | None = static(default=None)  # in place of `descend`

    def __call__(self, problem: Formed, penalty: Penalty, start: Start) -> Solution:
        gram = problem.gram()
        along = partial(_along_path, self.descent or descend, problem, gram, penalty, start)
        quick = self.quick(gram, penalty, start) if self.quick else None
        coef, verified = if_needed(~quick.verified.all(), along, quick) if quick else along(None)
        return Solution(coef, verified & resolved(gram, penalty, coef))


def _along_path(
    descent: Descent,
    problem: Formed,
    gram: Gram,
    penalty: Penalty,
    start: Start,
    quick: Solution | None,
) -> Solution:
    def objective(own: Penalty, coef: Array) -> Array:
        return coef @ (gram.xx @ coef / 2 - gram.xy) + own.value(coef)

    def solve_one(coef: Array, at: Array) -> tuple[Array, Array]:
        own, extra = penalty.at(at), jnp.asarray(_REFINEMENTS if isinstance(problem, Rows) else 0)
        if quick is not None:
            guess = quick.coef[at]
            better = optimal(gram, own, guess) | (objective(own, guess) < objective(own, coef))
            coef, extra = jnp.where(better, guess, coef), jnp.where(quick.verified[at], 0, extra)
        coef = descent(problem, gram, own, coef, extra)
        return coef, coef

    coef = lax.scan(solve_one, start.before(penalty), jnp.arange(len(penalty.lam)))[1]
    # With no penalty, dependent columns leave many optima. And x'x hides a nearly flat direction.
    unique = (penalty.lam > 0) | (accuracy(coef) * least_pivot(gram.xx) > gram.noise)
    if isinstance(problem, Gram):
        unique &= well_conditioned(gram, penalty) | (quick is not None and quick.verified)
    return Solution(coef, optimal(problem, penalty, coef) & unique)


class _Iterate(NamedTuple):
    coef: Float[Array, " p"]
    sign: Float[Array, " p"]  # of each active coefficient, and 0 for one that is held at a kink
    gradient: Float[Array, " p"]
    unfinished: Array | bool
    steps: Array | int
    owed: Array | int  # steps that are still to be taken on this active set


def descend(problem: Formed, gram: Gram, penalty: Penalty, coef: Array, extra: ArrayLike) -> Array:
    """The optimum at one penalty, from `coef`. `extra` steps at least are on its last set."""
    # Dependent columns make the system singular. A slight damping turns that into a long step,
    # which ends where one of them reaches a kink.
    damping = 4 * len(coef) * epsilon(coef)

    def inspected(coef: Array, sign: Array, at_minimum: Any, steps: Any, owed: Any) -> _Iterate:
        slope = problem.gradient(coef)
        broken = ~(kkt_ratio(slope, coef, penalty, rounding(gram, coef)) <= 1)
        entering = at_minimum & broken & (sign == 0)
        sign = jnp.where(entering, sides(coef, slope), sign)  # one held at a bound keeps its side
        owed = jnp.where(entering.any(), extra, owed)
        hopeful = (steps < 4 * len(coef) + _SPARE_STEPS) & jnp.isfinite(coef).all()
        return _Iterate(coef, sign, slope, hopeful & (broken.any() | (owed > 0)), steps, owed)

    def step(last: _Iterate) -> _Iterate:
        active = last.sign != 0
        total = last.gradient + penalty.l2 * last.coef + penalty.l1 * last.sign
        move = solution_on(gram.xx, active, penalty.l2 + damping, -total)
        coef, stopped = up_to_a_kink(last.coef, move, penalty.piece(last.sign))
        owed = jnp.where(stopped.any(), extra, last.owed - 1)
        return inspected(coef, last.sign * ~stopped, ~stopped.any(), last.steps + 1, owed)

    coef = penalty.project(jnp.where(jnp.isfinite(coef).all(), coef, 0))
    # A smaller penalty makes every tied zero look due to enter, so first settle the others.
    initial = inspected(coef, jnp.sign(coef) * penalty.off_kinks(coef), False, 0, extra)
    return lax.while_loop(lambda last: last.unfinished, step, initial).coef


def up_to_a_kink(coef: Array, move: Array, piece: Piece, slack: ArrayLike = 0) -> tuple[Array, ...]:
    """Take as much of a `move` as stays within `slack` of a `piece`, and say what stops it."""
    edge = jnp.where(move > 0, piece[1], piece[0])
    crosses = jnp.sign(move) * (coef + move - edge) > slack
    share = jnp.where(crosses, jnp.maximum((edge - coef) / move, 0), 1)
    stopped = crosses & (share <= share.min())
    return jnp.where(stopped, edge, coef + share.min() * move), stopped
