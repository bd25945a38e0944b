"""What deserves a warning."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from jaxcv.models.protocol import Grid

if TYPE_CHECKING:
    from jaxcv.workflows.result import Result

_LOWEST = {"lam": 0, "k": 1}  # a grid cannot be widened below these


def of_result(result: "Result") -> list[str]:
    edge = at_edge(result._grid, result._choices["best"])
    return [*result._scored.warnings, *unconverged(result._usable), *edge]


def unconverged(usable: np.ndarray) -> list[str]:
    if usable.all():
        return []
    return [
        f"Some fits did not converge at {np.count_nonzero(~usable)} of {usable.size} grid values, "
        "which are never selected. `converged` marks them."
    ]


def at_edge(grid: Grid, best: np.ndarray) -> list[str]:
    name, values = next(iter(grid.items()))
    low, high = values.min(), values.max()
    ends = [
        f"{end} edge of the grid ({value:.4g})"
        for end, value in (("lower", low), ("upper", high))
        if low < high and value != _LOWEST.get(name) and value in values[best]
    ]
    return [
        f"The best {name} is at the {' or the '.join(ends)}. A wider grid may do better."
    ] * bool(ends)


def warn(messages: Iterable[str]) -> None:
    """Warn at the line that called the workflow that calls this."""
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)
