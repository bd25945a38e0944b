"""`NestedResult`: the error of the whole tuning procedure."""

import dataclasses
from typing import Any

import numpy as np

from jaxcv.core import Grid
from jaxcv.core.candidates import as_floats, shown
from jaxcv.engine.readout import predicted
from jaxcv.inputs.study import Study
from jaxcv.reductions.held_out import Pooled, pooled
from jaxcv.reductions.scoring import Scored
from jaxcv.results import frames, summary
from jaxcv.results.report import Report
from jaxcv.results.result import Result
from jaxcv.results.risk import RiskTools
from jaxcv.splits.splits import Splits


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NestedResult(RiskTools):
    """What `nested` found. With y of shape n×T, each array has a last axis of T targets."""

    splits: Splits
    """The outer resamples."""
    chosen: Any
    """The grid value that each outer resample's own tuning chose."""
    inner_mean: np.ndarray
    """Each outer resample's inner error curve, over its own grid."""
    final: Result
    """The model tuned by the inner scheme on all rows. It predicts at the `rule`'s value."""
    _scheme: str
    _scored: Scored
    _outer: tuple[Grid, np.ndarray]  # each outer resample's grid, and its choice there
    _metric: int = 0
    _later: dict[str, Any] = dataclasses.field(default_factory=dict)  # as in `Result`

    @property
    def metric(self) -> str:
        return self._study.scorers[self._metric].name

    @property
    def scores(self) -> np.ndarray:
        """Each outer resample's score at its chosen value."""
        return self._study.dataset.per_target(self._scored.curves[self._metric].scores[:, 0])

    @property
    def mean(self) -> Any:
        return self._study.dataset.per_target(self._scored.curves[self._metric].mean[0])

    @property
    def se(self) -> Any:
        return self._study.dataset.per_target(self._scored.curves[self._metric].se[0])

    @property
    def converged(self) -> np.ndarray:
        """Whether each outer fit was verified."""
        return self._scored.converged[:, 0]

    @property
    def predictions(self) -> np.ndarray | None:
        """Each row's held-out prediction, or None without `keep_predictions`."""
        kept = self._scored.predictions
        return None if kept is None else self._study.dataset.per_output(kept[:, 0])

    @property
    def _study(self) -> Study:  # type: ignore[override]
        return self.final._study

    def __getitem__(self, metric: str) -> "NestedResult":
        """The same procedure, tuned by the first metric, and scored by another."""
        return dataclasses.replace(self, _metric=self._study.position(metric))

    def estimate(self, name: str) -> Any:
        """The score by "pooled", which takes all the outer predictions as one test set."""
        if name not in ("mean", "pooled"):
            raise ValueError(
                f'A nested result has the estimates "mean" and "pooled"; got {name!r}.'
            )
        if name == "mean":
            return self.mean
        scorer = self._study.scorers[self._metric]
        return self._study.dataset.per_target(
            self._pooled(self._study.keeping(scorer)).score(scorer)
        )

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each outer resample: the value that it chose, and its score."""
        return frames.frame(self._table(), backend, self._study.dataset)

    def _pooled(self, rows: Any = predicted) -> Pooled:
        if (key := rows.__name__) not in self._later:
            self._study.dataset.require_rows()
            self._later[key] = pooled(self._study, self.splits, *self._outer, rows=rows)
        return self._later[key]

    def _chosen_by_name(self) -> dict[str, Any]:
        own = self.chosen
        return own if isinstance(own, dict) else dict.fromkeys(self.final._grid, own)

    def _table(self) -> frames.Columns:
        B, chosen = len(self.splits), self._chosen_by_name()
        return {
            "resample": np.arange(B)[:, None],
            **frames.of_targets(self._study.dataset),
            **{name: values.reshape(B, -1) for name, values in chosen.items()},
            "score": self.scores.reshape(B, -1),
            "converged": self.converged[:, None],
        }

    def _report(self) -> Report:
        final, curve = self.final, self._scored.curves[self._metric]
        scheme = f"{self._scheme}, tuned inside by {final._scheme}"
        chosen = self._chosen_by_name()
        rows = [
            [
                "",
                f"{self.metric} ± se",
                *(f"{name} {what}" for name in chosen for what in ("chosen", "final")),
            ]
        ]
        for t, at in enumerate(final._choices[final._rule][: summary.SHOWN_TARGETS]):
            row = [
                summary.target(self._study, t) if curve.mean.size > 1 else final._rule,
                summary.plus_minus(curve.mean[0, t], curve.se[0, t]),
            ]
            for name, values in chosen.items():
                own = values.reshape(len(values), -1)[:, t]
                span = ", ".join(dict.fromkeys(map(shown, own)))
                if (numbers := as_floats(own)) is not None:
                    span = f"{numbers.min():.4g} to {numbers.max():.4g}"
                row += [span, shown(final._grid[name][at])]
            rows.append(row)
        note = "This scores the whole procedure, tuning included."
        title = summary.heading(self._study, scheme, len(self.splits), final._grid)
        sizes = summary.uneven_sizes(self._study, self.splits, self._scored.tally)
        return Report(title, rows, [note, *sizes, *summary.left_out(curve, final._defined)])
