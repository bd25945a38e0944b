"""From the user's arrays to checked, private copies in the kernel's form."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Data
from jaxcv.core.model import Model
from jaxcv.core.names import by_name, index_of, is_labelled
from jaxcv.engine.resources import Resources
from jaxcv.inputs.arrays import (
    as_frame,
    fingerprint,
    finite,
    read_matrix,
    read_table,
    require_squares,
)
from jaxcv.inputs.shifts import require_resolved, shift_of

_RESIDENT_SHARE = 0.5  # of the budget: a larger X is left where it is, if the model can stream it
_FEW_CLASSES = 20  # so many may be meant even in a tiny table
_CLASS_BYTES = 32  # for each row and class: the outcome, and the copies that a grid is made from


@dataclass(frozen=True)
class Dataset:
    data: Data
    columns: list[Any] | None  # X's column names, if it has any
    classes: np.ndarray | None
    several_targets: bool  # y was a matrix, so results keep an axis for its columns
    labels: np.ndarray  # y as schemes see it
    targets: list[Any] | None = None  # y's column names
    backend: str | None = None  # the library of X, if it was a data frame
    checksum: int | None = None  # of an X that is still the user's to change
    index: Any = None  # the pandas index of X or y
    x_shift: np.ndarray | None = None  # what was taken from each column; see `shifts`
    y_shift: np.ndarray | None = None

    @property
    def multiclass(self) -> bool:
        return self.classes is not None and len(self.classes) > 2

    def per_target(self, values: np.ndarray) -> Any:
        """Drop the last axis if y was a vector."""
        return values if self.several_targets else values[..., 0][()]

    def per_output(self, values: np.ndarray) -> Any:
        """Likewise, but keep an axis of more than two classes."""
        return values if self.multiclass else self.per_target(values)

    def unshifted(self, predictions: np.ndarray) -> np.ndarray:
        """On the scale of the user's y."""
        return predictions if self.y_shift is None else predictions + self.y_shift

    def intercepts(self, linear: Any) -> np.ndarray:
        """A linear predictor's, for the user's X and y."""
        level = self.unshifted(linear.intercept)
        return level if self.x_shift is None else level - self.x_shift @ linear.coef

    def require_unchanged(self) -> None:
        if self.checksum is not None and self.checksum != fingerprint(self.data.X):
            raise ValueError("X was too large to copy, and has changed since. Run resample again.")

    def new_rows(self, X: Any) -> np.ndarray:
        """Rows to predict, with their columns matched by name where both sides have names."""
        if self.columns and isinstance(X, list) and any(map(is_labelled, X)):
            X = [by_name("A row", row, "X", self.columns) for row in X]
        frame = as_frame(X)
        if frame is not None and self.columns is not None and frame.columns != self.columns:
            place = {name: j for j, name in enumerate(frame.columns)}
            if missing := [name for name in self.columns if name not in place]:
                raise ValueError(f"X lacks the columns {missing}, which the model was fitted on.")
            frame = frame[:, [place[name] for name in self.columns]]
        table, names = read_table("X", X if frame is None else frame)
        if (p := table.shape[1]) != self.data.X.shape[1]:
            raise ValueError(
                f"X has {p} columns, but the model was fitted on {self.data.X.shape[1]}."
            )
        return finite("X", table, names, self.data.dtype, shift=self.x_shift)


def read_dataset(
    model: Model,
    X: Any,
    y: Any,
    resources: Resources,
    sample_weight: Any = None,
    offset: Any = None,
    dtype: Any = None,
    shifts_y: bool = False,
) -> Dataset:
    """`shifts_y` says whether the metrics, as well as the model, ignore a shift of y."""
    indexes = [at for v in (X, y) if (at := index_of(v)) is not None]
    index = min(indexes, key=lambda at: hasattr(at, "step"), default=None)  # a range says least
    dtype, frame = _precision(dtype, resources.platform), as_frame(X)
    table, columns = read_table("X", X if frame is None else frame)
    (n, p), classes, targets = table.shape, None, None
    size = n * p * dtype.itemsize
    streamed = (
        model.streams
        and size > _RESIDENT_SHARE * resources.memory
        and n > p
        and isinstance(table, np.ndarray)
    )
    resources.require(
        f"X, as a dense {dtype} matrix,", size * (not streamed), "its rows or columns"
    )
    backend = None if frame is None else frame.implementation.value
    x_shift = y_shift = None
    if dtype == np.float32 and table.dtype != dtype:  # otherwise the kernel's own centring is exact
        x_shift = _shift("X", table, columns, dtype, model.ignores_shift("X") and not streamed)
    X = finite("X", table, columns, dtype, copy=not streamed, shift=x_shift)
    if model.classifies:
        classes, labels = checks.as_labels("y", y, n)
        outcomes, several_targets = _encode(classes, labels, resources).astype(dtype), False
    else:
        several_targets = (given := checks.as_array("y", y)).ndim == 2
        if given.ndim == 1 and given.size and isinstance(given[0], str):
            raise ValueError(
                f"y has {str(given[0])!r} at row 0, but {type(model).__name__} needs numbers. "
                "For class labels, use Logistic or KNNClassifier."
            )
        table, targets = read_table("y", y, vector=not several_targets)
        y_shift = _shift("y", table, targets, dtype, shifts_y)
        labels = outcomes = finite("y", table, targets, dtype, shift=y_shift)
        labels = labels if y_shift is None else labels + y_shift
        labels = labels if several_targets else labels[:, 0]
        _require_rows("y", outcomes, n)
    require_squares("X", X, columns, dtype)
    require_squares("y", outcomes, targets, dtype)
    weight = read_weights(sample_weight, n)
    weight /= weight.max()
    weight = (weight / weight[weight > 0].mean()).astype(dtype, copy=False)
    data = Data(X, outcomes, weight, read_offset(model, offset, n, dtype), streamed)
    checksum = fingerprint(X) if streamed and X.flags.writeable else None
    return Dataset(
        data,
        columns,
        classes,
        several_targets,
        labels,
        targets,
        backend,
        checksum,
        index,
        x_shift,
        y_shift,
    )


def _shift(name: str, table: Any, names: Any, dtype: np.dtype, allowed: bool) -> np.ndarray | None:
    shift = shift_of(table, dtype) if allowed else None
    if dtype == np.float32:
        require_resolved(name, table, names, dtype, shift)
    return shift


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"model must be a jaxcv model, such as jaxcv.Ridge(); got {model!r}.")


def read_offset(model: Model, offset: Any, n: int, dtype: Any) -> np.ndarray | None:
    if offset is None:
        return None
    if not model.takes_offset:
        raise ValueError(f"{type(model).__name__} takes no offset. Leave it out.")
    offset = read_matrix("offset", offset, dtype, vector=True)[:, 0]
    _require_rows("offset", offset, n)
    return offset


def _require_rows(name: str, values: np.ndarray, n: int) -> None:
    if len(values) != n:
        raise ValueError(f"{name} has {len(values)} rows, but X has {n}. They must match.")


def read_weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n)
    weight = checks.as_non_negative("sample_weight", sample_weight, ("row",)).astype(float)
    _require_rows("sample_weight", weight, n)
    if not weight.any():
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weight


def _encode(classes: np.ndarray, codes: np.ndarray, resources: Resources) -> np.ndarray:
    if len(classes) < 2:
        raise ValueError(f"y has only the class {classes[0]}. A classifier needs at least two.")
    if classes.dtype.kind == "f" and len(classes) > 2 and (classes % 1 != 0).any():
        raise ValueError(
            "y is continuous, but the model needs class labels. Use a regression model."
        )
    if len(classes) > max(_FEW_CLASSES, len(codes) / 2):
        raise ValueError(
            f"y has {len(classes):,} classes in {len(codes):,} rows, so most occur only once and "
            "cannot be predicted. Check that y is not an identifier, or merge the rare classes."
        )
    size = _CLASS_BYTES * len(codes) * len(classes) * (len(classes) > 2)
    resources.require(f"y, with its {len(classes):,} classes,", size, "the number of classes")
    return codes[:, None] == (np.arange(len(classes)) if len(classes) > 2 else 1)


def _precision(dtype: Any, platform: str) -> np.dtype:
    if dtype is None:
        dtype = np.float32 if platform == "tpu" else np.float64
    if dtype not in ("float32", "float64", float, np.float32, np.float64):
        raise ValueError(f"dtype must be 'float32' or 'float64'; got {dtype!r}.")
    return np.dtype(dtype)
