"""How far a fit still is from the optimum, judged from its steps on an approximate Hessian.

A small gradient does not show that where the loss is nearly flat. Nor does a short step: a Hessian
that overstates the curvature c times takes steps that are c times too short. But those steps then
shrink slowly, and that shows c.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcv.linalg.precision import accuracy, epsilon
from jaxcv.linear.penalty import Coefficients

BLURRED = 1e-4  # the length of step that a gradient in float32 may blur
_FASTEST = 0.02  # steps are never assumed to shrink by a smaller factor than this
_LEAST_LEFT, _MOST_LEFT = 0.25, 1e4  # the range of the distance left, over the last step's length
_USUAL_REACH = 4  # a column's largest entry, over its root mean square
_LOOSEST, _ROUNDINGS = 3e-4, 2500  # the most error in a coefficient, or this many roundings if more


class Pace(NamedTuple):
    """What the steps so far have shown, for a block of fits."""

    rate: Float[Array, ""]  # the factor by which the longest step shrinks
    overstated: Float[Array, " L"]  # how many times the Hessian overstates the curvature

    def after(self, move: Array, before: Array, shift: Array, same: Array, exact: Array) -> "Pace":
        """From two steps in a row, whose starts are `shift` apart. A stopped fit's are zero.

        They may be on the `same` Hessian, and may both be from `exact` gradients.
        """
        floor = jnp.where(exact, 1e3 * epsilon(move), BLURRED)  # a shorter step is rounding
        length, previous, apart, change = map(longest, (move, before, shift, move - before))
        rate = jnp.clip(length.max() / previous.max(), _FASTEST, 1)
        overstated = jnp.clip(apart / change, jnp.sqrt(self.overstated), _MOST_LEFT)
        overstated = jnp.where(same & (apart > 10 * floor), overstated, self.overstated)
        return Pace(jnp.where(previous.max() > floor, rate, self.rate), overstated)

    def error(self, coef: Array, move: Array, distance: Array, reach: Array) -> Float[Array, " L"]:
        """The distance left after `move`, over what is allowed.

        `distance` is from where the Hessian was taken, and `reach` is each column's largest entry.
        A column with a long reach acts on a few rows. It moves their predictions far, and their
        curvature can have fallen exponentially without showing in the other columns' steps.
        """
        unusual = jnp.maximum(reach - _USUAL_REACH, 0)
        fallen = jnp.minimum(jnp.exp(unusual * jnp.abs(distance)), _MOST_LEFT)
        left = jnp.maximum(self.overstated[:, None] - 1, _LEAST_LEFT * fallen)
        rounding = _ROUNDINGS * epsilon(coef) * longest(coef)
        allowed = jnp.maximum(min(accuracy(coef), _LOOSEST), rounding)
        return longest(move * left * (1 + unusual / _USUAL_REACH)) / allowed


def longest(rows: Coefficients) -> Float[Array, " L"]:
    return jnp.abs(rows).max(axis=1)
