"""The design matrix: how X is stored, centred, scaled and weighted.

Resamples differ in their rows' weights and in their columns' means and scales. Those are vectors,
so all resamples can read one X, and form only the parts of their own matrix that they need.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxcv.core import Struct
from jaxcv.core.sparse import Sparse
from jaxcv.design.columns import (
    ColumnMoments,
    Scaling,
    column_moments,
    mean_in_parts,
    pivot,
    sparse_column_moments,
)
from jaxcv.design.moments import (
    DENSE_COLUMNS,
    Index,
    Moments,
    Pivots,
    moments_of,
    sparse_moments_of,
)
from jaxcv.linalg.blocks import Cut, sum_in_cache
from jaxcv.linalg.products import Triangle, in_panels, take

KERNEL_COLUMNS = 512  # at a time, so that a block of `row_products` stays in cache


class Design(Struct):
    """Stands for the n×p matrix root·((X − pivot) − shift)·scale.

    A centre has two parts so that a large offset cancels exactly, in the pivot, before the shift.
    """

    X: Float[Array, "n p"]
    pivot: Float[Array, " p"]
    shift: Float[Array, " p"]
    scale: Float[Array, " p"]
    root: Float[Array, " n"]  # of the rows' weights

    @staticmethod
    def of(X: Any) -> "Design":
        """X itself."""
        if isinstance(X, Sparse):
            zeros = jnp.zeros(X.shape[1], X.dtype)
            return SparseDesign(X, zeros, zeros, zeros + 1, jnp.ones(len(X), X.dtype))
        xp = X.__array_namespace__()
        zeros = xp.zeros_like(X[0])
        return Design(X, zeros, zeros, zeros + 1, xp.ones_like(X[:, 0]))

    def typical_row(self) -> Float[Array, " p"]:
        return pivot(self.X)

    def column_moments(self, w: Float[Array, " n"]) -> ColumnMoments:
        """Those of X, for weights that sum to 1."""
        return column_moments(self.X, w)

    def about(self, centre: Float[Array, " p"], rest: Array | float = 0) -> "Design":
        """With `centre + rest` taken from each row of X."""
        return self.replace(
            pivot=centre, shift=centre.__array_namespace__().zeros_like(centre) + rest
        )

    def centred(self, w: Float[Array, " n"]) -> "Design":
        """With weighted means of exactly 0."""
        return self.about(*mean_in_parts(self.X, w))

    def scaled(self, factor: Float[Array, " p"]) -> "Design":
        return self.replace(scale=self.scale * factor)

    def standardized(self, scaling: Scaling) -> "Design":
        return self.about(scaling.centre).scaled(scaling.unit)

    def weighted(self, w: Float[Array, " n"]) -> "Design":
        return self.replace(root=jnp.sqrt(w))

    def rows(self, index: Int[Array, " m"]) -> "Design":
        X, root = (part.at[index].get(mode="clip") for part in (self.X, self.root))
        return self.replace(X=X, root=root)

    def dense(self) -> Float[Array, "n p"]:
        x = self.X - self.pivot  # NumPy then works in place
        x -= self.shift
        x *= self.scale
        x *= self.root[:, None]
        return x

    def columns(self, chosen: Int[Array, "..."]) -> Float[Array, "... n"]:
        """Each chosen column as a row. A position past the end gives zeros."""
        real, at = chosen < len(self.scale), jnp.minimum(chosen, len(self.scale) - 1)
        middle, shift, scale = (v[at][..., None] for v in (self.pivot, self.shift, self.scale))
        return (take(self.X.T, at) - middle - shift) * (scale * real[..., None]) * self.root

    def times(self, coef: Float[Array, "p k"]) -> Float[Array, "n k"]:
        return self.dense() @ coef

    def transposed_times(self, rows: Float[Array, "k n"]) -> Float[Array, "k p"]:
        """The product of each row with each column."""
        return (rows * self.root) @ (self.X - self.pivot - self.shift) * self.scale

    def row_products(self) -> Float[Array, "n n"]:
        """The matrix times its transpose."""

        def of_block(cut: Cut, scale: Array) -> Triangle:
            block = Design(cut(self.X, 1), cut(self.pivot), cut(self.shift), scale, self.root)
            return Triangle.of(in_panels(block.dense(), min(len(self.scale), KERNEL_COLUMNS)))

        return sum_in_cache(of_block, self.scale, KERNEL_COLUMNS).whole()

    def moments(self, y: Array, at: Pivots, rows: Index, w: Array, packed: int = 0) -> Moments:
        """The weighted Gram matrix and the other sums of X and y; see `moments_of`."""
        return moments_of(self.X, y, at, rows, w, packed)


class SparseDesign(Design):
    """It offers products, moments and a few columns. Centring comes after a product."""

    X: Any  # a `Sparse`

    def typical_row(self) -> Float[Array, " p"]:
        return jnp.zeros_like(self.scale)

    def moments(self, y: Array, at: Pivots, rows: Index, w: Array, packed: int = 0) -> Moments:
        return sparse_moments_of(self.X, y - at[1], rows, w)

    def column_moments(self, w: Float[Array, " n"]) -> ColumnMoments:
        return sparse_column_moments(self.X, w)

    def columns(self, chosen: Int[Array, "..."]) -> Float[Array, "... n"]:
        def of_some(some: Int[Array, " few"]) -> Float[Array, "few n"]:
            return self.times(jax.nn.one_hot(some, len(self.scale), dtype=self.scale.dtype).T).T

        batches = jnp.pad(chosen.ravel(), (0, -chosen.size % DENSE_COLUMNS))
        columns = jax.lax.map(of_some, batches.reshape(-1, DENSE_COLUMNS))
        return columns.reshape(-1, len(self.root))[: chosen.size].reshape(*chosen.shape, -1)

    def times(self, coef: Float[Array, "p k"]) -> Float[Array, "n k"]:
        coef = coef * self.scale[:, None]
        return (self.X @ coef - (self.pivot + self.shift) @ coef) * self.root[:, None]

    def transposed_times(self, rows: Float[Array, "k n"]) -> Float[Array, "k p"]:
        rows = rows * self.root
        centres = rows.sum(axis=1, keepdims=True) * (self.pivot + self.shift)
        return ((self.X.T @ rows.T).T - centres) * self.scale
