"""When steps on an approximate Hessian have gone far enough, for each row of a block.

A row stops once its gradient is negligible and so is the way left to go. The second does not follow
from the first where the loss is nearly flat. Nor does it follow from a short step: a Hessian that
overstates the curvature c times takes steps that are c times too short.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxcv.linalg.precision import accuracy, epsilon

BLURRED = 1e-4  # the steps that gradients in float32 may blur
_FASTEST = 0.02  # rate at which steps are ever taken to shrink
_LEAST_LEFT, _MOST_LEFT = 0.25, 1e4  # the way left to go, over the last step
_USUAL_REACH = 4  # a column's largest entry, over its root mean square
_LOOSEST, _ROUNDINGS = 3e-4, 2500  # error in theta, unless it is no more than that many roundings


class Pace(NamedTuple):
    """What the steps so far have shown."""

    rate: jax.Array  # at which the longest of them shrinks
    overstated: jax.Array  # for each row, how many times the Hessian overstates the curvature

    def after(
        self, move: jax.Array, before: jax.Array, shift: jax.Array, same: Any, exact: Any
    ) -> "Pace":
        """From two steps, whose starts are `shift` apart. Rows that have stopped are zero.

        They may be on the `same` Hessian, and may both be from `exact` gradients.
        """
        floor = jnp.where(exact & (move.dtype == jnp.float64), 1e3 * epsilon(move), BLURRED)
        length, previous, apart, change = map(longest, (move, before, shift, move - before))
        rate = jnp.clip(length.max() / previous.max(), _FASTEST, 1)
        overstated = jnp.maximum(apart / change, jnp.sqrt(self.overstated))
        return Pace(
            jnp.where(previous.max() > floor, rate, self.rate),
            jnp.where(
                same & (apart > 10 * floor), jnp.minimum(overstated, _MOST_LEFT), self.overstated
            ),
        )

    def error(
        self, theta: jax.Array, move: jax.Array, distance: jax.Array, reach: jax.Array
    ) -> jax.Array:
        """The way left after `move`, over what is allowed. `distance` is from the Hessian's theta.

        A column with a long `reach` acts on a few rows. It moves their predictions far, and their
        curvature can have fallen exponentially without showing in the other columns' steps.
        """
        unusual = jnp.maximum(reach - _USUAL_REACH, 0)
        fallen = jnp.minimum(jnp.exp(unusual * jnp.abs(distance)), _MOST_LEFT)
        left = jnp.maximum(self.overstated[:, None] - 1, _LEAST_LEFT * fallen)
        allowed = jnp.maximum(
            min(accuracy(theta), _LOOSEST), _ROUNDINGS * epsilon(theta) * longest(theta)
        )
        return longest(move * left * (1 + unusual / _USUAL_REACH)) / allowed


def longest(rows: jax.Array) -> jax.Array:
    return jnp.abs(rows).max(axis=1)
