"""Run one method, a chunk at a time, on data that the devices hold."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxcv.core.data import Data, Grid
from jaxcv.core.method import Method
from jaxcv.core.resamples import Resamples
from jaxcv.engine import kernel
from jaxcv.engine.devices import Placement
from jaxcv.engine.job import Batch, Job
from jaxcv.engine.plan import is_tiny, plan, resample_cells
from jaxcv.engine.preparation import Preparation
from jaxcv.engine.readout import Outcome
from jaxcv.programs.cache import compiled
from jaxcv.programs.program import Program

_SHRINK = 0.7  # beyond what the compiler's figure calls for, so that one more try is enough


def resident(data: Data, job: Job, method: Method, count: int) -> "Resident":
    """A solitary program takes one of each process's CPU devices, which share their threads."""
    source, resources = Resident(data, job, method, count), job.resources
    one_each = tuple({device.process_index: device for device in resources.devices[::-1]}.values())
    if not source.solitary or len(one_each) == len(resources.devices):
        return source
    job = replace(job, resources=replace(resources, devices=one_each))
    return Resident(Placement(job).everywhere(job.data), job, method, count)


class Resident:
    """`data` is the job's, on its devices."""

    def __init__(self, data: Data, job: Job, method: Method, count: int) -> None:
        self._job, self._compiling = job, threading.Lock()
        self._kernels: dict[Any, Program] = {}
        self._place = Placement(job)
        self._compiled = partial(
            compiled, devices=job.resources.devices, hasty=is_tiny(job, method)
        )
        self._require(resample_cells(job, method, 0) * job.data.dtype.itemsize)

        shared = Preparation(job, method, data, self._place, self._compiled)
        self._inputs = [shared.method, data, shared.form]
        self._held = shared.held
        self._settle_plan(method, count, shared)
        self._inputs[-1] = shared.run()

    def _settle_plan(self, method: Method, count: int, shared: Preparation) -> None:
        """A plan is an estimate, so shrink it until the compiler's own figure fits."""
        job, free = self._job, self._job.room - self._held
        room, one = float(free), job.splits.resamples(np.zeros(1, int))
        while True:
            self._plan = plan(job, method, count, room)
            self.size = self._plan.chunk * len(job.resources.devices)
            others = self._grid(np.zeros(self.size, int)), self._count(0)
            program = self._kernel(self._place.like(one, self.size), self._place.like(others))
            self.threads, self.solitary = self._plan.threads, program.solitary
            if job.refit:
                inputs = *self._inputs, self._place.like(program.outputs[1])
                options: Any = {
                    "B": len(job.splits),
                    "scorers": job.refit,
                    "block": self._plan.block,
                }
                self._apparent = self._compiled(kernel.apparent, inputs, **options)
            self._require(shared.size)
            if program.size * self.threads <= free:
                return
            if self._plan == plan(job, method, count, 0):
                raise job.too_large(self._held + program.size)
            planned = resample_cells(job, method, room) * job.data.dtype.itemsize * self._plan.chunk
            room = _SHRINK * min(room, planned * free / program.size)

    def evaluate(self, index: np.ndarray) -> tuple[Batch, Callable[[], Outcome]]:
        """The outcomes of up to `size` resamples, and a way to score the last as the refit."""
        resamples = self._job.splits.resamples(np.pad(index, (0, self.size - len(index)), "edge"))
        others = self._grid(resamples.index), self._count(len(index))
        dealt, others = self._place.for_one_call(resamples, others)
        outcome, fit = self._kernel(dealt, others)(*self._inputs, dealt, *others)
        batch = Batch(resamples, jax.device_get(outcome))
        return jax.tree.map(lambda x: x[: len(index)], batch), partial(self._refit, fit)

    def _refit(self, fit: Any) -> Outcome:
        self._require(self._held + self._apparent.size)
        return jax.device_get(self._apparent(*self._inputs, fit))

    def _grid(self, index: np.ndarray) -> Grid:
        """Without lanes each resample gets a row of values, so that one program takes any grid."""
        grid = self._job.grid_of(index)
        if self._plan.lanes == 1:
            grid = {name: np.broadcast_to(v, (len(index), v.shape[-1])) for name, v in grid.items()}
        return grid

    def _count(self, count: int) -> np.ndarray | None:
        """Several devices each have a part of a chunk, so they run all of it."""
        return None if self._place.mesh else np.array(count, np.int32)

    def _kernel(self, resamples: Resamples, others: Any) -> Program:
        """Weights of another form, such as an unusually large test set, compile when they come."""
        form = self._plan, *((v.shape, v.dtype) for v in jax.tree.leaves(resamples))
        with self._compiling:  # or each thread would compile the same program
            if form not in self._kernels:
                self._kernels[form] = self._compiled(
                    kernel.kernel,
                    (*self._inputs, resamples, *others),
                    readout=self._job.readout,
                    lanes=self._plan.lanes,
                    block=self._plan.block,
                    mesh=self._place.mesh,
                )
            return self._kernels[form]

    def _require(self, size: float) -> None:
        if size > self._job.room:
            raise self._job.too_large(size)
