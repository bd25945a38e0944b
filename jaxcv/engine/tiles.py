"""Where one resample is too large, halve its targets or its grid, and join what comes back."""

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.core.predictor import GRID, TARGETS
from jaxcv.engine.job import Batch, Collector, Job
from jaxcv.engine.readout import Outcome
from jaxcv.engine.resources import OverBudget

Run = Callable[[Job, np.ndarray, Collector], Outcome | None]


def in_tiles(run: Run, job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    try:
        return run(job, index, collect)
    except OverBudget as refusal:
        K, L = job.shape.K if job.model.separable else 1, job.shape.L
        if refusal.pending is None or K == L == 1:
            raise
        index = refusal.pending
    axis, size = (TARGETS, K) if K >= L else (GRID, L)
    size //= 2
    halves = [_tile(job, axis, part) for part in (slice(size), slice(size, None))]
    join, final = partial(_join, axis, size), None
    # The first half's outcomes wait for the second's, so take few resamples if they are large.
    waiting = job.shape.layout.width * bool(job.readout.rows) + job.shape.p * job.readout.predictors
    step = max(1, job.room // (32 * (waiting + 1) * L * job.shape.K))
    for start in range(0, len(index), step):
        found: dict[int, list[Batch]] = {}

        def keep(batch: Batch, found: dict[int, list[Batch]] = found) -> None:
            for lane, b in enumerate(batch.resamples.index):
                found.setdefault(b, []).append(jax.tree.map(itemgetter(lane), batch))

        finals = [in_tiles(run, half, index[start : start + step], keep) for half in halves]
        for first, second in found.values():
            whole = first._replace(outcome=join(first.outcome, second.outcome))
            collect(jax.tree.map(lambda part: np.asarray(part)[None], whole))
        if finals[0] is not None:
            final = join(*finals)
    return final


def _tile(job: Job, axis: int, part: slice) -> Job:
    if axis == GRID:
        return dataclasses.replace(
            job, grid={name: v[..., part] for name, v in job.grid.items()}, reserved=job.held
        )
    return dataclasses.replace(job, data=job.data.replace(y=job.data.y[:, part]), reserved=job.held)


def _join(axis: int, size: int, first: Any, second: Any) -> Outcome:
    def end_to_end(rows: np.ndarray, more: np.ndarray) -> np.ndarray:
        """Their padding may differ, and means nothing."""
        return np.concatenate([rows, np.resize(more, (len(rows), *more.shape[1:]))], axis)

    rows, logs = jax.tree.map(end_to_end, (first.rows, first.logs), (second.rows, second.logs))
    flags = first.verified, second.verified
    return Outcome(
        np.concatenate([first.scores, second.scores], axis),
        np.concatenate(flags) if axis == GRID else np.logical_and(*flags),
        rows,
        first.predictor and first.predictor.join(second.predictor, axis, size),
        first.trained,
        logs,
        first.strayed | second.strayed,
    )
