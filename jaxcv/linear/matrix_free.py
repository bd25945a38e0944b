"""A likelihood that is known through products with X alone, so that no Hessian is formed.

The fits at several penalties, and all their outputs, are the columns of one product. Arrays in that
layout have shape (q, K, m) or (n, K, m), for m fits. Elsewhere the fits come first, as usual.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcv.core import Struct
from jaxcv.core.sparse import Sparse
from jaxcv.design.matrix import SparseDesign
from jaxcv.linalg.blocks import Cut, join_in_cache, sum_in_cache
from jaxcv.linalg.precision import single
from jaxcv.linalg.products import column_sums, transposed
from jaxcv.linear.likelihood import Likelihood, LikelihoodOnDesign, row_means
from jaxcv.linear.path.driver import flat_positions
from jaxcv.linear.penalty import Coefficients

_BLOCK_ROWS = 256  # of a dense matrix, that stay in a CPU's cache
_VECTOR = 8  # numbers in float32


class Dense(Struct):
    """An n×q matrix. Rows of weight 0 are of no interest, so a CPU skips any that come last."""

    rows: Float[Array, "n q"]
    transpose: Float[Array, "q n"]
    w: Float[Array, " n"]

    def __matmul__(self, right: Float[Array, "q k"]) -> Float[Array, "n k"]:
        return join_in_cache(lambda cut: cut(self.rows) @ right, self.w, _BLOCK_ROWS)

    def transposed_times(self, right: Float[Array, "n k"]) -> Float[Array, "q k"]:
        def of_block(cut: Cut, w: Array) -> Array:
            return cut(self.transpose, 1) @ jnp.where(w[:, None] > 0, cut(right), 0)

        return sum_in_cache(of_block, self.w, _BLOCK_ROWS, skips=True)

    def mapped(self, change: Any) -> "Dense":
        columns = jnp.arange(len(self.transpose))
        return Dense(
            change(self.rows, columns, None), change(self.transpose, columns[:, None], None), self.w
        )

    def columns(self, chosen: Int[Array, " few"]) -> "Dense":
        return Dense(transposed(part := self.transpose[chosen]), part, self.w)


class Operator(Struct):
    """The n×q matrix x less a `centre` in each row. The intercept is zeros with a centre of −1."""

    x: Dense | Sparse
    centre: Float[Array, " q"]

    def times(self, coef: Float[Array, "q K m"]) -> Float[Array, "n K m"]:
        flat = coef.reshape(len(coef), -1)
        return (self.x @ flat - self.centre @ flat).reshape(-1, *coef.shape[1:])

    def transposed_times(self, rows: Float[Array, "n K m"]) -> Float[Array, "q K m"]:
        flat = rows.reshape(len(rows), -1)
        product = self.x.T @ flat if isinstance(self.x, Sparse) else self.x.transposed_times(flat)
        return (product - self.centre[:, None] * column_sums(flat)).reshape(-1, *rows.shape[1:])

    def columns(self, chosen: Int[Array, " few"]) -> "Operator":
        return Operator(self.x.columns(chosen), self.centre[chosen])

    def squared(self) -> "Operator":
        """With the square of each entry."""
        x = self.x.mapped(lambda values, j, _: values * (values - 2 * self.centre[j]))
        return Operator(x, -(self.centre**2))

    def single(self) -> "Operator":
        """In float32, for many products."""
        return Operator(self.x.mapped(lambda values, *_: single(values)), single(self.centre))


class OnProducts(Likelihood):
    """It offers `eta`, `gradient` and `inspect`, for a matrix of fits."""

    x: Operator  # type: ignore[assignment]

    def eta(self, coef: Coefficients) -> Float[Array, "m K n"]:
        product = self.x.times(as_columns(coef, self.outputs)).T
        return jnp.where(self.w > 0, product, 0) + self.offset

    def _sums(self, coef: Coefficients, sizes: bool, known: Array | None = None) -> list[Array]:
        eta = self.eta(coef) if known is None else known
        slopes, curvature = lax.optimization_barrier(self.loss.derivatives(eta, self.y))
        each = self.x.transposed_times((slopes * self.w).T).T
        if self.outputs > 1:  # a shift of all classes is flat, so drop its rounding
            each -= each.mean(axis=1, keepdims=True)
        return [each.reshape(coef.shape), *(row_means(slopes, curvature, self.w) if sizes else [])]


class MatrixFree(Struct):
    """For the driver. Outputs share their columns, so only a lone one can have a working set."""

    whole: OnProducts

    @staticmethod
    def of(posed: LikelihoodOnDesign) -> "MatrixFree":
        own, design = posed.bare, posed.design
        if isinstance(design, SparseDesign):
            x = _training_part(design, own.w, intercept=own.x[0, 0, :1])
        else:
            formed = posed.dense().x[0]
            x = Operator(Dense(transposed(formed), formed, own.w), jnp.zeros_like(formed[:, 0]))
        return MatrixFree(OnProducts(x, own.y, own.w, own.offset, own.present, own.loss))

    @property
    def outputs(self) -> int:
        return self.whole.outputs

    def dense(self) -> OnProducts:
        return self.whole

    def part(self, chosen: Int[Array, "1 q"]) -> OnProducts:
        return self.whole.replace(x=self.whole.x.columns(chosen[0]))

    def screen(self, chosen: Int[Array, "K q"], coef: Coefficients) -> Coefficients:
        K, q = self.outputs, len(self.whole.x.centre)
        whole = jnp.zeros((len(coef), K * q), coef.dtype)
        return self.whole.gradient(whole.at[:, flat_positions(chosen, q, K)].set(coef))


def _training_part(design: SparseDesign, w: Array, intercept: Float[Array, " 1"]) -> Operator:
    """The rows that have weight, with the design's columns after the intercept's."""
    (n, p), x = design.X.shape, design.X.mapped(lambda values, j, _: values * design.scale[j])
    rows = jnp.where(w > 0, jnp.arange(n, dtype=jnp.int32), n)
    x = x.part(rows, jnp.arange(1, p + 1, dtype=jnp.int32), (n, p + 1))
    return Operator(x, jnp.append(-intercept, (design.pivot + design.shift) * design.scale))


def in_whole_vectors(m: int) -> Int[Array, " padded"]:
    """The numbers up to m, with the last repeated. A CPU is much slower on part of a vector."""
    return jnp.minimum(jnp.arange(m + -m % _VECTOR * (m > 1)), m - 1)


def as_columns(tree: Any, K: int) -> Any:
    """From m×P arrays to the layout of products."""
    return lax.optimization_barrier(jax.tree.map(lambda v: v.reshape(len(v), K, -1).T, tree))


def as_rows(values: Float[Array, "q K m"]) -> Coefficients:
    return values.T.reshape(values.shape[-1], -1)
