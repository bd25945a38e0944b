"""What goes into the engine, and what comes out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcv.core import candidates
from jaxcv.core.constants import Constants
from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.model import Model
from jaxcv.core.on_device import OnDevice
from jaxcv.core.resamples import Resamples
from jaxcv.core.sparse import Sparse
from jaxcv.engine.fallback import Record
from jaxcv.engine.readout import Outcome, Readout
from jaxcv.engine.resources import OverBudget, Resources
from jaxcv.metrics.scorer import Scorer
from jaxcv.splits.splits import Splits


class Batch(NamedTuple):
    """Resamples that are finished, with their outcomes, in NumPy."""

    resamples: Resamples
    outcome: Outcome

    def only(self, kept: np.ndarray) -> "Batch":
        return self if kept.all() else jax.tree.map(itemgetter(kept), self)


Collector = Callable[[Batch], None]


@dataclass(frozen=True)
class Job:
    """One model on one data set, over some resamples and a grid."""

    model: Model
    data: Data
    splits: Splits
    grid: Grid  # each entry has L values, or a row of L for each resample and any refit
    readout: Readout
    resources: Resources
    refit: tuple[Scorer, ...] = ()  # if any, resample B is the fit to all rows, scored by these
    reserved: int = 0  # bytes held elsewhere, by a job of which this is a part
    record: Record = field(default_factory=Record)  # which its parts share
    unpadded: Shape | None = None  # if this job is padded
    constants: Constants = ()  # see `Model.constants`
    races: tuple[np.ndarray, ...] = ()  # if it races: the resamples of each search
    block: int = 0  # if not 0, its grid runs in parts of so many values
    planned: int = 0  # if not 0, the resamples to plan chunks for, however many there are
    checkpoint: Any = None

    @cached_property
    def shape(self) -> Shape:
        data, first = self.data, jax.tree.leaves(self.data.X)[0]
        is_known = isinstance(first, np.ndarray) or isinstance(data.X, OnDevice)
        shape = Shape(
            n=data.X.shape[0],
            p=data.X.shape[1],
            K=data.y.shape[1],
            L=candidates.size(self.grid),
            layout=self.splits.layout,
            equal_weights=isinstance(data.weight, np.ndarray) and bool((data.weight == 1).all()),
            grid=self.grid,
            platform=self.resources.platform,
            streamed=data.streamed,
            X=data.X if is_known else None,
            sparse=data.X.size if isinstance(data.X, Sparse) else 0,
            constants=self.constants,
        )
        if self.unpadded is None:
            return shape
        return shape._replace(equal_weights=self.unpadded.equal_weights, X=self.unpadded.X)

    @cached_property
    def held(self) -> int:
        """The bytes that the data and the results take from the budget."""
        n, _, K, L = self.shape[:4]
        cells = self.shape.cells * (not self.data.streamed) + n * (K + 1)
        data = cells * self.data.dtype.itemsize
        rows = len(self.splits) * len(self.readout.scorers) + n * bool(self.readout.rows)
        return self.reserved or data + rows * L * K * 8

    @property
    def room(self) -> int:
        """The bytes that are left to work in."""
        return self.resources.memory - self.held

    def require_room(self) -> None:
        reduce = "the resamples, grid values, targets or rows, or do not keep predictions"
        self.resources.require("Holding the data and the results", self.held, reduce)

    def too_large(self, work: float) -> OverBudget:
        return OverBudget.of(
            f"Fitting {type(self.model.unwrapped()).__name__} to one resample",
            self.held + work,
            self.resources.memory,
            'the rows or columns of X, or use dtype="float32"',
        )

    def grid_of(self, index: np.ndarray) -> Grid:
        """The grid as the kernel takes it, for the resamples at `index`."""
        own = candidates.of_resamples(self.grid, index)
        return {name: self.for_kernel(name, values) for name, values in own.items()}

    def for_kernel(self, name: str, values: Any) -> Any:
        """Values that are compiled in may be any objects, so the kernel gets zeros for those."""
        if values.dtype == object:
            return np.zeros(values.shape, self.data.dtype)
        whole = values.dtype.kind in "iu" and self.model.parameter(name).as_given
        return values.astype(jax.dtypes.canonicalize_dtype(int) if whole else self.data.dtype)


Run = Callable[[Job, np.ndarray, Collector], Outcome | None]  # some resamples, and gives any refit
