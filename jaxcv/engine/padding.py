"""A job made larger, so that it can run a program that other shapes share.

No result changes. The new rows are copies with weight 0, the new columns are zeros, the new grid
values repeat the last, and the new resamples are never run.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from jaxcv.core.data import Data
from jaxcv.core.on_device import OnDevice
from jaxcv.core.resamples import Layout, Resamples
from jaxcv.core.sizes import Paddable, Size
from jaxcv.engine import kernel
from jaxcv.engine.devices import Placement
from jaxcv.engine.job import Batch, Job
from jaxcv.engine.readout import Outcome
from jaxcv.programs.signature import Signature
from jaxcv.programs.sizes import kept_or_new
from jaxcv.splits.splits import Splits

_MOST_ROOM = 1 / 8  # the share of a job's room that a padded copy of X may take
_SLOWER = 50  # how many times longer than the first method a fallback may take
_KEEPING = 50  # nanoseconds to rank or keep a prediction


def size_for(job: Job, fallback: bool) -> Size:
    """The size at which to run a job's first method, or the later ones.

    An accelerator runs all at one size, so as to upload the data once.
    """
    fallback &= job.shape.platform == "cpu"
    shape, readout, axes = job.shape, job.readout, job.model.padded_axes(job.shape)
    if shape.streamed or not axes:
        return shape.size
    fixed = {
        "L": len(job.grid) > 1,  # its paths would no longer be equally long
        "n": (sees_rows := any(scorer.sees_rows for scorer in readout.scorers + job.refit)),
        "m": sees_rows or shape.layout.width == 1,  # leave-one-out has methods of its own
    }

    def work(size: Size) -> float:
        kept = readout.keeps_predictions * size.B * size.m * size.L * shape.K
        return job.model.work(size, shape) + _KEEPING * kept

    def fits(size: Size) -> bool:
        return size == shape.size or _copied(job, size) <= _MOST_ROOM * job.room

    def new() -> Size:
        return size if fits(size := own.roomy()) else shape.size

    growing = [axis for axis in axes if not fixed.get(axis)]
    own = Paddable(shape.size, growing, work, _SLOWER if fallback else 1)
    return kept_or_new(_kind(job, fallback), lambda size: own.suits(size) and fits(size), new)


def _kind(job: Job, fallback: bool) -> Signature:
    """What two jobs must have in common to share a program, besides a size."""
    shape, forms = job.shape, jax.tree.map(lambda _: 0, (job.model, job.data.offset, job.grid))
    facts = shape.K, shape.layout[2:], shape.sparse, job.data.dtype.name, job.readout, fallback
    return Signature.of(kernel.kernel, forms, {"kind": facts}, False, job.resources.devices)


def _copied(job: Job, size: Size) -> int:
    """The bytes of a padded X. A sparse one shares its arrays."""
    return 0 if job.shape.sparse else size.n * size.p * job.data.dtype.itemsize


class Padding:
    """The larger `job`, and the way back from its results. It may be the job itself."""

    def __init__(self, job: Job, size: Size) -> None:
        self.job, self._own, self.size = job, job.shape.size, size
        self.spare = size.B - self._own.B  # resamples
        if size != self._own:
            self.job = replace(
                job,
                model=job.model.padded(self._own.p, size.p),
                data=job.data.padded(size.n, size.p),
                splits=Splits.from_storage(_Padded(job.splits, size)),
                grid=jax.tree.map(self._padded_values, job.grid),
                reserved=job.held + _copied(job, size),
                unpadded=job.shape,
            )

    @cached_property
    def on_devices(self) -> Data:
        """The larger job's data, which is uploaded once for all its methods."""
        place, data = Placement(self.job), self.job.data
        if not isinstance(X := data.X, OnDevice):
            return place.everywhere(data)
        return place.everywhere(data.replace(X=None)).replace(X=X.padded(*X.shape).array)

    def index(self, index: np.ndarray) -> np.ndarray:
        """Where resamples stand in the larger job. The refit is the last of either."""
        return np.where(index < self._own.B, index, self.size.B)

    def trimmed_batch(self, batch: Batch) -> Batch:
        if self.size == self._own:
            return batch
        (n, _, m, _, B), (own, outcome) = self._own, batch
        m = max(m, np.count_nonzero(own.test, axis=1).max())  # a test set may be unusually large
        train = None if own.train is None else own.train[:, :n]
        resamples = Resamples(np.minimum(own.index, B), train, own.rows[:, :m], own.test[:, :m])
        rows, logs = jax.tree.map(lambda values: values[:, :m], (outcome.rows, outcome.logs))
        return Batch(resamples, self.trimmed(outcome._replace(rows=rows, logs=logs)))

    def trimmed(self, outcome: Outcome) -> Outcome:
        """One fit's outcome, or a batch's."""
        if self.size == self._own:
            return outcome
        n, p, _, L, _ = self._own
        return outcome.by_grid_value(lambda values: values[..., :L, :])._replace(
            verified=outcome.verified[..., :L],
            predictor=outcome.predictor and outcome.predictor.trimmed(n, p, L),
        )

    def _padded_values(self, values: np.ndarray) -> np.ndarray:
        values = values.take(np.arange(self.size.L), axis=-1, mode="clip")
        return values if values.ndim == 1 else values.take(range(self.size.B + 1), 0, mode="clip")


@dataclass(frozen=True)
class _Padded:
    """A storage of splits. Its added resamples are like the refit, so as folds they are empty."""

    splits: Splits
    size: Size

    @property
    def shape(self) -> tuple[int, int]:
        return self.size.B, self.size.n

    def layout(self) -> Layout:
        return self.splits.layout._replace(B=self.size.B, width=self.size.m)

    def resamples(self, index: np.ndarray, width: int) -> Resamples:
        B, n = self.splits.shape
        own = self.splits.resamples(np.minimum(index, B))
        train = None if own.train is None else _widened(own.train, self.size.n, 0)
        return Resamples(index, train, _widened(own.rows, width, n), _widened(own.test, width, 0))


def _widened(matrix: np.ndarray, width: int, value: int) -> np.ndarray:
    missing = width - matrix.shape[1]
    return np.pad(matrix, ((0, 0), (0, missing)), constant_values=value) if missing > 0 else matrix
