"""`Result`: an error curve, the choices it leads to, and the model refitted on all rows."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxcv.core import candidates
from jaxcv.core.data import Grid
from jaxcv.core.predictor import Predictor
from jaxcv.inputs import grid
from jaxcv.inputs.study import Study
from jaxcv.metrics.scorer import Scorer
from jaxcv.models.estimator import NO_GRID, NotKept
from jaxcv.reductions.curve import Curve
from jaxcv.reductions.estimates import Case, estimate
from jaxcv.reductions.held_out import Pooled, pooled
from jaxcv.reductions.scoring import Scored
from jaxcv.reductions.selection import Tuning, choose, defined, errors
from jaxcv.results import concerns, fitted, frames, summary
from jaxcv.results.cv_plus import CVPlus
from jaxcv.results.refit import apparent, refit
from jaxcv.results.report import Report
from jaxcv.results.risk import RiskTools
from jaxcv.splits.splits import Splits


class Result(RiskTools):
    """What `resample` found. With y of shape n×T, each array has a last axis of T targets."""

    def __init__(
        self,
        study: Study,
        splits: Splits,
        scheme: str,
        values: Grid,
        scored: Scored,
        rule: str = "best",
    ) -> None:
        self._study = dataclasses.replace(study, checkpoint=None)
        self._scheme, self._grid, self._scored, self._rule, self._metric = (
            scheme,
            values,
            scored,
            rule,
            0,
        )
        curve, first = scored.curves[0], study.scorers[0]  # which alone selects
        self._choices = choose(curve, scored.usable, study.model.complexity(values), first)
        self._defined = defined(errors(curve, scored.usable, first))
        self._later: dict[str, Any] = {}  # what takes more fits, once it has been asked for
        self.splits = splits

    @property
    def model(self) -> Any:
        return getattr(self._study.given, "estimator", self._study.given)

    @property
    def metric(self) -> str:
        return self._scorer.name

    @property
    def columns(self) -> list[Any] | None:
        return self._study.dataset.columns

    @property
    def classes(self) -> Any:
        return self._study.dataset.classes

    @property
    def grid(self) -> Any:
        """The L values, in the order given; a dict of arrays for several parameters."""
        return grid.public(self._grid)

    @property
    def scores(self) -> np.ndarray:
        """B×L: each resample's score at each grid value."""
        return self._study.dataset.per_target(self._curve.scores)

    @property
    def mean(self) -> np.ndarray:
        """The mean over resamples. Folds count by the total weight of their test rows."""
        return self._study.dataset.per_target(self._curve.mean)

    @property
    def se(self) -> np.ndarray:
        """The standard error of `mean`, for `one_se`. For an interval, see `error_interval`."""
        return self._study.dataset.per_target(self._curve.se)

    @property
    def apparent(self) -> np.ndarray:
        """The score when fitted and scored on all rows. An estimator's is found on demand."""
        return self._study.dataset.per_target(self._apparent())

    @property
    def converged(self) -> np.ndarray:
        """B×L: whether each fit was verified."""
        return self._scored.converged

    @property
    def failures(self) -> dict[tuple[int, int], str]:
        """The message of each of an estimator's fits that raised, by resample and grid position."""
        return self._scored.failures

    @property
    def methods(self) -> dict[str, int]:
        """The routes that ran, in order, and how many of the B resamples each finished."""
        return self._scored.methods

    @property
    def best(self) -> Any:
        """The grid value with the best mean of the first metric. A tie goes to the simpler."""
        return self._chosen("best")

    @property
    def one_se(self) -> Any:
        """The simplest grid value whose mean is within one standard error of the best."""
        return self._chosen("one_se")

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
        self._linear(self._at(None))
        assert self._scored.refit is not None
        return self._study.dataset.per_output(self._linear(self._scored.refit.predictor).coef)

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
        return fitted.predictions(self._study, self._at(at), X, offset)

    def predict_proba(self, X: Any, at: Any = None) -> np.ndarray:
        """A classifier's probabilities, with one column for each of `classes`."""
        return fitted.probabilities(self._study, self._at(at), X)

    def predict_interval(
        self, X: Any, level: float = 0.9, *, offset: Any = None
    ) -> tuple[Any, Any]:
        """The low and high ends of an interval for each new row's outcome, by CV+."""
        return self._cv_plus().interval(self._study, X, offset, level)

    def predict_survival(self, X: Any, times: Any, at: Any = None, *, offset: Any = None) -> Any:
        """For `Cox`, each row's chance of lasting beyond each of the `times`."""
        return fitted.survival(self._study, self._at(at), X, times, offset)

    def estimate(self, name: str) -> np.ndarray:
        """The curve by "pooled", "loo_bootstrap", ".632", ".632+" or "optimism".

        All but "pooled" need a bootstrap. Each runs the kernel again, on the same resamples.
        """
        self._study.dataset.require_rows()
        [curve] = estimate(name, [Case(self._study, self.splits)], self._grid, self._scorer)
        return self._study.dataset.per_target(curve)

    def plot(self, ax: Any = None, *, target: int = 0, estimates: str | Sequence[str] = ()) -> Any:
        """Draw the curve with its band, the apparent error and both choices. Returns the axes.

        `estimates` names other curves to overlay, as `estimate` takes them. A search over several
        parameters is a heat map, or else has a panel for each, and returns those.
        """
        from jaxcv.results import plot

        names = [estimates] if isinstance(estimates, str) else estimates
        if len(self._grid) > 1 and names:
            raise ValueError("Other estimates can be drawn only along a grid of one parameter.")
        others = {name: self.estimate(name) for name in names}
        if self._scored.refit is not None:
            others["apparent"] = self._apparent()
        return plot.curve(self._drawn(), self._curve, others, ax, target)

    def plot_path(self, ax: Any = None, *, target: int | None = None) -> Any:
        """Draw each column's effect, for one standard deviation, along the grid. Returns the axes.

        `target` picks one target or class. By default it is the first target, or every class.
        """
        from jaxcv.results import plot

        return plot.path(self._drawn(), self._study.dataset, self.coef_path, ax, target)

    def __getitem__(self, metric: str) -> "Result":
        """Another metric's curve from the same fits, with the first metric's choices."""
        other = copy.copy(self)
        vars(other).update(_metric=self._study.position(metric))
        return other

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each grid value: `mean`, `se`, `apparent`, and whether it is a choice."""
        return frames.frame(self._table(), backend, self._study.dataset)

    def coef_frame(self, at: Any = None, backend: str | None = None) -> Any:
        """A linear model's coefficients `at` a choice, beside the names of their columns."""
        dataset, coef = self._study.dataset, self._linear(self._at(at)).coef[0]
        return frames.frame(frames.of_coefficients(dataset, coef=coef), backend, dataset)

    @property
    def _scorer(self) -> Scorer:
        return self._study.scorers[self._metric]

    @property
    def _curve(self) -> Curve:
        return self._scored.curves[self._metric]

    def _chosen(self, rule: str) -> Any:
        return grid.public(
            self._grid, self._study.dataset.per_target(self._choices[rule]), self._defined
        )

    def _drawn(self) -> Tuning:
        return Tuning(self._grid, self._choices, self._scorer)

    def _once[T](self, name: str, make: Callable[[], T]) -> T:
        if name not in self._later:
            self._later[name] = make()
        return self._later[name]

    def _apparent(self) -> np.ndarray:
        if (found := self._scored.refit) is not None:
            return found.scores[self._metric]
        return self._once("apparent", lambda: apparent(self._study, self._grid))[self._metric]

    def _pooled(self) -> Pooled:
        return self._once(
            "pooled",
            lambda: pooled(self._study, self.splits, *self._only(self._choices[self._rule])),
        )

    def _cv_plus(self) -> CVPlus:
        return self._once(
            "cv_plus",
            lambda: CVPlus.of(self._study, self.splits, *self._only(self._choices[self._rule])),
        )

    def _only(self, index: np.ndarray) -> tuple[Grid, np.ndarray]:
        """The grid of these positions, and where each is in it."""
        used, pick = np.unique(index, return_inverse=True)
        return candidates.part(self._grid, used), pick

    def _table(self) -> frames.Columns:
        curve, position = self._curve, np.arange(len(self._scored.usable))[:, None]
        return {
            **{name: values[:, None] for name, values in self._grid.items()},
            **frames.of_targets(self._study.dataset),
            "mean": curve.mean,
            "se": curve.se,
            **({} if self._scored.refit is None else {"apparent": self._apparent()}),
            "converged": self._scored.usable[:, None],
            **{rule: (position == at) & self._defined for rule, at in self._choices.items()},
        }

    def _report(self) -> Report:
        grid, curve, targets = self._grid, self._curve, len(self._choices["best"])
        title = summary.heading(self._study, self._scheme, len(self.splits), grid)
        linear, refitted = self._has_coefficients(), self._scored.refit is not None
        if self._study.model.hosted:
            grid = {name: values for name, values in grid.items() if name != NO_GRID}
        rows = [["", *grid, f"{self.metric} ± se", *["apparent"] * refitted, *["nonzero"] * linear]]
        for t in range(min(targets, summary.SHOWN_TARGETS)):
            for rule, label in (("best", "best"), ("one_se", "one-SE")):
                at = self._choices[rule][t]
                row = [f"{summary.target(self._study, t)} {label}" if targets > 1 else label]
                row += [
                    candidates.shown(v[at] if self._defined[t] else np.nan) for v in grid.values()
                ]
                row += [summary.plus_minus(curve.mean[at, t], curve.se[at, t])]
                row += [f"{self._apparent()[at, t]:.4g}"] if refitted else []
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
            [
                *lines,
                *sizes,
                *summary.left_out(curve, self._defined, self._scored.dropped),
                *self._concerns(),
            ],
        )

    def _concerns(self) -> list[str]:
        # No wider grid has a simpler fit than one with no coefficients.
        empty = self._has_coefficients() and not self._linear(self._at("best")).coef.any()
        edge = (
            []
            if empty
            else concerns.at_edge(self._study, self._grid, self._choices["best"][self._defined])
        )
        study = self._study
        return [
            *self._scored.warnings,
            *concerns.unconverged(self._scored.usable, study, self.failures),
            *concerns.undefined(self._defined, study),
            *edge,
        ]

    def _at(self, at: Any) -> Predictor:
        study = self._study
        at = self._rule if at is None else grid.for_targets(at, study.dataset.targets)
        named, T = isinstance(at, str) and at in self._choices, len(self._defined)
        index = self._choices[at] if named else grid.position(study.model, self._grid, at, T)
        if index is not None:
            return self._once(f"fit at {index.tolist()}", lambda: self._fit(index))
        at = at if isinstance(at, Mapping) else {next(iter(self._grid)): at}
        return refit(study, *study.values_at(at))

    def _fit(self, index: np.ndarray) -> Predictor:
        if (found := self._scored.refit) is None:
            saved = self._study.dataset.sketch is not None
            return NotKept() if saved else refit(self._study, *self._only(index))
        return found.predictor.at(np.broadcast_to(index, self._study.dataset.data.y.shape[1]))

    def _has_coefficients(self) -> bool:
        return not self._study.model.hosted and hasattr(self._at("best"), "coef")

    def _linear(self, predictor: Predictor) -> Any:
        return fitted.linear(self._study, predictor)
