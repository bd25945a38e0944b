"""What a method's resamples share, made once: in NumPy on a CPU if it can be, or by a program."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.cores import cores, in_threads, one_blas_thread
from jaxcv.core.data import Data
from jaxcv.core.method import Method
from jaxcv.engine import kernel
from jaxcv.engine.devices import Placement
from jaxcv.engine.job import Job
from jaxcv.programs.program import Program

_HOST_SHARE = 1 / 2  # of a job's room, that work in NumPy may take

Compiler = Callable[..., Program]


class Preparation:
    """Its `form` is known at once, so that the kernel can compile before it has run.

    The `method` is uploaded along with what this needs.
    """

    def __init__(
        self, job: Job, method: Method, data: Data, place: Placement, compiled: Compiler
    ) -> None:
        everything, self._data = np.arange(len(job.splits)), data
        one_cpu = job.shape.platform == "cpu" and len(job.resources.devices) == 1
        shared, parts, folds = None, list[Method](), None
        if type(method).prepare is not Method.prepare:
            folds = job.splits.resamples(everything) if job.shape.layout.partition else None
            if one_cpu and _fits_on_host(job, method):
                with one_blas_thread():
                    shared, folds = method.prepare(job.data, folds), None
            else:
                parts = method.parts(job.shape, cores()) if one_cpu else [method]
        uploaded = place.everywhere((method, shared, parts, folds))
        self.method, self.form, self._parts, self._folds = uploaded
        if parts:
            self._program = compiled(kernel.prepare, (self._parts[0], data, self._folds))
            forms = [self._program.outputs] * len(parts)
            self.form = place.like(_joined.eval_shape(forms) if len(parts) > 1 else forms[0])

    @property
    def size(self) -> int:
        """The bytes that it takes to make."""
        return len(self._parts) * self._program.size if self._parts else self.held

    @property
    def held(self) -> int:
        """The bytes that it takes to keep."""
        return sum(part.size * part.dtype.itemsize for part in jax.tree.leaves(self.form))

    def run(self) -> Any:
        def of(part: Method) -> Any:
            return self._program(part, self._data, self._folds)

        if (count := len(self._parts)) < 2:
            return of(*self._parts) if count else self.form
        return _joined(in_threads(lambda part: jax.block_until_ready(of(part)), self._parts, count))


def _fits_on_host(job: Job, method: Method) -> bool:
    cells = method.host_footprint(job.shape)
    return cells is not None and cells * job.data.dtype.itemsize <= _HOST_SHARE * job.room


@jax.jit
def _joined(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *parts)
