"""`Simulation`: estimates of the error beside the truth."""

import dataclasses
from typing import Any

import numpy as np

from jaxcv.core.data import Grid
from jaxcv.results import frames
from jaxcv.results.report import Report, Reported


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Simulation(Reported):
    """What `simulate` found over D data sets. Arrays have a last axis of targets if y has one."""

    grid: Any
    errors: np.ndarray
    """D×L: the score on fresh rows of the model fitted to each data set."""
    estimates: dict[Any, np.ndarray]
    """D×L for each name: what it estimated from each data set."""
    metric: str
    greater_is_better: bool
    _grid: Grid
    _model: str

    @property
    def truth(self) -> np.ndarray:
        """The expected error curve: the mean of `errors`."""
        return self.errors.mean(axis=0)

    @property
    def bias(self) -> dict[Any, np.ndarray]:
        """Each estimate's mean, less the truth."""
        return {name: curves.mean(axis=0) - self.truth for name, curves in self.estimates.items()}

    @property
    def spread(self) -> dict[Any, np.ndarray]:
        """Each estimate's standard deviation over the data sets."""
        return {name: curves.std(axis=0, ddof=1) for name, curves in self.estimates.items()}

    def plot(self, ax: Any = None, *, target: int = 0) -> Any:
        """Draw each estimate's mean and spread against the truth. Returns the axes."""
        from jaxcv.results import plot

        return plot.simulation(
            self._grid, self.metric, self.truth, self.bias, self.spread, ax, target
        )

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each estimate and grid value: `truth`, `bias` and `spread`."""
        return frames.frame(self._table(), backend)

    def _table(self) -> frames.Columns:
        L = len(self.truth)
        return {
            "estimate": np.fromiter(self.estimates, object)[:, None, None],
            **{name: values[:, None] for name, values in self._grid.items()},
            **({"target": np.arange(self.truth.shape[1])} if self.truth.ndim > 1 else {}),
            "truth": self.truth.reshape(L, -1),
            "bias": np.stack([curve.reshape(L, -1) for curve in self.bias.values()]),
            "spread": np.stack([curve.reshape(L, -1) for curve in self.spread.values()]),
        }

    def _report(self) -> Report:
        def first(curve: np.ndarray) -> np.ndarray:
            return curve.reshape(len(curve), -1)[:, 0]

        truth = first(self.truth)
        at = np.nan_to_num(-truth if self.greater_is_better else truth, nan=np.inf).argmin()
        where = ", ".join(f"{name} = {values[at]:.4g}" for name, values in self._grid.items())
        rows = [
            [str(name), f"{first(bias)[at]:+.3g}", f"{first(self.spread[name])[at]:.3g}"]
            for name, bias in self.bias.items()
        ]
        which = " of target 0" * (self.truth.ndim > 1)
        title = f"Over {len(self.errors):,} data sets, the true {self.metric}{which} is best at "
        title += f"{where}: {truth[at]:.4g}"
        return Report([self._model, title], [["", "bias", "spread"], *rows], [])
