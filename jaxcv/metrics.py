"""Metrics: from outcomes, predictions and weights to a score for each grid value and target.

Outcomes have shape (m, 1, K) and predictions (m, L, K). K counts targets; two classes are one
target, coded 0 and 1, with the probability of 1 as prediction. With more classes K counts them,
outcomes are one-hot, and there is a single score.
"""

import dataclasses
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.solvers.precision import epsilon

LEAST_PROBABILITY = 1e-15  # log loss clips here, so one impossible outcome costs 34.5, not infinity
IGNORE_SHIFTS = "mse", "rmse", "mae", "r2", "correlation"  # of outcomes and predictions together
_TIE = 16  # predictions within this many roundings of each other are tied


@dataclass(frozen=True)
class Scorer:
    """A metric as the kernel computes it: `finish` of the mean `loss`, or else a `statistic`."""

    name: str
    loss: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # to (m, L, T)
    finish: Callable[[Any, Any], Any] | None = None  # of the mean loss and the outcome's variance
    statistic: Callable[[jax.Array, jax.Array, jax.Array], jax.Array] | None = None  # to (L, T)
    greater_is_better: bool = False
    needs_classes: bool = False
    needs_probabilities: bool = False
    loss_from_logs: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # see `losses`

    def __call__(
        self, y: jax.Array, predicted: jax.Array, weight: jax.Array, logs: jax.Array | None = None
    ) -> jax.Array:
        if self.loss is not None:
            return self.from_loss(average(self.losses(y, predicted, logs), weight), y, weight)
        assert self.statistic is not None
        score = self.statistic(y, predicted, weight)
        defined = ~jnp.isnan(average(predicted, weight))  # with rows, and a prediction for each
        return jnp.where(defined[:, : score.shape[1]], score, jnp.nan)

    def losses(self, y: jax.Array, predicted: jax.Array, logs: jax.Array | None) -> jax.Array:
        """The predictions' `logs` keep what a mean near 0, or a probability near 1, has lost."""
        assert self.loss is not None
        if self.loss_from_logs is not None and logs is not None:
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
        variance = average(_deviations(y, weight) ** 2, weight)
        return self.finish(mean_loss, jnp.where(variance > 0, variance, jnp.nan))

    def unfinished(self) -> "Scorer":
        """The mean loss itself."""
        return dataclasses.replace(self, finish=None)


@dataclass(frozen=True)
class Metric:
    """A user's metric, written with `jax.numpy`.

    `function(y, prediction)` gives one loss for each row. `function(y, prediction, weight)` gives
    one number, and must ignore rows of weight 0. For two classes `y` is 0 or 1 and `prediction` is
    the probability of 1; for more, they are class numbers and a matrix of probabilities.
    """

    function: Callable[..., Any]
    name: str | None = None
    greater_is_better: bool = False


def total(values: jax.Array, weight: jax.Array) -> jax.Array:
    """The weighted sum over rows. A row of weight 0 cannot spoil it, whatever it holds."""
    flat = values.reshape(len(values), -1)
    flat = jnp.where((weight[:, None] > 0) | jnp.isfinite(flat), flat, 0)
    return (weight @ flat).reshape(values.shape[1:])  # faster on CPU than a sum


def average(values: jax.Array, weight: jax.Array) -> jax.Array:
    return total(values, weight) / weight.sum()


def squared(y: jax.Array, predicted: jax.Array) -> jax.Array:
    return (y - predicted) ** 2


def likeliest(probability: Any) -> Any:
    """The number of the most probable class, along the last axis. A tie goes to the first."""
    slack = _TIE * epsilon(probability)
    if probability.shape[-1] == 1:
        return (probability[..., 0] > 0.5 + slack).astype(int)
    return (probability >= probability.max(axis=-1, keepdims=True) - slack).argmax(axis=-1)


def improbable(predicted: jax.Array) -> jax.Array:
    """Which values are outside 0 to 1 by more than rounding."""
    return jnp.abs(predicted - 0.5) > 0.5 + epsilon(predicted) ** 0.5


def absolute(y: jax.Array, predicted: jax.Array) -> jax.Array:
    return jnp.abs(y - predicted)


def _poisson_deviance(y: jax.Array, mean: jax.Array) -> jax.Array:
    return 2 * (y * jnp.log(jnp.where(y > 0, y / mean, 1)) - y + mean)


def _deviance_from_logs(y: jax.Array, logs: jax.Array) -> jax.Array:
    excess = logs - jnp.log(jnp.where(y > 0, y, 1))
    return 2 * jnp.where(y > 0, y * (jnp.expm1(excess) - excess), jnp.exp(logs))


def _root(mean_loss: Any, _: Any) -> Any:
    return mean_loss**0.5


def _explained(mean_loss: Any, variance: Any) -> Any:
    return 1 - mean_loss / variance


def _deviations(values: jax.Array, weight: jax.Array) -> jax.Array:
    values = values - values[jnp.argmax(weight)]  # so that a constant gives exact zeros
    return values - average(values, weight)


def _correlation(y: jax.Array, predicted: jax.Array, weight: jax.Array) -> jax.Array:
    a, b = _deviations(y, weight), _deviations(predicted, weight)
    variance = average(b**2, weight)
    constant = variance <= (_TIE * epsilon(b) * average(predicted, weight)) ** 2
    return jnp.where(
        constant, jnp.nan, average(a * b, weight) / jnp.sqrt(average(a**2, weight) * variance)
    )


def _auc(y: jax.Array, predicted: jax.Array, weight: jax.Array) -> jax.Array:
    """The weighted share of (positive, negative) pairs in the right order. Ties count half."""
    order = jnp.argsort(predicted, axis=0, stable=False)
    w = weight[:, None, None]
    score, positive, negative = (
        jnp.take_along_axis(v, order, 0) for v in (predicted, w * y, w * (1 - y))
    )
    through = jnp.cumsum(negative, axis=0)
    edge = jnp.ones_like(score[:1], bool)
    steps = score[1:] - score[:-1] > _TIE * epsilon(score) * jnp.abs(score[1:])
    below = jax.lax.cummax(jnp.where(jnp.concatenate([edge, steps]), through - negative, 0))
    up_to = jax.lax.cummin(
        jnp.where(jnp.concatenate([steps, edge]), through, through[-1]), reverse=True
    )
    return jnp.sum(positive * (below + up_to), axis=0) / (2 * positive.sum(axis=0) * through[-1])


def _mean_auc(y: jax.Array, predicted: jax.Array, weight: jax.Array) -> jax.Array:
    return jnp.nanmean(_auc(y, predicted, weight), axis=-1, keepdims=True)  # over those present


def _log_loss(multiclass: bool, y: jax.Array, p: jax.Array) -> jax.Array:
    truth = jnp.sum(y * p, axis=-1, keepdims=True) if multiclass else jnp.where(y > 0, p, 1 - p)
    return -jnp.log(jnp.clip(truth, LEAST_PROBABILITY, 1))


def _log_loss_from_logs(y: jax.Array, logs: jax.Array) -> jax.Array:
    other = jnp.log(jnp.maximum(-jnp.expm1(logs), LEAST_PROBABILITY))
    return -jnp.where(y > 0, jnp.maximum(logs, math.log(LEAST_PROBABILITY)), other)


def _brier(y: jax.Array, p: jax.Array) -> jax.Array:
    return squared(y, p).sum(axis=-1, keepdims=True)


def _hits(multiclass: bool, wanted: bool, y: jax.Array, p: jax.Array) -> jax.Array:
    y, p = (v[..., None, :] if multiclass else v[..., None] for v in (y, p))
    hits = ((likeliest(y) == likeliest(p)) == wanted).astype(p.dtype)
    return jnp.where(jnp.isnan(p[..., 0]), jnp.nan, hits)


def _class_scorers(multiclass: bool) -> list[Scorer]:
    scorers = [
        Scorer(
            "log_loss",
            partial(_log_loss, multiclass),
            loss_from_logs=None if multiclass else _log_loss_from_logs,
        ),
        Scorer("brier", _brier if multiclass else squared),
        Scorer("error", partial(_hits, multiclass, False)),
        Scorer("accuracy", partial(_hits, multiclass, True), greater_is_better=True),
        Scorer("auc", statistic=_mean_auc if multiclass else _auc, greater_is_better=True),
    ]
    return [
        dataclasses.replace(s, needs_classes=True, needs_probabilities=s.loss is not None)
        for s in scorers
    ]


_MULTICLASS = {scorer.name: scorer for scorer in _class_scorers(multiclass=True)}
_BY_TARGET = {
    scorer.name: scorer
    for scorer in [
        Scorer("mse", squared),
        Scorer("rmse", squared, _root),
        Scorer("mae", absolute),
        Scorer("r2", squared, _explained, greater_is_better=True),
        Scorer("correlation", statistic=_correlation, greater_is_better=True),
        Scorer("deviance", _poisson_deviance, loss_from_logs=_deviance_from_logs),
        *_class_scorers(multiclass=False),
    ]
}


@dataclass(frozen=True)
class _OverGrid:
    """A user's function, applied at each grid value and target. Equal ones compile once."""

    function: Callable[..., Any]
    multiclass: bool

    def __call__(self, y: jax.Array, predicted: jax.Array, *weight: jax.Array) -> jax.Array:
        def one(y: jax.Array, predicted: jax.Array) -> jax.Array:
            value = jnp.asarray(self.function(y, predicted, *weight), predicted.dtype)
            if value.shape != (() if weight else y.shape):
                raise ValueError(
                    "metric(y, prediction) must give one loss for each row, and metric(y, "
                    f"prediction, weight) one number; got shape {value.shape} for {len(y)} rows."
                )
            return value

        y = jnp.broadcast_to(y, (len(predicted), 1, y.shape[-1]))[:, 0]
        try:
            if self.multiclass:
                return jax.vmap(one, (None, 1), -1)(y.argmax(axis=-1), predicted)[..., None]
            return jax.vmap(jax.vmap(one, (None, 1), -1), (1, 2), -1)(y, predicted)
        except (TypeError, NotImplementedError, AttributeError) as error:
            raise ValueError(
                f"metric could not be traced ({type(error).__name__}). Write it with jax.numpy."
            ) from error


def scorer(metric: Any, multiclass: bool) -> Scorer:
    """The scorer for a metric's name, a function or a `Metric`."""
    if isinstance(metric, Scorer):
        return metric
    if isinstance(metric, str):
        known = _MULTICLASS if multiclass else _BY_TARGET
        if metric not in known:
            task = " for more than two classes" if multiclass else ""
            raise ValueError(f"metric {metric!r} is not defined{task}. Use one of {list(known)}.")
        return known[metric]
    metric = Metric(metric) if callable(metric) else metric
    if not isinstance(metric, Metric):
        raise ValueError(f"metric must be a name, a function or a list of them; got {metric!r}.")
    name = metric.name or getattr(metric.function, "__name__", "metric")
    function = _OverGrid(metric.function, multiclass)
    arguments = inspect.signature(metric.function).parameters.values()
    if sum(argument.default is argument.empty for argument in arguments) == 3:
        return Scorer(name, statistic=function, greater_is_better=metric.greater_is_better)
    return Scorer(name, function, greater_is_better=metric.greater_is_better)
