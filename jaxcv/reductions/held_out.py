"""Held-out predictions at the chosen values, pooled over the resamples."""

from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcv.core import Grid, Predictor
from jaxcv.engine.job import Batch
from jaxcv.engine.readout import Readout, predicted
from jaxcv.engine.runner import run
from jaxcv.inputs.study import Study
from jaxcv.metrics.scorer import Scorer
from jaxcv.reductions.collectors import KeptFits, picking
from jaxcv.reductions.scoring import rescored
from jaxcv.splits.splits import Splits


class Pooled(NamedTuple):
    """An entry for each time that a row of positive weight is scored, by resample."""

    resample: np.ndarray
    y: np.ndarray  # (M, K)
    weight: np.ndarray
    predicted: np.ndarray  # (M, 1, K)
    logs: Any
    fits: list[Predictor]  # of the resamples, if they were asked for

    def score(self, scorer: Scorer) -> np.ndarray:
        """For each target."""
        weights = self.weight[None].astype(self.y.dtype)
        return rescored(scorer, self.y, self.predicted, weights, self.logs)[0, 0]


def pooled(
    study: Study,
    splits: Splits,
    grid: Grid,
    pick: np.ndarray,
    keep_fits: bool = False,
    rows: Any = predicted,
) -> Pooled:
    """At grid position `pick[b, t]`, for resample b and target t, or `pick[t]` for all."""
    study.dataset.require_rows()
    data, parts = study.dataset.data, dict[int, Any]()
    fits = KeptFits(np.broadcast_to(pick, data.y.shape[1]) if keep_fits else None)

    def keep(batch: Batch) -> None:
        for lane, b in enumerate(batch.resamples.index):
            scored = batch.resamples.rows[lane]
            weight = batch.resamples.test[lane] * data.weight.take(scored, mode="clip")
            used = np.flatnonzero(weight * batch.outcome.trained[lane])
            found = jax.tree.map(
                lambda v, at=(lane, used): v[at], (batch.outcome.rows, batch.outcome.logs)
            )
            parts[b] = np.full(len(used), b), data.y[scored[used]], weight[used], *found

    job, table = study.job(splits, grid, Readout(study.row_scorers, rows, keep_fits), L=1)
    each = np.broadcast_to(pick, (len(splits), pick.shape[-1]))
    run(job, picking(each, table, keep), *[fits] * keep_fits)
    if not table.converged.all():
        cause = study.why_unconverged(splits, table)
        raise ValueError(f"Some resamples could not be fitted at this value. {cause}".strip())
    whole = jax.tree.map(lambda *own: np.concatenate(own), *(parts[b] for b in sorted(parts)))
    return Pooled(*whole, fits.in_order())  # type: ignore[call-arg]
