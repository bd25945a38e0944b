"""`Simulation`: estimates of the error beside the truth."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from jaxcv.core.candidates import shown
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
    regret: dict[Any, dict[str, np.ndarray]]
    """For each name, and for "best" and any "one_se": each data set's true score at that choice,
    as a distance from its score at the ideal one."""
    coverage: dict[Any, np.ndarray]
    """For each name that has an interval, the share of data sets whose `errors` it holds."""
    level: float
    metric: str
    greater_is_better: bool
    _grid: Grid
    _model: str
    _ideal: float | None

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
        """A row for each estimate and grid value: `truth`, `bias`, `spread` and any `coverage`."""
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
            "coverage": np.stack(
                [
                    self.coverage.get(name, self.truth * np.nan).reshape(L, -1)
                    for name in self.estimates
                ]
            ),
        }

    def _report(self) -> Report:
        def first(curve: np.ndarray) -> np.ndarray:
            return curve.reshape(len(curve), -1)[:, 0]

        truth = first(self.truth)
        cost = -truth if self.greater_is_better else truth
        at = np.nan_to_num(
            cost if self._ideal is None else abs(truth - self._ideal), nan=np.inf
        ).argmin()
        where = ", ".join(f"{name} = {shown(values[at])}" for name, values in self._grid.items())
        rows = [
            [str(name), f"{first(bias)[at]:+.3g}", f"{first(self.spread[name])[at]:.3g}"]
            for name, bias in self.bias.items()
        ]
        for row, name in zip(rows, self.bias, strict=True):
            regret = {rule: first(own).mean() for rule, own in self.regret[name].items()}
            row += [f"{regret[rule]:.3g}" if rule in regret else "" for rule in ("best", "one_se")]
            row.append(f"{first(self.coverage[name])[at]:.1%}" if name in self.coverage else "")
        which = " of target 0" * (self.truth.ndim > 1)
        title = f"Over {len(self.errors):,} data sets, the true {self.metric}{which} is best at "
        title += f"{where}: {truth[at]:.4g}"
        names = "", "bias", "spread", "regret of best", "of one-SE"
        return Report([self._model, title], [[*names, f"coverage at {self.level:.0%}"], *rows], [])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Simulations(Reported, Mapping[Any, Simulation]):
    """The `Simulation` of each model, by name, on the same data sets."""

    _each: dict[Any, Simulation]

    def __getitem__(self, name: Any) -> Simulation:
        return self._each[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._each)

    def __len__(self) -> int:
        return len(self._each)

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each model, estimate and rule: the mean true `score` at its choice, and the
        mean `regret`. With several targets, both are means over those too."""
        return frames.frame(self._table(), backend)

    def _table(self) -> frames.Columns:
        rows = []
        for model, own in self._each.items():
            sign = -1 if own.greater_is_better else 1
            cost = sign * own.errors if own._ideal is None else abs(own.errors - own._ideal)
            ideal = np.fmin.reduce(cost, axis=1).mean()
            rows += [
                (model, name, rule, sign * (ideal + regret.mean()), regret.mean())
                for name, rules in own.regret.items()
                for rule, regret in rules.items()
            ]
        columns = zip(
            ("model", "estimate", "rule", "score", "regret"), zip(*rows, strict=True), strict=False
        )
        return {name: np.fromiter(values, object) for name, values in columns}

    def _report(self) -> Report:
        first, table = next(iter(self._each.values())), self._table()
        rows = [[*map(shown, row)] for row in zip(*table.values(), strict=True)]
        title = f"Over {len(first.errors):,} data sets, the true {first.metric} of each tuned model"
        return Report([title], [[*table], *rows], [])
