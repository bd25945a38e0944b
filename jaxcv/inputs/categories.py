"""Columns of text or categories: which they are, their levels, and each row's level."""

from datetime import date
from numbers import Number
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from jaxcv.core import checks

_FEW_LEVELS = 5  # so many may be meant even in a tiny table
_FEW_NUMBERS = 10  # distinct ones, as in "1", "2" and "3+", may be levels among other text
_BLANKS = {"", "-", ".", "?", "n/a", "na", "nan", "none", "null", "missing", "unknown"}


class Column(NamedTuple):
    """A column's distinct values, of which None stands for any missing one, and each row's."""

    values: list[Any]
    codes: np.ndarray
    declared: bool  # its dtype is categorical

    @staticmethod
    def of(label: str, column: Any) -> "Column":
        """From a Narwhals series, or an array of objects."""
        try:
            codes, distinct = _factorized(column)
        except TypeError as error:
            raise ValueError(f"{label} must have one category in each row: {error}.") from None
        values = [value if checks.is_present(value) else None for value in distinct]
        return Column(values, codes, hasattr(column, "to_native") and _declares(column.dtype))


class Levels(NamedTuple):
    """The sorted values of a column. None stands for a missing value, and comes last."""

    values: tuple[Any, ...]

    @staticmethod
    def of(label: str, column: Column) -> "Levels":
        present = np.array([value is not None for value in column.values])
        known = [value for value in column.values if value is not None]
        if not column.declared:
            _require_categories(label, known, int(present[column.codes].sum()))
        known.sort(key=lambda value: (isinstance(value, str), value))
        return Levels((*known, *[None] * (not present.all())))

    @property
    def dummies(self) -> tuple[Any, ...]:
        """The levels that have a column."""
        return self.values[len(self.values) == 2 :]

    def names(self, column: Any) -> list[str]:
        absent = "missing" if "missing" not in self.values else "(missing)"
        return [f"{column}={absent if level is None else level}" for level in self.dummies]

    def places(self, label: str, column: Column) -> np.ndarray:
        """Each row's position among the dummies, or −1 if it has none."""
        kinds = {_kind(level) for level in self.values if level is not None}
        for value in column.values:
            if kinds and value is not None and _kind(value) not in kinds:
                raise ValueError(
                    f"{label} has {value!r}, but its categories were of another type, such as "
                    f"{self.values[0]!r}. Convert it."
                )
        place = {level: j for j, level in enumerate(self.dummies)}
        return np.array([place.get(value, -1) for value in column.values])[column.codes]


def positions(frame: Any) -> list[int]:
    """Those of a Narwhals frame's columns that hold text or categories."""
    native = frame.to_native()
    if all(getattr(kind, "kind", "O") in "biuf" for kind in set(getattr(native, "dtypes", [0]))):
        return []  # asking Narwhals about thousands of columns would be slow

    def is_categorical(j: int, dtype: Any) -> bool:
        if dtype == nw.Object:
            return any(isinstance(value, str) for value in frame[:, j].to_list())
        return dtype == nw.String or _declares(dtype)

    return [j for j, dtype in enumerate(frame.schema.dtypes()) if is_categorical(j, dtype)]


def _factorized(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's code, and the distinct values. pandas finds them faster than it lists its rows."""
    if hasattr(column, "to_native") and hasattr(native := column.to_native(), "factorize"):
        codes, distinct = native.factorize(use_na_sentinel=False)
        return codes, distinct.tolist()
    rows = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    code = {value: j for j, value in enumerate(dict.fromkeys(rows))}
    return np.fromiter(map(code.__getitem__, rows), int, len(rows)), [*code]


def _kind(value: Any) -> type:
    kinds: Any = str, Number, np.bool_, date
    kind = next((kind for kind in kinds if isinstance(value, kind)), type(value))
    return Number if kind is np.bool_ else kind


def _declares(dtype: Any) -> bool:
    return dtype in (nw.Categorical, nw.Enum)


def _require_categories(label: str, distinct: list[Any], count: int) -> None:
    remedy = "If they are categories, give the column a categorical dtype."
    words = [value for value in distinct if not _is_number(value)]
    numbers = len(distinct) - len(words)
    blanks = [word for word in words if str(word).strip().lower() in _BLANKS]
    if numbers and (words == blanks or numbers > max(_FEW_NUMBERS, len(words))):
        among = f", and {min(words, key=str)!r} among them" if words else ""
        raise ValueError(f"{label} has numbers kept as text{among}. Convert them. {remedy}")
    if len(distinct) > max(_FEW_LEVELS, count / 2):
        raise ValueError(
            f"{label} has {len(distinct):,} different texts in {count:,} rows, like an identifier. "
            f"Drop it, or extract features from it. {remedy}"
        )
    if odd := [value for value in distinct if not isinstance(value, str)]:
        raise ValueError(f"{label} mixes text with {odd[0]!r}. Convert it to one type. {remedy}")


def _is_number(value: Any) -> bool:
    try:
        return bool(
            np.isfinite(float(str(value).replace(",", "").replace("_", "x").strip("$€£% ")))
        )
    except ValueError:
        return False
