"""From the user's X to the kernel's: encoded, checked and copied, as a dense or sparse matrix."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxcv.core import Model, checks
from jaxcv.core.names import by_name, is_labelled
from jaxcv.core.on_device import OnDevice
from jaxcv.core.sparse import Sparse, as_dense, for_scipy
from jaxcv.design.encoding import Encoding, Role
from jaxcv.engine.resources import Resources
from jaxcv.inputs.arrays import as_frame, finite, is_sparse, require_squares
from jaxcv.inputs.encoder import Encoder, Table
from jaxcv.inputs.shifts import checked_shift
from jaxcv.inputs.storage import SPARSE_BYTES, as_sparse, storage_for


@dataclass(frozen=True)
class Features:
    """What was done to X, and has to be done to new rows."""

    encoder: Encoder
    names: list[Any] | None  # of X's own columns
    columns: list[Any] | None  # of the encoded ones
    encoding: Encoding | None  # if resamples have anything to encode
    shift: np.ndarray | None  # what was taken from each column; see `shifts`
    dtype: np.dtype
    sparse: bool  # as it is held
    came_sparse: bool

    def for_splitters(self, X: Any) -> Any:
        """scikit-learn's splitters get an array, unless the user gave a sparse matrix."""
        return for_scipy(X) if self.came_sparse else as_dense(X)

    def new_rows(self, X: Any) -> Any:
        """Rows to predict, with their columns matched by name where both sides have names."""
        names, encoder = self.names, self.encoder
        if isinstance(X, Mapping):
            raise ValueError("X is a dict. Pass a data frame, or a list with a dict for each row.")
        if names and isinstance(X, list):
            X = [_in_order(row, names) if is_labelled(row) else row for row in X]
        frame = as_frame(X)
        if frame is not None and names is not None and frame.columns != names:
            place = {name: j for j, name in enumerate(frame.columns)}
            _require_names(place, names)
            frame = frame[:, [place[name] for name in names]]
        table = Table.of(X if frame is None else frame, encoder)
        sparse = self.sparse and (is_sparse(table.numbers) or encoder.adds_columns)
        return self.checked(encoder.matrix(table, sparse), sparse)

    def traced_rows(self, X: Any) -> Any:
        """Likewise where their values are not known, so that none can be encoded."""
        rows, p = jnp.asarray(X, self.dtype), len(self.encoder.sources)
        if self.encoder.adds_columns or rows.shape[1:] != (p,):
            raise ValueError(f"Traced rows need {p} columns, and a model fitted to numbers alone.")
        return rows if self.shift is None else rows - self.shift.astype(self.dtype)

    def checked(self, matrix: Any, sparse: bool, copy: bool = True) -> np.ndarray | Sparse:
        if sparse:
            return as_sparse(matrix, self.columns, self.dtype, self.shift, self.encoding)
        return finite("X", matrix, self.columns, self.dtype, copy, self.shift)


@dataclass(frozen=True)
class OwnRows:
    """Stands for `Features` where an estimator gets the user's own X, whatever it holds."""

    X: Any
    weight: Any
    width: int | None  # if it has columns
    columns = encoding = shift = None

    @staticmethod
    def of(X: Any, weight: np.ndarray) -> "OwnRows":
        own = X.tocsr(copy=True) if is_sparse(X) else copy.deepcopy(X)
        return OwnRows(own, weight.copy(), (*getattr(X, "shape", ()), None, None)[1])

    def for_splitters(self, numbers: np.ndarray) -> Any:
        return (self.X if is_sparse(self.X) else checks.as_array("X", self.X))[
            numbers[:, 0].astype(int)
        ]

    def new_rows(self, X: Any) -> Any:
        """A frame's columns are matched by name."""
        known, frame = as_frame(self.X), as_frame(X)
        if known is None or frame is None:
            return X
        _require_names(frame.columns, known.columns)
        return frame.select(known.columns).to_native() if frame.columns != known.columns else X


def _in_order(row: Any, names: list[Any]) -> list[Any]:
    if isinstance(row, Mapping):
        _require_names(row, names)
        return [row[name] for name in names]
    return by_name("A row", row, "X", names)


def _require_names(given: Any, names: list[Any]) -> None:
    if missing := [name for name in names if name not in given]:
        raise ValueError(f"X lacks the columns {missing}, which the model was fitted on.")


def read_features(
    model: Model,
    table: Table,
    weight: np.ndarray,
    impute: bool,
    dtype: np.dtype,
    resources: Resources,
    dense: bool = False,
) -> tuple[Any, Features, bool]:
    """X for the kernel, what was done to it, and whether it is left where it is, to be streamed."""
    encoder = Encoder.of(table, impute, weight)
    storage, cells = storage_for(model, table, encoder, dtype, resources.memory, dense)
    sparse, streamed = storage == "sparse", storage == "streamed"
    size = cells * (SPARSE_BYTES if sparse else dtype.itemsize)
    resources.require(f"X, as a {storage} {dtype} matrix,", size, "its rows or columns")

    matrix = encoder.matrix(table, sparse)
    columns = encoder.columns() if encoder.adds_columns else table.names
    encoding = encoder.encoding(model, dtype) if encoder.adds_columns else None
    shift = None
    rounds = dtype == np.float32 and matrix.dtype != dtype
    if sparse or rounds:  # otherwise the kernel's own centring is exact
        allowed = np.full(matrix.shape[1], model.ignores_shift("X") and not streamed)
        allowed &= encoding is None or encoding.role <= Role.FILLED
        shift = checked_shift("X", matrix, columns, dtype, allowed, sparse)
    if encoding and shift is not None:
        encoding = encoder.encoding(model, dtype, shift)
    features = Features(
        encoder, table.names, columns, encoding, shift, dtype, sparse, is_sparse(table.numbers)
    )
    if isinstance(matrix, OnDevice):  # which has been checked there
        return matrix, features, False
    X = features.checked(matrix, sparse, copy=not streamed)
    require_squares("X", X, columns, dtype)
    return X, features, streamed
