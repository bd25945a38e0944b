"""Automatic penalty grids, from weighted NumPy data. Rows of weight 0 have no effect on them."""

from typing import NamedTuple

import numpy as np

from jaxcv.core.cores import over_blocks
from jaxcv.core.data import Data
from jaxcv.models.linear.penalized import Penalized

SIZE = 100
_BLOCK_CELLS = 2**16  # a block of rows stays in cache
_ROUND_UP = 1 + 1e-10  # rounding in the kernel must not let a column in at the top of the grid
_RIDGE_TOP = 1e2  # times the trace, so that every direction is shrunk a hundredfold
_NOISE = 1e-12  # a smaller correlation is rounding
_LEAST_RATIO = 1e-3  # a smaller l1_ratio is tuned as a ridge


class Depths(NamedTuple):
    """The lowest penalty of a grid."""

    l1: float  # times the highest
    ridge: float  # times the trace, were all columns as small as the least


def penalty_grid(
    model: Penalized,
    data: Data,
    residual: np.ndarray,
    depths: dict[bool, Depths],
    curvature: float = 1,
) -> np.ndarray:
    """SIZE penalties, evenly spaced in logarithm, from the simplest fit down.

    `residual` and the loss's mean `curvature` are those of the fit with no penalized column.
    `depths` has an entry for tall data, under True, and one for wide.
    """
    X, w = data.X, data.weight / data.weight.sum(dtype=float)
    mean, variance, correlation = column_sums(X, w, w[:, None] * residual)
    if not model.intercept:
        correlation += np.outer(mean, w @ residual)
    factor = np.ones(len(mean)) if model.penalty_factor is None else model.penalty_factor
    size = model.squares(mean, variance)
    spread = variance if model.standardize else np.ones_like(variance)
    used = (factor > 0) & model.included() & (size > 0) & (spread > 0)
    depth = depths[_is_tall(X, w, int(np.sum(factor < np.inf)))]
    if not used.any():
        return np.geomspace(1, depth.l1, SIZE)
    sizes = (curvature or 1) * size[used] / (spread * factor)[used]
    if model.l1_ratio < _LEAST_RATIO:
        return np.geomspace(_RIDGE_TOP * sizes.sum(), depth.ridge * sizes.min() * len(sizes), SIZE)
    correlation[correlation**2 <= _NOISE**2 * np.outer(size, w @ residual**2)] = 0
    pull = np.abs(correlation[used]).max(axis=1) / (np.sqrt(spread) * factor)[used]
    top = pull.max() * _ROUND_UP / model.l1_ratio or 1.0
    # The grid goes on until the column that is hardest to bring in has had its chance.
    reach = np.sqrt(size[used] / spread[used]) / factor[used]
    bottom = top * depth.l1 * min(1, _uneven(reach))
    if model.l1_ratio < 1:  # the L2 term ignores y's units, and alone could keep every fit near 0
        bottom = min(bottom, sizes.sum() / (1 - model.l1_ratio))
    return np.geomspace(top, bottom, SIZE)


def _uneven(reach: np.ndarray) -> float:
    """Below 1 once columns differ in scale by more than a factor of ten."""
    return 10 * reach.min() / reach.max()


def null_residual(model: Penalized, data: Data) -> np.ndarray:
    """Of least squares on the intercept and the free columns."""
    w = data.weight / data.weight.sum(dtype=float)
    y, free = data.y.astype(float), data.X[:, list(model.free)].astype(float)
    if model.intercept:
        y, free = (v - v[w.argmax()] for v in (y, free))
        y, free = (v - w @ v for v in (y, free))
    if model.free:
        root = np.sqrt(w)[:, None]
        y = y - free @ np.linalg.lstsq(root * free, root * y)[0]
    return y


def column_sums(X: np.ndarray, w: np.ndarray, pull: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each column's weighted mean and variance, and its centred product with `pull`."""
    pivot = X[w.argmax()].astype(float)
    left = np.vstack([w, pull.T])

    def add_up(blocks: list[slice]) -> np.ndarray:
        sums = np.zeros((len(left) + 1, len(pivot)))
        for rows in blocks:
            block = X[rows] - pivot
            sums[:-1] += left[:, rows] @ block
            sums[-1] += w[rows] @ np.square(block, out=block)
        return sums

    sums = np.sum(over_blocks(add_up, len(X), max(16, _BLOCK_CELLS // X.shape[1])), axis=0)
    first, second = sums[:-1], sums[-1]
    variance = np.maximum(second - first[0] ** 2, 0)
    return pivot + first[0], variance, first[1:].T - np.outer(first[0], pull.sum(axis=0))


def _is_tall(X: np.ndarray, w: np.ndarray, p: int) -> bool:
    """Whether distinct rows outnumber columns, so that copies and weights count alike."""
    seen = set()
    for row in np.flatnonzero(w):
        seen.add(hash(X[row].tobytes()))
        if len(seen) > p:
            return True
    return False
