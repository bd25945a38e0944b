"""A summary of a result, as plain text or for a notebook."""

from html import escape
from os import PathLike
from typing import Any, NamedTuple

import numpy as np


class Report(NamedTuple):
    heading: list[str]
    rows: list[list[str]]  # the first names the columns
    notes: list[str]

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        cells = (map(str.ljust, row, widths, strict=False) for row in self.rows)
        table = [("  " + "   ".join(row)).rstrip() for row in cells]
        return "\n".join([*self.heading, *table, *self.notes])

    def html(self) -> str:
        """The classes stop notebooks from typesetting a name with dollar signs in it."""
        rows = (
            "<tr>" + "".join(_tag("td" if i else "th", cell) for cell in row) + "</tr>"
            for i, row in enumerate(self.rows)
        )
        above, below = (
            "".join(_tag("p", line) for line in lines) for lines in (self.heading, self.notes)
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{above}<table>{''.join(rows)}</table>{below}</div>"
        )


class Reported:
    """A result that prints, and shows in a notebook, as its report. Its fields are read-only."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        return value if name.startswith("_") else _protected(value)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(type(self), name):
            raise AttributeError(f"{name} is read-only.")
        super().__setattr__(name, value)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, with no pickle in it, that `jaxcv.load` reads in any later version."""
        from jaxcv.saving.file import save

        save(self, path)

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def _protected(value: Any) -> Any:
    """A view or a copy, through which the result cannot be changed."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    if isinstance(value, dict):
        return {key: _protected(entry) for key, entry in value.items()}
    return list(value) if isinstance(value, list) else value


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
