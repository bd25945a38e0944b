"""Sure proximal Newton steps on a likelihood, one penalty at a time.

Each step minimizes the penalty plus a quadratic model of the loss, by the active-set method. A
careful step takes the exact Hessian, and is halved until the objective does not rise. See Lee, Sun
and Saunders (2014), "Proximal Newton-type methods for minimizing composite functions".

Most steps are quick: they cost one gradient, from which the BFGS formula corrects the last Hessian.
On a link scale, a row's curvature changes by at most the factor exp(d) when its eta moves by d. So
the distance that eta has drifted shows that Hessian's error, and the error that a step leaves.
Drift does not count in a row whose curvature is lost in the rounding of every column's penalty.

A path is mostly smooth. So a penalty's first step takes its model about the coefficients and the
gradient that the last few fits extrapolate to. The last step is tiny, and needs no new gradient.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxcv.core import static
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import row_dots
from jaxcv.linear.likelihood import Likelihood
from jaxcv.linear.loss import Rescaled
from jaxcv.linear.path.active_set import Descent, descend
from jaxcv.linear.path.line_search import Point, damped, line_search, longest
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Gram
from jaxcv.linear.solver import Solution, Solver, Start

_MOST_STEPS = 70
_USUAL_STEPS, _MOST_QUICK_STEPS = 4, 10  # for one penalty
_UNKNOWNS_A_STEP = 4  # a Hessian costs as much as one gradient for so many unknowns
CHOLESKY_ROWS = 10  # a step's solve costs as much as a gradient on unknowns² / this many rows
_LONGEST_STEP, _MOST_DRIFT = 2, 4  # of eta: in a quick step, and on one Hessian
_RECENT = 5  # fits from which the next is extrapolated
_MOST_WEIGHT = 40  # the largest sum of their absolute weights, which magnifies their errors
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
        sure &= (seen > jnp.exp(-_LONGEST_STEP) * assumed) & (assumed > 0)
        up, down = lax.optimization_barrier(
            [jnp.where(sure, v * lax.rsqrt(a), 0) for v, a in ((change, seen), (expected, assumed))]
        )
        return self._replace(matrix=self.matrix + jnp.outer(up, up) - jnp.outer(down, down))


class _Slope(NamedTuple):
    """Coefficients, and the loss's gradient there, as measured or as a model expects it."""

    coef: Float[Array, " p"]
    gradient: Float[Array, " p"]


class _Iterate(NamedTuple):
    point: Point
    gradient: Float[Array, " p"]
    hessian: _Hessian
    blind: Array  # only the coefficients are known, so the next step stays where it is
    guess: _Slope  # the best so far at the fit; the next quadratic model is taken about it
    careful: Array | bool = False  # the next step
    verified: Array | bool = False
    enough: Array | float = -1.0  # a next step that moves eta no further is the last; -1 for none
    passes: Array | int = 0  # careful steps in a row that have met the KKT conditions
    steps: Array | int = 0


class DampedNewton(Solver):
    """Each fit starts from the one before, with its gradient and Hessian."""

    descent: Descent = static(default=descend)

    def __call__(self, problem: Likelihood, penalty: Penalty, start: Start) -> Solution:
        return self.with_gradient(problem, penalty, start)[0]

    def with_gradient(self, problem: Likelihood, penalty: Penalty, start: Start) -> PyTree:
        problem, shifts = problem.about_modes()
        origin, reach = shifts.coefficients(start.before(penalty)), problem.reach()

        def solve_one(carried: tuple[_Iterate, Array], terms: tuple[Array, ...]) -> PyTree:
            (last, recent), (lam, ratio, weights) = carried, terms
            own = penalty.replace(lam=lam, ratio=ratio)
            # With no penalty, a start far out would hide a drift to infinity in the rounding.
            point = last.point._replace(coef=jnp.where(own.lam > 0, last.point.coef, origin))
            guess = _Slope(*jnp.sum(weights[:, None, None] * recent, axis=0))
            end = lax.while_loop(
                lambda it: ~it.verified & (it.steps < _MOST_STEPS) & (it.passes <= _MOST_PASSES),
                partial(_step, self.descent, problem, reach, own),
                _Iterate(point, last.gradient, last.hessian, last.blind | (own.lam == 0), guess),
            )
            recent = jnp.concatenate([jnp.stack(end.guess)[None], recent[:-1]])
            fit = Solution(end.guess.coef, jnp.asarray(end.verified))
            return (end, recent), (fit, end.guess.gradient)

        zero, eta = jnp.zeros_like(origin), jnp.zeros_like(problem.y)
        none = _Hessian(jnp.outer(zero, zero), zero, eta)
        first = _Iterate(Point(origin, eta), zero, none, jnp.asarray(True), _Slope(zero, zero))
        recent = jnp.zeros((_RECENT, 2, len(zero)), zero.dtype)
        terms = penalty.lam, penalty.ratio, _extrapolation(penalty.lam, problem)
        fits, gradient = lax.scan(solve_one, (first, recent), terms)[1]
        return fits._replace(coef=shifts.coefficients(fits.coef, undo=True)), gradient


def unpenalized(problem: Likelihood, penalty: Penalty, start: Array) -> Solution:
    """One fit, under no more of the `penalty` than any bounds."""
    none = jnp.zeros_like(penalty.lam[:1])
    return DampedNewton()(problem, penalty.replace(lam=none, ratio=none), Start.of(start.ravel()))


def _extrapolation(lam: Float[Array, " L"], problem: Likelihood) -> Float[Array, "L recent"]:
    """Weights on the fits before each penalty, latest first, or else 1 on the latest.

    They are exact for a cubic in the penalty, plus a multiple of its logarithm, which is how the
    coefficient of a separating column grows.
    """
    before = np.maximum(np.arange(len(lam))[:, None] - np.arange(1, _RECENT + 1), 0)
    known, itself = lam[before] / lam[:, None], np.eye(_RECENT, dtype=bool)
    difference = 1 / jnp.where(itself, 1, known[:, None] - known[..., None]).prod(axis=2)
    weights = jnp.where(itself, 1, known[:, None] - 1).prod(axis=2) * difference  # Lagrange's
    # The divided difference of a cubic is 0, so any multiple of it may be added.
    weights -= difference * row_dots(weights, jnp.log(known)) / row_dots(difference, jnp.log(known))
    steady = (jnp.abs(weights).sum(axis=1) <= _MOST_WEIGHT) & ~_is_wary(problem, lam)
    steady &= np.arange(len(lam)) >= _RECENT
    return jnp.where(steady[:, None], weights, np.arange(_RECENT) == 0)


def _is_wary(problem: Likelihood, lam: Array) -> Array:
    """Whether every step must be careful, since drift bounds nothing."""
    return (lam == 0) | isinstance(problem.loss, Rescaled)


def _step(
    descent: Descent, problem: Likelihood, reach: Array, penalty: Penalty, last: _Iterate
) -> _Iterate:
    careful = (_is_wary(problem, penalty.lam) | last.careful) & ~last.blind
    hessian = if_needed(careful, lambda _: _hessian(problem, penalty, last), last.hessian)
    goal = _minimum(descent, hessian, penalty, last.point.coef, last.guess)
    ends = ~careful & (jnp.sum(reach * jnp.abs(goal.coef - last.point.coef)) <= last.enough)
    aimed = last._replace(hessian=hessian, guess=goal, careful=careful, verified=ends)
    return if_needed(~ends, partial(_moved, problem, penalty), aimed)


def _moved(problem: Likelihood, penalty: Penalty, last: _Iterate) -> _Iterate:
    """Step to the guess, or as far as is safe, and take the gradient there."""
    start, hessian, careful = last.point, last.hessian, jnp.asarray(last.careful)
    goal = jnp.where(last.blind, start.coef, last.guess.coef)
    search = partial(line_search, problem, penalty, start)
    end = if_needed(careful, search, Point(goal, problem.eta(goal)))

    seen, tolerance = problem.inspect(end.coef, penalty, eta=end.eta), accuracy(goal)
    least = _least_curvature(problem, penalty)  # above 0 only if the optimum is sure to be finite
    clipped = partial(problem.loss.clipped, least=least)
    length = longest(end.eta - start.eta, problem.w)
    stride, drift = (
        longest(clipped(end.eta) - clipped(v.eta), problem.w) for v in (start, hessian)
    )
    stepped = careful | (~last.blind & (stride <= _LONGEST_STEP))  # or a quick step is undone
    meets = stepped & (seen.kkt_ratio <= 1)
    moves = end.coef - start.coef, seen.gradient - last.gradient
    hessian = hessian.corrected(*moves, sure=stepped & (length > tolerance))
    lost = hessian.lost + (last.steps >= _USUAL_STEPS)
    serves = stepped & (drift <= _MOST_DRIFT) & (lost <= _hessians_worth(len(problem.w), len(goal)))
    kept = partial(jnp.where, stepped | last.blind)
    point, gradient = jax.tree.map(kept, (end, seen.gradient), (start, last.gradient))
    # A longer last step leaves too large an error, or is a drift to infinity.
    enough = jnp.where(meets, jnp.where(careful, 1, 10) * tolerance / jnp.expm1(drift), -1)
    return _Iterate(
        point,
        gradient,
        hessian._replace(lost=lost),
        blind=jnp.asarray(False),
        guess=_Slope(point.coef, gradient),
        careful=~serves | (last.steps >= _MOST_QUICK_STEPS),
        # The length of a first step says nothing, if its model was extrapolated.
        verified=(length <= enough) & ((last.steps > 0) | _is_wary(problem, penalty.lam)),
        enough=jnp.minimum(enough, 10 * tolerance),  # that step gets no KKT check of its own
        passes=jnp.where(meets & careful & (least == 0), last.passes + 1, 0),
        steps=last.steps + 1,
    )


def _least_curvature(problem: Likelihood, penalty: Penalty) -> Array:
    """The rounding in the lightest column's penalty, or 0 if any column is free."""
    weights = jnp.minimum(penalty.w1, penalty.w2)
    lightest = jnp.where(weights > 0, penalty.lam * weights, 1).min(initial=1)
    return epsilon(weights) * lightest * (jnp.sum(weights == 0) <= problem.outputs)


def _hessians_worth(n: int, unknowns: int) -> int:
    """The quick steps that cost as much as one Hessian."""
    return int(unknowns / _UNKNOWNS_A_STEP * n / (n + unknowns**2 / CHOLESKY_ROWS))


def _hessian(problem: Likelihood, penalty: Penalty, last: _Iterate) -> _Hessian:
    coef, eta = last.point
    problem = problem.replace(
        loss=damped(problem.loss, penalty.violation(last.gradient, coef).max())
    )
    return _Hessian(*problem.hessian(coef, free=penalty.lam * penalty.w1 == 0), eta)


def _minimum(
    descent: Descent, hessian: _Hessian, penalty: Penalty, start: Array, about: _Slope
) -> _Slope:
    """Of the penalty plus the quadratic model `about` a point, with that model's gradient."""
    matrix, unit, zero = hessian.matrix, hessian.unit, jnp.zeros_like(penalty.lam)
    linear = matrix @ divide(about.coef, unit) - about.gradient * unit
    model = Gram(matrix, linear, yy=zero, noise=zero)
    # One step is always taken, because in float32 the inner tolerance is the looser one.
    coef = descent(model, model, penalty.scaled(unit), divide(start, unit), 1)
    gradient = jnp.where(unit > 0, divide(model.gradient(coef), unit), about.gradient)
    return _Slope(unit * coef, gradient)
