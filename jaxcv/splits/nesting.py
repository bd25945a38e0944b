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
    pieces = []
    for o, counts in zip(owners, outer.matrices(owners)[0], strict=True):
        parts = np.stack(inner[o].matrices(index[owner == o] - starts[o]))
        place = np.cumsum(counts > 0) - 1  # of each row, among those that o trains on
        exact = counts if counts.dtype == np.uint8 and counts.max() <= 1 else counts.astype(float)
        pieces.append(parts.take(place, axis=2) * exact)
    back = np.argsort(np.argsort(owner, kind="stable"))  # `index` may come in any order
    train, test = np.concatenate(pieces, axis=1)[:, back]
    return train, test
