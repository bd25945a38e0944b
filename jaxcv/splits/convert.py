"""Everything that users may pass as `splits`."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.core.names import require_same_order
from jaxcv.splits.kfold import KFold
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.splits.time_series import require_oldest_first, times_in

_EXPECTED = (
    "splits must be a scheme such as KFold(10), a number of folds, Splits, a scikit-learn splitter "
    "or a list of (training rows, test rows) pairs. For one fold label a row, use "
    "Splits.from_labels."
)


def as_scheme(splits: Any, stratifies: bool) -> Any:
    """A number becomes `KFold`, which may be stratified like any scheme. The rest is unchanged."""
    if isinstance(splits, numbers.Integral):
        splits = KFold(int(splits))
    return splits.stratified() if stratifies and isinstance(splits, Scheme) else splits


def is_splitter(splits: Any) -> bool:
    """Whether it can split any rows, as a scheme or one of scikit-learn's splitters can."""
    return hasattr(splits, "get_n_splits") and not isinstance(splits, Splits | type)


def footprint(splits: Any, n: int) -> tuple[int, int]:
    """The number of resamples and the bytes that they take, as far as is known before dealing."""
    if isinstance(splits, Scheme):
        return splits.count() or 0, splits.footprint(n)
    if isinstance(splits, Splits):
        return len(splits), 0
    count = 0
    if is_splitter(splits):
        with suppress(ValueError, TypeError):  # if it needs groups, it has no more than they allow
            count = splits.get_n_splits(np.empty((n, 0)))
    return count, 4 * count * n


def check_index(splits: Any, index: Any) -> None:
    """Refuse rows whose pandas index, which may be None, shows that `splits` does not suit them."""
    if isinstance(splits, Scheme):
        splits.check_index(index)
    elif len(times := times_in(index)) and _walks_forward(splits):
        require_oldest_first("the index", times)
    require_same_order(X=index, splits=getattr(splits, "row_index", None))


def _walks_forward(splits: Any) -> bool:
    """One split of the first rows from the last may be an ordinary holdout."""
    if isinstance(splits, Splits):
        return not checks.is_traced(splits) and len(splits) > 1 and splits.forecasts()
    return type(splits).__name__ == "TimeSeriesSplit"


def as_splits(splits: Any, n: int, X: Callable[[], Any], y: Any, groups: Any) -> Splits:
    """The resamples that `splits` stands for on this data. Only scikit-learn's ask for `X()`."""
    dealt = isinstance(splits, Scheme)
    if dealt:
        splits = splits.weights(n, y, groups)
    elif is_splitter(splits):
        splits = Splits.from_indices(splits.split(X(), y, groups), n)
    elif isinstance(splits, Iterable):
        pairs = list(splits)
        if any(np.isscalar(pair) for pair in pairs):
            raise ValueError(_EXPECTED)
        splits = Splits.from_indices(pairs, n)
    if not isinstance(splits, Splits):
        raise ValueError(f"{_EXPECTED} Got {splits!r}.")
    if splits.shape[1] != n:
        raise ValueError(
            f"splits is for {splits.shape[1]} rows, but X has {n}. Make it for this X."
        )
    if groups is not None and not dealt:
        _require_whole_groups(splits, groups)
    return splits


def _require_whole_groups(splits: Splits, groups: Any) -> None:
    """Ready-made splits cannot be dealt by group, so refuse those that would leak one."""
    labels, codes = checks.as_labels("groups", groups, splits.shape[1])
    pairs = (pair for block in splits.blocks() for pair in zip(*block, strict=True))
    for b, (train, test) in enumerate(pairs):
        trained = np.bincount(codes[train > 0], minlength=len(labels))
        if (leaked := codes[(test > 0) & (trained[codes] > 0)]).size:
            raise ValueError(
                f"Resample {b} of splits both trains on and scores group {labels[leaked[0]]}. "
                "Use a jaxcv scheme, which deals out whole groups, or leave groups out."
            )


def name_of(splits: Any) -> str:
    """A few words for a summary: a scheme with the options that differ from its defaults."""
    splits = as_scheme(splits, stratifies=False)
    if not dataclasses.is_dataclass(splits):
        return type(splits).__name__ if is_splitter(splits) else "the given splits"
    values = [(field, getattr(splits, field.name)) for field in dataclasses.fields(splits)]
    options = [f"{f.name}={v!r}" for f, v in values[1:] if v != f.default]
    return f"{type(splits).__name__}({', '.join([repr(v) for _, v in values[:1]] + options)})"
