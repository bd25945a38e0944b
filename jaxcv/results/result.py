"""`Result`: an error curve, the choices it leads to, and the model refitted on all rows."""

from typing import Any

import numpy as np

from jaxcv.core.data import Grid
from jaxcv.core.predictor import Predictor
from jaxcv.inputs import grid
from jaxcv.inputs.study import Study
from jaxcv.reductions.estimates import Case, estimate
from jaxcv.reductions.scoring import Scored
from jaxcv.reductions.selection import Tuning, choose, defined, errors
from jaxcv.results import concerns, fitted, frames, summary
from jaxcv.results.refit import refit
from jaxcv.results.report import Report, Reported
from jaxcv.splits.splits import Splits


class Result(Reported):
    """What `resample` found. With y of shape n×T, each array has a last axis of T targets."""

    def __init__(
        self,
        study: Study,
        splits: Splits,
        scheme: str,
        values: Grid,
        scored: Scored,
        metric: int = 0,
        rule: str = "best",
    ) -> None:
        assert scored.refit is not None
        self._study, self._scheme, self._grid, self._scored = study, scheme, values, scored
        self._refit, self._scorer, self._curve = (
            scored.refit,
            study.scorers[metric],
            scored.curves[metric],
        )
        self._usable, first = scored.usable, study.scorers[0]  # which alone selects
        self._choices = choose(
            scored.curves[0], self._usable, study.model.complexity(values), first
        )
        self._defined = defined(errors(scored.curves[0], self._usable, first))
        self._rule, per_target = rule, study.dataset.per_target

        self.model = study.given
        self.splits = splits
        self.metric: str = self._scorer.name
        self.columns = study.dataset.columns
        self.classes = study.dataset.classes
        self.grid = grid.public(values)
        """The L values, in the order given; a dict of arrays for several parameters."""
        self.scores: np.ndarray = per_target(self._curve.scores)
        """B×L: each resample's score at each grid value."""
        self.mean: np.ndarray = per_target(self._curve.mean)
        """The mean over resamples. Folds count by the total weight of their test rows."""
        self.se: np.ndarray = per_target(self._curve.se)
        """The standard error of `mean`."""
        self.apparent: np.ndarray = per_target(scored.refit.scores[metric])
        """The score when fitted and scored on all rows."""
        self.converged: np.ndarray = scored.converged
        """B×L: whether each fit was verified."""
        self.methods = scored.methods
        """The routes that ran, in order, and how many of the B resamples each finished."""
        self.best = grid.public(values, per_target(self._choices["best"]), self._defined)
        """The grid value with the best mean of the first metric. A tie goes to the simpler."""
        self.one_se = grid.public(values, per_target(self._choices["one_se"]), self._defined)
        """The simplest grid value whose mean is within one standard error of the best."""

    @property
    def coef(self) -> np.ndarray:
        """A linear model's p coefficients at `best`, in the data's own units."""
        return self._study.dataset.per_output(self._linear(self._at(None)).coef[0])

    @property
    def intercept(self) -> Any:
        """A linear model's intercept at `best`."""
        dataset = self._study.dataset
        return dataset.per_output(dataset.intercepts(self._linear(self._at(None)))[0])

    @property
    def coef_path(self) -> np.ndarray:
        """L×p: a linear model's coefficients at every grid value."""
        return self._study.dataset.per_output(self._linear(self._refit.predictor).coef)

    @property
    def selected(self) -> list[Any]:
        """The names, or else the numbers, of the columns whose coefficient at `best` is not 0."""
        used = np.flatnonzero(self._linear(self._at(None)).coef[0].any(axis=1)).tolist()
        return [self.columns[j] for j in used] if self.columns else used

    @property
    def predictions(self) -> np.ndarray | None:
        """n×L held-out predictions, averaged over resamples, or None without `keep_predictions`."""
        kept = self._scored.predictions
        return None if kept is None else self._study.dataset.per_output(kept)

    def predict(self, X: Any, at: Any = None, *, offset: Any = None) -> np.ndarray:
        """Predict by the refit on all rows, `at` "best" (the default), "one_se" or any value."""
        return fitted.as_predictions(
            self._study.dataset, fitted.outputs(self._study, self._at(at), X, offset)
        )

    def predict_proba(self, X: Any, at: Any = None) -> np.ndarray:
        """A classifier's probabilities, with one column for each of `classes`."""
        return fitted.as_probabilities(
            self._study.dataset, fitted.outputs(self._study, self._at(at), X, None)
        )

    def predict_survival(self, X: Any, times: Any, at: Any = None, *, offset: Any = None) -> Any:
        """For `Cox`, each row's chance of lasting beyond each of the `times`."""
        return fitted.survival(self._study, self._at(at), X, times, offset)

    def estimate(self, name: str) -> np.ndarray:
        """The curve by "pooled", "loo_bootstrap", ".632", ".632+" or "optimism".

        All but "pooled" need a bootstrap. Each runs the kernel again, on the same resamples.
        """
        self._study.dataset.require_unchanged()
        [curve] = estimate(name, [Case(self._study, self.splits)], self._grid, self._scorer)
        return self._study.dataset.per_target(curve)

    def plot(self, ax: Any = None, *, target: int = 0) -> Any:
        """Draw the curve with its band, the apparent error and both choices. Returns the axes."""
        from jaxcv.results import plot

        return plot.curve(self._drawn(), self._curve, self._apparent(), ax, target)

    def plot_path(self, ax: Any = None, *, target: int | None = None) -> Any:
        """Draw each column's effect, for one standard deviation, along the grid. Returns the axes.

        `target` picks one target or class. By default it is the first target, or every class.
        """
        from jaxcv.results import plot

        return plot.path(self._drawn(), self._study.dataset, self.coef_path, ax, target)

    def __getitem__(self, metric: str) -> "Result":
        """Another metric's curve from the same fits, with the first metric's choices."""
        index = self._study.position(metric)
        return Result(
            self._study, self.splits, self._scheme, self._grid, self._scored, index, self._rule
        )

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each grid value: `mean`, `se`, `apparent`, and whether it is a choice."""
        return frames.frame(self._table(), backend, self._study.dataset)

    def coef_frame(self, at: Any = None, backend: str | None = None) -> Any:
        """A linear model's coefficients `at` a choice, beside the names of their columns."""
        dataset, coef = self._study.dataset, self._linear(self._at(at)).coef[0]
        return frames.frame(frames.of_coefficients(dataset, coef=coef), backend, dataset)

    def _drawn(self) -> Tuning:
        return Tuning(self._grid, self._choices, self._scorer)

    def _apparent(self) -> np.ndarray:
        return self.apparent.reshape(self._curve.mean.shape)

    def _table(self) -> frames.Columns:
        curve, position = self._curve, np.arange(len(self._usable))[:, None]
        return {
            **{name: values[:, None] for name, values in self._grid.items()},
            **frames.of_targets(self._study.dataset),
            "mean": curve.mean,
            "se": curve.se,
            "apparent": self._apparent(),
            "converged": self._usable[:, None],
            **{rule: (position == at) & self._defined for rule, at in self._choices.items()},
        }

    def _report(self) -> Report:
        grid, curve, targets = self._grid, self._curve, len(self._choices["best"])
        title = summary.heading(self._study, self._scheme, len(self.splits), grid)
        linear = hasattr(self._at(None), "coef")
        rows = [["", *grid, f"{self.metric} ± se", "apparent", *["nonzero"] * linear]]
        for t in range(min(targets, summary.SHOWN_TARGETS)):
            for rule, label in (("best", "best"), ("one_se", "one-SE")):
                at = self._choices[rule][t]
                row = [f"{summary.target(self._study, t)} {label}" if targets > 1 else label]
                row += [f"{v[at] if self._defined[t] else np.nan:.4g}" for v in grid.values()]
                row += [summary.plus_minus(curve.mean[at, t], curve.se[at, t])]
                row += [f"{self._apparent()[at, t]:.4g}"]
                if linear:
                    coef = self._linear(self._at(rule)).coef[0]
                    row.append(
                        str(np.count_nonzero(coef[:, t] if targets > 1 else coef.any(axis=1)))
                    )
                rows.append(row)
        lines, sizes = [], summary.uneven_sizes(self._study, self.splits, self._scored.tally)
        if targets > summary.SHOWN_TARGETS:
            lines.append(f"... and {targets - summary.SHOWN_TARGETS} more targets")
        if self.metric != (first := self._study.scorers[0].name):
            lines.append(f"The choices are those of {first}.")
        if len(curve.mean) > 1:
            lines.append(
                "This is the tuning error, which choosing makes optimistic; see jaxcv.nested."
            )
        return Report(
            title,
            rows,
            [*lines, *sizes, *summary.left_out(curve, self._defined), *self._concerns()],
        )

    def _concerns(self) -> list[str]:
        coef = getattr(self._at("best"), "coef", None)
        empty = coef is not None and not coef.any()  # no wider grid has a simpler fit than that
        edge = (
            []
            if empty
            else concerns.at_edge(self._study, self._grid, self._choices["best"][self._defined])
        )
        study = self._study
        return [
            *self._scored.warnings,
            *concerns.unconverged(self._usable, study),
            *concerns.undefined(self._defined, study),
            *edge,
        ]

    def _at(self, at: Any) -> Predictor:
        at = self._rule if at is None else grid.for_targets(at, self._study.dataset.targets)
        index: Any
        if isinstance(at, str) and at in self._choices:
            index = self._choices[at]
        elif (index := grid.position(self._grid, at, len(self._choices["best"]))) is None:
            return refit(self._study, at)
        return self._refit.predictor.at(np.broadcast_to(index, self._study.dataset.data.y.shape[1]))

    def _linear(self, predictor: Predictor) -> Any:
        return fitted.linear(self._study, predictor)
