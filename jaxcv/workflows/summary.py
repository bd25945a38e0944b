"""Results in words: printed summaries, and what deserves a warning."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxcv.models.protocol import Grid
from jaxcv.workflows.study import Study
from jaxcv.workflows.table import Curve

if TYPE_CHECKING:
    from jaxcv.workflows.result import Result

_SHOWN_TARGETS = 5
_LOWEST = {"lam": 0, "k": 1}  # a grid cannot be widened below these


def of_result(result: "Result") -> str:
    grid, curve, targets = result._grid, result._curve, len(result._choices["best"])
    lines = [heading(result._study, result._scheme, len(result.splits), len(curve.mean))]
    linear = hasattr(result._at(None), "coef")
    rows = [["", *grid, f"{result.metric} ± se", "apparent", *["nonzero"] * linear]]
    for t in range(min(targets, _SHOWN_TARGETS)):
        for rule, label in (("best", "best"), ("one_se", "one-SE")):
            at = result._choices[rule][t]
            row = [f"target {t} {label}" if targets > 1 else label]
            row += [f"{values[at]:.4g}" for values in grid.values()]
            row += [plus_minus(curve.mean[at, t], curve.se[at, t])]
            row += [f"{result.apparent.reshape(-1, targets)[at, t]:.4g}"]
            if linear:
                coef = result._linear(result._at(rule)).coef[0]
                row.append(str(np.count_nonzero(coef[:, t] if targets > 1 else coef.any(axis=1))))
            rows.append(row)
    lines += columns(rows)
    if targets > _SHOWN_TARGETS:
        lines.append(f"  ... and {targets - _SHOWN_TARGETS} more targets")
    if len(curve.mean) > 1:
        lines.append("This is the tuning error: choosing the best value makes it optimistic.")
    return "\n".join([*lines, *left_out(curve), *concerns(result)])


def heading(study: Study, scheme: str, B: int, L: int) -> str:
    X = study.dataset.data.X
    size = f"{counted(X.shape[0], 'row')} × {counted(X.shape[1], 'column')}"
    fits = f"{counted(B, 'resample')} × {counted(L, 'grid value')}"
    where = f"in {X.dtype} on {jax.default_backend()}"
    return f"{type(study.model).__name__} on {size}, by {scheme}\n{fits}, {where}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def plus_minus(mean: float, se: float) -> str:
    return f"{mean:.4g} ± {float(f'{se:.2g}'):g}"


def columns(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [("  " + "   ".join(map(str.ljust, row, widths))).rstrip() for row in rows]


def left_out(curve: Curve) -> list[str]:
    count = int(np.count_nonzero(~curve.counted.all(axis=1)))
    return [f"Left out, for having no defined score: {counted(count, 'resample')}."] * bool(count)


def concerns(result: "Result") -> list[str]:
    """What the user should act on."""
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
