"""Schemes that draw with replacement and score the rows left out of the bag."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from jaxcv import checks
from jaxcv.splits.scheme import Scheme, Units, require_random_options, uniforms
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Generated


@dataclass(frozen=True)
class Bootstrap(Scheme):
    """Draw as many rows or groups as there are, with replacement, within each stratum."""

    n_resamples: int
    seed: int = 0
    stratify: bool | None = None

    def __post_init__(self) -> None:
        checks.require_integer("n_resamples", self.n_resamples, 1)
        require_random_options(self.seed, self.stratify)

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, y, groups, self.stratify)
        units.require(2, self)
        return Splits.from_storage(Generated((self.n_resamples, n), partial(self._draw, units)))

    def _draw(self, units: Units, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(units.strata)
        start, size = np.repeat([np.cumsum(sizes) - sizes, sizes], sizes, axis=1)
        places = start + (uniforms(self.seed, index, len(units)) * size).astype(int)
        return _bags(units, np.argsort(units.strata, kind="stable")[places])


def _bags(units: Units, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Training counts and out-of-bag flags, from the units that each resample drew."""
    counts = units.spread(
        np.array([np.bincount(bag, minlength=len(units)) for bag in drawn], np.int32)
    )
    return counts, counts == 0
