"""Run the kernel over all resamples as one traceable function."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxcv.engine import kernel
from jaxcv.engine.kernel import Readout
from jaxcv.engine.plan import Plan, plan
from jaxcv.engine.runner import Job
from jaxcv.models.protocol import Data, Grid, Method
from jaxcv.splits.resamples import Resamples


def scores(job: Job) -> jax.Array:
    """The B×metrics×L×T table, with NaN where no method could verify the fit."""
    shape, B, dtype = job.shape(), len(job.splits), job.data.X.dtype
    methods = list(job.model.methods(shape))
    plans = tuple(
        plan(method, shape, B, jax.default_backend() == "cpu", most_threads=1) for method in methods
    )
    grid = {name: jnp.asarray(values, dtype) for name, values in job.grid.items()}
    resamples = job.splits.resamples(np.arange(B), dtype)
    return _scores(methods, job.data, resamples, grid, job.readout, plans, shape.layout.partition)


@partial(jax.jit, static_argnums=(4, 5, 6))
def _scores(
    methods: list[Method],
    data: Data,
    resamples: Resamples,
    grid: Grid,
    readout: Readout,
    plans: tuple[Plan, ...],
    partition: bool,
) -> jax.Array:
    B = len(resamples.index)

    def attempt(method: Method, plan: Plan, so_far: Any) -> Any:
        """Run `method` on each chunk that `so_far`, scores and flags, has not verified."""
        shared = kernel.prepare(method, data, resamples if partition else None)

        def evaluate(index: jax.Array) -> Any:
            chunk, before = jax.tree.map(lambda x: x[index], (resamples, so_far))
            own = {name: v[index] if v.ndim == 2 else v for name, v in grid.items()}

            def fit() -> Any:
                outcome, _ = kernel.kernel(
                    method, data, shared, chunk, own, readout=readout, lanes=plan.lanes
                )
                return outcome.scores, outcome.verified

            return fit() if before is None else lax.cond(before[1].all(), lambda: before, fit)

        chunks = np.pad(np.arange(B), (0, -B % plan.chunk), mode="edge").reshape(-1, plan.chunk)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:B], lax.map(evaluate, chunks))

    table = attempt(methods[0], plans[0], None)
    for method, later in zip(methods[1:], plans[1:], strict=True):
        table = lax.cond(table[1].all(), lambda done: done, partial(attempt, method, later), table)
    return jnp.where(table[1][:, None, :, None], table[0], jnp.nan)
