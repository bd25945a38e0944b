"""Put arrays on one device or many."""

import zlib
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcv.engine.job import Job
from jaxcv.engine.kernel import AXIS

_COMPARED_ROWS = 10_000  # of X, between hosts


class Placement:
    def __init__(self, job: Job) -> None:
        devices = job.resources.devices
        self._first, self._on_cpu = devices[0], job.resources.platform == "cpu"
        self.mesh = Mesh(np.array(devices), (AXIS,)) if len(devices) > 1 else None

    def everywhere(self, tree: Any) -> Any:
        return self._put(tree, PartitionSpec())

    def for_one_call(self, dealt: Any, others: Any) -> tuple[Any, Any]:
        """Each device gets a share of the leading axis of those that are `dealt`.

        A CPU's program takes NumPy's arrays in less time than it takes to place them.
        """
        if self.mesh is not None:
            return self._put(dealt, PartitionSpec(AXIS)), self.everywhere(others)
        return (dealt, others) if self._on_cpu else self.everywhere((dealt, others))

    def like(self, tree: Any, size: int | None = None) -> Any:
        """The form that `everywhere` gives, or one dealt out along a leading axis of this size."""
        spec = PartitionSpec() if size is None else PartitionSpec(AXIS)
        return jax.tree.map(
            lambda v: jax.ShapeDtypeStruct(
                v.shape if size is None else (size, *v.shape[1:]),
                jax.dtypes.canonicalize_dtype(v.dtype),
                sharding=None if self.mesh is None else NamedSharding(self.mesh, spec),
                weak_type=getattr(v, "weak_type", False),
            ),
            tree,
        )

    def _put(self, tree: Any, spec: PartitionSpec) -> Any:
        if self.mesh is None:
            return jax.device_put(tree, self._first)
        sharding = NamedSharding(self.mesh, spec)
        return jax.tree.map(
            lambda v: jax.make_array_from_callback(v.shape, sharding, v.__getitem__),
            jax.tree.map(np.asarray, tree),
        )


def require_agreement(job: Job) -> None:
    """Hosts with different jobs would each fit a share of the others' resamples to their own."""
    data, ends = job.data, np.array([0, len(job.splits) - 1])
    parts = {
        "X": jax.tree.map(lambda rows: rows[:: -(-len(rows) // _COMPARED_ROWS)], data.X),
        "y, sample_weight or offset": (data.y, data.weight, data.offset),
        "splits": (job.splits.shape, job.splits.matrices(ends)),
        "grid": jax.tree.map(np.float32, job.grid),  # an automatic one may differ by rounding
    }
    sums = [
        zlib.crc32(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(part)))
        for part in parts.values()
    ]
    for name, found in zip(
        parts, multihost_utils.process_allgather(np.array(sums, np.uint32)).T, strict=True
    ):
        if len(set(found)) > 1:
            raise ValueError(
                f"The processes differ in {name}. Make the same call in all of them, or pass "
                "devices=jax.local_devices() for each to run its own."
            )
