"""Convex quadratics on boxes, by projected conjugate gradients, for several fits side by side.

Each step goes along a Polak-Ribière direction among the coefficients that no bound holds, to the
minimum on that line, and is then cut back into the box. The direction is kept when the held set
changes, so many coefficients can reach a bound at once. No step raises the objective. The work is
in float32, since it only finds a correction to a fit that is checked in full precision.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import divide
from jaxcv.linear.path.quadratic import ROUNDING, Columns, Quadratic, total

_MOST_STEPS = 2000
_DAMPING = 1e-7  # of the diagonal, so that a step along dependent columns is finite

Box = tuple[Columns, Columns]


class _Move(NamedTuple):
    point: Columns
    gradient: Columns
    direction: Columns  # by which it came
    whole: Bool[Array, " m"]  # if not, the next direction starts afresh


class _Iterate(NamedTuple):
    move: _Move
    scaled: Columns  # the preconditioned gradient
    size: Float[Array, " m"]  # its product with the gradient
    momentum: Float[Array, " m"]  # the last direction's part in the next
    going: Bool[Array, " m"]  # whether the size has yet to be small; it does not fall steadily
    steps: Array | int = 0


def minimum(
    model: Quadratic,
    gradient: Columns,
    box: Box | None,
    share: ArrayLike,
    diagonal: Columns,
    unshifted: Bool[Array, "q 1 m"] | None = None,
) -> Columns:
    """From 0, until the `gradient` there has fallen to this `share`, in every fit.

    The preconditioner is a `diagonal` near the model's. The columns that are `unshifted` keep their
    mean over the classes.
    """
    inverse, model = divide(1, diagonal), model._replace(l2=model.l2 + _DAMPING * diagonal)

    def downhill(point: Columns, gradient: Columns) -> tuple[Columns, Array]:
        scaled = gradient * inverse
        if box is not None:
            held = (point <= box[0]) & (gradient >= 0) | (point >= box[1]) & (gradient <= 0)
            scaled = jnp.where(held, 0, scaled)
        if unshifted is not None:
            scaled -= unshifted * scaled.mean(axis=1, keepdims=True)
        return scaled, total(scaled * gradient)

    def step(last: _Iterate) -> _Iterate:
        direction = last.momentum * last.move.direction - last.scaled
        live = last.size > ROUNDING**2 * first
        if box is None:
            move, overlap = _free_move(model, last, direction, live), 0 * first
        else:
            move = _move_in_box(model, box, last, direction, live)
            overlap = total(move.gradient * last.scaled)
        scaled, size = downhill(move.point, move.gradient)
        momentum = divide(size - overlap, last.size).clip(0) * move.whole
        going = last.going & (size > share**2 * first)
        return _Iterate(move, scaled, size, momentum, going, last.steps + 1)

    zero = jnp.zeros_like(gradient)
    scaled, first = downhill(zero, gradient)
    return lax.while_loop(
        lambda last: last.going.any() & (last.steps < _MOST_STEPS),
        step,
        _Iterate(_Move(zero, gradient, zero, first > 0), scaled, first, 0 * first, first > 0),
    ).move.point


def _free_move(model: Quadratic, last: _Iterate, direction: Columns, live: Array) -> _Move:
    """With no box, the gradient stays orthogonal to the last direction, which saves some sums."""
    (point, gradient, *_), change = last.move, model.hessian_times(direction)
    length = divide(last.size, total(change * direction).clip(0)) * live
    return _Move(point + length * direction, gradient + length * change, direction, live)


def _move_in_box(
    model: Quadratic, box: Box, last: _Iterate, direction: Columns, live: Array
) -> _Move:
    point, gradient, *_ = last.move
    outward = (point <= box[0]) & (direction < 0) | (point >= box[1]) & (direction > 0)
    direction = jnp.where(outward | (last.scaled == 0), 0, direction)
    rows = model.x.times(direction)
    curved = model.curved(rows)
    curvature = total(rows * curved) + total(model.l2 * direction**2)
    length = divide(-total(gradient * direction), curvature).clip(0) * live

    def goal() -> Columns:  # a function, so that a step which is not cut need not store it
        return jnp.clip(point + length * direction, *box)

    is_cut = total(goal() != point + length * direction).any()
    curved = if_needed(is_cut, lambda _: model.curved(model.x.times(goal() - point)), curved)
    product = model.x.transposed_times(curved)

    def uncut() -> tuple[Array, ...]:
        change = product + model.l2 * direction
        return point + length * direction, gradient + length * change, live

    def cut() -> tuple[Array, ...]:
        move = goal() - point
        change = product + model.l2 * move
        best = divide(-total(gradient * move), total(change * move)).clip(0)
        whole = best > 0.5  # of the move, which then lowers the objective
        part = jnp.where(whole, 1, best)
        return jnp.where(whole, goal(), point + part * move), gradient + part * change, whole

    point, gradient, whole = lax.cond(is_cut, cut, uncut)
    return _Move(point, gradient, direction, whole)
