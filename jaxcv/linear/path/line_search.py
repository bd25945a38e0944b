"""What keeps Newton's steps safe, far from the optimum."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcv.linalg.precision import epsilon
from jaxcv.linear.likelihood import Likelihood
from jaxcv.linear.loss import Loss, Rescaled
from jaxcv.linear.penalty import Penalty

_MOST_HALVINGS = 40
_DAMPING = 10  # curvature added to a user's loss for each unit of KKT violation (Levenberg 1944)


class Point(NamedTuple):
    coef: Float[Array, " p"]
    eta: Float[Array, "K n"]


def longest(change: Float[Array, "K n"], w: Float[Array, " n"]) -> Array:
    """Among the training rows. A shift of all classes is no change."""
    change = change - change.mean(axis=0) if len(change) > 1 else change
    return jnp.where(w > 0, jnp.abs(change), 0).max()


def damped(loss: Loss, violation: Array) -> Loss:
    """A user's loss may be mostly straight, like Huber's."""
    return (
        loss.replace(damping=_DAMPING * violation.clip(0)) if isinstance(loss, Rescaled) else loss
    )


def line_search(problem: Likelihood, penalty: Penalty, start: Point, goal: Point) -> Point:
    """The first halving of a step that does not raise the objective."""

    def part_way(halvings: Array) -> Point:
        back = 1 - jnp.asarray(0.5, goal.coef.dtype) ** halvings  # 0 at first, which keeps zeros
        return jax.tree.map(lambda here, there: there + back * (here - there), start, goal)

    value, slope = (f(start.eta, problem.y) for f in (problem.loss.value, problem.loss.gradient))
    rounding = _MOST_HALVINGS * epsilon(value)
    allowed = value + rounding * (jnp.abs(value) + jnp.abs(slope * start.eta))

    def too_far(halvings: Array) -> Array:
        coef, eta = part_way(halvings)
        rise = jnp.sum((problem.loss.value(eta, problem.y) - allowed) * problem.w)
        rise += penalty.value(coef) - (1 + rounding) * penalty.value(start.coef)
        return ~(rise <= 0) & (halvings < _MOST_HALVINGS)

    halvings = lax.while_loop(too_far, lambda halvings: halvings + 1, jnp.asarray(0))
    return jax.tree.map(partial(jnp.where, halvings < _MOST_HALVINGS), part_way(halvings), start)
