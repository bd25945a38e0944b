"""A sparse matrix in a form that XLA multiplies quickly, on any device.

Each row's nonzeros are cut into pieces of equal length. A product gathers and adds up each piece
in one kernel, so only the pieces' sums have to be scattered. The transpose is stored likewise.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxcv.core.sizes import power_of_two
from jaxcv.core.struct import Struct, static

_LENGTH = 8  # entries in a piece
_CHUNK = 512  # pieces whose sums stay in a CPU's cache
_RUNS = 8  # in a chunk, whose pieces are stored in turn


class Pieces(Struct):
    """The rows of a matrix, in the order of `_dealt`. Spare entries are zeros."""

    values: Float[Array, "R 8"]
    index: Int[Array, "R 8"]  # each entry's column
    owner: Int[Array, " R"]  # each piece's row
    rows: int = static()
    gaps: Bool[Array, "R 8"] | None = None  # the entries that stand for a missing number
    used: Any = None  # pieces; if this is given, a product skips the others, and has no gradient

    @staticmethod
    def of(matrix: Any, dtype: Any) -> "Pieces":
        """From SciPy's CSR, in which an imaginary part marks a gap. R is a power of two."""
        lengths = np.diff(matrix.indptr)
        counts = -(-lengths // _LENGTH)
        R = max(_CHUNK, power_of_two(counts.sum()))
        skipped = _LENGTH * (counts.cumsum() - counts) - matrix.indptr[:-1]
        place = np.arange(matrix.nnz) + skipped.repeat(lengths)

        def spread(entries: np.ndarray, dtype: Any) -> Any:
            result = np.zeros(R * _LENGTH, dtype)
            result[place] = entries
            return _dealt(result.reshape(R, _LENGTH))

        owner: Any = np.arange(len(counts), dtype=np.int32).repeat(counts)
        owner = _dealt(np.pad(owner, (0, R - len(owner)), constant_values=len(counts) - 1))
        gaps = spread(matrix.data.imag, bool) if np.iscomplexobj(matrix) else None
        values, index = spread(matrix.data.real, dtype), spread(matrix.indices, np.int32)
        return Pieces(values, index, owner, len(counts), gaps)

    def __matmul__(self, right: Float[Array, "p k"]) -> Float[Array, "n k"]:
        def added(total: Array, values: Array, index: Array, owner: Array) -> Array:
            index = index.astype(jnp.uint32)  # which XLA then clamps on one side only
            terms = (values[:, j, None] * _take(right, index[:, j]) for j in range(_LENGTH))
            return total.at[owner].add(sum(terms), **_UNCHECKED)

        def add_chunk(number: Array, total: Array) -> Array:
            return added(
                total, *(_take(v.reshape(-1, _CHUNK, *v.shape[1:]), number) for v in parts)
            )

        parts = self.values, self.index, self.owner
        chunks = -(-(len(self.owner) if self.used is None else self.used) // _CHUNK)
        return lax.platform_dependent(
            jnp.zeros((self.rows, right.shape[1]), right.dtype),
            cpu=lambda zeros: lax.fori_loop(0, chunks, add_chunk, zeros),
            default=lambda zeros: added(zeros, *parts),
        )

    def row_sums(self, entries: Float[Array, "R 8"]) -> Float[Array, " n"]:
        add: Any = np.bincount if isinstance(entries, np.ndarray) else _bincount
        return add(self.owner, entries.sum(axis=1), self.rows)

    def part(self, row: Array, column: Array, shape: tuple[int, int]) -> "Pieces":
        """With each `row` and `column` moved to a new place. Those outside `shape` are dropped."""
        (R, _), n = self.values.shape, shape[0]
        owner, index = _take(row, self.owner), _take(column, self.index)
        kept = (owner < n)[:, None] & (index < shape[1]) & (self.values != 0)
        kept = kept.astype(jnp.int32)
        lengths = kept.sum(axis=1, dtype=jnp.int32)
        before = _dealt(jnp.cumsum(_dealt(lengths, undo=True))) - lengths
        counts = -(-jax.ops.segment_sum(lengths, owner, n) // _LENGTH)
        start = _LENGTH * (jnp.cumsum(counts) - counts) - jax.ops.segment_min(before, owner, n)
        place = (start.at[owner].get(mode="clip") + before)[:, None] + kept.cumsum(axis=1) - 1
        place = jnp.where(kept == 1, place, kept.size).ravel()

        source = jnp.full(kept.size, kept.size, jnp.int32)
        source = source.at[place].set(jnp.arange(kept.size, dtype=jnp.int32), **_POSITIVE)
        source = lax.optimization_barrier(_dealt(source.reshape(R, -1)))
        values, index = (
            v.ravel().at[source].get(mode="fill", fill_value=0, **_POSITIVE)
            for v in (self.values, index)
        )
        owner = jnp.repeat(jnp.arange(n, dtype=jnp.int32), counts, total_repeat_length=R)
        return Pieces(values, index, _dealt(owner), n, used=counts.sum())

    def some_rows(self, row: Array, n: int) -> "Pieces":
        """Likewise for rows alone. Pieces stay whole, in an order that serves only for products."""
        owner = _take(row, self.owner)
        kept = (owner < n) & self.values.any(axis=1)
        order, used = jnp.flatnonzero(kept, size=len(kept)), kept.sum(dtype=jnp.int32)
        values = _take(self.values, order) * (jnp.arange(len(kept)) < used)[:, None]
        return Pieces(values, _take(self.index, order), _take(owner, order) % n, n, used=used)


class Sparse(Struct):
    """An n×p matrix, in JAX or NumPy."""

    by_row: Pieces
    by_column: Pieces
    scored: Int[Array, " m"] | None = None  # if given, `@` gives these rows alone

    @staticmethod
    def of(matrix: Any, dtype: Any) -> "Sparse":
        """From one of SciPy's; see `Pieces.of`."""
        return Sparse(Pieces.of(matrix.tocsr(), dtype), Pieces.of(matrix.T.tocsr(), dtype))

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_row.rows, self.by_column.rows

    @property
    def dtype(self) -> Any:
        return self.by_row.values.dtype

    @property
    def size(self) -> int:
        """The room that it takes, in numbers."""
        return 7 * (self.by_row.values.size + self.by_column.values.size) // 4

    @property
    def T(self) -> "Sparse":
        return Sparse(self.by_column, self.by_row)

    def __len__(self) -> int:
        return self.by_row.rows

    def __matmul__(self, right: Float[Array, "p k"]) -> Float[Array, "m k"]:
        if self.scored is None:
            return self.by_row @ right
        (n, p), m = self.shape, len(self.scored)
        rows = jnp.minimum(self.scored, n - 1)
        place = new_places(rows, n)  # a row that is scored twice is formed once
        return (self.by_row.part(place, jnp.arange(p, dtype=jnp.int32), (m, p)) @ right)[
            place[rows]
        ]

    def mapped(self, change: Any) -> "Sparse":
        """With `change(values, columns, gaps)` in place of the stored values."""
        rows, columns = self.by_row, self.by_column
        return self.replace(
            by_row=rows.replace(values=change(rows.values, rows.index, rows.gaps)),
            by_column=columns.replace(
                values=change(columns.values, columns.owner[:, None], columns.gaps)
            ),
        )

    def part(self, row: Array, column: Array, shape: tuple[int, int]) -> "Sparse":
        """See `Pieces.part`."""
        by_column = self.by_column.part(column, row, shape[::-1])
        return Sparse(self.by_row.part(row, column, shape), by_column)

    def columns(self, chosen: Int[Array, " q"]) -> "Sparse":
        """For products. It is quicker to make than a `part`."""
        (n, p), q = self.shape, len(chosen)
        place, rows = new_places(chosen, p), jnp.arange(n, dtype=jnp.int32)
        return Sparse(self.by_row.part(rows, place, (n, q)), self.by_column.some_rows(place, q))

    def padded(self, n: int, p: int) -> "Sparse":
        return Sparse(self.by_row.replace(rows=n), self.by_column.replace(rows=p))


def for_scipy(X: Any) -> Any:
    """A NumPy array as it is, and a `Sparse` one as SciPy's."""
    if not isinstance(X, Sparse):
        return X
    from scipy import sparse  # slow to import, so only on use

    piece, entry = np.nonzero(X.by_row.values)
    places = X.by_row.owner[piece], X.by_row.index[piece, entry]
    return sparse.csr_array((X.by_row.values[piece, entry], places), X.shape)


def as_dense(X: Any) -> np.ndarray:
    return for_scipy(X).toarray() if isinstance(X, Sparse) else X


def new_places(chosen: Int[Array, " q"], count: int) -> Int[Array, " count"]:
    """Where each of `count` positions stands among the chosen ones, or q if it is not there."""
    q = len(chosen)
    return jnp.full(count, q, jnp.int32).at[chosen].set(jnp.arange(q, dtype=jnp.int32))


_POSITIVE: Any = {"wrap_negative_indices": False}
_UNCHECKED: Any = {"mode": "promise_in_bounds", **_POSITIVE}


def _dealt(pieces: Any, undo: bool = False) -> Any:
    """From the order of their rows to one in which neighbours mostly belong to different rows.

    A CPU then need not wait for one sum before it adds the next.
    """
    runs = _CHUNK // _RUNS if undo else _RUNS
    chunks = pieces.reshape(-1, runs, _CHUNK // runs, *pieces.shape[1:])
    return chunks.swapaxes(1, 2).reshape(pieces.shape)


def _bincount(index: Array, weights: Array, length: int) -> Array:
    return jax.ops.segment_sum(weights, index, length)


def _take(values: Array, index: Array) -> Array:
    return jnp.asarray(values).at[index].get(**_UNCHECKED)
