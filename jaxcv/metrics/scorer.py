"""A metric as the kernel computes it: from outcomes, predictions and weights to scores.

Outcomes have shape (m, 1, K) and predictions (m, L, K). K counts targets; two classes are one
target, coded 0 and 1, with the probability of 1 as prediction. With more classes K counts them,
outcomes are one-hot, and there is a single score.
"""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxcv.linalg.precision import epsilon

TIE = 16  # predictions within this many roundings of each other are tied


class Eta(NamedTuple):
    """Linear predictors. A user's loss gives these in place of its predictions' logarithms."""

    values: jax.Array


@dataclass(frozen=True)
class Scorer:
    """A score is `finish` of the mean `loss`, or else a `statistic` of the whole test set."""

    name: str
    loss: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # to (m, L, T)
    finish: Callable[[Any, Any], Any] | None = None  # of the mean loss and the outcome's variance
    statistic: Callable[[jax.Array, jax.Array, jax.Array], jax.Array] | None = None  # to (L, T)
    greater_is_better: bool = False
    needs_classes: bool = False
    needs_probabilities: bool = False
    loss_from_logs: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # see `losses`
    loss_from_eta: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # likewise
    needs_non_negative: bool = False  # outcomes
    needs_times: bool = False  # and events
    needs_several_rows: bool = False  # in each test set, because pooling single rows is biased
    takes_logarithm: bool = False  # of a probability, which then has to be between 0 and 1
    ignores_shift: bool = False  # of outcomes and predictions together
    sees_rows: bool = False  # it is a user's statistic, which is spared any needless padding
    models_own: bool = False  # so another model's metric of the same name may be another loss
    needs_equal_weights: bool = False  # because it takes none
    reads_labels: bool = False  # only the likeliest class matters
    needs_ranks: bool = False  # only the order of the predictions matters
    ideal: float | None = None  # the best score, if neither more nor less is better

    def error(self, score: Any) -> Any:
        """A score in a form of which less is better."""
        if self.ideal is not None:
            return abs(score - self.ideal)
        return -score if self.greater_is_better else score

    def __call__(
        self, y: jax.Array, predicted: jax.Array, weight: jax.Array, logs: Any = None
    ) -> jax.Array:
        if self.loss is not None:
            return self.from_loss(average(self.losses(y, predicted, logs), weight), y, weight)
        assert self.statistic is not None
        score = self.statistic(y, predicted, weight)
        defined = ~jnp.isnan(average(predicted, weight))  # with rows, and a prediction for each
        return jnp.where(defined[:, : score.shape[1]], score, jnp.nan)

    def losses(self, y: jax.Array, predicted: jax.Array, logs: Any) -> jax.Array:
        """The predictions' `logs` keep what a mean near 0, or a probability near 1, has lost."""
        assert self.loss is not None
        if isinstance(logs, Eta):
            if self.loss_from_eta is not None:
                return self.loss_from_eta(y, logs.values)
        elif self.loss_from_logs is not None and logs is not None:
            return self.loss_from_logs(y, logs)
        losses = self.loss(y, predicted)
        if not self.needs_probabilities:
            return losses
        stray = improbable(predicted)
        return jnp.where(
            stray if stray.shape == losses.shape else stray.any(axis=2, keepdims=True),
            jnp.nan,
            losses,
        )

    def from_loss(self, mean_loss: jax.Array, y: jax.Array, weight: jax.Array) -> jax.Array:
        if self.finish is None:
            return mean_loss
        variance = average(centred(y, weight) ** 2, weight)
        return self.finish(mean_loss, jnp.where(variance > 0, variance, jnp.nan))

    def has_the_loss_of(self, other: "Scorer") -> bool:
        """A scorer that was loaded from a file has only the text of its functions."""
        if isinstance(self.loss, str) or isinstance(other.loss, str):  # whose addresses may differ
            return len({re.sub(r" at 0x\w+", "", str(one.loss)) for one in (self, other)}) == 1
        return self.loss == other.loss

    def unfinished(self) -> "Scorer":
        """The mean loss itself."""
        greater = self.greater_is_better and self.finish is None
        return dataclasses.replace(self, finish=None, greater_is_better=greater)


def squared(y: jax.Array, predicted: jax.Array) -> jax.Array:
    return (y - predicted) ** 2


def total(values: jax.Array, weight: jax.Array) -> jax.Array:
    """The weighted sum over rows. A row of weight 0 cannot spoil it, whatever it holds."""
    flat = values.reshape(len(values), -1)
    flat = jnp.where((weight[:, None] > 0) | jnp.isfinite(flat), flat, 0)
    return (weight @ flat).reshape(values.shape[1:])  # faster on CPU than a sum


def average(values: jax.Array, weight: jax.Array) -> jax.Array:
    return total(values, weight) / weight.sum()


def improbable(predicted: jax.Array) -> jax.Array:
    """Which values are outside 0 to 1 by more than rounding."""
    return jnp.abs(predicted - 0.5) > 0.5 + epsilon(predicted) ** 0.5


def centred(values: jax.Array, weight: jax.Array) -> jax.Array:
    values = values - values[jnp.argmax(weight)]  # so that a constant gives exact zeros
    return values - average(values, weight)
