"""`resample`: the error curve of a model over a grid."""

from typing import Any

from jaxcv.models.protocol import Model
from jaxcv.splits.convert import name_of
from jaxcv.splits.kfold import KFold
from jaxcv.workflows import concerns
from jaxcv.workflows.grid import read_grid
from jaxcv.workflows.result import Result
from jaxcv.workflows.scoring import score
from jaxcv.workflows.study import Study

TEN_FOLDS = KFold(10)


def resample(
    model: Model,
    X: Any,
    y: Any,
    splits: Any = TEN_FOLDS,
    grid: Any = None,
    *,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    keep_predictions: bool = False,
    dtype: Any = None,
    memory: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> Result:
    """Score `model` at every grid value on every resample, choose, and refit on all rows.

    Args:
        model: Such as `Ridge()` or `Lasso()`.
        X: n rows by p columns of numbers.
        y: n outcomes or class labels, or n×T for T targets that are each tuned alone.
        splits: A scheme, `Splits`, a number of folds, a scikit-learn splitter, or index pairs.
        grid: The values to try. By default the model picks them from the data.
        metric: A name, a function, or a list of them, of which the first selects.
        sample_weight: Weights that act as repeated rows, in the fit and in the score.
        groups: A label for each row. Rows that share one stay on the same side of every split.
        offset: A known term of the linear predictor, for models that take one.
        keep_predictions: Whether to keep held-out predictions in `Result.predictions`.
        dtype: The precision to compute in: float64 by default, and float32 on TPU.
        memory: The budget on each device, in bytes or as "2GB". By default, half of what it allows.
        devices: A list of JAX devices, a count, or "cpu". By default, all that JAX uses.
        progress: Whether to show a progress bar. By default it appears on long runs.
    """
    study = Study.of(
        model,
        X,
        y,
        metric=metric,
        sample_weight=sample_weight,
        groups=groups,
        offset=offset,
        dtype=dtype,
        memory=memory,
        devices=devices,
        progress=progress,
    )
    result = tune(study, splits, grid, keep_predictions)
    concerns.warn(concerns.of_result(result))
    return result


def tune(
    study: Study, splits: Any, grid: Any, keep_predictions: bool = False, rule: str = "best"
) -> Result:
    dealt, values = study.deal(splits), read_grid(study.model, grid, study.dataset.data)
    scored = score(study, dealt, values, refit=True, keep_predictions=keep_predictions)
    return Result(study, dealt, name_of(splits), values, scored, rule=rule)
