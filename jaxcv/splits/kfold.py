"""Schemes that score every row once in each pass."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxcv import checks
from jaxcv.splits.scheme import Scheme, Units, require_random_options, uniforms
from jaxcv.splits.splits import Splits


@dataclass(frozen=True)
class KFold(Scheme):
    """k folds of nearly equal size, dealt afresh for each of `repeats`.

    Without `shuffle`, folds are runs of consecutive rows (within each stratum).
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

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, y, groups, self.stratify)
        units.require(self.k, self)
        position = np.arange(len(units))
        if self.shuffle:
            keys = uniforms(self.seed, np.arange(self.repeats), len(units))
        else:
            keys = position[None] / len(units)
        # Dealing in turn balances folds and strata at once; sorting makes each share a run.
        dealt = np.sort(np.sort(units.strata) * self.k + position % self.k) % self.k
        folds = np.empty(keys.shape, int)
        np.put_along_axis(folds, units.shuffled(keys), dealt, axis=1)
        return Splits.from_folds(units.spread(folds), self.k)


@dataclass(frozen=True)
class LeaveOneOut(Scheme):
    """One resample for each row, or for each group."""

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, groups=groups)
        units.require(2, self)
        return Splits.from_folds(units.spread(np.arange(len(units))[None]), len(units))
