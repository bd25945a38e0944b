"""Sure proximal Newton steps on a likelihood, one penalty at a time.

Each step takes the exact Hessian, minimizes the penalty plus that quadratic model by the active-set
method, and is halved until the objective does not rise. See Lee, Sun and Saunders (2014), "Proximal
Newton-type methods for minimizing composite functions".
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linear.likelihood import Likelihood
from jaxcv.linear.loss import Rescaled
from jaxcv.linear.path.active_set import descend
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Gram
from jaxcv.linear.solver import Solution, Solver, Start

_MOST_STEPS, _MOST_HALVINGS = 60, 40
_DAMPING = 10  # curvature added to a user's loss for each unit of KKT violation (Levenberg 1944)
_MOST_PASSES = 6  # steps that meet the KKT conditions, within which a finite optimum stops moving


class _Iterate(NamedTuple):
    coef: Float[Array, " p"]
    eta: Float[Array, "K n"]
    gradient: Float[Array, " p"]
    verified: Array | bool = False
    passes: Array | int = 0  # steps in a row that have met the KKT conditions
    steps: Array | int = 0


class DampedNewton(Solver):
    """Each fit starts where the last two point to."""

    def __call__(self, problem: Likelihood, penalty: Penalty, start: Start) -> Solution:
        origin = start.before(penalty)
        falls = -jnp.diff(jnp.log(penalty.lam), prepend=jnp.full(2, jnp.nan, origin.dtype))
        onwards = jnp.clip(jnp.nan_to_num(falls[1:] / falls[:-1], posinf=0), 0, 1)

        def solve_one(path: tuple[Array, Array], index: Array) -> PyTree:
            own, (before, last) = penalty.at(index), path
            guess = own.project(last + onwards[index] * (last - before))
            # With no penalty, a start far out would hide a drift to infinity in the rounding.
            guess = jnp.where(own.lam > 0, jnp.where(guess * last > 0, guess, 0), origin)
            end = lax.while_loop(
                lambda it: ~it.verified & (it.steps < _MOST_STEPS) & (it.passes <= _MOST_PASSES),
                partial(_step, problem, own),
                _Iterate(guess, problem.eta(guess), problem.gradient(guess)),
            )
            return (last, end.coef), Solution(end.coef, jnp.asarray(end.verified))

        return lax.scan(solve_one, (origin, origin), jnp.arange(len(penalty.lam)))[1]


def _step(problem: Likelihood, penalty: Penalty, last: _Iterate) -> _Iterate:
    if isinstance(loss := problem.loss, Rescaled):  # it may be mostly straight, like Huber's
        violation = penalty.violation(last.gradient, last.coef).max().clip(0)
        loss = loss.replace(damping=_DAMPING * violation)
    hessian, unit = problem.replace(loss=loss).hessian(
        last.coef, free=penalty.lam * penalty.w1 == 0
    )
    origin, zero = divide(last.coef, unit), jnp.zeros_like(penalty.lam)
    model = Gram(hessian, hessian @ origin - last.gradient * unit, yy=zero, noise=zero)
    # One step is always taken, because in float32 the inner tolerance is the looser one.
    goal = unit * descend(model, model, penalty.scaled(unit), origin, 1)
    coef, eta = _line_search(problem, penalty, last, goal)

    seen, change = problem.inspect(coef, penalty), eta - last.eta
    change -= change.mean(axis=0) * (len(change) > 1)  # a shift of all classes is no change
    # A longer last step leaves an error above `accuracy`, or is a drift to infinity.
    still = jnp.where(problem.w > 0, jnp.abs(change), 0).max() < accuracy(coef) ** 0.5
    passes = jnp.where(seen.kkt_ratio <= 1, last.passes + 1, 0)
    return _Iterate(coef, eta, seen.gradient, (passes > 0) & still, passes, last.steps + 1)


def _line_search(problem: Likelihood, penalty: Penalty, last: _Iterate, goal: Array) -> PyTree:
    """The coefficients and their eta, at the first halving that does not raise the objective."""
    goal_eta = problem.eta(goal)

    def part_way(halvings: Array) -> tuple[Array, Array]:
        back = 1 - jnp.asarray(0.5, goal.dtype) ** halvings  # 0 at first, which keeps exact zeros
        return goal + back * (last.coef - goal), goal_eta + back * (last.eta - goal_eta)

    def objective(coef: Array, eta: Array) -> Array:
        return problem.loss.value(eta, problem.y).sum(axis=0) @ problem.w + penalty.value(coef)

    value, slope = (f(last.eta, problem.y) for f in (problem.loss.value, problem.loss.gradient))
    terms = (jnp.abs(value) + jnp.abs(slope * last.eta)).sum(axis=0) @ problem.w
    rounding = _MOST_HALVINGS * epsilon(goal) * (terms + penalty.value(last.coef))
    allowed = objective(last.coef, last.eta) + rounding

    def too_far(halvings: Array) -> Array:
        return ~(objective(*part_way(halvings)) <= allowed) & (halvings < _MOST_HALVINGS)

    halvings = lax.while_loop(too_far, lambda halvings: halvings + 1, jnp.asarray(0))
    return jax.tree.map(partial(jnp.where, halvings < _MOST_HALVINGS), part_way(halvings), last[:2])
