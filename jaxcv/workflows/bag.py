"""`bag`: the average of a model's fits to many resamples."""

from typing import Any

import numpy as np

from jaxcv.core.data import Grid
from jaxcv.core.predictor import Predictor
from jaxcv.engine.readout import Readout, predicted
from jaxcv.engine.runner import run
from jaxcv.inputs.grid import public
from jaxcv.inputs.study import Study
from jaxcv.reductions.collectors import AbsentClasses, KeptFits, LogMeans, RowMeans, picking
from jaxcv.reductions.scoring import kernel_scorers
from jaxcv.results import concerns
from jaxcv.results.bag import Bag
from jaxcv.splits.bootstrap import Bootstrap
from jaxcv.splits.convert import name_of
from jaxcv.splits.splits import Splits
from jaxcv.workflows.resample import tune

_HUNDRED_BAGS = Bootstrap(100)


def bag(
    model: Any,
    X: Any,
    y: Any,
    splits: Any = _HUNDRED_BAGS,
    at: Any = None,
    *,
    grid: Any = None,
    keep_predictions: bool = True,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    missing: str = "raise",
    event: Any = None,
    dtype: Any = None,
    memory: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
) -> Bag:
    """Fit `model` to every resample at one grid value, and average the fits.

    Args:
        at: The grid value, or a dict of them. By default, or with "one_se", it is tuned by
            `resample` on the same splits and on `grid`.
        keep_predictions: Has no effect, since out-of-bag predictions are always kept.

    The other arguments are `resample`'s.
    """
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
    )
    dealt, tuned, notes = study.deal(splits), at is None or isinstance(at, str), []
    kernel_scorers(study.scorers, dealt.scores_single_rows(study.dataset.data.weight))  # may refuse
    if tuned:
        if at not in (None, "best", "one_se"):
            raise ValueError(f'at must be "best", "one_se" or a grid value; got {at!r}.')
        result = tune(study, dealt, grid)
        (values, pick), notes = result._only(result._choices[at or "best"]), result._concerns()
    else:
        values, pick = study.values_at(at)
        if grid is not None:
            raise ValueError("Pass either at, or a grid to tune over, but not both.")
    members, held_out, logs, warnings = _fit(study, dealt, values, pick)
    concerns.warn([*notes, *warnings])
    at = public(values, pick if len(pick) > 1 else pick[0])
    return Bag(
        study, dealt, name_of(splits), next(iter(values)), at, tuned, members, held_out, logs
    )


def _fit(
    study: Study, splits: Splits, grid: Grid, pick: np.ndarray
) -> tuple[list[Predictor], RowMeans, LogMeans, list[str]]:
    """The members at grid position `pick[t]` for target t, and their held-out predictions."""
    (B, n), fits = splits.shape, KeptFits(np.broadcast_to(pick, study.dataset.data.y.shape[1]))
    held_out, logs, absent = RowMeans(n), LogMeans(n), AbsentClasses(study.dataset)
    job, table = study.job(splits, grid, Readout(study.row_scorers, predicted, predictors=True))
    run(job, table, absent, fits, picking(np.broadcast_to(pick, (B, len(pick))), held_out, logs))
    members = fits.in_order()
    if not (members and table.converged.all()) or np.isnan(held_out.mean()[held_out.seen()]).any():
        cause = study.why_unconverged(splits, table) or "Try a larger lam or a smaller k."
        raise ValueError(f"Some resamples could not be fitted at this value. {cause}")
    return members, held_out, logs, absent.warnings()
