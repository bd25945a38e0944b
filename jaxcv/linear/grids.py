"""Automatic penalty grids, from weighted NumPy data. Rows of weight 0 have no effect on them."""

from typing import NamedTuple

import numpy as np

from jaxcv.core import Data
from jaxcv.core.sparse import Sparse
from jaxcv.design import host
from jaxcv.linear.penalized import Penalized

SIZE = 100
_RIDGE_TOP = 1e2  # times the trace, so that every direction is shrunk a hundredfold
_NOISE = 1e-12  # a smaller correlation is rounding
_LEAST_RATIO = 1e-3  # a smaller l1_ratio is tuned as a ridge
# Further down, the many rare columns of a large sparse X overfit, and fits take ten times as long.
# The grid still extends itself if its best value is at the end.
_SPARSE_L1, _SPARSE_RIDGE = 1e-2, 1e-6
_EVEN = 10  # columns whose scales differ by less than this factor need no deeper grid


class Extent(NamedTuple):
    """The ends of a grid. Each depth is a pair, for wide data and for tall."""

    margin: float  # lifts the top clear of the solver's tolerance, so that no column is in use
    l1_depth: tuple[float, float]  # the lowest penalty over the highest
    ridge_depth: tuple[float, float]  # over the trace, were all columns as small as the least


def penalty_grid(
    model: Penalized,
    others: dict[str, float],
    data: Data,
    slopes: np.ndarray,
    curvature: float,
    extent: Extent,
) -> np.ndarray:
    """SIZE penalties, evenly spaced in logarithm, from the simplest fit down.

    The rows' `slopes` and mean `curvature` are those of the fit with no penalized column.
    """
    w, ratio = data.weight / data.weight.sum(dtype=float), others.get("l1_ratio", model.l1_ratio)
    columns, gradient = host.column_sums(data.X, w, w[:, None] * slopes)
    if not model.intercept:
        gradient += np.outer(columns.mean, w @ slopes)
    scaling = model.scaling(columns)
    penalty = model.penalty({"lam": np.ones(1)}, scaling).scaled(scaling.nonzero_unit)
    used = np.asarray((penalty.w1 > 0) & (scaling.unit > 0))
    p = len(used) if model.penalty_factor is None else np.sum(model.penalty_factor < np.inf)
    tall = host.has_more_rows_than(p, data.X, w)
    if isinstance(data.X, Sparse) and model.sparse_is_faster_below(*data.X.shape):
        extent = extent._replace(l1_depth=(_SPARSE_L1,) * 2, ridge_depth=(_SPARSE_RIDGE,) * 2)
    if not used.any():
        return np.geomspace(1, extent.l1_depth[tall], SIZE)
    sizes, w1 = (curvature or 1) / np.asarray(penalty.w2)[used], np.asarray(penalty.w1)[used]
    if ratio < _LEAST_RATIO:
        bottom = extent.ridge_depth[tall] * sizes.min() * len(sizes)
        return np.geomspace(_RIDGE_TOP * sizes.sum(), bottom, SIZE)
    scaled = gradient.T * scaling.unit
    scaled[scaled**2 <= _NOISE**2 * (w @ slopes**2)[:, None]] = 0
    top = float(penalty.entry(scaled).max()) * extent.margin / ratio or 1.0
    # The grid goes on until the column that is hardest to bring in has had its chance.
    bottom = top * extent.l1_depth[tall] * min(1, _EVEN * w1.min() / w1.max())
    if ratio < 1:  # the L2 term ignores y's units, and alone could keep every fit near 0
        bottom = min(bottom, sizes.sum() / (1 - ratio))
    return np.geomspace(top, bottom, SIZE)
