"""Where one resample is too large, halve its targets or its grid, and join what comes back."""

import dataclasses
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.core import candidates
from jaxcv.core.predictor import GRID, TARGETS
from jaxcv.engine.job import Batch, Collector, Job, Run
from jaxcv.engine.readout import Outcome
from jaxcv.engine.resources import OverBudget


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
    return side_by_side(
        partial(in_tiles, run),
        job,
        halves,
        lambda pair: end_to_end(axis, size, *pair),
        index,
        collect,
    )


def side_by_side(
    run: Run,
    job: Job,
    parts: list[Job],
    join: Callable[[list[Any]], Outcome],
    index: np.ndarray,
    collect: Collector,
) -> Outcome | None:
    """Run the `parts` of a job in turn, and `join` each resample's outcomes."""
    final, L = None, job.shape.L
    # The first part's outcomes wait for the last's, so take few resamples if they are large.
    waiting = job.shape.layout.width * bool(job.readout.rows) + job.shape.p * job.readout.predictors
    step = max(1, job.room // (32 * (waiting + 1) * L * job.shape.K))
    for start in range(0, len(index), step):
        found: dict[int, list[Batch]] = {}

        def keep(batch: Batch, found: dict[int, list[Batch]] = found) -> None:
            for lane, b in enumerate(batch.resamples.index):
                found.setdefault(b, []).append(jax.tree.map(itemgetter(lane), batch))

        finals = [run(part, index[start : start + step], keep) for part in parts]
        for own in found.values():
            whole = own[0]._replace(outcome=join([one.outcome for one in own]))
            collect(jax.tree.map(lambda part: np.asarray(part)[None], whole))
        if finals[0] is not None:
            final = join(finals)
    return final


def _tile(job: Job, axis: int, part: slice) -> Job:
    if axis == GRID:
        return dataclasses.replace(job, grid=candidates.part(job.grid, part), reserved=job.held)
    return dataclasses.replace(job, data=job.data.replace(y=job.data.y[:, part]), reserved=job.held)


def end_to_end(axis: int, size: int, first: Any, second: Any) -> Outcome:
    """The outcomes of `size` grid values or targets, and then of others."""

    def extended(rows: np.ndarray, more: np.ndarray) -> np.ndarray:
        """Their padding may differ, and means nothing."""
        return np.concatenate([rows, np.resize(more, (len(rows), *more.shape[1:]))], axis)

    rows, logs = jax.tree.map(extended, (first.rows, first.logs), (second.rows, second.logs))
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
