"""Metrics that users write."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.metrics.scorer import Scorer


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


def custom_scorer(metric: Metric, multiclass: bool) -> Scorer:
    """The number of its function's arguments says whether it is a loss or a statistic."""
    name = metric.name or getattr(metric.function, "__name__", "metric")
    function, greater = _OverGrid(metric.function, multiclass), metric.greater_is_better
    arguments = inspect.signature(metric.function).parameters.values()
    if sum(one.default is one.empty and one.kind != one.VAR_KEYWORD for one in arguments) == 3:
        return Scorer(name, statistic=function, greater_is_better=greater, sees_rows=True)
    return Scorer(name, function, greater_is_better=greater)
