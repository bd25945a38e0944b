"""Argument checks whose errors name the argument, the place and the remedy."""

import decimal
import numbers
from typing import Any

import jax
import numpy as np

_REAL = (numbers.Real, np.bool_, decimal.Decimal)
ENCODE = (
    "Every entry must be a number. Only the str and categorical columns of a data frame X are "
    "encoded. Turn dates into numbers, such as days."
)


def is_traced(tree: Any) -> bool:
    """Whether any value is unknown because a JAX transformation is tracing it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def require_integer(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")


def require_flag(name: str, value: Any, remedy: str = "") -> None:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}. {remedy}".strip())


def require_level(level: Any) -> None:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1; got {level!r}.")


def require_all(
    good: np.ndarray,
    name: str,
    values: np.ndarray,
    axes: tuple[str, ...],
    remedy: str,
    columns: list[Any] | None = None,
    start: int = 0,
) -> None:
    """Raise at the first entry of `values` that is not `good`.

    `columns` names the second axis, and `start` numbers the first.
    """
    if not good.all():
        index = np.unravel_index(np.argmin(good), good.shape)
        labels = start + index[0], *(i if columns is None else repr(columns[i]) for i in index[1:])
        place = ", ".join(f"{axis} {i}" for axis, i in zip(axes, labels, strict=False))
        value = values[index]
        shown = repr(str(value)) if isinstance(value, str) else str(value).replace("nan", "NaN")
        raise ValueError(f"{name} has {shown} at {place}. {remedy}")


def count_rows(values: Any) -> int:
    return values.shape[0] if hasattr(values, "shape") else len(values)


def as_array(name: str, values: Any, dtype: Any = None) -> np.ndarray:
    """`values` as a NumPy array, in which masked entries are NaN."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.ma.filled(values.astype(object), np.nan)
    if hasattr(values, "toarray"):
        return values.toarray()
    # Polars has integers of 128 bits, and cannot hand them to NumPy itself.
    if hasattr(values, "to_list") and "Int128" in str(getattr(values, "dtype", None)):
        return np.array(values.to_list())
    if hasattr(values, "rows") and "Int128" in str(getattr(values, "dtypes", None)):
        return np.array(values.rows())
    try:
        return np.asarray(values, dtype)
    except ValueError as error:
        raise ValueError(f"{name} has rows of different lengths. Make it rectangular.") from error


def as_numbers(name: str, values: Any, axes: tuple[str, ...]) -> np.ndarray:
    """`values` as a real array, copied only if it has to be converted. A gap becomes NaN."""
    array = as_array(name, values)
    if array.dtype.kind in "biuf":
        return array
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array of numbers; got {values!r}.")
    if array.dtype.kind in "OUS":
        array = array if array is values else as_array(name, values, object)  # numbers stay so
        real = np.vectorize(lambda value: isinstance(value, _REAL), otypes=[bool])(array)
        gaps = np.zeros_like(real)
        gaps[~real] = [value is None or type(value).__name__ == "NAType" for value in array[~real]]
        require_all(real | gaps, name, array, axes, ENCODE)
        array = np.where(gaps, np.nan, array.astype(object))
    elif not jax.numpy.issubdtype(array.dtype, np.floating):  # bfloat16 is not one of NumPy's kinds
        remedy = ENCODE if array.dtype.kind in "Mm" else "Convert it to real numbers."
        raise ValueError(f"{name} has dtype {array.dtype}. {remedy}")
    return array.astype(float)


def as_non_negative(name: str, values: Any, axes: tuple[str, ...]) -> np.ndarray:
    """`values` as a finite, non-negative array with one dimension for each of `axes`."""
    array = as_numbers(name, values, axes)
    if array.ndim != len(axes) or array.size == 0:
        raise ValueError(
            f"{name} must be a non-empty array with one value for each {' and '.join(axes)}; "
            f"got shape {array.shape}."
        )
    if array.dtype.kind not in "bu":
        good = np.isfinite(array) & (array >= 0)
        require_all(good, name, array, axes, "Use finite values of at least 0.")
    return array


def as_labels(name: str, values: Any, n: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels, and each row's index among them."""
    array = as_array(name, values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        _require_present(name, np.array(values, object))  # NumPy has turned any NaN into text
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or not len(array) or n not in (None, len(array)):
        rows = "row" if n is None else f"of the {n} rows"
        raise ValueError(f"{name} must have one label for each {rows}; got shape {array.shape}.")
    _require_present(name, array)
    try:
        return np.unique(array, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"{name} mixes labels of several types. Convert them to one.") from error


def _require_present(name: str, labels: np.ndarray) -> None:
    labels = labels.ravel()
    present = np.vectorize(is_present)(labels) if labels.dtype == object else labels == labels
    require_all(present, name, labels, ("row",), "Drop the row or fill in the label.")


def is_present(label: Any) -> bool:
    same = label == label  # False for NaN, and NA for pandas' NA
    return label is not None and isinstance(same, bool | np.bool_) and bool(same)
