"""What `error_interval`, `permutation_test` and `learning_curve` return."""

import dataclasses
from typing import Any

import numpy as np

from jaxcv.core.candidates import shown
from jaxcv.results import frames, summary
from jaxcv.results.report import Report, Reported


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Finding(Reported):
    """With y of shape n×T, each array has a last axis of T targets."""

    metric: str
    _heading: list[str]
    _targets: frames.Columns

    def to_frame(self, backend: str | None = None) -> Any:
        """The printed table, with every target."""
        return frames.frame(self._table(), backend)

    def _table(self) -> frames.Columns:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        raise NotImplementedError

    def _report(self) -> Report:
        table = self._table()
        columns = (
            v[..., : summary.SHOWN_TARGETS].ravel() for v in np.broadcast_arrays(*table.values())
        )
        rows = [[*map(shown, row)] for row in zip(*columns, strict=True)]
        names = [self.metric if name in ("estimate", "score", "mean") else name for name in table]
        return Report(self._heading, [names, *rows], self._notes())

    def _columns(self, *names: str) -> frames.Columns:
        return self._targets | {name: np.atleast_1d(getattr(self, name)) for name in names}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ErrorInterval(_Finding):
    """An interval for the error, on new rows, of the model that is fitted to all rows."""

    estimate: Any
    low: Any
    high: Any
    level: float

    def _table(self) -> frames.Columns:
        return self._columns("estimate", "low", "high")

    def _notes(self) -> list[str]:
        return [f"This is a {100 * self.level:g}% interval for the model fitted to all rows."]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(_Finding):
    """Whether the model predicts better than it does once y is shuffled."""

    score: Any
    """The best mean score along the grid."""
    null: np.ndarray
    """The same for each permutation."""
    p_value: Any
    p_adjusted: Any
    """By the maximum over targets, so that it bounds the chance of any false finding."""

    def _table(self) -> frames.Columns:
        return self._columns("score", "p_value", "p_adjusted")

    def _notes(self) -> list[str]:
        return [f"Each of {summary.counted(len(self.null), 'permutation')} was tuned as y was."]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class LearningCurve(_Finding):
    """The held-out score at each of S sizes of training set."""

    sizes: np.ndarray
    """The mean number of distinct rows in a training set."""
    scores: np.ndarray
    """B×S: each resample's, at that size's best grid value."""
    mean: np.ndarray
    se: np.ndarray
    best: Any
    """The grid value that is best at each size; a dict of arrays for several parameters."""
    _tuned: bool

    def plot(self, ax: Any = None, *, target: int = 0) -> Any:
        """Draw the score, with its band, against the size. Returns the axes."""
        from jaxcv.results import plot

        return plot.learning(self.sizes, self.mean, self.se, self.metric, ax, target)

    def _table(self) -> frames.Columns:
        best = self.best if isinstance(self.best, dict) else {"best": self.best}
        own = {"mean": self.mean, "se": self.se} | (best if self._tuned else {})
        each = {name: values.reshape(len(self.sizes), -1) for name, values in own.items()}
        return {"rows": self.sizes[:, None]} | self._targets | each

    def _notes(self) -> list[str]:
        return ["Each is a tuning error, which choosing makes optimistic."] * self._tuned
