"""Convex quadratics on boxes, by projected conjugate gradients, for several fits side by side.

Each step goes along a Polak-Ribière direction among the coefficients that no bound holds, to the
minimum on that line, and is then cut back into the box. The direction is kept when the held set
changes, so many coefficients can reach a bound at once. No step raises the objective. The work is
in float32, since it only finds a correction to a fit that is checked in full precision.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import divide
from jaxcv.linear.matrix_free import Operator

_MOST_STEPS = 2000
_DAMPING = 1e-7  # of the diagonal, so that a step along dependent columns is finite
_ROUNDING = 1e-5  # of the first gradient: what float32 leaves of it

Columns = Float[Array, "q K m"]


class Quadratic(NamedTuple):
    """The Hessian x'Cx + diag(l2). For classes, C is that of the softmax with these `shares`."""

    x: Operator
    weights: Float[Array, "n K m"]  # C's diagonal, or for classes the weights times the shares
    shares: Float[Array, "n K m"] | None
    l2: Columns
    coupled: Callable[[Array], Array] | None = None  # the product with a C that couples the rows

    def curved(self, rows: Float[Array, "n K m"]) -> Float[Array, "n K m"]:
        if self.coupled is not None:
            return self.coupled(rows)
        if self.shares is not None:
            rows -= jnp.sum(self.shares * rows, axis=1, keepdims=True)
        return self.weights * rows

    def diagonal(self) -> Columns:
        weights = self.weights if self.shares is None else self.weights * (1 - self.shares)
        squares = self.x.squared()
        # Centring comes last, so a smaller value is its rounding.
        floor = _ROUNDING * -squares.centre[:, None, None] * _total(weights)
        return jnp.maximum(squares.transposed_times(weights), floor) + self.l2


class _Iterate(NamedTuple):
    point: Columns
    gradient: Columns
    direction: Columns
    scaled: Columns  # the last preconditioned gradient
    size: Float[Array, " m"]  # its product with the gradient
    going: Bool[Array, " m"]  # whether that has yet to be small; it does not fall steadily
    steps: Array | int = 0


def minimum(
    model: Quadratic,
    gradient: Columns,
    box: tuple[Columns, Columns],
    share: float,
    unshifted: Bool[Array, "q 1 m"] | None = None,
) -> Columns:
    """From 0, until the `gradient` there has fallen to this `share`, in every fit.

    The columns that are `unshifted` keep their mean over the classes.
    """
    (low, high), diagonal = box, model.diagonal()
    inverse, l2 = divide(1, diagonal), model.l2 + _DAMPING * diagonal

    def downhill(point: Columns, gradient: Columns) -> tuple[Columns, Array]:
        held = (point <= low) & (gradient >= 0) | (point >= high) & (gradient <= 0)
        scaled = jnp.where(held, 0, gradient * inverse)
        if unshifted is not None:
            scaled -= unshifted * scaled.mean(axis=1, keepdims=True)
        return scaled, _total(scaled * gradient)

    def step(last: _Iterate) -> _Iterate:
        point, slope = last.point, last.gradient
        outward = (point <= low) & (last.direction < 0) | (point >= high) & (last.direction > 0)
        direction = jnp.where(outward | (last.scaled == 0), 0, last.direction)
        rows = model.x.times(direction)
        curvature = _total(rows * model.curved(rows)) + _total(l2 * direction**2)
        length = divide(-_total(slope * direction), curvature).clip(0) * (last.size > least)
        goal = jnp.clip(point + length * direction, low, high)
        move, cut = goal - point, _total(1.0 * (goal != point + length * direction)).any()
        rows = if_needed(cut, lambda _: model.x.times(move), length * rows)

        change = model.x.transposed_times(model.curved(rows)) + l2 * move
        best = divide(-_total(slope * move), _total(change * move)).clip(0)
        whole = best > 0.5  # of the move, which then lowers the objective
        part = jnp.where(whole, 1, best)
        point, slope = jnp.where(whole, goal, point + part * move), slope + part * change
        scaled, size = downhill(point, slope)
        beta = divide(size - _total(slope * last.scaled), last.size).clip(0) * whole
        direction, going = beta * direction - scaled, last.going & (size > share**2 * first)
        return _Iterate(point, slope, direction, scaled, size, going, last.steps + 1)

    zero = jnp.zeros_like(gradient)
    scaled, first = downhill(zero, gradient)
    least = _ROUNDING**2 * first
    return lax.while_loop(
        lambda last: last.going.any() & (last.steps < _MOST_STEPS),
        step,
        _Iterate(zero, gradient, -scaled, scaled, first, first > 0),
    ).point


def _total(values: Float[Array, "_ K m"]) -> Float[Array, " m"]:
    """For each fit. XLA takes a product five times as fast as a sum down the columns."""
    flat = values.reshape(len(values), -1).astype(jnp.float32)
    return (jnp.ones(len(flat), flat.dtype) @ flat).reshape(values.shape[1:]).sum(axis=0)
