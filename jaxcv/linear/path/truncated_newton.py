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
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.core import static
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, epsilon, single
from jaxcv.linear.families import SquaredLoss
from jaxcv.linear.loss import Rescaled
from jaxcv.linear.matrix_free import OnProducts, Operator, as_columns, as_rows, in_whole_vectors
from jaxcv.linear.path.line_search import Point, damped, line_search, longest
from jaxcv.linear.path.projected import minimum
from jaxcv.linear.path.quadratic import Columns, Quadratic
from jaxcv.linear.penalty import Coefficients, Penalty, sides
from jaxcv.linear.solver import Solution, Solver, Start, from_blocks, in_blocks

_MOST_STEPS = 60
_MOST_PASSES = 24  # steps that meet the KKT conditions; with no penalty, each counts three times
_SHARES = 0.02, 0.1  # of the gradient, that a step may leave: near the optimum, and far from it
_LAST_SHARES = 0.003, 0.2  # the range of that share in a step that is meant to be the last
_MARGIN = 0.6  # of the error allowed, at which such a step aims
_SAFE = 0.5  # a step that moves eta no further than this, on a link scale, needs no line search
_LEFT = 1.4e-6  # the most error in eta that a fit may be expected to have
_MOST_DRIFT = 1  # of eta, under one diagonal
_FARTHEST = 8  # a path is followed for at most so many times its last step
_WEAK = 1e-6  # of a column's own curvature
_HELD, _ROUNDINGS = 5, 8  # the error allowed along a flat direction, over `accuracy`; and in all


class _Iterate(NamedTuple):
    point: Point
    gradient: Coefficients
    diagonal: Columns  # of a recent Hessian
    drift: Array  # of eta, since that was taken
    share: Float[Array, " m"]  # of the gradient, that the next step may leave
    verified: Bool[Array, " m"]
    passes: Array  # for each fit, the steps that have met the KKT conditions
    steps: Array | int = 0

    @property
    def unfinished(self) -> Bool[Array, " m"]:
        return ~self.verified & (self.passes <= _MOST_PASSES)


class TruncatedNewton(Solver):
    """It goes down the penalties, at most `width` at a time."""

    width: int = static()
    smooth: bool = static()  # whether the penalty has no kinks or bounds

    def __call__(self, problem: OnProducts, penalty: Penalty, start: Start) -> Solution:
        blocks, x = in_blocks(len(penalty.lam), self.width), problem.x.single()
        m, count = blocks.shape[1], len(start.lam)

        def solve_block(known: Start, index: Array) -> tuple[Start, Solution]:
            coef, verified = self._solved(problem, x, penalty.at(index), known)
            new = Start(penalty.lam[index[:m]], coef[:m])
            recent = jax.tree.map(lambda old, own: jnp.concatenate([old[m:], own]), known, new)
            return recent, Solution(new.coef, verified[:m])

        rows = np.arange(count - max(count, m, 2), count).clip(0)  # the first may repeat
        known = Start(start.lam[rows], start.coef[rows])
        fits = lax.scan(solve_block, known, blocks[:, in_whole_vectors(m)])[1]
        return from_blocks(fits, len(penalty.lam))

    def _solved(self, problem: OnProducts, x: Operator, penalty: Penalty, known: Start) -> Solution:
        start, none = _predicted(problem, penalty, known), jnp.zeros(len(penalty.lam), bool)
        gradient = problem.inspect(start.coef, penalty, eta=start.eta).gradient
        blank = single(as_columns(jnp.zeros_like(gradient), problem.outputs))
        drift, share = jnp.asarray(jnp.inf, gradient.dtype), jnp.full_like(penalty.lam, _SHARES[1])
        end = lax.while_loop(
            lambda last: last.unfinished.any() & (last.steps < _MOST_STEPS),
            partial(self._step, problem, x, penalty),
            _Iterate(start, gradient, blank, drift, share, none, none.astype(jnp.int32)),
        )
        return Solution(end.point.coef, end.verified)

    def _step(self, problem: OnProducts, x: Operator, penalty: Penalty, last: _Iterate) -> _Iterate:
        model = _quadratic(problem, x, penalty, last.point, last.gradient)
        # Drift bounds the change in curvature on a link scale alone.
        wary = isinstance(problem.loss, Rescaled) and not _is_quadratic(problem)
        stale = wary | ~(last.drift <= _MOST_DRIFT)
        last = last._replace(diagonal=lax.cond(stale, model.diagonal, lambda: last.diagonal))
        goal = self._goal(problem, model, penalty, last)

        end = Point(goal, problem.eta(goal))
        length = jax.vmap(longest, (0, None))(end.eta - last.point.eta, problem.w)
        if not _is_quadratic(problem):
            far = wary | ~(length <= _SAFE).all()
            end = if_needed(far, partial(_searched, problem, penalty, last.point), end)
        seen = problem.inspect(end.coef, penalty, eta=end.eta)
        excess = if_needed(
            ~is_weak(penalty).all(),
            lambda ratio: jnp.maximum(ratio, _flat_error(penalty, end.coef, seen.gradient)),
            seen.kkt_ratio,
        )
        meets = excess <= 1
        # A fit with no finite optimum keeps moving.
        left = length * jnp.maximum(last.share, length) / max(_LEFT, 0.7 * accuracy(goal))
        return _Iterate(
            end,
            seen.gradient,
            last.diagonal,
            drift=jnp.where(stale, 0, last.drift) + length.max(),
            share=_next_share(jnp.maximum(excess, left), length),
            verified=jnp.where(last.unfinished, meets & (left <= 1), last.verified),
            passes=last.passes + meets * jnp.where(penalty.lam > 0, 1, 3).astype(jnp.int32),
            steps=last.steps + 1,
        )

    def _goal(
        self, problem: OnProducts, model: Quadratic, penalty: Penalty, last: _Iterate
    ) -> Coefficients:
        """Where the `model` and the penalty are roughly least, on each coefficient's piece."""
        coef, K = last.point.coef, problem.outputs
        sign = sides(coef, last.gradient)
        slope = (last.gradient + penalty.l2 * coef + penalty.l1 * sign) * last.unfinished[:, None]
        box = None if self.smooth else tuple(end - coef for end in penalty.piece(sign))
        unshifted = None
        if K > 1:  # only a kink gives a column any reason to shift in all classes
            unshifted = ~as_columns(penalty.has_kinks(), K).any(axis=1, keepdims=True)
            unshifted &= problem.present.all()
        slope, box = as_columns(single((slope, box)), K)
        move = minimum(model, slope, box, single(last.share), last.diagonal, unshifted)
        goal = penalty.moved(coef, as_rows(move))
        if unshifted is None:
            return goal
        each = as_columns(goal, K)  # whose mean float32 has kept only roughly
        return as_rows(each - unshifted * each.mean(axis=1, keepdims=True))


def _predicted(problem: OnProducts, penalty: Penalty, known: Start) -> Point:
    """From the nearest `known` fit, along the line of the last two, as far as that helps.

    The line is in the logarithm of the penalty, which is how separating coefficients grow.
    """
    coef = penalty.project(known.coef[jnp.abs(known.lam - penalty.lam[:, None]).argmin(axis=1)])
    way = jnp.log(penalty.lam / known.lam[-1]) / jnp.log(known.lam[-1] / known.lam[-2])
    way = jnp.where(jnp.isfinite(way), way.clip(0, _FARTHEST), 0)[:, None]
    guess = jnp.clip(coef + way * (known.coef[-1] - known.coef[-2]), *penalty.piece(coef))
    guess = jnp.where(penalty.off_kinks(coef), guess, coef)
    return _searched(problem, penalty, *(Point(own, problem.eta(own)) for own in (coef, guess)))


def _next_share(excess: Float[Array, " m"], length: Float[Array, " m"]) -> Float[Array, " m"]:
    """Just enough to finish a fit whose error is `excess` times too large, if one step can."""
    enough, usual = _MARGIN / excess, (_SHARES[1] * length).clip(*_SHARES)
    return jnp.where(enough >= _LAST_SHARES[0], enough.clip(*_LAST_SHARES), usual)


def _flat_error(penalty: Penalty, coef: Coefficients, gradient: Coefficients) -> Float[Array, " m"]:
    """Among dependent columns only the L2 term holds a fit. This is at most 1 if it does so."""
    size = jnp.abs(coef * (penalty.w1 > 0)).max(axis=1, keepdims=True)
    allowed = _HELD * accuracy(coef) * penalty.l2 * size + _ROUNDINGS * epsilon(coef) * (1 + size)
    return jnp.where(is_weak(penalty), 0, penalty.violation(gradient, coef) / allowed).max(axis=1)


def is_weak(penalty: Penalty) -> Bool[Array, "m P"]:
    """Which coefficients have an L2 term that these steps are too rough to heed."""
    return penalty.l2 < _WEAK


def _quadratic(
    problem: OnProducts, x: Operator, penalty: Penalty, at: Point, gradient: Coefficients
) -> Quadratic:
    """The Hessian at these fits, in float32 like `x`."""
    (coef, eta), loss = at, problem.loss
    if problem.outputs > 1:
        weights, shares = (loss.mean(eta) * problem.w).T, loss.mean(eta).T
    else:
        if not _is_quadratic(problem):
            loss = damped(loss, penalty.violation(gradient, coef).max(axis=1)[:, None, None])
        weights, shares = (loss.curvature(eta, problem.y) * problem.w).T, None
    l2 = as_columns(single(penalty.l2), problem.outputs)
    return Quadratic(x, single(weights), single(shares), l2, _coupled(problem, eta))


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
