"""What every scheme shares: the units that it deals out, their strata, and random numbers."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core import checks
from jaxcv.core.names import index_of, require_aligned
from jaxcv.splits.splits import Splits

_QUANTILE_STRATA = 5
_LEAST_STRATUM = 10  # units in a quantile stratum: smaller ones would leave little to chance
_FEW_VALUES = 10  # a numeric outcome with no more distinct values than this is a class


class Scheme(ABC):
    """A way to split rows. It holds no data."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)  # so that it can be an argument of a jitted function

    @abstractmethod
    def weights(
        self, n: int, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Splits:
        """The resamples of n rows. `y` serves to stratify, and `groups` keeps rows together."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Any]:
        """Training and test rows, so that a scheme can be scikit-learn's `cv=`."""
        require_aligned(X=X, y=y, groups=groups)
        self.check_index(index_of(X))
        return self.weights(checks.count_rows(X), y, groups).split()

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        if X is None and (count := self.count()) is not None:
            return count
        if X is None:
            raise ValueError(f"The number of splits of {self} depends on the data. Pass X.")
        return len(self.weights(checks.count_rows(X), y, groups))

    def count(self) -> int | None:
        """The number of resamples, if it does not depend on the data."""
        return getattr(self, "n_resamples", getattr(self, "n_splits", None))

    def footprint(self, n: int) -> int:
        """About how many bytes its resamples of n rows take. Most are made only when needed."""
        return 0

    def check_index(self, index: Any) -> None:  # noqa: B027
        """Raise a ValueError if a frame's index, which may be None, shows the rows to be unfit."""

    def stratified(self) -> Self:
        """This scheme, stratified if it can be and the user left that choice open."""
        undecided = getattr(self, "stratify", False) is None
        return dataclasses.replace(self, stratify=True) if undecided else self  # type: ignore[type-var]

    def reseeded(self, stream: int) -> Self:
        """This scheme with an independent seed, derived from its own and `stream`."""
        if not (dataclasses.is_dataclass(self) and hasattr(self, "seed")):
            return self
        seed = np.random.SeedSequence([self.seed, stream + 1]).generate_state(1)[0]
        return dataclasses.replace(self, seed=int(seed))


@dataclass(frozen=True)
class Units:
    """What a scheme deals out: the rows, or whole groups in order of first appearance."""

    of_row: np.ndarray | None  # (n,) each row's unit; None where units are rows
    strata: np.ndarray  # one for each unit, numbered from 0
    counts: np.ndarray | None = None  # of each group's rows in each stratum
    labels: np.ndarray | None = None  # of the groups

    @classmethod
    def of(cls, n: int, y: Any = None, groups: Any = None, stratify: bool | None = None) -> "Units":
        checks.require_integer("n", n, 1)
        if groups is None:
            return cls(None, _strata(y, np.arange(n)) if stratify else np.zeros(n, int))
        labels, codes = checks.as_labels("groups", groups, n)
        order = np.argsort(np.unique(codes, return_index=True)[1])
        of_row = np.argsort(order)[codes]
        by_row = _strata(y, of_row) if stratify else np.zeros(n, int)
        size = by_row.max() + 1
        counts = np.bincount(of_row * size + by_row, minlength=len(labels) * size).reshape(-1, size)
        # A group goes with the stratum of which it holds the largest share, so a rare class counts.
        strata = np.unique((counts / counts.sum(axis=0)).argmax(axis=1), return_inverse=True)[1]
        return cls(of_row, strata, counts, labels[order])

    def __len__(self) -> int:
        return len(self.strata)

    def require(self, least: int, scheme: Scheme) -> None:
        if len(self) < least:
            noun = "rows" if self.of_row is None else "groups"
            raise ValueError(
                f"{scheme} needs at least {least} {noun}, but the data has {len(self)}. "
                f"Use fewer or smaller splits, or more {noun}."
            )

    def require_consecutive(self, scheme: Scheme) -> None:
        """For schemes that follow row order, where a group can only mean a period of time."""
        if self.of_row is not None and (back := np.flatnonzero(np.diff(self.of_row) < 0)).size:
            raise ValueError(
                f"{scheme} follows row order, so groups must be periods of consecutive rows, but "
                f"the group of row {back[0] + 1} also appears earlier. Sort the rows by period, "
                "or use KFold to hold out groups."
            )

    def shuffled(self, draws: np.ndarray) -> np.ndarray:
        """For each row of 32-bit `draws`, the units sorted by stratum, draw and position.

        The position is part of the key, because processors differ in how they sort ties.
        """
        keys = draws.view(np.uint64) << 32 | np.arange(len(self), dtype=np.uint64)
        order = (np.sort(keys, axis=1) & 2**32 - 1).view(np.int64)
        if not self.strata.any():
            return order
        strata = self.strata.astype(np.min_scalar_type(self.strata.max()))[order]
        return np.take_along_axis(order, np.argsort(strata, axis=1, kind="stable"), axis=1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """From one column for each unit to one for each row."""
        return values if self.of_row is None else values[:, self.of_row]


def bits(seed: int, index: np.ndarray, size: int) -> np.ndarray:
    """`size` 32-bit numbers for each resample in `index`, whichever others are drawn with it.

    They come from PCG64's raw output, the one stream that NumPy keeps fixed between versions.
    """
    generator, position = np.random.PCG64(seed), 0
    draws = np.empty((len(index), size), np.uint64)
    for row, b in zip(draws, index.tolist(), strict=True):
        generator.advance(b * size - position)
        np.right_shift(generator.random_raw(size), 32, out=row)
        position = (b + 1) * size
    return draws.view(np.int64)


def require_random_options(seed: int, stratify: bool | None = None) -> None:
    checks.require_integer("seed", seed, 0)
    if stratify is not None:
        checks.require_flag("stratify", stratify)


def _strata(y: Any, unit: np.ndarray) -> np.ndarray:
    """Each row's class, or the quantile of its unit's mean outcome."""
    if y is None:
        raise ValueError("Stratifying needs y, which must not be traced. Or set stratify=False.")
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        raise ValueError("stratify=True needs a y with one column. Set stratify=False.")
    values, codes = checks.as_labels("y", y, len(unit))
    if (
        values.dtype.kind not in "iuf"
        or len(values) <= _FEW_VALUES
        or (len(values) <= len(unit) / _LEAST_STRATUM and (values % 1 == 0).all())
    ):
        return codes
    means = np.bincount(unit, values[codes]) / np.bincount(unit)
    bins = np.clip(len(means) // _LEAST_STRATUM, 2, _QUANTILE_STRATA)
    strata = np.searchsorted(np.quantile(means, np.arange(1, bins) / bins), means)
    return np.unique(strata, return_inverse=True)[1][unit]
