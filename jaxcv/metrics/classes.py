"""Metrics of class probabilities. `scorer.py` gives the shapes of their arguments."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxcv.linalg.precision import accuracy, epsilon
from jaxcv.metrics.scorer import TIE, Scorer, average, centred, squared, total

LEAST_PROBABILITY = 1e-15  # log loss clips here, so one impossible outcome costs 34.5, not infinity
_NEWTON_STEPS, _LONGEST_STEP = 30, 2  # for a calibration line, on standardized logits


def likeliest(probability: Any) -> Any:
    """The number of the most probable class, along the last axis. A tie goes to the first."""
    slack = TIE * epsilon(probability)
    if probability.shape[-1] == 1:
        return (probability[..., 0] > 0.5 + slack).astype(int)
    return (probability >= probability.max(axis=-1, keepdims=True) - slack).argmax(axis=-1)


def _ranked(y: Array, predicted: Array, weight: Array) -> tuple[Array, Array, Callable[..., Any]]:
    """The weights of positives and negatives, by rising prediction. A function then gives the sum
    of such weights below each row's ties, and through them."""
    order = jnp.argsort(predicted, axis=0, stable=False)
    w = weight[:, None, None]
    score, positive, negative = (
        jnp.take_along_axis(v, order, 0) for v in (predicted, w * y, w * (1 - y))
    )
    edge = jnp.ones_like(score[:1], bool)
    steps = score[1:] - score[:-1] > TIE * epsilon(score) * jnp.abs(score[1:])

    def sums(own: Array) -> tuple[Array, Array]:
        through = jnp.cumsum(own, axis=0)
        below = jnp.where(jnp.concatenate([edge, steps]), through - own, 0)
        up_to = jnp.where(jnp.concatenate([steps, edge]), through, through[-1])
        return jax.lax.cummax(below), jax.lax.cummin(up_to, reverse=True)

    return positive, negative, sums


def _auc(y: Array, predicted: Array, weight: Array) -> Array:
    """The weighted share of (positive, negative) pairs in the right order. Ties count half."""
    positive, negative, sums = _ranked(y, predicted, weight)
    below, up_to = sums(negative)
    return jnp.sum(positive * (below + up_to), axis=0) / (2 * positive.sum(axis=0) * up_to[-1])


def _average_precision(y: Array, predicted: Array, weight: Array) -> Array:
    """The mean, over the positives, of the precision with each as the threshold."""
    positive, negative, sums = _ranked(y, predicted, weight)
    hits, flagged = (
        up_to[-1] - below for below, up_to in map(sums, (positive, positive + negative))
    )
    return jnp.sum(positive * hits / jnp.where(flagged > 0, flagged, 1), 0) / positive.sum(axis=0)


def _over_classes(statistic: Callable[..., Array], y: Array, p: Array, weight: Array) -> Array:
    return jnp.nanmean(statistic(y, p, weight), axis=-1, keepdims=True)  # over those present


def _chosen(multiclass: bool, p: Array) -> Array:
    """The likeliest class, coded as the outcomes are."""
    if multiclass:
        return jax.nn.one_hot(likeliest(p), p.shape[-1], dtype=p.dtype)
    return likeliest(p[..., None]).astype(p.dtype)


def _recall(multiclass: bool, y: Array, p: Array, weight: Array) -> Array:
    return total(y * _chosen(multiclass, p), weight) / total(y, weight)


def _specificity(y: Array, p: Array, weight: Array) -> Array:
    return total((1 - y) * (1 - _chosen(False, p)), weight) / total(1 - y, weight)


def _balanced_accuracy(y: Array, p: Array, weight: Array) -> Array:
    both = jnp.stack([_recall(False, y, p, weight), _specificity(y, p, weight)])
    return jnp.nanmean(both, axis=0)


def _f1(multiclass: bool, y: Array, p: Array, weight: Array) -> Array:
    chosen = _chosen(multiclass, p)
    return 2 * total(y * chosen, weight) / total(y + chosen, weight)


def _calibration_slope(y: Array, p: Array, weight: Array) -> Array:
    """That of a logistic regression of the outcome on the predicted logit, if it has an optimum."""
    least = max(LEAST_PROBABILITY, epsilon(p))
    logit = jax.scipy.special.logit(jnp.clip(p, least, 1 - least))
    spread = jnp.sqrt(average((x := centred(logit, weight)) ** 2, weight))
    x = jnp.where(weight[:, None, None] > 0, x / spread, 0)

    def step(_: int, last: tuple[Array, ...]) -> tuple[Array, ...]:
        level, slope = last[:2]
        fitted = jax.nn.sigmoid(level + slope * x)
        a, b, c = (total(fitted * (1 - fitted) * x**power, weight) for power in range(3))
        first, second = (total((y - fitted) * x**power, weight) for power in range(2))
        up, turn = (v / (a * c - b * b) for v in (c * first - b * second, a * second - b * first))
        length = jnp.abs(up) + jnp.abs(turn)
        share = 1 / jnp.maximum(length / (_LONGEST_STEP + jnp.abs(slope)), 1)
        return level + share * up, slope + share * turn, length

    found = jax.lax.fori_loop(0, _NEWTON_STEPS, step, (jnp.zeros_like(spread),) * 3)
    slope, length = found[1:]
    varies = spread > epsilon(p) ** 0.5
    return jnp.where(varies & (length <= accuracy(p)), slope / spread, jnp.nan)


def _log_loss(multiclass: bool, y: Array, p: Array) -> Array:
    truth = jnp.sum(y * p, axis=-1, keepdims=True) if multiclass else jnp.where(y > 0, p, 1 - p)
    return -jnp.log(jnp.clip(truth, LEAST_PROBABILITY, 1))


def _log_loss_from_logs(y: Array, logs: Array) -> Array:
    other = jnp.log(jnp.maximum(-jnp.expm1(logs), LEAST_PROBABILITY))
    return -jnp.where(y > 0, jnp.maximum(logs, math.log(LEAST_PROBABILITY)), other)


def _brier(y: Array, p: Array) -> Array:
    return squared(y, p).sum(axis=-1, keepdims=True)


def _hits(multiclass: bool, wanted: bool, y: Array, p: Array) -> Array:
    y, p = (v[..., None, :] if multiclass else v[..., None] for v in (y, p))
    hits = ((likeliest(y) == likeliest(p)) == wanted).astype(p.dtype)
    return jnp.where(jnp.isnan(p[..., 0]), jnp.nan, hits)


def class_scorers(multiclass: bool) -> list[Scorer]:
    """With more than two classes, a statistic is the mean of each one's against the rest."""

    def statistic(name: str, function: Callable[..., Array], **options: Any) -> Scorer:
        own = partial(_over_classes, function) if multiclass else function
        options = {"greater_is_better": True, "needs_several_rows": True} | options
        return Scorer(name, statistic=own, **options)

    recall = partial(_recall, multiclass)
    scorers = [
        Scorer(
            "log_loss",
            partial(_log_loss, multiclass),
            loss_from_logs=None if multiclass else _log_loss_from_logs,
            takes_logarithm=True,
        ),
        Scorer("brier", _brier if multiclass else squared),
        Scorer("error", partial(_hits, multiclass, False), reads_labels=True),
        Scorer(
            "accuracy", partial(_hits, multiclass, True), greater_is_better=True, reads_labels=True
        ),
        statistic("auc", _auc, needs_ranks=True),
        statistic("pr_auc", _average_precision, needs_ranks=True),
        statistic("f1", partial(_f1, multiclass), reads_labels=True),
        statistic(
            "balanced_accuracy", recall if multiclass else _balanced_accuracy, reads_labels=True
        ),
    ]
    if not multiclass:
        scorers += [
            statistic("sensitivity", recall, reads_labels=True),
            statistic("specificity", _specificity, reads_labels=True),
            statistic(
                "calibration_slope",
                _calibration_slope,
                greater_is_better=False,
                ideal=1,
                takes_logarithm=True,
            ),
        ]
    return [
        dataclasses.replace(s, needs_classes=True, needs_probabilities=not s.needs_ranks)
        for s in scorers
    ]
