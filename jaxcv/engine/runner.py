"""Run a job from Python: every resample, by the fastest method that can verify it."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.core.cores import exclusive
from jaxcv.core.runtime import standard_settings
from jaxcv.engine.devices import require_agreement
from jaxcv.engine.fallback import in_turn
from jaxcv.engine.job import Batch, Collector, Job
from jaxcv.engine.padding import Padding
from jaxcv.engine.plan import few
from jaxcv.engine.progress import Progress
from jaxcv.engine.readout import Outcome
from jaxcv.engine.resident import resident
from jaxcv.engine.resources import OverBudget, spans_hosts
from jaxcv.engine.stream import Streamed
from jaxcv.engine.threads import in_order
from jaxcv.engine.tiles import in_tiles
from jaxcv.programs.lapack import lapack


def run(job: Job, *collectors: Collector) -> Outcome | None:
    """Pass each resample's outcome to the collectors, and give the refit's if the job has one."""

    def collect(batch: Batch) -> None:
        for collector in collectors:
            collector(batch)
        progress(batch)

    if spans_hosts(job.resources.devices):
        require_agreement(job)
    B = len(job.splits)
    with exclusive, closing(Progress(B, job.resources.progress)) as progress:
        index = np.arange(B + bool(job.refit))
        return in_precision(in_tiles, job.data.dtype, _padded, job, index, collect)


def _padded(job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    """Run the job at a size that others share, unless the budget has no room for that."""
    if padding := Padding.of(job):

        def collect_trimmed(batch: Batch) -> None:
            collect(padding.trimmed_batch(batch))

        try:
            refit = _by_each_method(padding.job, padding.index(index), collect_trimmed)
            return refit and padding.trimmed(refit)
        except OverBudget as refusal:
            index = np.minimum(refusal.pending, len(job.splits))
    return _by_each_method(job, index, collect)


def _by_each_method(job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    methods, B, refit = job.model.methods(job.shape), len(job.splits), None
    unfinished = np.bincount(index, minlength=B + 1) > 0
    padding = B - job.unpadded.layout.B if job.unpadded else 0

    def attempt(position: int, pending: np.ndarray) -> np.ndarray:
        nonlocal refit
        method, is_last = methods[position], position + 1 == len(methods)
        count = len(index) + padding
        count = count if 2 * len(pending) > len(index) else min(count, few(job))
        source = (Streamed if job.data.streamed else resident)(job, method, count)
        rounds = -(-len(pending) // (source.size * source.threads))
        chunks = np.array_split(pending, min(rounds * source.threads, len(pending)))
        evaluate = partial(in_precision, source.evaluate, job.data.dtype)
        with closing(in_order(evaluate, chunks, source.threads)) as results:
            for batch, score_refit in results:
                own, verified = batch.resamples.index, batch.outcome.verified
                done = verified.all(axis=1) | is_last
                if own[-1] == B and done[-1]:
                    refit = score_refit()._replace(verified=verified[-1])
                if (keep := done & (own < B)).any():
                    collect(batch if keep.all() else jax.tree.map(itemgetter(keep), batch))
                unfinished[own[done]] = False
                job.record.add(method, own[keep])
        return np.flatnonzero(unfinished)

    try:
        in_turn(methods, attempt, lambda pending: not len(pending), index)
    except OverBudget as refusal:
        refusal.pending = np.flatnonzero(unfinished)
        raise
    return refit


def call(function: Callable[..., Any], dtype: Any, *arguments: Any) -> Any:
    """Call a JAX function in the given precision, whatever the global setting, to NumPy results."""
    with standard_settings(), lapack:
        return jax.device_get(in_precision(function, dtype, *arguments))


def in_precision(function: Callable[..., Any], dtype: Any, *arguments: Any) -> Any:
    with standard_settings(), jax.enable_x64(dtype == np.float64):  # which are local to a thread
        return function(*arguments)
