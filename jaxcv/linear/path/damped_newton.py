"""Sure proximal Newton steps on a likelihood, one penalty at a time.

Each step minimizes the penalty plus a quadratic model of the loss, by the active-set method. A
careful step takes the exact Hessian, and is halved until the objective does not rise. See Lee, Sun
and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".

Most steps are quick: they cost one gradient, from which the BFGS formula corrects the last Hessian.
On a link scale, a row's curvature changes by at most the factor exp(d) when its eta moves by d. So
the distance that eta has drifted shows that Hessian's error, and the error that a step leaves.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxcv.core import static
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, divide
from jaxcv.linear.likelihood import Likelihood
from jaxcv.linear.loss import Rescaled
from jaxcv.linear.path.active_set import Descent, descend
from jaxcv.linear.path.line_search import Point, damped, line_search, longest
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Gram
from jaxcv.linear.solver import Solution, Solver, Start

_MOST_STEPS = 70
_USUAL_STEPS, _MOST_QUICK_STEPS = 4, 10  # for one penalty
_UNKNOWNS_A_STEP = 4  # a Hessian costs as much as one quick step for so many unknowns
_MOST_DRIFT = 2  # of eta, on one Hessian
_MOST_PASSES = 6  # steps that meet the KKT conditions, within which a finite optimum stops moving


class _Hessian(NamedTuple):
    matrix: Float[Array, "p p"]
    unit: Float[Array, " p"]  # the scale in which it had a unit diagonal
    eta: Float[Array, "K n"]  # where it was taken
    lost: Array | int = 0  # steps beyond the usual number that have been taken on it

    def corrected(self, move: Array, change: Array, sure: Array) -> "_Hessian":
        """To agree with the gradient's `change` over a `move`, if that is `sure` to be no noise."""
        move, change = divide(move, self.unit), change * self.unit
        expected = self.matrix @ move
        seen, assumed = change @ move, expected @ move
        sure &= (seen > jnp.exp(-_MOST_DRIFT) * assumed) & (assumed > 0)
        up, down = lax.optimization_barrier(
            [jnp.where(sure, v * lax.rsqrt(a), 0) for v, a in ((change, seen), (expected, assumed))]
        )
        return self._replace(matrix=self.matrix + jnp.outer(up, up) - jnp.outer(down, down))


class _Iterate(NamedTuple):
    point: Point
    gradient: Float[Array, " p"]
    hessian: _Hessian
    blind: Array  # only the coefficients are known, so the next step stays where it is
    careful: Array | bool = False  # the next step
    verified: Array | bool = False
    passes: Array | int = 0  # careful steps in a row that have met the KKT conditions
    steps: Array | int = 0


class DampedNewton(Solver):
    """Each fit starts from the one before, with its gradient and Hessian."""

    descent: Descent = static(default=descend)

    def __call__(self, problem: Likelihood, penalty: Penalty, start: Start) -> Solution:
        return self.with_gradient(problem, penalty, start)[0]

    def with_gradient(self, problem: Likelihood, penalty: Penalty, start: Start) -> PyTree:
        origin = start.before(penalty)

        def solve_one(last: _Iterate, terms: tuple[Array, Array]) -> PyTree:
            own = penalty.replace(lam=terms[0], ratio=terms[1])
            # With no penalty, a start far out would hide a drift to infinity in the rounding.
            point = last.point._replace(coef=jnp.where(own.lam > 0, last.point.coef, origin))
            end = lax.while_loop(
                lambda it: ~it.verified & (it.steps < _MOST_STEPS) & (it.passes <= _MOST_PASSES),
                partial(_step, self.descent, problem, own),
                _Iterate(point, last.gradient, last.hessian, last.blind | (own.lam == 0)),
            )
            return end, (Solution(end.point.coef, jnp.asarray(end.verified)), end.gradient)

        zero, eta = jnp.zeros_like(origin), jnp.zeros_like(problem.y)
        none = _Hessian(jnp.outer(zero, zero), zero, eta + jnp.inf)
        first = _Iterate(Point(origin, eta), zero, none, blind=jnp.asarray(True))
        return lax.scan(solve_one, first, (penalty.lam, penalty.ratio))[1]


def unpenalized(problem: Likelihood, penalty: Penalty, start: Array) -> Solution:
    """One fit, under no more of the `penalty` than any bounds."""
    none = jnp.zeros_like(penalty.lam[:1])
    return DampedNewton()(problem, penalty.replace(lam=none, ratio=none), Start.of(start.ravel()))


def _step(descent: Descent, problem: Likelihood, penalty: Penalty, last: _Iterate) -> _Iterate:
    wary = (penalty.lam == 0) | isinstance(problem.loss, Rescaled)  # there, drift bounds nothing
    start, careful = last.point, (wary | last.careful) & ~last.blind
    hessian = if_needed(careful, lambda _: _hessian(problem, penalty, last), last.hessian)
    goal = _minimum(descent, hessian, penalty, start.coef, last.gradient)
    goal = jnp.where(last.blind, start.coef, goal)
    search = partial(line_search, problem, penalty, start)
    end = if_needed(careful, search, Point(goal, problem.eta(goal)))

    seen, tolerance = problem.inspect(end.coef, penalty, eta=end.eta), accuracy(goal)
    length, drift = (longest(end.eta - eta, problem.w) for eta in (start.eta, hessian.eta))
    stepped = careful | (~last.blind & (length <= _MOST_DRIFT))  # or a quick step is undone
    meets = stepped & (seen.kkt_ratio <= 1)
    moves = end.coef - start.coef, seen.gradient - last.gradient
    hessian = hessian.corrected(*moves, sure=stepped & (length > tolerance))
    lost = hessian.lost + (last.steps >= _USUAL_STEPS)
    stale = ~(stepped & (drift <= _MOST_DRIFT)) | (lost > len(goal) // _UNKNOWNS_A_STEP)
    kept = partial(jnp.where, stepped | last.blind)
    return _Iterate(
        jax.tree.map(kept, end, start),
        jax.tree.map(kept, seen.gradient, last.gradient),
        hessian._replace(lost=lost),
        blind=jnp.asarray(False),
        careful=stale | (last.steps >= _MOST_QUICK_STEPS),
        # A longer last step leaves too large an error, or is a drift to infinity.
        verified=meets & (length * jnp.expm1(drift) <= jnp.where(careful, 1, 10) * tolerance),
        passes=jnp.where(meets & careful, last.passes + 1, 0),
        steps=last.steps + 1,
    )


def _hessian(problem: Likelihood, penalty: Penalty, last: _Iterate) -> _Hessian:
    coef, eta = last.point
    problem = problem.replace(
        loss=damped(problem.loss, penalty.violation(last.gradient, coef).max())
    )
    return _Hessian(*problem.hessian(coef, free=penalty.lam * penalty.w1 == 0), eta)


def _minimum(
    descent: Descent, hessian: _Hessian, penalty: Penalty, coef: Array, gradient: Array
) -> Array:
    """Of the penalty plus the quadratic model about `coef`."""
    matrix, unit, zero = hessian.matrix, hessian.unit, jnp.zeros_like(penalty.lam)
    origin = divide(coef, unit)
    model = Gram(matrix, matrix @ origin - gradient * unit, yy=zero, noise=zero)
    # One step is always taken, because in float32 the inner tolerance is the looser one.
    return unit * descent(model, model, penalty.scaled(unit), origin, 1)
