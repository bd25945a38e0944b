"""A likelihood's Hessian as an operator, and the preconditioners that stand in for its inverse."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxcv.linalg.precision import divide
from jaxcv.linalg.products import column_sums, largest, take
from jaxcv.linear.matrix_free import Dense, Operator

ROUNDING = 1e-5  # the share of a sum that float32 may get wrong
_LEFT_ON_DIAGONAL = 0.01  # of a heavy row's weight, which keeps Woodbury's formula accurate

Columns = Float[Array, "q K m"]


class Preconditioner(NamedTuple):
    """For each output, the inverse of a diagonal matrix, less any `correction` of low rank."""

    diagonal: Columns
    inverse: Columns  # 0 where the diagonal is
    correction: Float[Array, "m K r q"] | None = None

    def __call__(self, gradient: Columns) -> Columns:
        if self.correction is None:
            return gradient * self.inverse
        along = jnp.matvec(self.correction, gradient.T)
        return gradient * self.inverse - jnp.vecmat(along, self.correction).T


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

    def preconditioner(self, heavy_rows: int = 0) -> Preconditioner:
        """The diagonal, but exact in the rows of a dense x with most curvature in each output.

        Among many classes, a few rows hold much of each one's curvature. Woodbury's formula then
        inverts their part of its block of the Hessian.
        """
        weights = self.weights if self.shares is None else self.weights * (1 - self.shares)
        if not heavy_rows:
            return self._on_diagonal(weights)
        top = largest(weights.T, heavy_rows)
        heavy = jnp.take_along_axis(weights.T, top, axis=2)
        left = jnp.put_along_axis(weights.T, top, _LEFT_ON_DIAGONAL * heavy, 2, inplace=False)
        rest = self._on_diagonal(left.T)

        def correction(parts: tuple[Array, ...]) -> Float[Array, "r q"]:
            top, heavy, inverse = parts
            rows = take(cast(Dense, self.x.x).rows, top) * jnp.sqrt(heavy)[:, None]
            system = jnp.eye(heavy_rows, dtype=rows.dtype) + rows * inverse @ rows.T
            return solve_triangular(lax.linalg.cholesky(system), rows * inverse, lower=True)

        each = lax.map(partial(lax.map, correction), (top, heavy, rest.inverse.T))
        return rest._replace(correction=each)

    def _on_diagonal(self, weights: Float[Array, "n K m"]) -> Preconditioner:
        squares = self.x.squared()
        # Centring comes last, so a smaller value is its rounding.
        floor = ROUNDING * -squares.centre[:, None, None] * total(weights)
        diagonal = jnp.maximum(squares.transposed_times(weights), floor) + self.l2
        return Preconditioner(diagonal, divide(1, diagonal))


def total(values: Float[Array, "_ K m"]) -> Float[Array, " m"]:
    """For each fit."""
    flat = values.reshape(len(values), -1).astype(jnp.float32)
    return column_sums(flat).reshape(values.shape[1:]).sum(axis=0)
