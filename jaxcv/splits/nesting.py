"""The inner resamples of every outer one, as a single batch of weights."""

from functools import partial

import numpy as np

from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Generated


def nest(outer: Splits, inner: list[Splits]) -> Splits:
    """Inner weights times outer training weights. `inner[o]` is over the rows that o trains on."""
    starts = np.cumsum([0, *map(len, inner)])
    shape = int(starts[-1]), outer.shape[1]
    widths = [one.layout.width for one in inner]
    # Unless the training sets are alike in size, their largest would change with the seed.
    width = max(widths) if outer.passes and np.ptp(widths) <= 1 else None
    return Splits.from_storage(Generated(shape, partial(_products, outer, inner, starts), width))


def _products(
    outer: Splits, inner: list[Splits], starts: np.ndarray, index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    owner = np.searchsorted(starts, index, side="right") - 1
    owners = np.unique(owner)
    train, test = np.zeros((2, len(index), outer.shape[1]))
    for o, counts in zip(owners, outer.matrices(owners)[0], strict=True):
        own, rows = np.flatnonzero(owner == o), np.flatnonzero(counts)
        for whole, part in zip(
            (train, test), inner[o].matrices(index[own] - starts[o]), strict=True
        ):
            whole[own[:, None], rows] = part * counts[rows].astype(float)
    return train, test
