"""Columns far from zero, whose variation a cast or a prediction would round away.

Where a model ignores such a shift, it is taken out first, in the precision of the input.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv import checks

_SAMPLE = 63  # rows, which show where a column lies
_FAR = {"float32": 10, "float64": 1e5}  # a column's distance from zero, over its spread
_RESOLUTION = 1e-2  # of a column's spread: the most that one rounding of its values may be


def shift_of(table: Any, dtype: np.dtype) -> np.ndarray | None:
    """A typical value of each column that is far from zero, and 0 for the others, if any is."""
    sample = np.sort(_sample(table), axis=0)
    middle, quarter = sample[len(sample) // 2], len(sample) // 4
    spread = sample[-1 - quarter] - sample[quarter]
    spread = np.where(spread > 0, spread, sample[-1] - sample[0])
    far = np.abs(middle) / _FAR[dtype.name] > spread
    return np.where(far, middle, 0) if far.any() else None


def require_resolved(name: str, table: Any, names: list[Any] | None, dtype: np.dtype) -> None:
    """For a table that is cast as it stands."""
    sample, least = _sample(table), np.finfo(dtype).eps / _RESOLUTION
    for j in np.flatnonzero(np.ptp(sample, axis=0) < least * np.abs(sample[0])).tolist():
        column = checks.as_array(name, table[:, [j]]).astype(float)
        if 0 < column.std() < least * abs(sample[0, j]) and (column.astype(dtype) != column).any():
            raise ValueError(
                f"Column {names[j] if names else j!r} of {name} varies too little, for its size, "
                f"to be held in {dtype}. Subtract a typical value from it, or use float64."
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
