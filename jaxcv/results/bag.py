"""`Bag`: the average of a model's fits to many resamples."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxcv.core.candidates import is_number, shown
from jaxcv.core.data import Data
from jaxcv.core.predictor import Predictor
from jaxcv.inputs.study import Study
from jaxcv.reductions.collectors import LogMeans, RowMeans
from jaxcv.reductions.scoring import rescored
from jaxcv.results import fitted, frames, summary
from jaxcv.results.report import Report, Reported
from jaxcv.splits.splits import Splits

_MEMBERS_AT_ONCE = 32


class _Average(Predictor):
    members: Any  # a predictor whose arrays have a leading axis of members

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        each = jax.lax.map(
            lambda one: one.predict(X, offset, training), self.members, batch_size=_MEMBERS_AT_ONCE
        )
        return jnp.mean(each, axis=0)


class Bag(Reported):
    """A bagged model. With y of shape n×T, each array has a last axis of T targets."""

    def __init__(
        self,
        study: Study,
        splits: Splits,
        scheme: str,
        parameter: str,
        at: Any,
        tuned: bool,
        members: list[Predictor],
        held_out: RowMeans,
        logs: LogMeans,
    ) -> None:
        self._study, self._scheme, self._tuned, self._members = study, scheme, tuned, members
        self._average = type(members[0]).average(members) or _Average(
            jax.tree.map(lambda *parts: np.stack(parts), *members)
        )
        data, per_target = study.dataset.data, study.dataset.per_target
        outputs = held_out.mean().astype(data.y.dtype)
        weights, mean_logs = (data.weight * held_out.seen())[None], logs.mean(data.dtype)
        scores = [rescored(one, data.y, outputs, weights, mean_logs)[0, 0] for one in study.scorers]

        self._parameter = parameter  # the first
        self.splits = splits
        self.classes = study.dataset.classes
        self.at = at
        """The grid value of every member."""
        self.oob_predictions: np.ndarray = study.dataset.per_output(
            study.dataset.unshifted(outputs[:, 0])
        )
        """Each row's mean prediction by the members that did not train on it, or NaN if all did."""
        self.oob_scores = {
            s.name: per_target(v) for s, v in zip(study.scorers, scores, strict=True)
        }
        """The score of `oob_predictions` by each metric."""
        self.oob_score = per_target(scores[0])
        """... and by the first. If `at` was tuned here, this is a tuning error, and optimistic."""

    def predict(self, X: Any, *, offset: Any = None) -> np.ndarray:
        """The members' mean prediction, or the class with the highest mean probability."""
        return fitted.predictions(self._study, self._average, X, offset)

    def predict_proba(self, X: Any) -> np.ndarray:
        return fitted.probabilities(self._study, self._average, X)

    @property
    def coefs(self) -> np.ndarray:
        """B×p: each member's coefficients, for a linear model."""
        return self._study.dataset.per_output(
            np.concatenate([fitted.linear(self._study, one).coef for one in self._members])
        )

    @property
    def selection_frequencies(self) -> np.ndarray:
        """The share of the members in which each coefficient is not zero."""
        return np.mean(self.coefs != 0, axis=0)

    def coef_quantiles(self, q: ArrayLike) -> np.ndarray:
        """How each coefficient varies over the members. A penalty biases them all towards 0."""
        return np.quantile(self.coefs, np.asarray(q, float), axis=0)

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each column of a linear model: its members' mean, sd and share selected."""
        return frames.frame(self._table(), backend, self._study.dataset)

    def _table(self) -> frames.Columns:
        coefs = self.coefs
        return frames.of_coefficients(
            self._study.dataset,
            mean=coefs.mean(axis=0),
            sd=coefs.std(axis=0),
            selected=self.selection_frequencies,
        )

    def _report(self) -> Report:
        at = self.at if isinstance(self.at, dict) else {self._parameter: self.at}
        values = at | {f"out-of-bag {name}": score for name, score in self.oob_scores.items()}
        cells = [
            " ".join(
                map(shown, one[: summary.SHOWN_TARGETS] if isinstance(one, np.ndarray) else [one])
            )
            for one in values.values()
        ]
        note = ["This is the tuning error: the same resamples chose the value."] * self._tuned
        grid = {
            k: v[:1] if isinstance(v, np.ndarray) else np.array([v if is_number(v) else 0])
            for k, v in at.items()
        }
        what, *rest = summary.heading(self._study, self._scheme, len(self.splits), grid)
        return Report([f"Bagged {what}", *rest], [[*values], cells], note)
