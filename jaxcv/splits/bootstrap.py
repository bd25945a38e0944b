"""Schemes that draw with replacement and score the rows left out of the bag."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core import checks
from jaxcv.splits.scheme import Scheme, Units, bits, require_random_options
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Generated

_DRAWS_AT_ONCE = 2**16  # so that they stay in cache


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
        place = np.argsort(np.argsort(units.strata, kind="stable")) if len(sizes) > 1 else None

        def counts(index: np.ndarray) -> np.ndarray:
            drawn = _below(size, bits(self.seed, index, len(units)))
            return _counts(drawn) if place is None else _counts(start + drawn)[:, place]

        return _bags(units, counts, index)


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
        size = len(units)

        def counts(index: np.ndarray) -> np.ndarray:
            starts = _below(size, bits(self.seed, index, -(-size // self.block)))
            runs = (starts[..., None] + np.arange(self.block)) % size
            return _counts(runs.reshape(len(index), -1)[:, :size])

        return _bags(units, counts, index)


def _below(limit: int | np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Scale 32-bit numbers, in place, to whole numbers under `limit`."""
    draws *= limit
    draws >>= 32
    return draws


def _counts(drawn: np.ndarray) -> np.ndarray:
    """How often each row of `drawn` holds each of its own column numbers."""
    counts = np.array([np.bincount(row, minlength=len(row)) for row in drawn])
    return counts.astype(np.min_scalar_type(counts.max()))


def _bags(
    units: Units, counts: Callable[[np.ndarray], np.ndarray], index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Training counts and out-of-bag flags, from the `counts` of the units."""
    step = max(1, _DRAWS_AT_ONCE // len(units))
    train = units.spread(
        np.concatenate([counts(index[i : i + step]) for i in range(0, len(index), step)])
    )
    return train, train == 0
