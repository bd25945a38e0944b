"""The same resamples with smaller training sets, each of which holds every smaller one."""

from typing import Any

import numpy as np

from jaxcv.splits.scheme import Units, bits
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Generated


def smaller(splits: Splits, size: Any, units: Units, used: np.ndarray, seed: int) -> Splits:
    """`size` is a share of each training set's units, or their number. Only `used` rows count.

    Strata keep their proportions, and resamples that forecast keep their latest rows.
    """
    of_row = np.arange(len(used)) if units.of_row is None else units.of_row
    forecasts = len(splits) > 1 and splits.forecasts()

    def kept(b: np.ndarray, train: np.ndarray) -> np.ndarray:
        order = (
            np.arange(len(units))[::-1]
            if forecasts
            else units.shuffled(bits(seed, b[None], len(units)))[0]
        )
        in_training = of_row[(train > 0) & used]
        order = order[np.isin(order, in_training)]
        if not forecasts:  # take the first of every stratum, and then from each in proportion
            strata = units.strata[order]
            _, start, which, counts = np.unique(strata, True, True, True)
            share = (np.arange(len(order)) - start[which]) / counts[which]
            order = order[np.argsort(share, kind="stable")]
        count = size if isinstance(size, int) else max(1, round(size * len(order)))
        if count > len(order):
            noun = "rows" if units.of_row is None else "groups"
            raise ValueError(f"sizes has {size}, but resample {b} trains on {len(order)} {noun}.")
        first = order[:count]
        is_kept = np.isin(of_row, first)
        return train * is_kept

    def matrices(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        train, test = splits.matrices(index)
        return np.stack([kept(*own) for own in zip(index, train, strict=True)]), test

    own = Splits.from_storage(Generated(splits.shape, matrices, splits.layout.width))
    vars(own)["passes"] = splits.passes  # which the test sets decide
    return own
