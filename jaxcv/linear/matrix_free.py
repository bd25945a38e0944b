"""A likelihood that is known through products with X alone, so that no Hessian is formed.

The fits at several penalties, and all their outputs, are the columns of one product. Arrays in that
layout have shape (q, K, m) or (n, K, m), for m fits. Elsewhere the fits come first, as usual.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxcv.core import Struct
from jaxcv.core.sparse import Sparse, new_places
from jaxcv.design.matrix import SparseDesign
from jaxcv.linalg.products import transposed
from jaxcv.linear.likelihood import Likelihood, LikelihoodOnDesign, row_means
from jaxcv.linear.path.driver import flat_positions
from jaxcv.linear.penalty import Coefficients

_VECTOR = 8  # numbers in float32


class Operator(Struct):
    """The n×q matrix x less a `centre` in each row. The intercept is zeros with a centre of −1."""

    x: Any  # an array, or a `Sparse` matrix
    centre: Float[Array, " q"]
    transpose: Any = None  # of x, if that is worth keeping

    def times(self, coef: Float[Array, "q K m"]) -> Float[Array, "n K m"]:
        flat = coef.reshape(len(coef), -1)
        return (self.x @ flat - self.centre @ flat).reshape(-1, *coef.shape[1:])

    def transposed_times(self, rows: Float[Array, "n K m"]) -> Float[Array, "q K m"]:
        flat = rows.reshape(len(rows), -1)
        product = (self.x.T if self.transpose is None else self.transpose) @ flat
        total = jnp.ones(len(flat), flat.dtype) @ flat
        return (product - self.centre[:, None] * total).reshape(-1, *rows.shape[1:])

    def squared(self) -> "Operator":
        """With the square of each entry."""
        if isinstance(self.x, Sparse):
            x = self.x.mapped(lambda values, j, _: values * (values - 2 * self.centre[j]))
            return Operator(x, -(self.centre**2))
        return Operator(self.x**2, -(self.centre**2))

    def single(self) -> "Operator":
        """In float32, for many products."""
        if isinstance(self.x, Sparse):
            x = self.x.mapped(lambda values, *_: values.astype(jnp.float32))
            return Operator(x, self.centre.astype(jnp.float32))
        x = self.x.astype(jnp.float32)
        return Operator(x, self.centre.astype(jnp.float32), transposed(x))


class OnProducts(Likelihood):
    """It offers `eta`, `gradient` and `inspect`, for a matrix of fits."""

    x: Operator  # type: ignore[assignment]

    def eta(self, coef: Coefficients) -> Float[Array, "m K n"]:
        product = self.x.times(as_columns(coef, self.outputs)).T
        return jnp.where(self.w > 0, product, 0) + self.offset

    def _sums(self, coef: Coefficients, sizes: bool, known: Array | None = None) -> list[Array]:
        eta = self.eta(coef) if known is None else known
        slopes, curvature = self.loss.derivatives(eta, self.y)
        each = self.x.transposed_times((slopes * self.w).T).T
        if self.outputs > 1:  # a shift of all classes is flat, so drop its rounding
            each -= each.mean(axis=1, keepdims=True)
        return [each.reshape(coef.shape), *(row_means(slopes, curvature, self.w) if sizes else [])]


class MatrixFree(LikelihoodOnDesign):
    """For the driver. Outputs share their columns, so only a lone one can have a working set."""

    def dense(self) -> OnProducts:
        if isinstance(self.design, SparseDesign):
            return self.part(jnp.arange(1 + len(self.design.scale))[None])
        return self._formed(super().dense())

    def part(self, chosen: Int[Array, "1 q"]) -> OnProducts:
        if not isinstance(self.design, SparseDesign):
            return self._formed(super().part(chosen))
        w, (_, q) = self.bare.w, chosen.shape
        whole, rows = self._whole(), jnp.where(w > 0, jnp.arange(len(w), dtype=jnp.int32), len(w))
        place = new_places(chosen[0], len(whole.centre))
        return self._on(Operator(whole.x.part(rows, place, (len(w), q)), whole.centre[chosen[0]]))

    def screen(self, chosen: Int[Array, "K q"], coef: Coefficients) -> Coefficients:
        K, q = self.outputs, 1 + len(self.design.scale)
        whole = jnp.zeros((len(coef), K * q), coef.dtype)
        whole = whole.at[:, flat_positions(chosen, q, K)].set(coef)
        sparse = isinstance(self.design, SparseDesign)
        return (self._on(self._whole()) if sparse else self.dense()).gradient(whole)

    def _whole(self) -> Operator:
        """A sparse design's rows and columns, after the intercept's."""
        design: Any = self.design
        x = design.X.mapped(lambda values, j, _: values * design.scale[j])
        by_row = x.by_row.replace(index=x.by_row.index + 1, gaps=None)
        by_column = x.by_column.replace(owner=x.by_column.owner + 1, rows=x.shape[1] + 1, gaps=None)
        centre = (design.pivot + design.shift) * design.scale
        return Operator(Sparse(by_row, by_column), jnp.append(-self.bare.x[0, 0, :1], centre))

    def _formed(self, own: Likelihood) -> OnProducts:
        return self._on(Operator(own.x[0].T, jnp.zeros_like(own.x[0, :, 0])))

    def _on(self, x: Operator) -> OnProducts:
        own = self.bare
        return OnProducts(x, own.y, own.w, own.offset, own.present, own.loss)


def in_whole_vectors(m: int) -> Int[Array, " padded"]:
    """The numbers up to m, with the last repeated. A CPU is much slower on part of a vector."""
    return jnp.minimum(jnp.arange(m + -m % _VECTOR * (m > 1)), m - 1)


def as_columns(tree: Any, K: int) -> Any:
    """From m×P arrays to the layout of products."""
    return jax.tree.map(lambda values: values.reshape(len(values), K, -1).T, tree)


def as_rows(values: Float[Array, "q K m"]) -> Coefficients:
    return values.T.reshape(values.shape[-1], -1)
