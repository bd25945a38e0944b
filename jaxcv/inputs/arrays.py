"""From data as people hold it to finite matrices."""

import zlib
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxcv.core import checks
from jaxcv.core.cores import over_blocks
from jaxcv.core.data import aligned
from jaxcv.core.sparse import Sparse

_LARGEST = {"float32": 1e15, "float64": 1e150}
_LEAST = {"float32": 1e-18, "float64": 1e-150}
_IMPUTE = ' jaxcv.resample and the other workflows fill gaps with missing="impute".'
_AXES = ("row", "column")
_BLOCK_CELLS = 2**17  # a block of rows is checked while it is still in cache


def as_frame(values: Any) -> Any:
    """A collected Narwhals frame, or None if `values` is not a data frame."""
    if isinstance(values, np.ndarray | list):
        return None
    try:
        frame = nw.from_native(values, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Some columns share a name. Rename them. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None


def is_sparse(values: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices, without importing those."""
    return hasattr(values, "tocsr")


def read_table(name: str, values: Any, vector: bool = False) -> tuple[Any, list[Any] | None]:
    """An n×p array or sparse matrix of numbers, not yet copied, and its column names if any.

    A `vector` becomes one column.
    """
    names = None
    if (frame := as_frame(values)) is not None:
        array, names = _numbers(name, frame), frame.columns
    elif is_sparse(values):
        array = values.tocsr()
    else:
        array = checks.as_numbers(name, values, _AXES)
    if vector and array.shape[1:] == (1,):
        return array, names
    require_shape(name, array.shape, vector)
    return array.reshape(-1, 1) if vector else array, names


def require_shape(name: str, shape: tuple[int, ...], vector: bool = False) -> None:
    if len(shape) != (1 if vector else 2) or not all(shape):
        matrix = "shape (rows, columns), with at least one of each"
        wanted = "one value for each row" if vector else matrix
        hint = f" For one column use {name}.reshape(-1, 1), and for one row [{name}]."
        hint *= len(shape) == 1 and all(shape)
        raise ValueError(f"{name} must have {wanted}; got shape {shape}.{hint}")


def largest_value(dtype: Any) -> float:
    return _LARGEST[np.dtype(dtype).name]


def least_value(dtype: Any) -> float:
    return _LEAST[np.dtype(dtype).name]


def finite(
    name: str,
    table: Any,
    names: list[Any] | None,
    dtype: Any,
    copy: bool = True,
    shift: Any = None,
    first_row: int = 0,
) -> Any:
    """A dense copy of `read_table`'s result less any `shift`, or that result, if all is finite.

    Their sums of squares must be too, or a held-out row could turn a column's variance into NaN.
    """
    (n, p), dense = table.shape, isinstance(table, np.ndarray)
    # Long blocks keep the reading of a column-major table sequential.
    step = max(_BLOCK_CELLS // p, 256 if dense and table.flags.f_contiguous else 1)
    own = aligned((n, p), dtype) if copy else table
    most = largest_value(dtype)
    remedy = (
        f"Every value must be finite, and within ±{most:.0e} for {np.dtype(dtype)}: drop the row, "
        "fill it in or rescale the column."
    )

    def read(blocks: list[slice]) -> None:
        for rows in blocks:
            given = checks.as_numbers(name, table[rows], _AXES)
            block = own[rows] if copy else np.empty(given.shape, dtype)
            with np.errstate(over="ignore"):
                block[...] = given if shift is None else given - shift
            if not -most <= block.min() <= block.max() <= most:
                hint = _IMPUTE if name == "X" and np.isnan(block).any() else ""
                checks.require_all(
                    abs(block) <= most,
                    name,
                    given,
                    _AXES,
                    remedy + hint,
                    names,
                    first_row + rows.start,
                )

    over_blocks(read, n, step)
    return own


def require_squares(name: str, table: Any, names: list[Any] | None, dtype: Any) -> None:
    """A column of tiny values has no squares, and would pass for a constant."""
    least, size, start = least_value(dtype), np.zeros(table.shape[1]), 0
    if isinstance(table, Sparse):
        np.maximum.at(size, table.by_column.owner, np.abs(table.by_column.values).max(axis=1))
        start = len(table)
    # The first rows clear most columns, so read on only in the others.
    while len(small := np.flatnonzero(size < least)) and start < len(table):
        stop = start + 1 + min(8 * start, _BLOCK_CELLS // len(small))
        block = np.abs(table[start:stop, small], dtype=float)
        size[small], start = np.maximum(size[small], block.max(axis=0)), stop
    if len(tiny := small[size[small] > 0]):
        label = int(tiny[0]) if names is None else names[tiny[0]]
        raise ValueError(
            f"Column {label!r} of {name} is within ±{least}, too small for {np.dtype(dtype)}. "
            f"Rescale it{', or use float64' * (np.dtype(dtype) == np.float32)}."
        )


def checksum_of(X: np.ndarray) -> int:
    step = max(1, _BLOCK_CELLS // X.shape[1])
    return hash(tuple(zlib.crc32(X[i : i + step].tobytes()) for i in range(0, len(X), step)))


def _numbers(name: str, frame: Any) -> np.ndarray:
    """Missing values become NaN."""
    if not all(frame.shape):
        return np.empty(frame.shape)
    native = frame.to_native()
    kind, dtypes = frame[:, 0].dtype, set(getattr(native, "dtypes", range(2)))
    plain = kind.is_numeric() and kind not in (nw.Int128, nw.UInt128)  # which NumPy lacks
    all_numpy = all(isinstance(one, np.dtype) and one.kind in "iuf" for one in dtypes)
    if all_numpy or (len(dtypes) == 1 and plain):
        array = np.asarray(native.to_numpy())  # one block is read in place
        if array.dtype.kind in "iuf":
            return array
    columns = []
    for column in frame.iter_columns():
        label = f"Column {column.name!r} of {name}"
        if column.dtype in (nw.Categorical, nw.Enum):
            raise ValueError(f"{label} is categorical, but has to hold numbers.")
        columns.append(checks.as_numbers(label, column.to_native(), _AXES))
    return np.array(columns).T
