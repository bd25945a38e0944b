"""Run a job from Python: every resample, by the fastest method that can verify it."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from jaxcv.core.cores import exclusive
from jaxcv.core.method import Method
from jaxcv.core.sizes import Size
from jaxcv.core.sparse import as_dense
from jaxcv.engine.checkpoint import resumed
from jaxcv.engine.devices import require_agreement
from jaxcv.engine.fallback import in_turn
from jaxcv.engine.hosted import on_host
from jaxcv.engine.job import Batch, Collector, Job
from jaxcv.engine.padding import Padding, size_for
from jaxcv.engine.parts import in_parts
from jaxcv.engine.plan import few
from jaxcv.engine.precision import in_precision
from jaxcv.engine.progress import Progress
from jaxcv.engine.racing import raced
from jaxcv.engine.readout import Outcome
from jaxcv.engine.resident import resident
from jaxcv.engine.resources import OverBudget, spans_hosts
from jaxcv.engine.stream import Streamed
from jaxcv.engine.threads import in_order
from jaxcv.engine.tiles import in_tiles

_DENSE_SHARE = 1 / 10  # of the room; its methods hold a few copies


def run(job: Job, *collectors: Collector) -> Outcome | None:
    """Pass each resample's outcome to the collectors, and give the refit's if the job has one."""

    def collect(batch: Batch) -> None:
        for collector in collectors:
            collector(batch)
        progress(batch)

    if spans_hosts(job.resources.devices):
        require_agreement(job)
    if job.checkpoint:
        job.checkpoint.claim(job)
    B, fit = len(job.splits), on_host if job.model.hosted else _in_kernel
    with closing(Progress(B, job.resources.progress)) as progress:
        index = np.arange(B + bool(job.refit))
        return raced(partial(in_parts, partial(resumed, fit)), job, index, collect)


def _in_kernel(job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    with exclusive:
        return in_precision(in_tiles, job.data.dtype, _within_budget, job, index, collect)


def _within_budget(job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    """A sparse X that has room to be dense can fall back on the methods for that."""
    pending = _Pending(job, index, collect)
    size = job.shape.n * job.shape.p * job.data.dtype.itemsize
    can_be_dense = bool(job.shape.sparse) and size <= _DENSE_SHARE * job.room
    if not (can_be_dense and job.model.prefers_dense(job.shape)):
        pending.finish(job, is_final=not can_be_dense)
    if len(pending.index):
        data = job.data.replace(X=as_dense(job.data.X))
        pending.finish(replace(job, data=data, reserved=job.held + size), is_final=True)
    return pending.refit


class _Pending:
    """The resamples of a job that no method has finished."""

    def __init__(self, job: Job, index: np.ndarray, collect: Collector) -> None:
        self._job, self._collect, self._count = job, collect, len(index)
        self._unfinished = np.bincount(index, minlength=len(job.splits) + 1) > 0
        self.refit: Outcome | None = None

    @property
    def index(self) -> np.ndarray:
        return np.flatnonzero(self._unfinished)

    def finish(self, job: Job, is_final: bool) -> None:
        """At a size that other jobs share, unless there is no room for that."""
        try:
            self._finish_at(job, partial(size_for, job), is_final)
        except OverBudget:
            try:
                self._finish_at(job, lambda fallback: job.shape.size, is_final)
            except OverBudget as refusal:
                refusal.pending = self.index
                raise refusal from None

    def _finish_at(self, job: Job, size: Callable[[bool], Size], is_final: bool) -> None:
        """Fallbacks are slower, so they have a `size` of their own, with less padding."""
        padding = Padding(job, size(False))
        first, *later = padding.job.model.methods(padding.job.shape)
        if not (len(self._attempt(padding, first, is_final and not later)) and later):
            return
        if (closer := size(True)) != padding.size:
            padding = Padding(job, closer)
        methods = padding.job.model.methods(padding.job.shape)
        methods = methods[len(methods) > 1 and methods[0].name == first.name :]

        def attempt(position: int, _: np.ndarray) -> np.ndarray:
            is_last = is_final and position + 1 == len(methods)
            return self._attempt(padding, methods[position], is_last)

        in_turn(methods, attempt, lambda index: not len(index), self.index)

    def _attempt(self, padding: Padding, method: Method, is_last: bool) -> np.ndarray:
        job, B, count = padding.job, len(self._job.splits), self._count + padding.spare
        count = count if 2 * len(self.index) > self._count else min(count, few(job))
        make = Streamed if job.data.streamed else partial(resident, padding.on_devices)
        source = make(job, method, job.planned or count)
        rounds = -(-len(self.index) // (source.size * source.threads))
        parts = min(rounds * source.threads, len(self.index))
        chunks = np.array_split(padding.index(self.index), parts)
        if self._unfinished[B]:  # the refit takes the longest, so its chunk goes first
            chunks.insert(0, chunks.pop())

        def evaluate(chunk: np.ndarray) -> tuple[Batch, np.ndarray, Outcome | None]:
            padded, score_refit = source.evaluate(chunk)
            batch, last = padding.trimmed_batch(padded), padded.outcome.verified[-1]
            done = batch.outcome.verified.all(axis=1) | is_last
            if batch.resamples.index[-1] < B or not done[-1]:
                return batch, done, None
            refit = score_refit()
            refit = padding.trimmed(refit._replace(verified=last & refit.verified))
            done[-1] = is_last or refit.verified.all()
            return batch, done, refit if done[-1] else None

        precise = partial(in_precision, evaluate, job.data.dtype)
        with closing(in_order(precise, chunks, source.threads)) as results:
            for batch, done, refit in results:
                own, self.refit = batch.resamples.index, refit or self.refit
                if (keep := done & (own < B)).any():
                    self._collect(batch.only(keep))
                self._unfinished[own[done]] = False
                job.record.add(method.name, own[keep])
        return self.index
