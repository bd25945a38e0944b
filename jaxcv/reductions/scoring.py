"""From resamples to one error curve for each metric."""

import dataclasses
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.core.data import Grid
from jaxcv.engine import kernel
from jaxcv.engine.job import Batch, Collector
from jaxcv.engine.precision import call
from jaxcv.engine.readout import Outcome, Readout, predicted
from jaxcv.engine.runner import run
from jaxcv.engine.table import Tally
from jaxcv.inputs.study import Study
from jaxcv.metrics.scorer import Scorer
from jaxcv.reductions.collectors import AbsentClasses, RowMeans, picking
from jaxcv.reductions.curve import Curve, summarize
from jaxcv.splits.bootstrap import Bootstrap
from jaxcv.splits.splits import Splits

_ROW_BOOTSTRAPS = 400  # they put a single test set's standard error within about 4%
_STEP = 1e-6  # of a standard error, for the slope in the delta method


@dataclass(frozen=True)
class Scored:
    """What one run of the engine found."""

    curves: list[Curve]  # one for each metric
    converged: np.ndarray  # (B, L)
    tally: Tally
    refit: Outcome | None
    predictions: np.ndarray | None  # (n, L, K)
    warnings: list[str]
    methods: dict[str, int]  # see `Result.methods`
    failures: dict[tuple[int, int], str]  # likewise
    dropped: int  # candidates, by racing

    @property
    def usable(self) -> np.ndarray:
        """The grid values at which every fit converged, with any refit."""
        usable: Any = np.all(self.converged, axis=0) & (
            True if self.refit is None else self.refit.verified
        )
        return usable


def score(
    study: Study,
    splits: Splits,
    grid: Grid,
    *,
    refit: bool = False,
    keep_predictions: bool = False,
    pick: np.ndarray | None = None,
    race: bool = False,
) -> Scored:
    """Run and reduce. `pick`, B×T, keeps one grid position for each resample and target."""
    means, absent, batches = RowMeans(splits.shape[1]), AbsentClasses(study.dataset), list[Batch]()
    keepers: list[Collector] = [means] * keep_predictions + [batches.append] * (len(splits) == 1)
    pooled = splits.scores_single_rows(study.dataset.data.weight)
    readout = Readout(kernel_scorers(study.scorers, pooled), predicted if keepers else None)
    job, table = study.job(splits, grid, readout, L=None if pick is None else 1, refit=refit)
    job = dataclasses.replace(job, races=(np.arange(len(splits)),) * race)
    collectors: list[Collector] = [table, absent, *keepers]
    if pick is not None:
        collectors = [picking(pick, *collectors)]
    final = run(job, *collectors)
    y = study.dataset.data.y
    curves = [
        reduce(scorer, scores, table.tally, splits.passes, y, pooled)
        for scorer, scores in zip(study.scorers, table.scores, strict=True)
    ]
    if batches:
        curves = [
            dataclasses.replace(curve, se=bootstrap_se(study, scorer, *batches))
            for scorer, curve in zip(study.scorers, curves, strict=True)
        ]
    predictions = study.dataset.unshifted(means.mean()) if keep_predictions else None
    return Scored(
        curves,
        table.converged,
        table.tally,
        final,
        predictions,
        absent.warnings(),
        job.record.counts(),
        dict(sorted(table.failures.items())),
        job.record.dropped,
    )


def kernel_scorers(scorers: tuple[Scorer, ...], pooled: bool) -> tuple[Scorer, ...]:
    """Test sets of one row are `pooled`: they have a loss, and `reduce` makes rmse or r2 of it."""
    if not pooled:
        return scorers
    for scorer in scorers:
        if scorer.needs_several_rows:
            raise ValueError(
                f"{scorer.name} is undefined on test sets of one row, and pooling it over such "
                "fits is badly biased. Use KFold."
            )
    return tuple(scorer.unfinished() for scorer in scorers)


def reduce(
    scorer: Scorer,
    scores: np.ndarray,
    tally: Tally,
    passes: int | None,
    y: np.ndarray,
    pooled: bool,
) -> Curve:
    """The curve from the B×L×T scores that `kernel_scorers` gave."""
    curve = summarize(scores, tally, passes)
    if scorer.finish is None or not pooled:
        return curve
    variance = outcome_variance(y.take(tally.first, axis=0, mode="clip"), tally.total)
    mean = scorer.finish(curve.mean, variance)
    se = np.abs(scorer.finish(curve.mean + _STEP * curve.se, variance) - mean) / _STEP
    return Curve(scorer.finish(scores, variance), mean, se, curve.counted)


def finished(scorer: Scorer, loss: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The score that a mean loss over these rows stands for."""
    return loss if scorer.finish is None else scorer.finish(loss, outcome_variance(y, weight))


def outcome_variance(y: np.ndarray, weight: np.ndarray) -> Any:
    """NaN for a constant outcome, of which no share can be explained."""
    if not weight.any():
        return np.nan
    y = y - y[weight.argmax()]
    variance = np.average((y - np.average(y, 0, weight)) ** 2, 0, weight)
    return np.where(variance > 0, variance, np.nan)


def bootstrap_se(study: Study, scorer: Scorer, batch: Batch) -> np.ndarray:
    """The spread of a lone resample's score when its scored rows, or groups, are drawn again."""
    data, rows = study.dataset.data, batch.resamples.rows[0]
    weight = batch.resamples.test[0] * data.weight.take(rows, mode="clip")
    scored = np.flatnonzero(weight)
    groups = rows[scored] if study.groups is None else study.groups[rows[scored]]
    if len(np.unique(groups)) < 2 or not batch.outcome.trained[0]:
        return np.full(batch.outcome.scores.shape[2:], np.nan)
    y, draws = data.y.take(rows, axis=0, mode="clip"), []
    outcome = batch.outcome
    read = outcome.labels if scorer.reads_labels and outcome.labels is not None else outcome.rows
    predictions, logs = jax.tree.map(itemgetter(0), (read, outcome.logs))
    for counts, _ in Bootstrap(_ROW_BOOTSTRAPS).weights(len(scored), groups=groups).blocks():
        weights = np.zeros((len(counts), len(rows)), weight.dtype)
        weights[:, scored] = counts * weight[scored]
        draws.append(rescored(scorer, y, predictions, weights, logs))
    return np.ma.masked_invalid(np.concatenate(draws)).std(axis=0, ddof=1).filled(np.nan)


def rescored(scorer: Scorer, y: Any, predicted: Any, weights: Any, logs: Any = None) -> Any:
    """`kernel.rescore`, from NumPy's arrays and in their precision."""
    return call(kernel.rescore, y.dtype, scorer, y, predicted, weights, logs)
