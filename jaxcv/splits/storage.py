"""Three ways to store B resamples of n rows. Each gives any of them on request."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxcv.core.resamples import Layout, Resamples
from jaxcv.core.struct import Struct, static

# Test sets of uneven size are padded to one of a few widths, so that a new seed does not compile
# again. The ladder has a rung five standard deviations above the bootstrap's n/e out-of-bag rows.
_SPREAD, _RUNG_RATIO, _LEAST_WIDTH = 1.6, 1.5, 256
_SAMPLED_RESAMPLES = 16  # enough to see how large generated test sets are


class HeldOut(Struct):
    """Resamples that each score some rows and train on the rest: only those rows are stored."""

    rows: Any  # (B, m), padded with n
    n: int = static()
    partition: bool = static()

    @staticmethod
    def from_pairs(
        resample: np.ndarray, row: np.ndarray, B: int, n: int, exact: bool = False
    ) -> "HeldOut":
        """From the (resample, row) pairs that are scored, sorted by resample.

        An `exact` width is that of the largest test set, for one that no seed will change.
        """
        sizes = np.bincount(resample, minlength=B)
        rows = _pack(
            row.astype(np.int32), sizes, int(sizes.max()) if exact else _width(sizes, n), n
        )
        return HeldOut(rows, n, len(row) == n and bool(np.bincount(row, minlength=n).all()))

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[-2], self.n

    def layout(self) -> Layout:
        return Layout(len(self.rows), self.rows.shape[1], complement=True, partition=self.partition)

    def matrices(self, index: np.ndarray) -> tuple[Any, Any]:
        xp = self.rows.__array_namespace__()
        test = xp.zeros((len(index), self.n + 1), np.uint8)
        place = (np.arange(len(index))[:, None], self.rows[index])
        if xp is np:
            test[place] = 1
        else:
            test = test.at[place].set(1)
        return 1 - test[:, :-1], test[:, :-1]

    def resamples(self, index: np.ndarray, width: int) -> Resamples:
        B, xp = len(self.rows), self.rows.__array_namespace__()
        rows = xp.where((index < B)[:, None], self.rows[np.minimum(index, B - 1)], self.n)
        return Resamples(index, None, rows, (rows < self.n).astype(np.uint8))


@dataclass(frozen=True)
class Generated:
    """Resamples whose weights `matrices(index)` makes when they are needed."""

    shape: tuple[int, int]
    matrices: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    width: int | None = None  # the size of the largest test set, where it is known

    def layout(self) -> Layout:
        B, n = self.shape
        if self.width:
            return Layout(B, self.width)
        _, test = self.matrices(np.arange(min(B, _SAMPLED_RESAMPLES)))
        return Layout(B, _padded(np.count_nonzero(test, axis=1).max(), n))

    def resamples(self, index: np.ndarray, width: int) -> Resamples:
        return _compact(self, index, width)


class Dense(Struct):
    """Two B×n matrices, as given."""

    train: Any
    test: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.train.shape[-2:]

    def layout(self) -> Layout:
        B, n = self.shape
        if not isinstance(self.test, np.ndarray):
            return Layout(B, n)
        return Layout(B, _width(np.count_nonzero(self.test, axis=1), n))

    def matrices(self, index: np.ndarray) -> tuple[Any, Any]:
        return self.train[index], self.test[index]

    def resamples(self, index: np.ndarray, width: int) -> Resamples:
        if isinstance(self.test, np.ndarray):
            return _compact(self, index, width)
        train, test = self.matrices(index)
        rows = jnp.broadcast_to(jnp.arange(self.shape[1]), test.shape)
        return Resamples(index, train, rows, test)


Storage = HeldOut | Generated | Dense


def store(train: np.ndarray, test: np.ndarray) -> HeldOut | Dense:
    """The most compact storage for two weight matrices. It shares no memory with them."""
    unscored = test == 0
    if np.array_equal(train, unscored):
        resample, row = np.divmod(np.flatnonzero(~unscored), test.shape[1])
        if (test[resample, row] == 1).all():
            return HeldOut.from_pairs(resample, row, *test.shape)
    return Dense(_narrow(train), _narrow(test))


def _compact(storage: Generated | Dense, index: np.ndarray, width: int) -> Resamples:
    B, n = storage.shape
    train, test = storage.matrices(np.minimum(index, B - 1))
    train, scored = _narrow(train), test != 0
    train[index == B], scored[index == B] = 1, False
    flat, starts = np.flatnonzero(scored), np.arange(len(index) + 1) * n
    sizes = np.diff(np.searchsorted(flat, starts))
    if sizes.max() > width:
        width = _padded(int(sizes.max()), n)
    rows = _pack((flat - starts[:-1].repeat(sizes)).astype(np.int32), sizes, width, n)
    if test.dtype.kind != "f" and test.max() <= 1:
        return Resamples(index, train, rows, (rows < n).view(np.uint8))
    return Resamples(index, train, rows, _pack(_narrow(test.ravel()[flat]), sizes, width, 0))


def _narrow(weights: np.ndarray) -> np.ndarray:
    """A copy: in bytes if they are small counts, and else in float64."""
    small = weights.dtype.kind != "f" and weights.max(initial=0) < 256
    with np.errstate(invalid="ignore"):
        counts = weights.astype(np.uint8)
    return counts if small or np.array_equal(counts, weights) else weights.astype(float)


def _pack(values: np.ndarray, sizes: np.ndarray, width: int, padding: int) -> np.ndarray:
    """Consecutive runs of `values`, of the given sizes, as the rows of a matrix."""
    packed = np.full((len(sizes), width), padding, values.dtype)
    packed[np.arange(width) < sizes[:, None]] = values
    return packed


def _width(sizes: np.ndarray, n: int) -> int:
    largest = max(int(sizes.max()), 1)
    return largest if largest - sizes.min() <= 1 else _padded(largest, n)


def _padded(size: int, n: int) -> int:
    base = n / math.e + _SPREAD * math.sqrt(n)
    rung = math.ceil(math.log(max(size, 1) / base, _RUNG_RATIO))
    return min(n, max(_LEAST_WIDTH, math.ceil(base * _RUNG_RATIO**rung)))
