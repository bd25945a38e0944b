"""What a method's resamples share, made once on the devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.cores import cores
from jaxcv.core.method import Method
from jaxcv.engine import kernel
from jaxcv.engine.devices import Placement
from jaxcv.engine.job import Job
from jaxcv.engine.threads import in_order
from jaxcv.programs.program import Program


class Preparation:
    """Its `form` is known at once, so that the kernel can compile before it has run."""

    def __init__(
        self, job: Job, method: Method, place: Placement, compiled: Callable[..., Program]
    ) -> None:
        everything = np.arange(len(job.splits))
        folds = job.splits.resamples(everything) if job.shape.layout.partition else None
        one_cpu = job.shape.platform == "cpu" and len(job.resources.devices) == 1
        parts = method.parts(job.shape, cores()) if one_cpu else [method]
        self._parts, self.data, self._folds = place.everywhere((parts, job.data, folds))
        self._program = compiled(kernel.prepare, (self._parts[0], self.data, self._folds))
        forms = [self._program.outputs] * len(parts)
        self.form = place.like(_joined.eval_shape(forms) if len(parts) > 1 else forms[0])

    @property
    def size(self) -> int:
        """The bytes that it takes to make."""
        return len(self._parts) * self._program.size

    @property
    def held(self) -> int:
        """The bytes that it takes to keep."""
        return sum(part.size * part.dtype.itemsize for part in jax.tree.leaves(self.form))

    def run(self) -> Any:
        def of(part: Method) -> Any:
            return self._program(part, self.data, self._folds)

        if len(self._parts) == 1:
            return of(*self._parts)
        each = in_order(lambda part: jax.block_until_ready(of(part)), self._parts, len(self._parts))
        return _joined([*each])


@jax.jit
def _joined(parts: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *parts)
