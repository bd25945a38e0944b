"""`Result`: an error curve, the choices it leads to, and the model refitted on all rows."""

from typing import Any

import numpy as np

from jaxcv.models.protocol import Grid, Predictor
from jaxcv.splits.splits import Splits
from jaxcv.workflows import fitted, grid, summary
from jaxcv.workflows.scoring import Scored
from jaxcv.workflows.selection import choose
from jaxcv.workflows.study import Study


class Result:
    """What `resample` found. With y of shape n×T, each array has a last axis of T targets."""

    def __init__(
        self,
        study: Study,
        splits: Splits,
        scheme: str,
        values: Grid,
        scored: Scored,
        metric: int = 0,
    ) -> None:
        assert scored.refit is not None
        self._study, self._scheme, self._grid, self._scored = study, scheme, values, scored
        self._refit, self._scorer, self._curve = (
            scored.refit,
            study.scorers[metric],
            scored.curves[metric],
        )
        self._usable = scored.converged.all(axis=0) & scored.refit.verified
        self._choices = choose(
            self._curve, self._usable, study.model.complexity(values), self._scorer
        )
        per_target = study.dataset.per_target

        self.model = study.model
        self.splits = splits
        self.metric: str = self._scorer.name
        self.columns = study.dataset.columns
        self.classes = study.dataset.classes
        self.grid = grid.public(values)
        """The L values, in the order given; a dict of arrays for several parameters."""
        self.scores: np.ndarray = per_target(self._curve.scores)
        """B×L: each resample's score at each grid value."""
        self.mean: np.ndarray = per_target(self._curve.mean)
        """The mean over resamples, each weighted by the average sample weight of its test rows."""
        self.se: np.ndarray = per_target(self._curve.se)
        """The standard error of `mean`."""
        self.apparent: np.ndarray = per_target(scored.refit.scores[metric])
        """The score when fitted and scored on all rows."""
        self.converged: np.ndarray = scored.converged
        """B×L: whether each fit was verified."""
        self.best = grid.public(values, per_target(self._choices["best"]))
        """The grid value with the best mean. A tie goes to the simpler."""
        self.one_se = grid.public(values, per_target(self._choices["one_se"]))
        """The simplest grid value whose mean is within one standard error of the best."""

    @property
    def coef(self) -> np.ndarray:
        """A linear model's p coefficients at `best`, in the data's own units."""
        return self._per_output(self._linear(self._at(None)).coef[0])

    @property
    def intercept(self) -> Any:
        """A linear model's intercept at `best`."""
        return self._per_output(self._linear(self._at(None)).intercept[0])

    @property
    def coef_path(self) -> np.ndarray:
        """L×p: a linear model's coefficients at every grid value."""
        return self._per_output(self._linear(self._refit.predictor).coef)

    @property
    def predictions(self) -> np.ndarray | None:
        """n×L held-out predictions, averaged over resamples, or None without `keep_predictions`."""
        kept = self._scored.predictions
        return None if kept is None else self._per_output(kept)

    def predict(self, X: Any, at: Any = None, *, offset: Any = None) -> np.ndarray:
        """Predict by the refit on all rows, `at` "best" (the default), "one_se" or a grid value."""
        return fitted.as_predictions(
            self._study.dataset, fitted.outputs(self._study, self._at(at), X, offset)
        )

    def predict_proba(self, X: Any, at: Any = None) -> np.ndarray:
        """A classifier's probabilities, with one column for each of `classes`."""
        return fitted.as_probabilities(
            self._study.dataset, fitted.outputs(self._study, self._at(at), X, None)
        )

    def __getitem__(self, metric: str) -> "Result":
        """The result for another of the metrics, from the same fits."""
        names = [scorer.name for scorer in self._study.scorers]
        if metric not in names:
            raise KeyError(f"This result has the metrics {names}; pass {metric!r} in metric=[...].")
        return Result(
            self._study, self.splits, self._scheme, self._grid, self._scored, names.index(metric)
        )

    def __repr__(self) -> str:
        return summary.of_result(self)

    def _at(self, at: Any) -> Predictor:
        at = "best" if at is None else at
        index = (
            self._choices[at]
            if isinstance(at, str) and at in self._choices
            else grid.position(self._grid, at)
        )
        return self._refit.predictor.at(np.broadcast_to(index, self._study.dataset.data.y.shape[1]))

    def _linear(self, predictor: Predictor) -> Any:
        if "coef" not in dir(predictor):
            raise AttributeError(f"{type(self.model).__name__} has no coefficients.")
        return predictor

    def _per_output(self, values: np.ndarray) -> Any:
        dataset = self._study.dataset
        return values if dataset.multiclass else dataset.per_target(values)
