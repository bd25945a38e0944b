"""What a method's resamples share, made once: in NumPy on a CPU if it can be, or by a program."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.cores import cores, one_blas_thread
from jaxcv.core.method import Method
from jaxcv.engine import kernel
from jaxcv.engine.devices import Placement
from jaxcv.engine.job import Job
from jaxcv.engine.threads import in_order
from jaxcv.programs.program import Program

_HOST_SHARE = 1 / 2  # of a job's room, that work in NumPy may take


class Preparation:
    """Its `form` is known at once, so that the kernel can compile before it has run."""

    def __init__(
        self, job: Job, method: Method, place: Placement, compiled: Callable[..., Program]
    ) -> None:
        everything = np.arange(len(job.splits))
        folds = job.splits.resamples(everything) if job.shape.layout.partition else None
        one_cpu = job.shape.platform == "cpu" and len(job.resources.devices) == 1
        self.data, self._program, self._shared = place.everywhere(job.data), None, None
        if type(method).prepare is Method.prepare:
            self.form = None
        elif one_cpu and _fits_on_host(job, method):
            with one_blas_thread():
                self.form = self._shared = place.everywhere(method.prepare(job.data, folds))
        else:
            parts = method.parts(job.shape, cores()) if one_cpu else [method]
            self._parts, self._folds = place.everywhere((parts, folds))
            self._program = compiled(kernel.prepare, (self._parts[0], self.data, self._folds))
            forms = [self._program.outputs] * len(parts)
            self.form = place.like(_joined.eval_shape(forms) if len(parts) > 1 else forms[0])

    @property
    def size(self) -> int:
        """The bytes that it takes to make."""
        return len(self._parts) * self._program.size if self._program else self.held

    @property
    def held(self) -> int:
        """The bytes that it takes to keep."""
        return sum(part.size * part.dtype.itemsize for part in jax.tree.leaves(self.form))

    def run(self) -> Any:
        if (program := self._program) is None:
            return self._shared

        def of(part: Method) -> Any:
            return program(part, self.data, self._folds)

        if len(self._parts) == 1:
            return of(*self._parts)
        each = in_order(lambda part: jax.block_until_ready(of(part)), self._parts, len(self._parts))
        return _joined([*each])


def _fits_on_host(job: Job, method: Method) -> bool:
    cells = method.host_footprint(job.shape)
    return cells is not None and cells * job.data.dtype.itemsize <= _HOST_SHARE * job.room


@jax.jit
def _joined(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *parts)
