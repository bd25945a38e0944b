"""Weighted moments, which are all that least squares sees of the data.

They are taken about a pivot, a typical row, so that large offsets do not cancel and a column that
is mostly one value has exact zeros.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from jaxcv.core import Struct
from jaxcv.core.cores import cores
from jaxcv.core.sparse import Sparse, new_places
from jaxcv.design.columns import ColumnMoments
from jaxcv.linalg.blocks import Cut, sum_over_rows
from jaxcv.linalg.products import Triangle, in_panels, take, transposed

_BLOCK_CELLS = 2**17  # a block of rows stays in cache
_LEAST_BLOCK = 1024  # rows, so that a block's product outweighs adding it to the sum
_PACKED_ROWS = 2048  # in a block that a CPU packs, where the many weights of a row share the cache
DENSE_COLUMNS = 16  # of a sparse matrix, at a time
_DEVICE_CELLS = 2**26  # products of pairs of columns that an accelerator holds at once

Pivots = tuple[Float[Array, " p"], Float[Array, " T"]]  # typical rows of X and y
Index = Int[Array, " m"] | None  # None for all


class Moments(Struct):
    """Sums over rows of w, w·x, w·y, w·xx', w·xy' and w·y²."""

    w: Float[Array, ""]
    x: Float[Array, " p"]
    y: Float[Array, " T"]
    xx: Float[Array, "p p"]
    xy: Float[Array, "p T"]
    yy: Float[Array, " T"]

    def columns(self, pivot: Float[Array, " p"]) -> ColumnMoments:
        shift = self.x / self.w
        return ColumnMoments(pivot + shift, jnp.diagonal(self.xx) / self.w - shift**2)

    def squared_error(self, coef: Array, level: Array) -> tuple[Array, Array]:
        """Σ w·(y − level − x·coef)², as L×T, and the size of the terms that cancel in it."""
        fitted = jnp.tensordot(coef, self.xx, (1, 0)).mT
        linear = level[:, None] * self.x[:, None] - self.xy
        error = self.yy + level * (self.w * level - 2 * self.y)
        error += jnp.sum(coef * (fitted + 2 * linear), axis=1)
        spread = jnp.einsum("lpt,p->lt", coef**2, jnp.diagonal(self.xx))
        return error, self.yy + self.w * level**2 + spread


def diagonals_at_once(p: int, platform: str) -> int:
    """One at a time stays in a CPU's cache, while an accelerator needs many to be busy."""
    count, cells = p // 2 + 1, 2 * max(_BLOCK_CELLS, _LEAST_BLOCK * p)
    return 1 if platform == "cpu" else -(-count // -(-count * cells // _DEVICE_CELLS))


def host_cells(p: int, T: int) -> int:
    """About how many numbers `moments_of` holds at once in NumPy, on all cores."""
    return 3 * cores() * (p + T) * (p + _block_rows(p))


def _block_rows(p: int) -> int:
    return max(_LEAST_BLOCK, _BLOCK_CELLS // p)


def moments_of(X: Array, y: Array, at: Pivots, rows: Index, weight: Array, packed: int) -> Moments:
    """The moments of some rows, about the pivots of X and y, in JAX or NumPy.

    Packing halves the arithmetic when many weight vectors are vmapped over the same rows.
    `packed` says how many diagonals of x'x to form at once; `unpacked` makes a matrix of them.
    """
    xp = weight.__array_namespace__()

    def about(cut: Cut, values: Array, pivot: Array) -> Array:
        if rows is None:
            return cut(values) - pivot
        own = values.take(cut(rows), 0, mode="clip")
        own -= pivot  # which NumPy does in place
        return own

    def of_block(cut: Cut, w: Array) -> Moments:
        dx, dy = about(cut, X, at[0]), about(cut, y, at[1])
        ones_and_y = xp.hstack([xp.ones_like(dy[:, :1]), dy])
        xx: PyTree
        if packed:
            xx, sums = _diagonals(dx, w, packed), transposed(w[:, None] * ones_and_y) @ dx
        else:
            root = xp.sqrt(w)[:, None]
            if xp is not np or (w != 1).any():
                dx *= root
            panels, left = in_panels(dx.T), transposed(root * ones_and_y)
            xx, sums = Triangle.of(panels), xp.hstack([_times(left, panel.T) for panel in panels])
        return Moments(w.sum(), sums[0], w @ dy, xx, sums[1:].T, w @ dy**2)

    most = _block_rows(X.shape[1])
    if packed:
        most = 2 * most if packed > 1 else _PACKED_ROWS
    total = sum_over_rows(of_block, weight, most)
    return total if packed else total.replace(xx=total.xx.whole())


def _times(left: Any, right: Any) -> Any:
    """BLAS would copy `right` to multiply it by a matrix, which two rows do not repay."""
    by_rows = isinstance(left, np.ndarray) and len(left) <= 2
    return np.vecmat(left, right) if by_rows else left @ right


def sparse_moments_of(X: Sparse, y: Array, rows: Index, w: Array) -> Moments:
    """Likewise, about 0. A few columns are made dense at a time, and multiplied by all."""
    (n, p), columns = X.shape, jnp.arange(X.shape[1], dtype=jnp.int32)
    rows = jnp.arange(n) if rows is None else rows
    X = X.part(new_places(jnp.where(w > 0, rows, n), n), columns, (len(rows), p))
    y = y.at[rows].get(mode="clip")

    def of_columns(chosen: Array) -> Array:
        return (X.T @ (w[:, None] * (X @ (columns[:, None] == chosen).astype(w.dtype)))).T

    xx = lax.map(of_columns, jnp.arange(p + -p % DENSE_COLUMNS).reshape(-1, DENSE_COLUMNS))
    sums = X.T @ (w[:, None] * jnp.hstack([jnp.ones_like(y[:, :1]), y]))
    return Moments(w.sum(), sums[:, 0], w @ y, xx.reshape(-1, p)[:p], sums[:, 1:], w @ y**2)


def _diagonals(x: Array, w: Array, at_once: int) -> Array:
    """Entry (k, i) is Σ w·x_i·x_(i+k mod p). By symmetry, k up to p/2 covers every pair."""
    p = x.shape[1]
    twice = jnp.concatenate([x.T, x.T])

    def diagonal(k: Array) -> Array:
        return jnp.tensordot(w, twice[:p] * lax.dynamic_slice_in_dim(twice, k, p), (0, 1))

    return lax.map(diagonal, jnp.arange(p // 2 + 1), batch_size=at_once if at_once > 1 else None)


def unpacked(own: Moments) -> Moments:
    """With the whole of x'x in place of its diagonals."""
    p = len(own.x)
    column = jnp.arange(p, dtype=jnp.int32)
    low, high = jnp.minimum(column, column[:, None]), jnp.maximum(column, column[:, None])
    gap = high - low
    place = lax.optimization_barrier(jnp.where(gap <= p // 2, gap * p + low, (p - gap) * p + high))
    return own.replace(xx=take(own.xx.ravel(), place))
