"""Newton steps that form no Hessian, for sparse X and for many coefficients.

On one side of each kink the objective is smooth. So a step keeps each coefficient's sign, or gives
a zero the side that it would enter on, and roughly minimizes a quadratic model on that box. See Lin
and Moré (1999), "Newton's method for large bound-constrained optimization problems". The fits of a
block of penalties take their steps together, as the columns of one product.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, epsilon, single
from jaxcv.linear.families import SquaredLoss
from jaxcv.linear.loss import Rescaled
from jaxcv.linear.matrix_free import OnProducts, Operator, as_columns, as_rows, in_whole_vectors
from jaxcv.linear.path.line_search import Point, damped, line_search, longest
from jaxcv.linear.path.projected import Quadratic, minimum
from jaxcv.linear.penalty import Coefficients, Penalty, sides
from jaxcv.linear.solver import Solution, Solver, Start

_MOST_STEPS = 60
_MOST_PASSES = 24  # steps that meet the KKT conditions; with no penalty, each counts three times
_SHARE = 0.07  # of the gradient, that a step may leave
_SAFE = 0.5  # a step that moves eta no further than this, on a link scale, needs no line search
_LAST_STEP = 2e-5  # the most that it may move eta; a fit with no finite optimum keeps moving
_WEAK = 1e-6  # of a column's own curvature
_HELD, _ROUNDINGS = 300, 8  # the error allowed along a flat direction, over `accuracy`; and in all


class _Iterate(NamedTuple):
    point: Point
    gradient: Coefficients
    verified: Bool[Array, " m"]
    passes: Array  # for each fit, the steps that have met the KKT conditions
    steps: Array | int = 0

    @property
    def unfinished(self) -> Bool[Array, " m"]:
        return ~self.verified & (self.passes <= _MOST_PASSES)


class TruncatedNewton(Solver):
    """Each fit starts from the nearest that is known."""

    def __call__(self, problem: OnProducts, penalty: Penalty, start: Start) -> Solution:
        m, penalty = len(penalty.lam), penalty.at(in_whole_vectors(len(penalty.lam)))
        nearest = jnp.abs(start.lam - penalty.lam[:, None]).argmin(axis=1)
        coef, none = penalty.project(start.coef[nearest]), jnp.zeros(len(nearest), bool)
        eta = problem.eta(coef)
        gradient = problem.inspect(coef, penalty, eta=eta).gradient
        end = lax.while_loop(
            lambda last: last.unfinished.any() & (last.steps < _MOST_STEPS),
            partial(_step, problem, problem.x.single(), penalty),
            _Iterate(Point(coef, eta), gradient, none, none.astype(jnp.int32)),
        )
        return Solution(end.point.coef[:m], end.verified[:m])


def _step(problem: OnProducts, x: Operator, penalty: Penalty, last: _Iterate) -> _Iterate:
    (coef, eta), K = last.point, problem.outputs
    sign = sides(coef, last.gradient)
    slope = (last.gradient + penalty.l2 * coef + penalty.l1 * sign) * last.unfinished[:, None]
    box = tuple(end - coef for end in penalty.piece(sign))
    slope, box, l2 = as_columns(single((slope, box, penalty.l2)), K)
    unshifted = None
    if K > 1:  # only a kink gives a column any reason to shift in all classes
        unshifted = ~as_columns(penalty.has_kinks(), K).any(axis=1, keepdims=True)
        unshifted &= problem.present.all()
    weights, shares = single(_curvature(problem, penalty, last))
    model = Quadratic(x, weights, shares, l2, _coupled(problem, eta))
    goal = penalty.moved(coef, as_rows(minimum(model, slope, box, _SHARE, unshifted)))
    if unshifted is not None:  # which float32 has kept only roughly
        each = as_columns(goal, K)
        goal = as_rows(each - unshifted * each.mean(axis=1, keepdims=True))

    end = Point(goal, problem.eta(goal))
    length = jax.vmap(longest, (0, None))(end.eta - eta, problem.w)
    if not _is_quadratic(problem):
        far = isinstance(problem.loss, Rescaled) | ~(length <= _SAFE).all()
        end = if_needed(far, partial(_searched, problem, penalty, last.point), end)
    seen = problem.inspect(end.coef, penalty, eta=end.eta)
    meets, settled = seen.kkt_ratio <= 1, length <= max(_LAST_STEP, 10 * accuracy(coef))
    meets &= _is_held(penalty, end.coef, seen.gradient)
    passes = last.passes + meets * jnp.where(penalty.lam > 0, 1, 3).astype(jnp.int32)
    verified = jnp.where(last.unfinished, meets & settled, last.verified)
    return _Iterate(end, seen.gradient, verified, passes, last.steps + 1)


def _is_held(penalty: Penalty, coef: Coefficients, gradient: Coefficients) -> Bool[Array, " m"]:
    """Among dependent columns only the L2 term holds a fit, so measure the error against that."""
    size = jnp.abs(coef * (penalty.w1 > 0)).max(axis=1, keepdims=True)
    allowed = _HELD * accuracy(coef) * penalty.l2 * size + _ROUNDINGS * epsilon(coef) * (1 + size)
    return (is_weak(penalty) | (penalty.violation(gradient, coef) <= allowed)).all(axis=1)


def is_weak(penalty: Penalty) -> Bool[Array, "m P"]:
    """Which coefficients have an L2 term that these steps are too rough to heed."""
    return penalty.l2 < _WEAK


def _curvature(
    problem: OnProducts, penalty: Penalty, last: _Iterate
) -> tuple[Float[Array, "n K m"], Float[Array, "n K m"] | None]:
    """As `Quadratic` takes it."""
    (coef, eta), loss = last.point, problem.loss
    if problem.outputs > 1:
        return (loss.mean(eta) * problem.w).T, loss.mean(eta).T
    if not _is_quadratic(problem):
        loss = damped(loss, penalty.violation(last.gradient, coef).max(axis=1)[:, None, None])
    return (loss.curvature(eta, problem.y) * problem.w).T, None


def _coupled(problem: OnProducts, eta: Array) -> Callable[[Array], Array] | None:
    if not problem.loss.couples_rows:
        return None
    loss, y, w = single((problem.loss, problem.y, problem.w))
    return jax.linearize(lambda at: (w * loss.gradient(at.T, y)).T, single(eta.T))[1]


def _searched(problem: OnProducts, penalty: Penalty, start: Point, goal: Point) -> Point:
    def of_fit(position: Array, start: Point, goal: Point) -> Point:
        return line_search(problem, penalty.at(position), start, goal)

    return jax.vmap(of_fit)(jnp.arange(len(penalty.lam)), start, goal)


def _is_quadratic(problem: OnProducts) -> bool:
    return isinstance(problem.loss, Rescaled) and isinstance(problem.loss.loss, SquaredLoss)
