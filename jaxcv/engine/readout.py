"""From a fit to its scores, a block of rows at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.data import Data
from jaxcv.core.method import Method
from jaxcv.core.resamples import Weights
from jaxcv.metrics.scorer import Scorer, improbable, squared, total


def predicted(y: jax.Array, predictions: jax.Array) -> jax.Array:
    """The `Readout.rows` that keeps predictions."""
    return predictions


def labelled(y: jax.Array, predictions: jax.Array) -> jax.Array:
    """Likewise, but a hosted model gives its own labels, which need not be its likeliest."""
    return predictions


class Outcome(NamedTuple):
    """What was read from one fit. A batch has these along a leading axis."""

    scores: Any  # (metrics, L, T)
    verified: Any  # (L,)
    rows: Any  # (m, L, ·), if the readout asks
    predictor: Any  # likewise
    trained: Any = True  # whether it had any rows to train on
    logs: Any = None  # of the predictions, beside `rows`, if a metric reads them
    strayed: Any = False  # whether a metric that needs probabilities met values outside 0 to 1
    messages: Any = None  # (L,) why each fit of a hosted model failed, or ""
    labels: Any = None  # a hosted model's own, beside `rows` of predictions, if a metric reads them

    def at(self, positions: np.ndarray) -> "Outcome":
        """For some of the grid, in NumPy, and without the predictor."""
        return self._along_grid(lambda values, axis, _: values.take(positions, axis))

    def among(self, positions: np.ndarray, L: int) -> "Outcome":
        """Likewise for a grid of L values, of which only these `positions` were fitted."""

        def spread(values: np.ndarray, axis: int, blank: Any) -> np.ndarray:
            whole = np.full((*np.delete(values.shape, axis), L), blank, values.dtype)
            whole[..., positions] = np.moveaxis(values, axis, -1)
            return np.moveaxis(whole, -1, axis)

        return self._along_grid(spread)

    def by_grid_value(self, change: Callable[[Any], Any]) -> "Outcome":
        """With a `change` to each array whose last axis but one is the grid's."""
        names = "scores", "rows", "logs", "labels"
        return self._replace(**jax.tree.map(change, {name: getattr(self, name) for name in names}))

    def _along_grid(self, change: Callable[[np.ndarray, int, Any], np.ndarray]) -> "Outcome":
        return self.by_grid_value(lambda v: change(v, -2, np.nan))._replace(
            verified=change(self.verified, -1, True),
            predictor=None,
            messages=jax.tree.map(lambda v: change(v, -1, ""), self.messages),
        )

    def judged(self, verified: Any, trained: Any) -> "Outcome":
        """With nothing to train on, a score is undefined, and no other method would do better."""
        return self._replace(
            scores=jnp.where(trained, self.scores, jnp.nan),
            verified=(verified & self.verified) | ~trained,
            trained=trained,
        )


class Readout(NamedTuple):
    """What to read from each fit."""

    scorers: tuple[Scorer, ...]
    rows: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # of outcomes and predictions
    predictors: bool = False

    @property
    def keeps_predictions(self) -> bool:
        """Whether all of a resample's predictions are held at once."""
        return self.rows is not None or any(scorer.loss is None for scorer in self.scorers)

    def of_block(
        self, y: jax.Array, predicted: jax.Array, weight: jax.Array, logs: Any = None
    ) -> tuple[Any, Any]:
        """What to add up over blocks of rows, and what to put end to end."""
        y = y[:, None]
        losses = {s.loss: s.losses(y, predicted, logs) for s in self.scorers if s.loss}
        sums = [s.loss and total(losses[s.loss], weight) for s in self.scorers]
        rows = self.rows and (losses[self.rows] if self.rows in losses else self.rows(y, predicted))
        strays = jnp.zeros((), weight.dtype)
        if any(s.needs_probabilities for s in self.scorers):
            strays = weight @ improbable(predicted).any(axis=(1, 2)).astype(weight.dtype)
        logs = None if self.rows is None or self.rows in losses else logs
        return (sums, strays), (
            rows,
            logs,
            None if all(s.loss for s in self.scorers) else predicted,
        )

    def finish(self, y: jax.Array, weight: jax.Array, sums: Any, kept: Any) -> Outcome:
        y, (sums, strays), (rows, logs, predicted) = y[:, None], sums, kept
        scores = [
            s.from_loss(summed / weight.sum(), y, weight) if s.loss else s(y, predicted, weight)
            for s, summed in zip(self.scorers, sums, strict=True)
        ]
        return Outcome(jnp.stack(scores), True, rows, None, logs=logs, strayed=strays > 0)

    def read(
        self, method: Method, data: Data, shared: Any, weights: Weights, fit: Any, block: int
    ) -> Outcome:
        y, m = weights.scored(data.y), len(weights.test)
        predictor = method.export(data, shared, fit) if self.predictors else None
        only_squares = self.rows is None and all(
            s.loss is squared and not s.needs_probabilities for s in self.scorers
        )
        if only_squares and (shortcut := method.squared_error(data, shared, weights, fit)):
            error, verified = shortcut
            scores = [s.from_loss(error, y[:, None], weights.test) for s in self.scorers]
            return Outcome(jnp.stack(scores), verified, None, predictor)

        def of_block(own: Weights) -> tuple[Any, Any]:
            predicted, logs = method.held_out(data, shared, own, fit), None
            if any(s.loss_from_logs or s.loss_from_eta for s in self.scorers):
                X, offset = own.scored(data.X), jax.tree.map(own.scored, data.offset)
                logs = method.export(data, shared, fit).log_predict(X, offset, data)
            return self.of_block(own.scored(data.y), predicted, own.test, logs)

        if (count := -(-m // block)) == 1:
            sums, kept = of_block(weights)
        else:
            places = jnp.arange(m + -m % count, dtype=jnp.int32).reshape(count, -1)
            sums, kept = jax.lax.map(lambda own: of_block(weights.part(own)), places)
            sums = jax.tree.map(lambda parts: parts.sum(axis=0), sums)
            kept = jax.tree.map(lambda parts: parts.reshape(-1, *parts.shape[2:])[:m], kept)
        return self.finish(y, weights.test, sums, kept)._replace(predictor=predictor)
