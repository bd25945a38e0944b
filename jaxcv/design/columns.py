"""The mean and spread of each column, safe from a large offset, and the scaling that follows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcv.core.sparse import Sparse
from jaxcv.linalg.blocks import sum_in_cache
from jaxcv.linalg.precision import divide, epsilon

_BLOCK_CELLS, _LEAST_BLOCK = 2**15, 8  # the numbers in a block that stays in cache; its least rows
_WORTH_A_LOOP = 2**19  # numbers; with fewer, blocks save less time than they take to compile
_PIVOT_ROWS = 9  # the median of a few spaced rows is typical enough, and ignores an outlier


def pivot(values: Float[Array, "n p"]) -> Float[Array, " p"]:
    """For each column, the median of a few rows: a value that occurs in it."""
    sample, xp = values[:: -(-len(values) // _PIVOT_ROWS)], values.__array_namespace__()
    below = sum((row < sample).astype(jnp.int32) for row in sample)  # faster than XLA's sort
    return xp.where(below <= len(sample) // 2, sample, -jnp.inf).max(axis=0)


class ColumnMoments(NamedTuple):
    """Each column's weighted mean and variance, in JAX or NumPy."""

    mean: Float[Array, " p"]
    variance: Float[Array, " p"]

    @property
    def varies(self) -> Bool[Array, " p"]:
        """Whether a column varies by more than its own rounding."""
        return self.variance > (2 * epsilon(self.mean) * self.mean) ** 2


class Scaling(NamedTuple):
    """Solvers see each column less its `centre` and times its `unit`, so that it has length 1.

    The penalty is on a coefficient times its column's `spread`. The last two are 0 for a column
    that gets no coefficient.
    """

    centre: Float[Array, " p"]
    spread: Float[Array, " p"]
    unit: Float[Array, " p"]

    @staticmethod
    def of(own: ColumnMoments, standardize: bool, intercept: bool, kept: Array | bool) -> "Scaling":
        """In JAX or NumPy. Only without an intercept can an unscaled constant be of use."""
        xp = own.mean.__array_namespace__()
        live = (own.varies | (not (standardize or intercept))) & kept
        spread = xp.sqrt(xp.where(live & standardize, own.variance, 1)) * live
        squares = own.variance if intercept else own.variance + own.mean**2
        return Scaling(own.mean * intercept, spread, divide(1, xp.sqrt(squares * live)))

    @property
    def nonzero_unit(self) -> Float[Array, " p"]:
        """What to scale a penalty by, so that one which was positive stays so."""
        return self.unit + (self.unit == 0)


def column_moments(values: Float[Array, "n p"], w: Float[Array, " n"]) -> ColumnMoments:
    """For weights that sum to 1. A constant column has a variance of exactly 0."""
    mean = deviations(values, w)[1]
    return ColumnMoments(mean, _weighted_sums(lambda rows: (rows - mean) ** 2, values, w))


def sparse_column_moments(X: Sparse, w: Any) -> ColumnMoments:
    """Likewise, in JAX or NumPy. Rows are counted, to tell whether a column has any zeros."""
    own = X.by_column
    weights, j = w[own.index] * (own.values != 0), own.owner[:, None]
    has_zeros = own.row_sums((weights > 0).astype(w.dtype)) < (w > 0).sum()
    zeros = (1 - own.row_sums(weights)).clip(0) * has_zeros  # their share of the weight
    mean = own.row_sums(weights * own.values)
    mean += own.row_sums(weights * (own.values - mean[j])) * ~has_zeros  # a constant's rounding
    return ColumnMoments(
        mean, own.row_sums(weights * (own.values - mean[j]) ** 2) + zeros * mean**2
    )


def mean_in_parts(values: Float[Array, "n p"], w: Float[Array, " n"]) -> tuple[Array, Array]:
    """A training row, and the mean's distance from it. Their sum would round off some digits."""
    row = values[jnp.argmax(w)]
    return row, _weighted_sums(lambda rows: rows - row, values, w)


def deviations(values: Float[Array, "n p"], w: Float[Array, " n"]) -> tuple[Array, Array]:
    """The values less their weighted mean, and that mean."""
    row, shift = mean_in_parts(values, w)
    return values - row - shift, row + shift


def _weighted_sums(function: Callable[[Array], Array], values: Array, w: Array) -> Array:
    most = max(_LEAST_BLOCK, _BLOCK_CELLS // values.shape[1])
    most = most if values.size > _WORTH_A_LOOP else len(values)
    return sum_in_cache(lambda cut, w: w @ function(cut(values)), w, most)
