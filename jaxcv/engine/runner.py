"""Run the kernel over all resamples from Python, a chunk at a time, to NumPy results."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcv.engine import kernel
from jaxcv.engine.kernel import Outcome, Readout
from jaxcv.engine.plan import Plan, plan
from jaxcv.engine.threads import exclusive, must_run_alone, single_threaded_blas
from jaxcv.metrics import Scorer
from jaxcv.models.protocol import Data, Grid, Method, Model, Shape
from jaxcv.splits.resamples import Resamples
from jaxcv.splits.splits import Splits

_FEW = 4  # resamples in a chunk when only some need another method, however many they are


class Batch(NamedTuple):
    """Resamples that are finished, with their outcomes, in NumPy."""

    resamples: Resamples
    outcome: Outcome


Collector = Callable[[Batch], None]


@dataclass(frozen=True)
class Job:
    model: Model
    data: Data
    splits: Splits
    grid: Grid  # each entry has L values, or B×L
    readout: Readout

    def shape(self) -> Shape:
        return describe(self.data, self.splits, self.grid)


def describe(data: Data, splits: Splits, grid: Grid) -> Shape:
    equal = isinstance(data.weight, np.ndarray) and bool((data.weight == 1).all())
    (n, p), L = data.X.shape, next(iter(grid.values())).shape[-1]
    return Shape(
        n,
        p,
        data.y.shape[1],
        L,
        splits.layout,
        equal,
        grid,
    )


def run(job: Job, *collectors: Collector, refit: tuple[Scorer, ...] = ()) -> Outcome | None:
    """Pass each resample's outcome to collectors. Given `refit` scorers, also fit to all rows.

    The refit is one more resample, at index B. A resample that a method cannot verify goes to the
    next, which is compiled only then.
    """
    shape, B = job.shape(), len(job.splits)
    methods = job.model.methods(shape)
    total = B + bool(refit)
    pending, final = np.arange(total), None
    with exclusive, jax.enable_x64(job.data.X.dtype == np.float64):
        data = jax.device_put(job.data)
        on_cpu = data.X.device.platform == "cpu"
        folds = job.splits.resamples(np.arange(B), data.X.dtype) if shape.layout.partition else None
        for method in methods:
            shared = kernel.prepare(method, data, folds)
            count = total if 2 * len(pending) > total else min(total, _FEW)
            unverified = []
            for batch, fits in _chunks(
                job, method, data, shared, pending, plan(method, shape, count, on_cpu)
            ):
                index = batch.resamples.index
                done = batch.outcome.verified.all(axis=1) | (method is methods[-1])
                unverified.append(index[~done])
                for lane in np.flatnonzero(done & (index == B)).tolist():  # always the last chunk
                    final = kernel.apparent(method, data, shared, fits, lane, B, scorers=refit)
                    final = jax.device_get(final)._replace(verified=batch.outcome.verified[lane])
                if (keep := done & (index < B)).any():
                    finished = batch if keep.all() else jax.tree.map(itemgetter(keep), batch)
                    for collect in collectors:
                        collect(finished)
            if not len(pending := np.concatenate(unverified)):
                break
    return final


def _chunks(
    job: Job, method: Method, data: Data, shared: Any, index: np.ndarray, plan: Plan
) -> Iterator[tuple[Batch, Any]]:
    dtype, compiling, alone = data.X.dtype, threading.Lock(), threading.Lock()
    programs: dict[int, Any] = {}  # by the width of the test sets

    def evaluate(start: int) -> tuple[Batch, Any]:
        chosen = index[start : start + plan.chunk]
        padded = np.pad(chosen, (0, plan.chunk - len(chosen)), mode="edge")
        resamples = job.splits.resamples(padded, dtype)
        grid = {k: (v[padded] if v.ndim == 2 else v).astype(dtype) for k, v in job.grid.items()}
        arguments, width = (method, data, shared, resamples, grid), resamples.rows.shape[1]
        with jax.enable_x64(dtype == np.float64):
            with compiling:  # or each thread would compile the same program
                if width not in programs:
                    traced = kernel.kernel.trace(*arguments, readout=job.readout, lanes=plan.lanes)
                    programs[width] = traced.lower().compile(), must_run_alone(traced.jaxpr)
            program, solitary = programs[width]
            with alone if solitary else nullcontext():
                outcome, fits = program(*arguments)
                batch = Batch(resamples, jax.device_get(outcome))
        return jax.tree.map(lambda x: x[: len(chosen)], batch), fits

    starts = range(0, len(index), plan.chunk)
    if plan.threads == 1:
        yield from map(evaluate, starts)
    else:
        with single_threaded_blas(), ThreadPoolExecutor(plan.threads) as pool:
            yield from pool.map(evaluate, starts)


def call(function: Callable[..., Any], dtype: Any, *arguments: Any) -> Any:
    """Call a JAX function in the given precision, whatever the global setting, to NumPy results."""
    with exclusive, jax.enable_x64(dtype == np.float64):
        return jax.device_get(function(*arguments))
