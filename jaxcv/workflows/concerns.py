"""What deserves a warning."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from jaxcv.models.protocol import Grid
from jaxcv.workflows.study import Study

if TYPE_CHECKING:
    from jaxcv.workflows.result import Result

_LIMITS = {"lam": (0,), "k": (1,), "l1_ratio": (0, 1)}  # a grid cannot be widened past these


def of_result(result: "Result") -> list[str]:
    coef = getattr(result._at("best"), "coef", None)
    empty = coef is not None and not coef.any()  # no wider grid has a simpler fit than that
    edge = [] if empty else at_edge(result._grid, result._choices["best"][result._defined])
    study = result._study
    return [
        *result._scored.warnings,
        *unconverged(result._usable, study),
        *undefined(result._defined, study),
        *edge,
    ]


def undefined(defined: np.ndarray, study: Study) -> list[str]:
    if defined.all():
        return []
    first, names = int(defined.argmin()), study.dataset.targets
    return [
        f"{study.scorers[0].name} is undefined at every grid value for {np.sum(~defined)} of "
        f"{len(defined)} targets, such as {names[first] if names else first!r}. Their choices are "
        "NaN, and they predict by the simplest fit."
    ]


def unconverged(usable: np.ndarray, study: Study) -> list[str]:
    if usable.all():
        return []
    data = study.dataset.data
    return [
        f"Some fits did not converge at {np.count_nonzero(~usable)} of {usable.size} grid values, "
        "which are never selected. `converged` marks them."
        + " The precision of float32 may not be enough for them: use float64."
        * (data.dtype == np.float32)
        + " They may need the rows in memory: raise memory=." * data.streamed
    ]


def at_edge(grid: Grid, best: np.ndarray) -> list[str]:
    """Automatic penalties differ with the other parameters, so each best is held to its own row."""
    first, *others = grid
    found: dict[str, dict[str, float]] = {}
    for at in np.unique(best):
        row = np.all(
            [np.ones(len(grid[first]), bool), *(grid[name] == grid[name][at] for name in others)],
            axis=0,
        )
        for name, values in (grid | {first: grid[first][row]}).items():
            value, low, high = grid[name][at], values.min(), values.max()
            if low < high and value in (low, high) and value not in _LIMITS.get(name, ()):
                found.setdefault(name, {})["lower" if value == low else "upper"] = value
    return [
        f"The best {name} is at the {' or the '.join(ends)} edge of the grid "
        f"({', '.join(f'{value:.4g}' for value in ends.values())}). A wider grid may do better."
        for name, ends in found.items()
    ]


def warn(messages: Iterable[str]) -> None:
    """Warn at the line that called the workflow that calls this."""
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)
