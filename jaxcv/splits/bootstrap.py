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


@dataclass(frozen=True)
class BlockBootstrap(Scheme):
    """Draw runs of `block` consecutive rows, for data in time order.

    Runs wrap around the end, so that every row is equally likely. Groups are periods.
    """

    n_resamples: int
    block: int
    seed: int = 0

    def __post_init__(self) -> None:
        checks.require_integer("n_resamples", self.n_resamples, 1)
        checks.require_integer("block", self.block, 1)
        require_random_options(self.seed)

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, groups=groups)
        units.require_consecutive(self)
        units.require(self.block + 1, self)
        return Splits.from_storage(Generated((self.n_resamples, n), partial(self._draw, units)))

    def _draw(self, units: Units, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(units)
        starts = (uniforms(self.seed, index, -(-count // self.block)) * count).astype(int)
        runs = (starts[..., None] + np.arange(self.block)) % count
        return _bags(units, runs.reshape(len(index), -1)[:, :count])


def _bags(units: Units, drawn: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Training counts and out-of-bag flags, from the units that each resample drew."""
    counts = units.spread(
        np.array([np.bincount(bag, minlength=len(units)) for bag in drawn], np.int32)
    )
    return counts, counts == 0
