"""A guess, from a few rows, at whether a lasso could have several optima. It only saves time."""

import numpy as np

from jaxcv.core.cores import one_blas_thread
from jaxcv.solvers.least_norm import ROWS_EACH, is_tall

_FEW_ROWS = 16  # that show whether a column is discrete, or a copy
_SAME = 1e-9  # a smaller relative difference is rounding


@one_blas_thread()
def may_be_dependent(X: np.ndarray | None) -> bool:
    """Whether some training set is likely to have dependent columns among those that it uses."""
    if X is None:
        return True
    (n, p), few = X.shape, _spaced(X, _FEW_ROWS)
    if (np.count_nonzero(np.diff(np.sort(few, axis=0), axis=0), axis=0) < len(few) // 2).any():
        return True
    rows = _spaced(X, ROWS_EACH * p) if is_tall(n, p) else few
    rows = rows - rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=0).clip(np.finfo(float).tiny)
    if is_tall(n, p):
        return bool(np.linalg.eigvalsh(rows.T @ rows)[0] < _SAME)
    # Copies, in any units, have equal products with any vector.
    products = np.abs(np.sin(np.arange(2 * len(rows)) ** 2).reshape(2, -1) @ rows)
    return bool((np.abs(np.diff(products[:, products[0].argsort()])).max(axis=0) < _SAME).any())


def _spaced(X: np.ndarray, count: int) -> np.ndarray:
    return X[:: max(1, len(X) // count)].astype(float)
