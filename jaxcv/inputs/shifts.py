"""Columns far from zero, whose variation a cast or a prediction would round away.

Where a model ignores such a shift, it is taken out first, in the precision of the input.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks

_SAMPLE = 63  # rows, which show where a column lies
_FAR = {"float32": 10, "float64": 1e5}  # a column's distance from zero, over its spread
_RESOLUTION = 1e-2  # of a column's spread: the most that one rounding of its values may be
_CLUSTER = 4  # so many values, each within so many roundings of the next, are no coincidence
_NOISE = 1e-14  # a smaller relative gap is the input's own rounding


def checked_shift(
    name: str, table: Any, names: Any, dtype: np.dtype, allowed: Any, sparse: bool = False
) -> np.ndarray | None:
    """What to take from each `allowed` column, if anything.

    A matrix that will be `sparse` is centred only after its products, of which most are in float32.
    """
    shift, columns = np.zeros(table.shape[1]), np.arange(table.shape[1])
    if sparse:  # the others are mostly zeros
        rows = table[:: -(-table.shape[0] // _SAMPLE)]
        columns = np.flatnonzero(np.ravel((rows != 0).sum(axis=0)) > rows.shape[0] / 2)
        table, names = table[:, columns], [names[j] if names else int(j) for j in columns]
    if np.any(allowed):
        shift[columns] = _shift_of(table, np.dtype(np.float32) if sparse else dtype)
    shift *= allowed
    if dtype == np.float32:
        _require_resolved(name, table, names, dtype, shift[columns])
    return shift if shift.any() else None


def _shift_of(table: Any, dtype: np.dtype) -> np.ndarray:
    """A typical value of each column that is far from zero, and 0 for the others."""
    sample = np.sort(_sample(table), axis=0)
    middle, quarter = sample[len(sample) // 2], len(sample) // 4
    spread = sample[-1 - quarter] - sample[quarter]
    spread = np.where(spread > 0, spread, sample[-1] - sample[0])
    far = np.abs(middle) / _FAR[dtype.name] > spread
    return np.where(far, middle, 0)


def _require_resolved(
    name: str, table: Any, names: list[Any] | None, dtype: np.dtype, shift: np.ndarray
) -> None:
    """Refuse a column that a cast would flatten, as a whole or in a cluster far from the rest."""
    given, rounding = np.sort(_sample(table), axis=0), np.finfo(dtype).eps
    sample, least = given - shift, rounding / _RESOLUTION
    gaps, size = np.diff(sample, axis=0), np.abs(sample[1:])
    lost = (gaps > _NOISE * np.abs(given[1:])) & (gaps < _CLUSTER * rounding * size)
    clustered = np.sum(lost & (least * size > 1), axis=0) >= _CLUSTER
    for j in np.flatnonzero(clustered | (np.ptp(sample, axis=0) < least * size.max(0, initial=0))):
        column = checks.as_array(name, table[:, [j]]).astype(float)
        column -= shift[j]
        flat = clustered[j] or 0 < column.std() < least * abs(sample[0, j])
        if flat and (column.astype(dtype) != column).any():
            raise ValueError(
                f"Column {names[j] if names else int(j)!r} of {name} varies too little, for its "
                f"size, to be held in {dtype}. Subtract a typical value from it, or use float64."
            )


def is_resolved(values: jax.Array) -> jax.Array:
    """The same for each traced column. A constant one may be all that rounding has left."""
    if values.dtype == jnp.float64:
        return jnp.ones(values.shape[1], bool)
    spread = jnp.std(values - values[0], axis=0)
    rounding = jnp.finfo(values.dtype).eps * jnp.abs(values[0])
    return rounding <= _RESOLUTION * jnp.where(spread > 0, spread, 1)


def _sample(table: Any) -> np.ndarray:
    rows = checks.as_array("table", table[:: -(-table.shape[0] // _SAMPLE)]).astype(float)
    return np.where(np.abs(rows) < np.finfo(float).max / 2, rows, 0)  # `finite` refuses the others
