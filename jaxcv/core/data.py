"""A job's data and grid, as models see them."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxcv.core.candidates import Grid, codes, first_row
from jaxcv.core.constants import Constants
from jaxcv.core.cores import over_blocks
from jaxcv.core.parameter import Parameter
from jaxcv.core.resamples import Layout
from jaxcv.core.sizes import Size
from jaxcv.core.struct import Struct, static

_ALIGNMENT = 64  # bytes; XLA reads a CPU array in place if it starts on such a boundary
_BLOCK_CELLS = 2**16  # numbers that are copied at a time


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that XLA need not copy."""
    buffer = np.empty((size := math.prod(shape)) + _ALIGNMENT, dtype)
    start = -buffer.ctypes.data % _ALIGNMENT // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


def _widened(X: np.ndarray, rows: np.ndarray, p: int) -> np.ndarray:
    """These rows of X, with zeros after them."""
    wide, columns = aligned((len(rows), p), X.dtype), X.shape[1]

    def copy(blocks: list[slice]) -> None:
        for block in blocks:
            chosen = rows[block]
            wide[block, :columns] = X[chosen]
            wide[block, columns:] = 0

    over_blocks(copy, len(rows), max(1, _BLOCK_CELLS // max(p, 1)))
    return wide


class Data(Struct):
    """All rows of the data. The arrays are NumPy's on the host, and JAX's inside the kernel."""

    X: Any  # (n, p); for some models, it may be `Sparse` or `OnDevice`
    y: Any  # (n, K); `metrics.scorer` says how classes are coded
    weight: Any  # (n,)
    offset: Any = None  # (n,)
    streamed: bool = static(default=False)  # X is the user's own array, and too large to load
    width: Any = None  # how many of X's columns are real, if some may be zeros that stand for none

    @property
    def dtype(self) -> Any:
        """The precision to compute in."""
        return self.y.dtype

    def padded(self, n: int, p: int) -> "Data":
        """NumPy data with more rows, of weight 0, and more columns, of zeros.

        The new rows are evenly spaced copies, so that a sample of all rows is still typical.
        """
        count, columns = self.X.shape
        width = np.array(columns, self.dtype)
        if (count, columns) == (n, p):
            return self.replace(width=width)
        rows = np.append(np.arange(count), np.linspace(0, count - 1, n - count).round().astype(int))
        X = _widened(self.X, rows, p) if isinstance(self.X, np.ndarray) else self.X.padded(n, p)
        offset = None if self.offset is None else self.offset[rows]
        return Data(X, self.y[rows], np.pad(self.weight, (0, n - count)), offset, width=width)

    def for_training(self, weight: jax.Array) -> tuple[jax.Array, jax.Array]:
        """X and y for a user's code: rows of weight 0 are copies of the others, so none can leak.

        y is a vector if it has one column.
        """
        used = weight > 0
        stand_ins = jnp.flatnonzero(used, size=len(used))[
            jnp.arange(len(used)) % jnp.maximum(used.sum(), 1)
        ]
        rows = jnp.where(used, jnp.arange(len(used)), stand_ins)
        return self.X[rows], self.y[rows, 0] if self.y.shape[1] == 1 else self.y[rows]


class Paths(NamedTuple):
    """The positions of a grid, in G rows along each of which only the path's parameter changes."""

    table: Int[np.ndarray, "G length"]  # a short row repeats its last position
    back: Int[np.ndarray, " L"]  # `table.ravel()[back]` is in the grid's order again


class Shape(NamedTuple):
    """All that is known about a job when its methods are chosen."""

    n: int
    p: int
    K: int
    L: int
    layout: Layout
    equal_weights: bool  # all 1, but for any padding
    grid: Grid  # NumPy arrays, unless the values are traced
    platform: str = "cpu"
    streamed: bool = False  # if so, `summarize` must add up over rows, and be all that `fit` reads
    X: Any = None  # the columns that a method will get, in NumPy, if they are known already
    sparse: int = 0  # the room that a `Sparse` X takes, in numbers; 0 for a dense one
    constants: Constants = ()  # the values of the parameters in `Model.constants`

    @property
    def has_rows(self) -> bool:
        """Whether a method can read X as an array."""
        return not (self.streamed or self.sparse)

    @property
    def cells(self) -> int:
        """The numbers that X takes."""
        return self.sparse or self.n * self.p

    @property
    def size(self) -> Size:
        return Size(self.n, self.p, self.layout.width, self.L, self.layout.B)

    def paths(self, parameters: Iterable[Parameter]) -> Paths:
        """Traced values might all differ, so each of those has a path to itself."""
        keys: list[np.ndarray] = [np.zeros(self.L)]
        for name in (one.name for one in parameters if not one.has_path and one.name in self.grid):
            known = isinstance(values := self.grid[name], np.ndarray)
            keys.append(codes(first_row(values)) if known else np.arange(self.L))
        path = np.unique(np.stack(keys), axis=1, return_inverse=True)[1]
        rows = [np.flatnonzero(path == number) for number in range(path.max() + 1)]
        table = np.stack([np.pad(row, (0, max(map(len, rows)) - len(row)), "edge") for row in rows])
        return Paths(table, np.unique(table, return_index=True)[1])
