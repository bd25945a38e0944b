"""`learning_curve`: the error by the size of the training set."""

from typing import Any, Unpack

import numpy as np

from jaxcv.core import candidates, checks
from jaxcv.inputs.grid import public
from jaxcv.results import concerns, frames, summary
from jaxcv.results.inference import LearningCurve
from jaxcv.splits.convert import name_of
from jaxcv.splits.scheme import Units
from jaxcv.splits.subsets import smaller
from jaxcv.workflows.options import Options, study_of
from jaxcv.workflows.resample import TEN_FOLDS, tune


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    splits: Any = TEN_FOLDS,
    sizes: Any = (0.1, 0.25, 0.5, 0.75, 1.0),
    grid: Any = None,
    *,
    seed: int = 0,
    **options: Unpack[Options],
) -> LearningCurve:
    """Train on a part of each training set, and score on the whole test set. Each size is tuned.

    Args:
        sizes: Shares of each training set, up to 1, or else numbers of rows. With `groups`, they
            count groups.

    The other arguments are `resample`'s.
    """
    checks.require_integer("seed", seed, 0)
    sizes, study = _read_sizes(sizes), study_of(model, X, y, options)
    if len(study.scorers) > 1:
        raise ValueError("learning_curve takes one metric.")
    dataset, dealt = study.dataset, study.deal(splits)
    used = dataset.data.weight > 0
    units = Units.of(len(used), dataset.labels, study.groups, study.model.stratifies)
    parts = [smaller(dealt, size, units, used, seed) for size in sizes]
    rows = [sum(np.count_nonzero(train) for train, _ in one.blocks()) / len(dealt) for one in parts]
    results = [tune(study, one, grid) for one in parts]
    concerns.warn(message for one in results for message in one._concerns())

    def at_best(name: str) -> np.ndarray:
        targets = np.arange(dataset.target_count)
        each = [getattr(one._curve, name)[..., one._choices["best"], targets] for one in results]
        return dataset.per_target(np.stack(each, -2))

    first = results[0]._grid
    best = {
        k: dataset.per_target(np.stack([one._grid[k][one._choices["best"]] for one in results]))
        for k in first
    }
    return LearningCurve(
        study.scorers[0].name,
        summary.heading(study, name_of(splits), len(dealt), first),
        frames.of_targets(dataset),
        np.array(rows),
        at_best("scores"),
        at_best("mean"),
        at_best("se"),
        public(best),
        candidates.size(first) > 1,
    )


def _read_sizes(sizes: Any) -> list[Any]:
    values = checks.as_non_negative("sizes", np.atleast_1d(sizes), ("position",))
    if values.min() > 0 and values.max() <= 1:
        return values.astype(float).tolist()
    remedy = "Give shares from above 0 to 1, or else whole numbers of rows."
    checks.require_all((values >= 1) & (values % 1 == 0), "sizes", values, ("position",), remedy)
    return values.astype(int).tolist()
