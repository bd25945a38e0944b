"""A likelihood's Hessian as an operator, for several fits side by side."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcv.linalg.products import column_sums
from jaxcv.linear.matrix_free import Operator

ROUNDING = 1e-5  # the share of a sum that float32 may get wrong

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

    def hessian_times(self, move: Columns) -> Columns:
        return self.x.transposed_times(self.curved(self.x.times(move))) + self.l2 * move

    def diagonal(self) -> Columns:
        weights = self.weights if self.shares is None else self.weights * (1 - self.shares)
        squares = self.x.squared()
        # Centring comes last, so a smaller value is its rounding.
        floor = ROUNDING * -squares.centre[:, None, None] * total(weights)
        return jnp.maximum(squares.transposed_times(weights), floor) + self.l2


def total(values: Float[Array, "_ K m"]) -> Float[Array, " m"]:
    """For each fit."""
    flat = values.reshape(len(values), -1).astype(jnp.float32)
    return column_sums(flat).reshape(values.shape[1:]).sum(axis=0)
