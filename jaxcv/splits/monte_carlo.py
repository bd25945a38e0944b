"""Schemes that hold out a random share of the rows."""

import math
import numbers
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core import checks
from jaxcv.splits.scheme import Scheme, Units, bits, require_random_options
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import HeldOut


@dataclass(frozen=True)
class MonteCarlo(Scheme):
    """Independent random test sets. `test_size` is a share of the rows or groups, or a count."""

    n_resamples: int
    test_size: float = 0.2
    seed: int = 0
    stratify: bool | None = None

    def __post_init__(self) -> None:
        checks.require_integer("n_resamples", self.n_resamples, 1)
        require_test_size(self.test_size)
        require_random_options(self.seed, self.stratify)

    def footprint(self, n: int) -> int:
        return 4 * self.n_resamples * math.ceil(self.test_size * (n if self.test_size < 1 else 1))

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        return _hold_out(self, self.n_resamples, Units.of(n, y, groups, self.stratify), n)


@dataclass(frozen=True)
class Holdout(Scheme):
    """One random test set. `test_size` is a share of the rows or groups, or a count."""

    test_size: float = 0.2
    seed: int = 0
    stratify: bool | None = None

    def __post_init__(self) -> None:
        require_test_size(self.test_size)
        require_random_options(self.seed, self.stratify)

    def count(self) -> int:
        return 1

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        return _hold_out(self, 1, Units.of(n, y, groups, self.stratify), n)


def require_test_size(size: float) -> None:
    if isinstance(size, numbers.Integral):
        checks.require_integer("test_size", size, 1)
    elif not (isinstance(size, numbers.Real) and 0 < float(size) < 1):
        raise ValueError(f"test_size must be a share between 0 and 1, or a count; got {size!r}.")


def count_of(size: float, units: Units) -> int:
    """A share rounds up, but not for the rounding in a product such as 0.07 × 100."""
    return int(size) if size >= 1 else max(1, math.ceil(round(size * len(units), 9)))


def _hold_out(scheme: MonteCarlo | Holdout, B: int, units: Units, n: int) -> Splits:
    size, scored = count_of(scheme.test_size, units), []
    units.require(size + 1, scheme)
    for b in range(B):
        draws = bits(scheme.seed, np.array([b]), len(units) + 1)
        # Evenly spaced picks, from a random start, give each stratum its share.
        places = (np.arange(size) * len(units) + (draws[0, -1] * len(units) >> 32)) // size
        chosen = np.zeros((1, len(units)), bool)
        chosen[0, units.shuffled(draws[:, :-1])[0, places]] = True
        scored.append(np.flatnonzero(units.spread(chosen)))
    resample = np.arange(B).repeat([len(rows) for rows in scored])
    return Splits.from_storage(HeldOut.from_pairs(resample, np.concatenate(scored), B, n))
