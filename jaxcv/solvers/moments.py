"""Weighted moments, which are all that least squares sees of the data.

They are taken about a pivot, a typical row, so that large offsets do not cancel and a column that
is mostly one value has exact zeros.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.precision import epsilon
from jaxcv.solvers.products import combine_rows, gram, transposed
from jaxcv.struct import Struct

_PIVOT_ROWS = 9  # the median of a few spaced rows is typical enough, and ignores an outlier
_BLOCK_CELLS = 2**17  # a block of rows stays in cache
_LEAST_BLOCK = 1024  # ... but is long enough for its product to outweigh adding it to the sum
_DEVICE_CELLS = 2**25  # products of pairs of columns that an accelerator holds at once


class Moments(Struct):
    """Sums over rows of w, w·x, w·y, w·xx', w·xy' and w·y²."""

    w: jax.Array
    x: jax.Array
    y: jax.Array
    xx: jax.Array
    xy: jax.Array
    yy: jax.Array

    def squared_error(self, coef: jax.Array, level: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Σ w·(y − level − x·coef)², as L×T, and the size of the terms that cancel in it."""
        fitted = combine_rows(coef, self.xx)
        linear = level[:, None] * self.x[:, None] - self.xy
        error = (
            self.yy
            + level * (self.w * level - 2 * self.y)
            + jnp.sum(coef * (fitted + 2 * linear), axis=1)
        )
        spread = jnp.einsum("lpt,p->lt", coef**2, jnp.diagonal(self.xx))
        return error, self.yy + self.w * level**2 + spread


def pivot(values: jax.Array) -> jax.Array:
    """For each column, the median of a few rows: a value that occurs in it."""
    sample = values[:: -(-len(values) // _PIVOT_ROWS)]
    below = sum((row < sample).astype(jnp.int32) for row in sample)  # faster than XLA's sort
    return jnp.where(below <= len(sample) // 2, sample, -jnp.inf).max(axis=0)


def deviations(values: jax.Array, w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Values less their weighted mean, and that mean. A constant column gives exact zeros."""
    anchor = values[jnp.argmax(w)]
    shift = w @ (values - anchor)
    return values - anchor - shift, anchor + shift


def varies(mean: jax.Array, variance: jax.Array) -> jax.Array:
    """Whether a column varies by more than its own rounding."""
    return variance > (2 * epsilon(mean) * mean) ** 2


def packing(p: int, platform: str) -> int:
    """One diagonal at a time stays in a CPU's cache, while an accelerator needs many to be busy."""
    if platform == "cpu":
        return 1
    diagonals = p // 2 + 1
    return -(-diagonals // -(-diagonals * max(_BLOCK_CELLS, _LEAST_BLOCK * p) // _DEVICE_CELLS))


def moments(
    X: jax.Array,
    y: jax.Array,
    pivots: tuple[jax.Array, jax.Array],
    rows: jax.Array,
    weight: jax.Array,
    packed: int = 0,
) -> Moments:
    """The moments of the given rows about the pivots of X and y.

    Packing halves the arithmetic when many weight vectors are vmapped over the same rows.
    `packed` says how many diagonals of x'x to form at once; see `packing`.
    """

    def of_block(rows: jax.Array, w: jax.Array) -> Moments:
        dx, dy = (v.at[rows].get(mode="clip") - at for v, at in zip((X, y), pivots, strict=True))
        wy = w[:, None] * dy
        xx = _diagonals(dx, w, packed) if packed else gram(dx * jnp.sqrt(w)[:, None])
        return Moments(
            w.sum(),
            w @ dx,
            wy.sum(axis=0),
            xx,
            (transposed(wy) @ dx).T if wy.shape[1] == 1 else transposed(dx) @ wy,
            jnp.sum(wy * dy, axis=0),
        )

    count = -(-len(rows) // max(_LEAST_BLOCK, _BLOCK_CELLS // X.shape[1]))
    if count == 1:
        total = of_block(rows, weight)
    else:
        blocks = [jnp.pad(v, (0, -len(v) % count)).reshape(count, -1) for v in (rows, weight)]
        zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_block, *(v[0] for v in blocks)))
        total, _ = lax.scan(
            lambda total, block: (jax.tree.map(jnp.add, total, of_block(*block)), None),
            zero,
            blocks,
        )
    return total.replace(xx=_from_diagonals(total.xx)) if packed else total


def _diagonals(x: jax.Array, w: jax.Array, at_once: int) -> jax.Array:
    """Entry (k, i) is Σ w·x_i·x_(i+k mod p). By symmetry, k up to p/2 covers every pair."""
    p = x.shape[1]
    twice = jnp.concatenate([x.T, x.T])

    def diagonal(k: jax.Array) -> jax.Array:
        return (twice[:p] * lax.dynamic_slice_in_dim(twice, k, p)) @ w

    return lax.map(diagonal, jnp.arange(p // 2 + 1), batch_size=at_once if at_once > 1 else None)


def _from_diagonals(diagonals: jax.Array) -> jax.Array:
    p = diagonals.shape[1]
    low, high = (f(jnp.arange(p), jnp.arange(p)[:, None]) for f in (jnp.minimum, jnp.maximum))
    gap = high - low
    place = jnp.where(gap <= p // 2, gap * p + low, (p - gap) * p + high)
    return diagonals.ravel().at[place].get(mode="promise_in_bounds")
