"""`error_interval`: an interval that covers the error of the fitted model."""

from typing import Any, Unpack

import numpy as np

from jaxcv.core.candidates import size
from jaxcv.reductions.intervals import Nesting, interval
from jaxcv.results import frames, summary
from jaxcv.results.inference import ErrorInterval
from jaxcv.splits.kfold import KFold
from jaxcv.workflows.options import Options, study_of
from jaxcv.workflows.resample import tune


def error_interval(
    model: Any,
    X: Any,
    y: Any,
    at: Any = None,
    level: float = 0.95,
    folds: int = 10,
    repeats: int = 50,
    *,
    grid: Any = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> ErrorInterval:
    """An interval for the error, on new rows, of the model fitted to all rows.

    Args:
        at: The grid value, or a dict of them. By default each fit tunes itself over `grid`.
        level: The share of data sets in which the interval should cover the error.
        folds: The number of folds, which are dealt afresh for each of the `repeats`.

    The other arguments are `resample`'s. The metric must have a loss for each row.
    """
    study, nesting = study_of(model, X, y, options), Nesting(level, folds, repeats, seed)
    dataset, T = study.dataset, study.dataset.target_count
    if at is not None and grid is not None:
        raise ValueError("Pass either at, or a grid to tune over, but not both.")
    nesting.check(study, tunes=at is None)
    if at is None:
        values, pick = tune(study, KFold(folds, seed=seed), grid)._grid, np.zeros(1, int)
    else:
        values, pick = study.values_at(at)
    tunes = at is None and size(values) > 1
    found = interval(study, values, tunes, nesting)[:, np.broadcast_to(pick, T), np.arange(T)]
    if np.isnan(found).all():
        raise ValueError(f"{study.scorers[0].name} is undefined or infinite in some of the folds.")
    scheme = f"{folds} nested folds, {summary.counted(repeats, 'time')}"
    heading = summary.heading(study, scheme, 0, values)[:-1]
    estimate, low, high = map(dataset.per_target, found)
    return ErrorInterval(
        study.scorers[0].name, heading, frames.of_targets(dataset), estimate, low, high, level
    )
