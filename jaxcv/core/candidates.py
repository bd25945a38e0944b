"""A grid's candidates, whose values may be numbers or any other objects."""

import enum
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np

Grid = dict[str, Any]  # for each parameter, its L values, in NumPy or JAX


class Unset(enum.Enum):
    """The value of an estimator's parameter in a candidate that leaves it out."""

    UNSET = "unset"

    def __str__(self) -> str:
        return self.value


UNSET = Unset.UNSET


def size(grid: Grid) -> int:
    return next(iter(grid.values())).shape[-1]


def part(grid: Grid, positions: Any) -> Grid:
    return {name: values[..., positions] for name, values in grid.items()}


def of_resamples(grid: Grid, index: Any) -> Grid:
    """Where each resample has values of its own, those at `index`."""
    return {name: values[index] if values.ndim == 2 else values for name, values in grid.items()}


def first_row(values: Any) -> Any:
    """Where each resample has values of its own, all are laid out alike."""
    return values[0] if values.ndim == 2 else values


def listed(grid: Grid) -> list[dict[str, Any]]:
    """A dict of plain Python values for each candidate."""
    rows = zip(*(values.tolist() for values in grid.values()), strict=True)
    return [{k: v for k, v in zip(grid, row, strict=True) if v is not UNSET} for row in rows]


def codes(values: np.ndarray) -> np.ndarray:
    """Numbers that are equal where the values are: themselves, or their order of appearance."""
    if values.dtype != object:
        return values
    keys = [(type(one), one if isinstance(one, Hashable) else repr(one)) for one in values]
    place = {key: j for j, key in enumerate(dict.fromkeys(keys))}
    return np.array([place[key] for key in keys])


def distinct(columns: list[np.ndarray], count: int) -> list[np.ndarray]:
    """The positions, among `count`, that share each combination of values, as those appear."""
    keys = np.column_stack([np.zeros(count), *map(codes, columns)])
    _, first, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    rows = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum())
    return [rows[group] for group in np.argsort(first)]


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def as_floats(values: np.ndarray) -> np.ndarray | None:
    """None if they are not all numbers."""
    return values.astype(float) if values.dtype != object or all(map(is_number, values)) else None


def shown(value: Any) -> str:
    return f"{value:.4g}" if is_number(value) else " ".join(str(value).split())
