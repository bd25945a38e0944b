"""The tools of risk models, for any result that has held-out class probabilities."""

from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.inputs.study import Study
from jaxcv.reductions.held_out import Pooled
from jaxcv.reductions.thresholds import Risks
from jaxcv.results import frames
from jaxcv.results.report import Reported

_THRESHOLDS = np.arange(1, 100) / 100


class RiskTools(Reported):
    """They pool the resamples' held-out predictions at the chosen value. With more than two
    classes, `label` names the one to set against the rest."""

    _study: Study

    def plot_roc(self, ax: Any = None, *, label: Any = None) -> Any:
        """Draw the ROC curve. Returns the axes."""
        from jaxcv.results import plot

        return plot.roc(*self._risks(label, ranks=True).roc(), ax)

    def plot_calibration(self, ax: Any = None, *, bins: int = 10, label: Any = None) -> Any:
        """Draw the share of events against the predicted probability. Returns the axes."""
        from jaxcv.results import plot

        checks.require_integer("bins", bins, 1)
        return plot.calibration(*self._risks(label).calibration(bins), ax)

    def threshold_frame(
        self, thresholds: Any = None, backend: str | None = None, *, label: Any = None
    ) -> Any:
        """A row for each threshold, by default 0.01 to 0.99: the share of rows that it flags, and
        their sensitivity, specificity, predictive values, F1 and net benefit."""
        given = _THRESHOLDS if thresholds is None else np.atleast_1d(thresholds)
        given = checks.as_non_negative("thresholds", given, ("position",)).astype(float)
        checks.require_all(given <= 1, "thresholds", given, ("position",), "Use probabilities.")
        return frames.frame(self._risks(label).by_threshold(given), backend, self._study.dataset)

    def _pooled(self) -> Pooled:
        raise NotImplementedError

    def _risks(self, label: Any, ranks: bool = False) -> Risks:
        dataset = self._study.dataset
        if dataset.classes is None:
            raise ValueError("This is for classifiers, such as Logistic.")
        if not (self._study.model.gives_probabilities or (ranks and not dataset.multiclass)):
            raise ValueError("This needs an estimator with predict_proba.")
        classes = dataset.classes.tolist()
        label = classes[-1] if label is None and not dataset.multiclass else label
        if label not in classes:
            raise ValueError(f"label must be one of the classes {classes}; got {label!r}.")
        own = self._pooled()
        y, p = (
            v if dataset.multiclass else np.hstack([1 - v, v]) for v in (own.y, own.predicted[:, 0])
        )
        return Risks(y[:, classes.index(label)], p[:, classes.index(label)], own.weight)
