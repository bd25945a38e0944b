"""From the user's arrays to checked, private copies in the kernel's form."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxcv import checks
from jaxcv.models.protocol import Data, Model

_ALIGNMENT = 64  # bytes; XLA reads a CPU array in place if it starts on such a boundary
_AXES = ("row", "column")


@dataclass(frozen=True)
class Dataset:
    data: Data
    columns: list[Any] | None  # X's column names, if it has any
    classes: np.ndarray | None
    several_targets: bool  # y was a matrix, so results keep an axis for its columns
    labels: np.ndarray  # y as schemes see it

    @property
    def multiclass(self) -> bool:
        return self.classes is not None and len(self.classes) > 2

    def per_target(self, values: np.ndarray) -> Any:
        """Drop the last axis if y was a vector."""
        return values if self.several_targets else values[..., 0][()]

    def per_output(self, values: np.ndarray) -> Any:
        """Likewise, but keep an axis of more than two classes."""
        return values if self.multiclass else self.per_target(values)

    def new_rows(self, X: Any) -> np.ndarray:
        """Rows to predict, with their columns matched by name where both sides have names."""
        names = _column_names(X)
        if names is not None and self.columns is not None and names != self.columns:
            if missing := [name for name in self.columns if name not in names]:
                raise ValueError(f"X lacks the columns {missing}, which the model was fitted on.")
            X = X[self.columns]
        X = read_matrix("X", X, self.data.X.dtype)
        if X.shape[1] != self.data.X.shape[1]:
            raise ValueError(
                f"X has {X.shape[1]} columns, but the model was fitted on {self.data.X.shape[1]}."
            )
        return X


def read_dataset(
    model: Model, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, dtype: Any = None
) -> Dataset:
    if not isinstance(model, Model):
        raise ValueError(f"model must be a jaxcv model, such as jaxcv.Ridge(); got {model!r}.")
    dtype = _precision(dtype)
    columns, X = _column_names(X), read_matrix("X", X, dtype)
    n, classes = len(X), None
    if model.classifies:
        classes, labels = checks.as_labels("y", y, n)
        outcomes, several_targets = _encode(classes, labels).astype(dtype), False
    else:
        several_targets = checks.as_array("y", y).ndim == 2
        outcomes = read_matrix("y", y, dtype, vector=not several_targets)
        labels = outcomes if several_targets else outcomes[:, 0]
        _require_rows("y", outcomes, n)
    data = Data(
        X, outcomes, _weights(sample_weight, n).astype(dtype), read_offset(model, offset, X)
    )
    model.check(data)
    return Dataset(data, columns, classes, several_targets, labels)


def read_matrix(name: str, values: Any, dtype: Any, vector: bool = False) -> np.ndarray:
    """A finite n×p copy. A `vector` becomes one column."""
    names = _column_names(values)
    if names is not None and len(set(map(str, values.dtypes))) > 1:
        # One by one, since a frame of mixed types would become an array of Python objects.
        parts = [checks.as_numbers(f"Column {c!r} of {name}", values[c], _AXES) for c in names]
        array = np.array(parts, dtype).T
    else:
        array = checks.as_numbers(name, values, _AXES)
    if array.ndim != (1 if vector else 2) or not array.size:
        wanted = (
            "one value for each row"
            if vector
            else "shape (rows, columns), with at least one of each"
        )
        hint = (
            f" For one column use {name}.reshape(-1, 1)." if array.ndim == 1 and array.size else ""
        )
        raise ValueError(f"{name} must have {wanted}; got shape {array.shape}.{hint}")
    buffer = np.empty(array.size + _ALIGNMENT, dtype)
    copy = buffer[-buffer.ctypes.data % _ALIGNMENT // buffer.itemsize :][: array.size].reshape(
        array.shape
    )
    with np.errstate(over="ignore"):
        copy[...] = array
    remedy = f"Every value must be finite in {np.dtype(dtype)}: drop the row or fill it in."
    checks.require_all(np.isfinite(copy), name, array, _AXES, remedy, names)
    return copy.reshape(len(copy), -1)


def read_offset(model: Model, offset: Any, X: np.ndarray) -> np.ndarray | None:
    if offset is None:
        return None
    if not model.takes_offset:
        raise ValueError(f"{type(model).__name__} takes no offset. Leave it out.")
    offset = read_matrix("offset", offset, X.dtype, vector=True)[:, 0]
    _require_rows("offset", offset, len(X))
    return offset


def _column_names(values: Any) -> list[Any] | None:
    if not (hasattr(values, "columns") and hasattr(values, "dtypes")):
        return None
    names = list(values.columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"More than one column is named {twice!r}. Rename them.")
    return names


def _require_rows(name: str, values: np.ndarray, n: int) -> None:
    if len(values) != n:
        raise ValueError(f"{name} has {len(values)} rows, but X has {n}. They must match.")


def _weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n)
    weight = checks.as_non_negative("sample_weight", sample_weight, ("row",)).astype(float)
    _require_rows("sample_weight", weight, n)
    if not weight.any():
        raise ValueError("sample_weight is 0 in every row. Give some rows a positive weight.")
    weight /= weight.max()
    return weight / weight[weight > 0].mean()


def _encode(classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"y has only the class {classes[0]}. A classifier needs at least two.")
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1 != 0).any():
        raise ValueError(
            "y is continuous, but the model needs class labels. Use a regression model."
        )
    return codes[:, None] == (np.arange(len(classes)) if len(classes) > 2 else 1)


def _precision(dtype: Any) -> np.dtype:
    if dtype is None:
        dtype = np.float32 if jax.default_backend() == "tpu" else np.float64
    if dtype not in ("float32", "float64", float, np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
    return np.dtype(dtype)
