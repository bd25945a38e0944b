"""Inputs that carry the names of their rows or columns are matched by them, or refused."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcv.core import checks


class Columns(list[Any]):
    """The names of an encoded table's columns, and in `sources` those that they came from."""

    sources: list[Any]

    @staticmethod
    def of(by_source: dict[Any, list[Any]]) -> "Columns":
        columns = Columns(name for names in by_source.values() for name in names)
        columns.sources = [source for source, names in by_source.items() for _ in names]
        return columns


def for_each_column(values: Any, columns: list[Any] | None) -> Any:
    """A value for each source column, repeated for its dummies. Other values stay as they are."""
    if not isinstance(columns, Columns):
        return values
    place = {name: j for j, name in enumerate(dict.fromkeys(columns.sources))}
    if getattr(values, "ndim", isinstance(values, list | tuple)) != 1 or len(values) != len(place):
        return values
    return [values[place[name]] for name in columns.sources]


def column_labels(name: str, labels: Any, columns: list[Any] | None, default: Any = None) -> Any:
    """A label for each column, from a list or from labels by name. None gives the `default`."""
    if checks.is_traced(labels):
        raise ValueError(f"{name} cannot be traced. Close over the model, in place of passing it.")
    own = by_name(name, labels, "X", columns) if is_labelled(labels) else labels
    own = for_each_column(own, columns)
    if isinstance(own, str) or not hasattr(own, "__len__"):
        raise ValueError(f"{name} must have a label for each column; got {labels!r}.")
    if absent := [j for j, label in enumerate(own) if not checks.is_present(label)]:
        if default is None:
            first = columns[absent[0]] if columns and len(own) == len(columns) else absent[0]
            raise ValueError(f"{name} has no label for column {first!r}. Give each one a label.")
        own = [label if checks.is_present(label) else default(j) for j, label in enumerate(own)]
    return np.fromiter(own, object)


def source_of(columns: list[Any] | None, j: int) -> Any:
    """The name, or else the number, of the column of X that encoded column j came from."""
    return _sources(columns)[j] if columns else j


def _sources(columns: list[Any] | None) -> list[Any]:
    return columns.sources if isinstance(columns, Columns) else columns or []


def index_of(values: Any) -> Any:
    """The row labels of a pandas frame or series, or else None."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "get_indexer") else None


def require_aligned(**named: Any) -> None:
    """Rows are matched by position, so refuse inputs whose indexes would match them otherwise."""
    require_same_order(**{name: index_of(values) for name, values in named.items()})


def require_same_order(**named: Any) -> None:
    """Likewise for the indexes themselves, of which any may be None."""
    indexes = [(name, index) for name, index in named.items() if index is not None]
    for (name, index), (other, theirs) in itertools.combinations(indexes, 2):
        if (
            len(index) == len(theirs)
            and index.nlevels == theirs.nlevels
            and not index.equals(theirs)
            and index.isin(theirs).all()
            and theirs.isin(index).all()
        ):
            raise ValueError(
                f"The index of {other} has the labels of {name}'s in another order, so it is not "
                f"clear which rows belong together. To match them by label, reindex one by the "
                "other's index. To match them by position, pass NumPy arrays."
            )


def is_labelled(values: Any) -> bool:
    """Whether it is a dict or a pandas series."""
    return isinstance(values, Mapping) or (
        index_of(values) is not None and hasattr(values, "items")
    )


def by_name(
    name: str, values: Any, owner: str, columns: list[Any] | None, default: Any = None
) -> list[Any]:
    """Labelled values in the order of the `owner`'s columns. Only a dict may leave some out.

    A source column's value covers its dummies. A series with the default index has no names, unless
    the columns are those same numbers.
    """
    if not isinstance(values, Mapping):
        numbers = [*range(len(values))]
        if list(values.index) == numbers and set(_sources(columns)) != set(numbers):
            return list(values)
    given = dict(values.items())
    if columns is None:
        raise ValueError(
            f"{name} has names, but the columns of {owner} have none here. Pass a list in the "
            "order of the columns."
        )
    known = {*columns, *_sources(columns)}
    if unknown := [key for key in given if key not in known]:
        raise ValueError(f"{name} names {unknown[0]!r}, which is not a column of {owner}.")
    if len(given) < len(values):
        raise ValueError(f"{name} names a column twice. Give each one value.")
    keys = [
        own if own in given else source
        for own, source in zip(columns, _sources(columns), strict=True)
    ]
    if not isinstance(values, Mapping) and (missing := [key for key in keys if key not in given]):
        raise ValueError(f"{name} lacks the column {missing[0]!r} of {owner}. Give each one value.")
    return [given.get(key, default) for key in keys]
