"""An automatic grid extends itself while its best value is at an edge and still improving."""

from collections.abc import Callable

import numpy as np

from jaxcv.core.candidates import distinct, size
from jaxcv.core.data import Grid
from jaxcv.core.model import Model
from jaxcv.engine.resources import OverBudget

_MOST_ROUNDS = 4
# The last step must gain this share of the error. A curve that is levelling off has a few times as
# much left to gain.
_LEAST_GAIN = 3e-4
_PERFECT = 1e-7  # of the curve's range: a fit without noise would gain a share of nothing for ever


def until_wide_enough[T](
    model: Model,
    grids: list[Grid],
    counts: list[int],
    evaluate: Callable[[list[Grid]], tuple[T, list[np.ndarray]]],
    automatic: bool,
) -> tuple[list[Grid], T]:
    """The final grids, one for each training set of `counts` rows, and what `evaluate` found.

    That also gives each grid's L×T errors, as `selection.errors` does.
    """
    found, errors = evaluate(grids)
    for _ in range(_MOST_ROUNDS * automatic):
        wider = [_widened(model, *own) for own in zip(grids, errors, counts, strict=True)]
        if not any(wider):
            break
        new = [one or old for one, old in zip(wider, grids, strict=True)]
        try:
            (found, errors), grids = evaluate(new), new
        except OverBudget:
            break
    return grids, found


def _widened(model: Model, grid: Grid, errors: np.ndarray, n: int) -> Grid | None:
    """Each setting of the other parameters has values of its own, which widen on their own."""
    (first, *others), rows, changed = grid, [], False
    for row in distinct([grid[name] for name in others], size(grid)):
        values, order = grid[first][row], row[np.argsort(grid[first][row])]
        for upward, inward in ((False, order), (True, order[::-1])):
            if len(row) > 1 and _improving(errors, *inward[:2]):
                wider = model.widened(np.sort(values), upward, n)
                values, changed = (values, changed) if wider is None else (wider, True)
        rows.append({first: values} | {k: grid[k][row[:1]].repeat(len(values)) for k in others})
    return {name: np.concatenate([row[name] for row in rows]) for name in grid} if changed else None


def _improving(errors: np.ndarray, edge: int, neighbour: int) -> bool:
    """For any target whose best is at the `edge`."""
    errors = errors[:, (errors[edge] == errors.min(axis=0)) & np.isfinite(errors[neighbour])]
    span = np.where(np.isfinite(errors), errors - errors[edge], 0).max(axis=0)
    least = np.maximum(_LEAST_GAIN * np.abs(errors[edge]), _PERFECT * span)
    return bool((errors[neighbour] - errors[edge] > least).any())
