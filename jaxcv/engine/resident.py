"""Run one method, a chunk at a time, on data that the devices hold."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxcv.cores import cores
from jaxcv.engine import kernel
from jaxcv.engine.devices import Placement
from jaxcv.engine.job import Batch, Job
from jaxcv.engine.plan import is_tiny, plan, resample_cells
from jaxcv.engine.programs import Program, compiled
from jaxcv.engine.readout import Outcome
from jaxcv.engine.threads import in_order
from jaxcv.models.protocol import Grid, Method
from jaxcv.splits.resamples import Resamples

_SHRINK = 0.7  # beyond what the compiler's figure calls for, so that one more try is enough


def resident(job: Job, method: Method, count: int) -> "Resident":
    """A solitary program takes one of each process's CPU devices, which share their threads."""
    source, resources = Resident(job, method, count), job.resources
    one_each = tuple({device.process_index: device for device in resources.devices[::-1]}.values())
    if not source.solitary or len(one_each) == len(resources.devices):
        return source
    return Resident(replace(job, resources=replace(resources, devices=one_each)), method, count)


@jax.jit
def _joined(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: jax.numpy.concatenate(arrays), *parts)


class Resident:
    def __init__(self, job: Job, method: Method, count: int) -> None:
        self._job, self._method, self._compiling = job, method, threading.Lock()
        self._kernels: dict[Any, Program] = {}
        self._place = Placement(job.resources.devices)
        self._compiled = partial(
            compiled, devices=job.resources.devices, hasty=is_tiny(job, method)
        )
        self._require(resample_cells(job, method, 0) * job.data.dtype.itemsize)

        everything = np.arange(len(job.splits))
        folds = job.splits.resamples(everything) if job.shape.layout.partition else None
        alone = job.shape.platform == "cpu" and len(job.resources.devices) == 1
        parts = method.parts(job.shape, cores()) if alone else [method]
        method, parts, data, folds = self._place.everywhere((method, parts, job.data, folds))
        prepare = self._compiled(kernel.prepare, (parts[0], data, folds))
        form = (
            prepare.outputs
            if len(parts) == 1
            else jax.eval_shape(_joined, [prepare.outputs] * len(parts))
        )
        self._inputs = [method, data, self._place.like(form)]
        self._held = sum(v.size * v.dtype.itemsize for v in jax.tree.leaves(form))
        self._settle_plan(count, prepare, len(parts))
        if len(parts) == 1:
            self._inputs[-1] = prepare(*parts, data, folds)
        else:
            each = in_order(
                lambda part: jax.block_until_ready(prepare(part, data, folds)), parts, len(parts)
            )
            self._inputs[-1] = _joined([*each])

    def _settle_plan(self, count: int, prepare: Program, parts: int) -> None:
        """A plan is an estimate, so shrink it until the compiler's own figure fits."""
        job, method, free = self._job, self._method, self._job.room - self._held
        room, one = float(free), job.splits.resamples(np.zeros(1, int))
        while True:
            self._plan = plan(job, method, count, room)
            self.size = self._plan.chunk * len(job.resources.devices)
            program = self._kernel(self._place.like(one, self.size), np.zeros(self.size, int))
            self.threads, self.solitary = self._plan.threads, program.solitary
            if job.refit:
                inputs = *self._inputs, self._place.like(program.outputs[1]), len(job.splits)
                options: Any = {"scorers": job.refit, "block": self._plan.block}
                self._apparent = self._compiled(kernel.apparent, inputs, **options)
            self._require(parts * prepare.size)
            if program.size * self.threads <= free:
                return
            if self._plan == plan(job, method, count, 0):
                raise job.too_large(self._held + program.size)
            planned = resample_cells(job, method, room) * job.data.dtype.itemsize * self._plan.chunk
            room = _SHRINK * min(room, planned * free / program.size)

    def evaluate(self, index: np.ndarray) -> tuple[Batch, Callable[[], Outcome]]:
        """The outcomes of up to `size` resamples, and a way to score the last as the refit."""
        resamples = self._job.splits.resamples(np.pad(index, (0, self.size - len(index)), "edge"))
        dealt, grid = self._place.dealt_out(resamples), self._grid(resamples.index)
        outcome, fit = self._kernel(dealt, resamples.index)(*self._inputs, dealt, grid)
        batch = Batch(resamples, jax.device_get(outcome))
        return jax.tree.map(lambda x: x[: len(index)], batch), partial(self._refit, fit)

    def _refit(self, fit: Any) -> Outcome:
        self._require(self._held + self._apparent.size)
        return jax.device_get(self._apparent(*self._inputs, fit, len(self._job.splits)))

    def _grid(self, index: np.ndarray) -> Grid:
        return self._place.everywhere(self._job.grid_of(index))

    def _kernel(self, resamples: Resamples, index: np.ndarray) -> Program:
        """Weights of another form, such as an unusually large test set, compile when they come."""
        form = self._plan, *((v.shape, v.dtype) for v in jax.tree.leaves(resamples))
        with self._compiling:  # or each thread would compile the same program
            if form not in self._kernels:
                self._kernels[form] = self._compiled(
                    kernel.kernel,
                    (*self._inputs, resamples, self._grid(index)),
                    readout=self._job.readout,
                    lanes=self._plan.lanes,
                    block=self._plan.block,
                    mesh=self._place.mesh,
                )
            return self._kernels[form]

    def _require(self, size: float) -> None:
        if size > self._job.room:
            raise self._job.too_large(size)
