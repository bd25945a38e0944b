"""`resample`: the error curve of a model over a grid."""

from os import PathLike
from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.core.candidates import size
from jaxcv.core.data import Grid
from jaxcv.inputs.grid import is_automatic, read_grid
from jaxcv.inputs.study import Study
from jaxcv.reductions.scoring import Scored, score
from jaxcv.reductions.selection import errors, require_converged
from jaxcv.reductions.widening import until_wide_enough
from jaxcv.results import concerns
from jaxcv.results.result import Result
from jaxcv.splits.convert import name_of
from jaxcv.splits.kfold import KFold

TEN_FOLDS = KFold(10)


def resample(
    model: Any,
    X: Any,
    y: Any,
    splits: Any = TEN_FOLDS,
    grid: Any = None,
    *,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    missing: str = "raise",
    event: Any = None,
    keep_predictions: bool = False,
    dtype: Any = None,
    memory: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
    race: bool = False,
    checkpoint: str | PathLike[str] | None = None,
) -> Result:
    """Score `model` at every grid value on every resample, choose, and refit on all rows.

    Args:
        model: Such as `Ridge()` or `Lasso()`, or any scikit-learn estimator.
        X: n rows by p columns: an array, a sparse matrix, or a data frame that may have categories.
        y: n outcomes or class labels, or n×T for T targets that are each tuned alone.
        splits: A scheme, `Splits`, a number of folds, a scikit-learn splitter, or index pairs.
        grid: The values to try: an array, a dict of lists for every combination, or a list of dicts
            or a frame for just those candidates. By default the model picks them from the data.
        metric: A name, a function, or a list of them, of which the first selects.
        sample_weight: Weights that act as repeated rows, in the fit and in the score.
        groups: A label for each row. Rows that share one stay on the same side of every split.
        offset: A known term of the linear predictor, for models that take one.
        missing: "impute" fills a gap in X with the training mean, beside an indicator column.
        event: Of two classes, the one that is modelled. By default it is the last in sorted order.
        keep_predictions: Whether to keep held-out predictions in `Result.predictions`.
        dtype: The precision to compute in: float64 by default, and float32 on TPU.
        memory: The budget on each device, in bytes or as "2GB". By default, half of what it allows.
        devices: A list of JAX devices, a count, or "cpu". By default, all that JAX uses.
        progress: Whether to show a progress bar. By default it appears on long runs.
        race: Whether to drop candidates that are clearly worse after a few resamples.
        checkpoint: A file that keeps finished resamples, from which the same call resumes.
    """
    checks.require_flag("race", race)
    study = Study.of(
        model,
        X,
        y,
        metric=metric,
        sample_weight=sample_weight,
        groups=groups,
        offset=offset,
        missing=missing,
        event=event,
        dtype=dtype,
        memory=memory,
        devices=devices,
        progress=progress,
        checkpoint=checkpoint,
    )
    result = tune(study, splits, grid, keep_predictions, race=race)
    result._at(None)  # an estimator is refitted now
    concerns.warn(result._concerns())
    return result


def tune(
    study: Study,
    splits: Any,
    grid: Any,
    keep_predictions: bool = False,
    rule: str = "best",
    race: bool = False,
) -> Result:
    data = study.dataset.data
    first = read_grid(study.model, grid, data, study.resources)
    dealt = study.deal(splits, cells=size(first))

    def evaluate(grids: list[Grid]) -> tuple[Scored, list[np.ndarray]]:
        scored = score(
            study, dealt, grids[0], refit=True, keep_predictions=keep_predictions, race=race
        )
        return scored, [errors(scored.curves[0], scored.usable, study.scorers[0])]

    counts, automatic = [int(np.count_nonzero(data.weight))], is_automatic(study.model, grid)
    [values], scored = until_wide_enough(study.model, [first], counts, evaluate, automatic)
    require_converged(scored.usable, study.why_unconverged(dealt, scored))
    return Result(study, dealt, name_of(splits), values, scored, rule=rule)
