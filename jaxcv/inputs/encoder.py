"""From a table with categories and gaps to the one matrix of numbers that resamples share.

`design/encoding.py` says what that matrix holds, and how each resample makes its own from it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from jaxcv.core import Model, checks
from jaxcv.core.names import Columns
from jaxcv.design.encoding import Encoding, Role
from jaxcv.inputs import categories
from jaxcv.inputs.arrays import as_frame, is_sparse, read_table, require_shape
from jaxcv.inputs.categories import Column, Levels


class Table(NamedTuple):
    """X as it was given, in two parts."""

    numbers: Any  # an array or a sparse matrix of the other columns, with NaN for a gap
    categories: dict[int, Column]  # by position in X
    names: list[Any] | None

    @staticmethod
    def of(X: Any, like: "Encoder | None" = None) -> "Table":
        """Its columns are read `like` those of an earlier table, if there was one."""
        frame = as_frame(X)
        categorical = (
            [*like.levels] if like else [] if frame is None else categories.positions(frame)
        )
        if not categorical:
            numbers, names = read_table("X", X if frame is None else frame)
            _require_columns(numbers.shape, like)
            return Table(numbers, {}, names)
        whole = frame if frame is not None else checks.as_array("X", X, object)
        require_shape("X", whole.shape)
        _require_columns(whole.shape, like)
        others = np.delete(np.arange(whole.shape[1]), categorical).tolist()
        numbers = read_table("X", whole[:, others])[0] if others else np.empty((len(whole), 0))
        names = None if frame is None else frame.columns
        found = {
            j: Column.of(_label(names[j]), frame.get_column(names[j]))
            if names
            else Column.of(_label(j), whole[:, j])
            for j in categorical
        }
        return Table(numbers, found, names)

    @property
    def shape(self) -> tuple[int, int]:
        return self.numbers.shape[0], self.numbers.shape[1] + len(self.categories)

    def gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, in `numbers`, of the missing ones."""
        if not is_sparse(self.numbers):
            columns = np.flatnonzero(np.isnan(self.numbers.min(axis=0)))  # which copies nothing
            rows, which = np.nonzero(np.isnan(self.numbers[:, columns]))
            return rows, columns[which]
        stored = self.numbers.tocoo()
        return stored.row[np.isnan(stored.data)], stored.col[np.isnan(stored.data)]


@dataclass(frozen=True)
class Encoder:
    """What has to be known of the first table, to put any other in the same columns."""

    sources: Sequence[Any]  # the names, or else the numbers, of X's columns
    levels: dict[int, Levels]  # of the categorical ones, by position
    gapped: np.ndarray  # for each numeric one, whether it had a gap
    fillers: np.ndarray | None  # and what stands for one, or None if gaps are refused

    @staticmethod
    def of(table: Table, impute: bool, weight: np.ndarray) -> "Encoder":
        """A filler is a median, which resamples move to their mean. Any other is for new rows."""
        sources = table.names or range(table.shape[1])
        levels = {j: Levels.of(_label(sources[j]), own) for j, own in table.categories.items()}
        gapped, fillers = np.zeros(table.numbers.shape[1], bool), None
        if impute:
            gapped[table.gaps()[1]] = True
            with np.errstate(invalid="ignore"):  # infinities are refused later
                w, numbers = weight / weight.sum(), table.numbers
                fillers = w @ numbers if is_sparse(numbers) else np.einsum("n,np->p", w, numbers)
            for j in np.flatnonzero(gapped):
                column = checks.as_array("X", table.numbers[:, [j]]).ravel()
                known = np.sort(column[np.isfinite(column) & (weight > 0)])
                fillers[j] = known[len(known) // 2] if len(known) else 0
        return Encoder(sources, levels, gapped, fillers)

    @property
    def adds_columns(self) -> bool:
        return bool(self.levels) or bool(self.gapped.any())

    @cached_property
    def numeric(self) -> np.ndarray:
        """The positions in X of the numeric columns."""
        return np.delete(np.arange(len(self.sources)), [*self.levels])

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each source's columns start in the matrix, and then its width."""
        widths = np.zeros(len(self.sources), int)
        widths[self.numeric] = 1 + self.gapped
        widths[[*self.levels]] = [len(one.dummies) for one in self.levels.values()]
        return np.append(0, widths.cumsum())

    def columns(self) -> Columns:
        own = [[source] for source in self.sources]
        for j in self.numeric[self.gapped]:
            own[j].append(f"{self.sources[j]}=missing")
        for j, levels in self.levels.items():
            own[j] = levels.names(self.sources[j])
        columns = Columns.of(dict(zip(self.sources, own, strict=True)))
        if (most := Counter(columns).most_common(1)[0])[1] > 1:
            raise ValueError(f"Two encoded columns would be named {most[0]!r}. Rename one.")
        return columns

    def encoding(self, model: Model, dtype: Any, shift: np.ndarray | None = None) -> Encoding:
        """For the matrix less any `shift`."""
        starts = self.starts.astype(np.int32)
        role, filler = np.full(starts[-1], Role.NUMBER, np.int32), np.zeros(starts[-1])
        for j, levels in self.levels.items():
            role[starts[j] : starts[j + 1]] = Role.BINARY if len(levels.values) == 2 else Role.LEVEL
        if self.fillers is not None:
            filled = starts[self.numeric[self.gapped]]
            role[filled], role[filled + 1] = Role.FILLED, Role.INDICATOR
            filler[filled] = self.fillers[self.gapped] - (0 if shift is None else shift[filled])
        first, last = (ends.repeat(np.diff(starts)) for ends in (starts[:-1], starts[1:] - 1))
        options = bool(self.gapped.any()), model.ignores_constants()
        return Encoding(role, first, last, filler.astype(dtype), *options)

    def matrix(self, table: Table, sparse: bool) -> Any:
        """An array, or one of SciPy's sparse ones. It is the table's own, if that will do."""
        n, place = table.shape[0], self.starts[self.numeric]
        entries: list[tuple[np.ndarray, np.ndarray, Any]] = []
        if self.fillers is not None and len((gaps := table.gaps())[0]):
            (rows, columns), marked = gaps, self.gapped[gaps[1]]
            entries.append((rows, place[columns], self.fillers[columns]))
            entries.append((rows[marked], place[columns[marked]] + 1, 1.0))
        if not (entries or self.adds_columns):
            return table.numbers
        for j, levels in self.levels.items():
            own = levels.places(_label(self.sources[j]), table.categories[j])
            entries.append((np.flatnonzero(own >= 0), self.starts[j] + own[own >= 0], 1.0))
        if sparse or is_sparse(table.numbers):
            return self._sparse(table, entries)
        matrix = np.zeros((n, self.starts[-1]))
        matrix[:, place] = table.numbers
        for rows, columns, values in entries:
            matrix[rows, columns] = values
        return matrix

    def _sparse(self, table: Table, entries: list[Any]) -> Any:
        from scipy import sparse  # slow to import, so only on use

        stored = sparse.coo_array(table.numbers, dtype=float)
        kept = ~np.isnan(stored.data) | (self.fillers is None)
        own = stored.row[kept], self.starts[self.numeric][stored.col[kept]], stored.data[kept]
        parts = [np.broadcast_arrays(*part) for part in (own, *entries)]
        rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csr_array((values, (rows, columns)), (table.shape[0], self.starts[-1]))


def _require_columns(shape: tuple[int, ...], like: Encoder | None) -> None:
    if like and shape[1] != (p := len(like.sources)):
        raise ValueError(f"X has {shape[1]} columns, but the model was fitted on {p}.")


def _label(column: Any) -> str:
    return f"Column {column!r} of X"
