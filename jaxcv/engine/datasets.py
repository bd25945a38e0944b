"""Run the kernel over many data sets of one shape, in one call."""

from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.core.data import Data, Grid
from jaxcv.core.method import Method
from jaxcv.core.resamples import Resamples
from jaxcv.engine import kernel
from jaxcv.engine.fallback import in_turn
from jaxcv.engine.job import Batch, Collector, Job
from jaxcv.engine.plan import datasets_at_once
from jaxcv.engine.precision import in_precision
from jaxcv.engine.readout import Outcome, Readout
from jaxcv.engine.runner import run
from jaxcv.programs.cache import compiled

_FEW = 4  # data sets in one call of a later method, which usually has few to fit


def run_all(jobs: list[Job], collectors: list[list[Collector]]) -> None:
    """`run` for jobs that differ in their data and splits alone.

    They go through each method together. One whose resamples have another shape, or that is too
    large to share a call, runs alone.
    """
    first = jobs[0]
    if first.model.hosted or first.model.constants(first.data, first.grid):
        for job, own in zip(jobs, collectors, strict=True):
            run(job, *own)
        return
    shape, methods = first.shape, first.model.methods(first.shape)
    everything = np.arange(shape.layout.B)

    def evaluate(*arguments: Any) -> Outcome:
        program = compiled(
            _over_datasets,
            arguments,
            devices=first.resources.devices,
            hasty=False,
            readout=first.readout,
            partition=shape.layout.partition,
            vectorized=shape.platform != "cpu",
        )
        return jax.device_get(program(*arguments))

    def attempt(position: int, pending: list[int]) -> list[int]:
        method, unverified = methods[position], []
        size = datasets_at_once(first, method, min(len(jobs), _FEW) if position else len(jobs))
        for start in range(0, len(pending), size):
            together = {}
            for d in pending[start : start + size]:
                if size > 1 and jobs[d].splits.layout == shape.layout:
                    resamples = jobs[d].splits.resamples(everything)
                    if resamples.rows.shape[1] == shape.layout.width:
                        together[d] = jobs[d].data, resamples
                        continue
                run(jobs[d], *collectors[d])
            if not (inputs := [*together.values()]):
                continue
            padded = inputs + inputs[:1] * (size - len(inputs))
            stacked = jax.tree.map(lambda *parts: np.stack(parts), *padded)
            grid = first.grid_of(everything)
            outcomes = in_precision(evaluate, first.data.dtype, method, *stacked, grid)
            for lane, (d, (_, resamples)) in enumerate(together.items()):
                outcome = jax.tree.map(itemgetter(lane), outcomes)
                if outcome.verified.all() or position + 1 == len(methods):
                    for collect in collectors[d]:
                        collect(Batch(resamples, outcome))
                else:
                    unverified.append(d)
        return unverified

    in_turn(methods, attempt, lambda pending: not pending, [*range(len(jobs))])


@partial(jax.jit, static_argnames=("readout", "partition", "vectorized"))
def _over_datasets(
    method: Method,
    data: Data,
    resamples: Resamples,
    grid: Grid,
    *,
    readout: Readout,
    partition: bool,
    vectorized: bool,
) -> Outcome:
    B, m = resamples.rows.shape[1:]
    evaluate = partial(kernel.kernel, readout=readout, lanes=B if vectorized else 1, block=m)

    def one(own: tuple[Data, Resamples]) -> Any:
        data, resamples = own
        shared = kernel.prepare(method, data, resamples if partition else None)
        return evaluate(method, data, shared, resamples, grid)[0]

    return (jax.vmap(one) if vectorized else partial(jax.lax.map, one))((data, resamples))
