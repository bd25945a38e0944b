"""The metrics that have names. `scorer.py` gives the shapes of their arguments."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.linalg.precision import epsilon
from jaxcv.metrics.classes import class_scorers
from jaxcv.metrics.custom import Metric, custom_scorer
from jaxcv.metrics.deviance import deviance
from jaxcv.metrics.foreign import foreign_scorer, is_foreign
from jaxcv.metrics.scorer import TIE, Scorer, average, centred, squared
from jaxcv.metrics.survival import SURVIVAL


def absolute(y: jax.Array, predicted: jax.Array) -> jax.Array:
    return jnp.abs(y - predicted)


def _root(mean_loss: Any, _: Any) -> Any:
    return mean_loss**0.5


def _explained(mean_loss: Any, variance: Any) -> Any:
    return 1 - mean_loss / variance


def _correlation(y: jax.Array, predicted: jax.Array, weight: jax.Array) -> jax.Array:
    a, b = centred(y, weight), centred(predicted, weight)
    variance = average(b**2, weight)
    constant = variance <= (TIE * epsilon(b) * average(predicted, weight)) ** 2
    return jnp.where(
        constant, jnp.nan, average(a * b, weight) / jnp.sqrt(average(a**2, weight) * variance)
    )


_REGRESSION = [
    Scorer("mse", squared),
    Scorer("rmse", squared, _root),
    Scorer("mae", absolute),
    Scorer("r2", squared, _explained, greater_is_better=True),
    Scorer("correlation", statistic=_correlation, greater_is_better=True, needs_several_rows=True),
]
_MULTICLASS = {scorer.name: scorer for scorer in class_scorers(multiclass=True)}
_BY_TARGET = {
    scorer.name: scorer
    for scorer in [
        *(dataclasses.replace(scorer, ignores_shift=True) for scorer in _REGRESSION),
        deviance(power=1),
        *SURVIVAL,
        *class_scorers(multiclass=False),
    ]
}


def as_scorer(metric: Any, multiclass: bool, classes: Any = None) -> Scorer:
    """The scorer for a metric's name, a function or a `Metric`. A classifier has `classes`."""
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
    if not is_foreign(metric.function):
        return custom_scorer(metric, multiclass)
    own = foreign_scorer(metric.function, classes, _MULTICLASS if multiclass else _BY_TARGET)
    greater = own.greater_is_better or metric.greater_is_better
    return dataclasses.replace(own, name=metric.name or own.name, greater_is_better=greater)
