"""`Splits`: B resamples of n rows, as training and test weights."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core import checks
from jaxcv.core.names import index_of, require_same_order
from jaxcv.core.resamples import Layout, Resamples
from jaxcv.splits.storage import Dense, Generated, HeldOut, Storage, store

_AXES = ("resample", "row")
_SCAN_CELLS = 2**20  # weights that a pass over all resamples holds at a time
_PEEK = 4  # resamples


@jax.tree_util.register_pytree_node_class
class Splits:
    """B resamples of n rows: how much each row counts in each fit, and in each score.

    `train` and `test` are any two non-negative B×n matrices.
    """

    row_index: Any = None  # that of the pandas labels from which these were made

    def __init__(self, train: ArrayLike, test: ArrayLike) -> None:
        traced = checks.is_traced((train, test))
        train, test = (
            jnp.asarray(weights) if traced else checks.as_non_negative(name, weights, _AXES)
            for name, weights in (("train", train), ("test", test))
        )
        if train.ndim != 2 or train.shape != test.shape:
            raise ValueError(
                "train and test must both have shape (resamples, rows); "
                f"got {train.shape} and {test.shape}."
            )
        self._storage: Storage = (
            Dense(train, test) if traced else store(np.asarray(train), np.asarray(test))
        )

    @classmethod
    def from_labels(cls, fold_ids: ArrayLike) -> "Splits":
        """Folds: one resample for each distinct label, in sorted order, that scores its rows."""
        labels, folds = checks.as_labels("fold_ids", fold_ids)
        if len(labels) < 2:
            raise ValueError("fold_ids has one label, which leaves nothing to train on. Use two.")
        splits = cls.from_folds(folds[None], len(labels))
        splits.row_index = index_of(fold_ids)
        return splits

    @classmethod
    def from_folds(cls, folds: np.ndarray, k: int) -> "Splits":
        """k resamples for each row of `folds`, which numbers the n rows from 0 to k − 1."""
        repeats, n = folds.shape
        row = np.argsort(folds.astype(np.min_scalar_type(k)), axis=1, kind="stable")
        resample = np.take_along_axis(folds, row, axis=1) + k * np.arange(repeats)[:, None]
        return cls.from_storage(HeldOut.from_pairs(resample.ravel(), row.ravel(), repeats * k, n))

    @classmethod
    def from_indices(cls, pairs: Iterable[tuple[ArrayLike, ArrayLike]], n: int) -> "Splits":
        """From (training rows, test rows) pairs. A row that is listed twice counts twice."""
        counts = [[_counts(rows, n, b) for rows in pair] for b, pair in enumerate(pairs)]
        if not counts or any(len(pair) != 2 for pair in counts):
            raise ValueError("splits must hold at least one (training rows, test rows) pair.")
        return cls(*(np.stack(side) for side in zip(*counts, strict=True)))

    @classmethod
    def from_storage(cls, storage: Any) -> "Splits":
        self = object.__new__(cls)
        self._storage = storage
        return self

    @property
    def shape(self) -> tuple[int, int]:
        """(B, n)."""
        return self._storage.shape

    @property
    def train(self) -> np.ndarray:
        """The B×n training weights, built on each access."""
        return self.matrices(np.arange(len(self)))[0].astype(float)

    @property
    def test(self) -> np.ndarray:
        """The B×n test weights, built on each access."""
        return self.matrices(np.arange(len(self)))[1].astype(float)

    def matrices(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training and test weights of the resamples at `index`."""
        return self._storage.matrices(index)

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Any]:
        """Each resample's training and test rows, as scikit-learn's `cv=` gives them.

        A row of weight 3 is listed three times.
        """
        rows = np.arange(self.shape[1])
        if X is not None and checks.count_rows(X) != len(rows):
            raise ValueError(f"{self} cannot split the {checks.count_rows(X)} rows of X.")
        require_same_order(X=index_of(X), splits=self.row_index)
        for block in self.blocks():
            if any((side % 1).any() for side in block if side.dtype.kind == "f"):
                raise ValueError("Weights that are not whole numbers cannot be listed as rows.")
            for pair in zip(*block, strict=True):
                yield tuple(rows.repeat(counts.astype(int)) for counts in pair)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return len(self)

    def blocks(self, peek: bool = False) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All the training and test weights, a few resamples at a time.

        With `peek` the first block is small, for a question that it usually answers.
        """
        B, n = self.shape
        step = max(1, _SCAN_CELLS // n)
        cuts = range(min(step, _PEEK) if peek else step, B, step)
        return map(self.matrices, np.split(np.arange(B), cuts))

    @cached_property
    def layout(self) -> Layout:
        return self._storage.layout()

    def resamples(self, index: np.ndarray) -> Resamples:
        """The kernel's form of the resamples at `index`. Index B trains on all and scores none."""
        return self._storage.resamples(index.astype(np.int32), self.layout.width)

    @cached_property
    def passes(self) -> int | None:
        """1 if no row is scored twice, R if the test sets deal out all rows R times, else None.

        Bootstrap samples are no folds, even where their test sets happen not to overlap.
        """
        passes = self._passes()
        return (
            None
            if passes and not isinstance(self._storage, HeldOut) and self.is_bootstrap
            else passes
        )

    def _passes(self) -> int | None:
        n = self.shape[1]
        if isinstance(self._storage, HeldOut):
            rows = np.asarray(self._storage.rows)
            blocks: Iterable[np.ndarray] = [rows[rows < n]]
        else:
            blocks = (np.nonzero(test)[1] for _, test in self.blocks(peek=True))
        finished, pending = 0, np.empty(0, int)
        for block in blocks:
            pending = np.concatenate([pending, block])
            while len(pending) >= n:
                if np.bincount(pending[:n]).max() > 1:
                    return None
                finished, pending = finished + 1, pending[n:]
        if not len(pending):
            return finished or 1
        return 1 if not finished and np.bincount(pending).max() == 1 else None

    @cached_property
    def is_bootstrap(self) -> bool:
        """Whether training weights are counts, some above 1, and the other rows are scored."""
        once = repeated = False
        for train, test in self.blocks():
            if (train % 1).any() or not np.array_equal(test, train == 0):
                return False
            once, repeated = once or bool((train == 1).any()), repeated or bool((train > 1).any())
        return once and repeated

    def forecasts(self) -> bool:
        """Whether every resample trains only on rows before those that it scores."""
        return not any(
            (np.maximum.accumulate(test > 0, axis=1) & (train > 0)).any()
            for train, test in self.blocks(peek=True)
        )

    def scores_single_rows(self, weight: np.ndarray) -> bool:
        """Whether no test set has more than one row of positive weight."""
        if self.layout.width == 1:
            return True
        if isinstance(self._storage, HeldOut):
            return bool(
                np.count_nonzero(np.pad(weight, (0, 1))[self._storage.rows], axis=1).max() <= 1
            )
        return all(
            np.count_nonzero(test * weight, axis=1).max() <= 1 for _, test in self.blocks(peek=True)
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Splits) or self.shape != other.shape:
            return False
        mine, theirs = self._storage, other._storage
        if isinstance(mine, HeldOut) and isinstance(theirs, HeldOut):
            return np.array_equal(mine.rows, theirs.rows)
        pairs = zip(self.blocks(), other.blocks(), strict=True)
        return all(np.array_equal(a, b) for a, b in pairs)

    def __repr__(self) -> str:
        return "Splits({} resamples of {} rows)".format(*self.shape)

    def tree_flatten(self) -> tuple[tuple[HeldOut | Dense], None]:
        storage = self._storage
        if isinstance(storage, Generated):
            storage = Dense(*self.matrices(np.arange(len(self))))
        return (storage,), None

    @classmethod
    def tree_unflatten(cls, _: None, children: tuple[Storage]) -> "Splits":
        return cls.from_storage(*children)


def _counts(rows: ArrayLike, n: int, resample: int) -> np.ndarray:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n,):
        return rows
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "iu"):
        raise ValueError(f"Pair {resample} of splits must hold two lists of row numbers.")
    remedy = f"Rows are numbered from 0 to {n - 1}."
    checks.require_all(
        (rows >= 0) & (rows < n), f"Pair {resample} of splits", rows, ("position",), remedy
    )
    counts = np.bincount(rows.astype(int), minlength=n)
    return counts.astype(np.min_scalar_type(counts.max()))
