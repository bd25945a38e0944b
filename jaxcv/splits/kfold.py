"""Schemes that score every row once in each pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core import checks
from jaxcv.splits.balancing import balanced, runs
from jaxcv.splits.scheme import Scheme, Units, bits, require_random_options
from jaxcv.splits.splits import Splits


@dataclass(frozen=True)
class KFold(Scheme):
    """k folds with nearly equal numbers of rows, dealt afresh for each of `repeats`.

    Without `shuffle`, folds are runs of consecutive rows (within each stratum). Groups that are
    stratified too are balanced instead, with no randomness.
    """

    k: int = 10
    repeats: int = 1
    shuffle: bool = True
    seed: int = 0
    stratify: bool | None = None

    def __post_init__(self) -> None:
        checks.require_integer("k", self.k, 2)
        checks.require_integer("repeats", self.repeats, 1)
        checks.require_flag("shuffle", self.shuffle)
        require_random_options(self.seed, self.stratify)
        if self.repeats > 1 and not self.shuffle:
            raise ValueError("repeats above 1 needs shuffle=True, or all repeats would be alike.")

    def count(self) -> int:
        return self.k * self.repeats

    def footprint(self, n: int) -> int:
        return 8 * n * self.repeats

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, y, groups, self.stratify)
        units.require(self.k, self)
        draws = (
            bits(self.seed, np.arange(self.repeats), len(units))
            if self.shuffle
            else np.zeros((1, len(units)), np.int64)
        )
        return Splits.from_folds(units.spread(self._folds(units, draws)), self.k)

    def _folds(self, units: Units, draws: np.ndarray) -> np.ndarray:
        """Each unit's fold, for each row of `draws`."""
        counts = units.counts
        if counts is not None and (counts.max(axis=1) < counts.sum(axis=1).max()).any():
            if self.shuffle or counts.shape[1] > 1:
                return np.stack([balanced(counts, self.k, row) for row in draws])
            return runs(counts[:, 0], self.k)[None]
        # The units are alike, so dealing in turn balances folds and strata at once. Sorting makes
        # each share a run.
        dealt = np.sort(np.sort(units.strata) * self.k + np.arange(len(units)) % self.k) % self.k
        folds = np.empty(draws.shape, int)
        np.put_along_axis(folds, units.shuffled(draws), dealt, axis=1)
        return folds


@dataclass(frozen=True)
class LeaveOneOut(Scheme):
    """One resample for each row, or for each group."""

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, groups=groups)
        units.require(2, self)
        return Splits.from_folds(units.spread(np.arange(len(units))[None]), len(units))
