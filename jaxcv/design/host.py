"""What is learned about X before the kernel is compiled. The results are NumPy's."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from jaxcv.core import checks
from jaxcv.core.cores import one_blas_thread, over_blocks
from jaxcv.core.on_device import OnDevice
from jaxcv.core.sparse import Sparse, for_scipy
from jaxcv.design.columns import ColumnMoments, sparse_column_moments
from jaxcv.design.matrix import Design

_BLOCK_CELLS = 2**16  # a block of rows stays in cache
_FEW_ROWS = 16  # these show whether a column is discrete, or a copy of another
_SAME = 1e-9  # a smaller relative difference is rounding
_DISTINCT = 0.5  # the least share of distinct values in continuous data
ROWS_A_COLUMN = 3  # if the columns are independent, so many rows for each usually show it


def column_sums(X: NDArray, w: NDArray, terms: NDArray) -> tuple[ColumnMoments, NDArray]:
    """The columns' moments, and the p×K products of the centred columns with n×K `terms`."""
    if isinstance(X, Sparse):
        own = sparse_column_moments(X, w)
        return own, for_scipy(X).T @ terms - np.outer(own.mean, terms.sum(axis=0))
    if isinstance(X, OnDevice):
        return jax.tree.map(np.float64, X.computed(_column_sums, w, terms))
    row, left = X[w.argmax()].astype(float), np.vstack([w, terms.T])

    def add_up(blocks: list[slice]) -> NDArray:
        sums = np.zeros((len(left) + 1, len(row)))
        for rows in blocks:
            block = X[rows] - row
            sums[:-1] += left[:, rows] @ block
            sums[-1] += w[rows] @ np.square(block, out=block)
        return sums

    sums = np.sum(over_blocks(add_up, len(X), max(16, _BLOCK_CELLS // X.shape[1])), axis=0)
    shift, products, squares = sums[0], sums[1:-1].T, sums[-1]
    own = ColumnMoments(row + shift, np.maximum(squares - shift**2, 0))
    return own, products - np.outer(shift, terms.sum(axis=0))


def _column_sums(X: jax.Array, w: jax.Array, terms: jax.Array) -> tuple[ColumnMoments, jax.Array]:
    design = Design.of(X)
    return design.column_moments(w), design.centred(w).transposed_times(terms.T).T


def some_columns(X: NDArray, chosen: Sequence[int]) -> NDArray:
    if not chosen:
        return np.empty((len(X), 0), X.dtype)
    return checks.as_array("X", for_scipy(X)[:, list(chosen)])


def has_more_rows_than(count: int, X: NDArray, w: NDArray) -> bool:
    """Only distinct rows with weight count, so that copies and weights act alike."""
    if len(X) <= count:
        return False
    if isinstance(X, Sparse):  # equal rows have equal products with any vectors
        X = for_scipy(X) @ _waves(X.shape[1])
    elif isinstance(X, OnDevice):
        X = X.computed(_with_waves, w)
    seen = set()
    for row in np.flatnonzero(w):
        seen.add(hash(X[row].tobytes()))
        if len(seen) > count:
            return True
    return False


def _waves(p: int) -> NDArray:
    """Two vectors with no pattern, so that only equal vectors have equal products with both."""
    return np.sin(np.arange(1, 2 * p + 1) ** 1.5).reshape(-1, 2)


def _with_waves(X: jax.Array, w: jax.Array) -> jax.Array:
    """Not by a matrix product, which may round equal rows differently."""
    return ((X - X[w.argmax()])[..., None] * _waves(X.shape[1]).astype(X.dtype)).sum(axis=1)


def has_spare_rows(n: int, p: int) -> bool:
    """Whether a resample of n rows is likely to show that all p columns are independent."""
    return n >= 2 * p


def has_discrete_column(X: NDArray) -> bool:
    """A guess from a few rows. Such columns are often dependent, as a full set of dummies is."""
    if isinstance(X, Sparse):
        return True
    few = np.sort(_spaced(X, _FEW_ROWS), axis=0)
    return bool((np.count_nonzero(np.diff(few, axis=0), axis=0) < len(few) // 2).any())


def fewest_nonzeros(X: Any) -> int:
    """The least number of nonzeros in a column of a dense X. Columns of zeros do not count."""
    counts = X.computed(_nonzeros) if isinstance(X, OnDevice) else _nonzeros(X)
    return int(counts[counts > 0].min(initial=len(X)))


def _nonzeros(X: Any) -> Any:
    return (X != 0).sum(axis=0)


def has_repeated_values(X: Any) -> bool:
    """Whether many of the nonzeros are equal, as counts and dummies are. A guess from a few."""
    values: Any = X.by_row.values if isinstance(X, Sparse) else X
    few = _spaced(values, max(_FEW_ROWS, _BLOCK_CELLS // values.shape[1]))
    return len(np.unique(few := few[few != 0])) < _DISTINCT * len(few)


@one_blas_thread()
def may_be_dependent(X: NDArray) -> bool:
    """A guess at whether a fit to some training set could use dependent columns."""
    if has_discrete_column(X):
        return True
    tall = has_spare_rows(*X.shape)
    rows = _spaced(X, ROWS_A_COLUMN * X.shape[1] if tall else _FEW_ROWS)
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=0).clip(np.finfo(float).tiny)
    if tall:
        return not _is_positive_definite(rows.T @ rows - _SAME * np.eye(X.shape[1]))
    # Copies, in any units, have equal products with any vector.
    products = np.abs(_waves(len(rows)).T @ rows)
    return bool((np.abs(np.diff(products[:, products[0].argsort()])).max(axis=0) < _SAME).any())


def _is_positive_definite(matrix: NDArray) -> bool:
    """Several times as quick as finding its least eigenvalue."""
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _spaced(X: NDArray, count: int) -> NDArray:
    return X[:: max(1, len(X) // count)].astype(float)
