"""Train on the past, and score what follows."""

import warnings
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core import checks
from jaxcv.splits.monte_carlo import count_of, require_test_size
from jaxcv.splits.scheme import Scheme, Units
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Generated


@dataclass(frozen=True)
class TimeSeries(Scheme):
    """`n_splits` consecutive test sets that end at the last row. Groups are periods.

    Each trains on the rows before it, less a `gap`, and on the latest `window` of those if one is
    given. `test_size` is n // (n_splits + 1) by default.
    """

    n_splits: int
    test_size: float | None = None
    gap: int = 0
    window: int | None = None

    def __post_init__(self) -> None:
        checks.require_integer("n_splits", self.n_splits, 1)
        checks.require_integer("gap", self.gap, 0)
        if self.test_size is not None:
            require_test_size(self.test_size)
        if self.window is not None:
            checks.require_integer("window", self.window, 1)

    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        units = Units.of(n, groups=groups)
        units.require_consecutive(self)
        if units.labels is not None:
            require_oldest_first("groups", _as_times(units.labels))
        size = count_of(self.test_size or len(units) // (self.n_splits + 1), units)
        units.require(self.n_splits * size + self.gap + 1, self)
        width = size if groups is None else None
        return Splits.from_storage(
            Generated((self.n_splits, n), partial(self._cut, units, size), width)
        )

    def check_index(self, index: Any) -> None:
        require_oldest_first("the index", times_in(index))

    def _cut(self, units: Units, size: int, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        start = len(units) - (self.n_splits - index[:, None]) * size
        ahead = np.arange(len(units)) - start
        train = (ahead < -self.gap) & (ahead >= -self.gap - (self.window or len(units)))
        return units.spread(train), units.spread((ahead >= 0) & (ahead < size))


def times_in(index: Any) -> np.ndarray:
    """The times in the first level of a pandas index, if it has any. Numbers may be any labels."""
    labels = np.empty(0) if index is None else np.asarray(index.get_level_values(0).dropna())
    first = labels[0] if len(labels) else None
    dated = isinstance(first, date | np.datetime64 | np.timedelta64) or hasattr(
        first, "to_timestamp"
    )
    return _as_times(labels) if dated or (isinstance(first, str) and "-" in first) else labels[:0]


def require_oldest_first(name: str, times: np.ndarray) -> None:
    if (back := np.flatnonzero(times[1:] < times[:-1])).size:
        raise ValueError(
            f"These splits train on earlier rows, but in {name}, {times[back[0] + 1]} comes after "
            f"{times[back[0]]}. Sort the rows by time, oldest first, with periods that ascend."
        )


def _as_times(periods: np.ndarray) -> np.ndarray:
    """Numbers and dates have an order, and so has text in ISO form. Other names have none."""
    if not isinstance(periods[0], str):
        return periods
    try:
        with warnings.catch_warnings(action="ignore"):  # about time zones
            return periods.astype("datetime64[us]")
    except ValueError:
        return periods[:0]
