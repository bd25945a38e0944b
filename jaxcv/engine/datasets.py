"""Run the kernel over many data sets of one shape, in one call."""

from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.engine import kernel
from jaxcv.engine.job import Batch, Collector, Job
from jaxcv.engine.plan import datasets_at_once
from jaxcv.engine.programs import compiled
from jaxcv.engine.readout import Outcome, Readout
from jaxcv.engine.runner import in_precision, run
from jaxcv.models.protocol import Data, Grid, Method
from jaxcv.splits.resamples import Resamples


def run_all(jobs: list[Job], collectors: list[list[Collector]]) -> None:
    """`run` for jobs that differ in their data and splits alone.

    They go together through the model's first method. A job that this cannot verify, or whose
    resamples have another shape, then runs alone.
    """
    first, alone = jobs[0], []
    shape, dtype = first.shape, first.data.dtype
    method = first.model.methods(shape)[0]
    size = datasets_at_once(first, method, len(jobs))
    grid = first.grid_of(np.arange(shape.layout.B))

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

    for start in range(0, len(jobs), size):
        together = {}
        for d in range(start, min(start + size, len(jobs))):
            if size > 1 and jobs[d].splits.layout == shape.layout:
                resamples = jobs[d].splits.resamples(np.arange(shape.layout.B))
                if resamples.rows.shape[1] == shape.layout.width:
                    together[d] = jobs[d].data, resamples
                    continue
            alone.append(d)
        if not together:
            continue
        inputs = [*together.values()]
        stacked = jax.tree.map(
            lambda *parts: np.stack(parts), *inputs, *inputs[:1] * (size - len(inputs))
        )
        outcomes = in_precision(evaluate, dtype, method, *stacked, grid)
        for lane, (d, (_, resamples)) in enumerate(together.items()):
            outcome = jax.tree.map(itemgetter(lane), outcomes)
            if not outcome.verified.all():
                alone.append(d)
                continue
            for collect in collectors[d]:
                collect(Batch(resamples, outcome))
    for d in alone:
        run(jobs[d], *collectors[d])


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
