"""The metrics that have names. `scorer.py` gives the shapes of their arguments."""

import dataclasses
import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.linalg.precision import epsilon
from jaxcv.metrics.custom import Metric, custom_scorer
from jaxcv.metrics.deviance import deviance
from jaxcv.metrics.scorer import Scorer, average, centred
from jaxcv.metrics.survival import SURVIVAL

LEAST_PROBABILITY = 1e-15  # log loss clips here, so one impossible outcome costs 34.5, not infinity
_TIE = 16  # predictions within this many roundings of each other are tied


def squared(y: jax.Array, predicted: jax.Array) -> jax.Array:
    return (y - predicted) ** 2


def likeliest(probability: Any) -> Any:
    """The number of the most probable class, along the last axis. A tie goes to the first."""
    slack = _TIE * epsilon(probability)
    if probability.shape[-1] == 1:
        return (probability[..., 0] > 0.5 + slack).astype(int)
    return (probability >= probability.max(axis=-1, keepdims=True) - slack).argmax(axis=-1)


def absolute(y: jax.Array, predicted: jax.Array) -> jax.Array:
    return jnp.abs(y - predicted)


def _root(mean_loss: Any, _: Any) -> Any:
    return mean_loss**0.5


def _explained(mean_loss: Any, variance: Any) -> Any:
    return 1 - mean_loss / variance


def _correlation(y: jax.Array, predicted: jax.Array, weight: jax.Array) -> jax.Array:
    a, b = centred(y, weight), centred(predicted, weight)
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
            takes_logarithm=True,
        ),
        Scorer("brier", _brier if multiclass else squared),
        Scorer("error", partial(_hits, multiclass, False)),
        Scorer("accuracy", partial(_hits, multiclass, True), greater_is_better=True),
        Scorer(
            "auc",
            statistic=_mean_auc if multiclass else _auc,
            greater_is_better=True,
            needs_several_rows=True,
        ),
    ]
    return [
        dataclasses.replace(s, needs_classes=True, needs_probabilities=s.loss is not None)
        for s in scorers
    ]


_REGRESSION = [
    Scorer("mse", squared),
    Scorer("rmse", squared, _root),
    Scorer("mae", absolute),
    Scorer("r2", squared, _explained, greater_is_better=True),
    Scorer("correlation", statistic=_correlation, greater_is_better=True, needs_several_rows=True),
]
_MULTICLASS = {scorer.name: scorer for scorer in _class_scorers(multiclass=True)}
_BY_TARGET = {
    scorer.name: scorer
    for scorer in [
        *(dataclasses.replace(scorer, ignores_shift=True) for scorer in _REGRESSION),
        deviance(power=1),
        *SURVIVAL,
        *_class_scorers(multiclass=False),
    ]
}


def as_scorer(metric: Any, multiclass: bool) -> Scorer:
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
    return custom_scorer(metric, multiclass)
