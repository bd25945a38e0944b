"""What deserves a warning."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxcv.core.candidates import codes
from jaxcv.core.data import Grid
from jaxcv.inputs.study import Study


def undefined(defined: np.ndarray, study: Study) -> list[str]:
    if defined.all():
        return []
    first, names = int(defined.argmin()), study.dataset.targets
    return [
        f"{study.scorers[0].name} is undefined at every grid value for {np.sum(~defined)} of "
        f"{len(defined)} targets, such as {names[first] if names else first!r}. Their choices are "
        "NaN, and they predict by the simplest fit."
    ]


def unconverged(usable: np.ndarray, study: Study, failures: dict[Any, str]) -> list[str]:
    if usable.all():
        return []
    for message in failures.values():
        return [
            f"Some fits failed at {np.count_nonzero(~usable)} of {usable.size} grid values, which "
            f"are never selected. `failures` has their messages, of which one is {message}"
        ]
    data = study.dataset.data
    return [
        f"Some fits did not converge at {np.count_nonzero(~usable)} of {usable.size} grid values, "
        "which are never selected. `converged` marks them."
        + " The precision of float32 may not be enough for them: use float64."
        * (data.dtype == np.float32)
        + " They may need the rows in memory: raise memory=." * data.streamed
    ]


def at_edge(study: Study, grid: Grid, best: np.ndarray) -> list[str]:
    """Automatic penalties differ with the other parameters, so each best is held to its own row."""
    first, *others = grid
    ordered = {
        k: v for k, v in grid.items() if study.model.parameter(k).ordered and v.dtype != object
    }
    keys = [codes(grid[name]) for name in others]
    found: dict[str, dict[str, float]] = {}
    for at in np.unique(best):
        row = np.all(
            [np.ones(len(grid[first]), bool), *(v == v[at] for v in keys)],
            axis=0,
        )
        for name, values in ordered.items():
            values = values[row] if name == first else values
            value, low, high = grid[name][at], values.min(), values.max()
            if low < high and value in (low, high) and not _is_a_limit(study, name, value):
                found.setdefault(name, {})["lower" if value == low else "upper"] = value
    return [
        f"The best {name} is at the {' or the '.join(ends)} edge of the grid "
        f"({', '.join(f'{value:.4g}' for value in ends.values())}). A wider grid may do better."
        for name, ends in found.items()
    ]


def _is_a_limit(study: Study, name: str, value: float) -> bool:
    """That of a count may depend on the data."""
    parameter = study.model.parameter(name)
    if parameter.integer:
        try:
            study.model.check_values(name, np.array([value + 1]), study.dataset.data)
        except ValueError:
            return True
    return value in (parameter.low, parameter.high)


def warn(messages: Iterable[str]) -> None:
    """Warn at the line that called the workflow that calls this."""
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)
