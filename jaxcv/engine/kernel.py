"""The kernel: from a chunk of resamples and a grid to a table of scores."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxcv.metrics import Scorer, squared
from jaxcv.models.protocol import Data, Grid, Method, Predictor
from jaxcv.splits.resamples import Resamples, Weights

# On GPU and TPU, float32 products drop bits unless they ask for them.
full_precision = partial(jax.default_matmul_precision, "highest")
_RESCORED_AT_ONCE = 8


class Readout(NamedTuple):
    """What to read from each fit."""

    scorers: tuple[Scorer, ...]
    rows: Callable[[jax.Array, jax.Array], jax.Array] | None = None  # of outcomes and predictions
    predictors: bool = False


class Outcome(NamedTuple):
    """One entry for each resample, along the leading axis."""

    scores: Any  # (metrics, L, T)
    verified: Any  # (L,)
    rows: Any  # (m, L, ·), if the readout asks
    predictor: Any  # likewise
    trained: Any = True  # whether it had any rows to train on


@partial(jax.jit, static_argnames=("readout", "lanes"))
def kernel(
    method: Method,
    data: Data,
    shared: Any,
    resamples: Resamples,
    grid: Grid,
    *,
    readout: Readout,
    lanes: int,
) -> tuple[Outcome, Any]:
    """Fit and score a chunk of resamples, `lanes` at a time. Also gives the fits themselves.

    Each of the grid's arrays has L values, or a row of L for each resample.
    """
    own_grid = {name: values for name, values in grid.items() if values.ndim == 2}

    def summarize(resample: Resamples) -> Any:
        return method.summarize(data, shared, resample.weighted(data.weight))

    def evaluate(resample: Resamples, summary: Any, own_grid: Grid) -> tuple[Outcome, Any]:
        weights = resample.weighted(data.weight).replace(summary=summary)
        fit, verified = method.fit(data, shared, weights, grid | own_grid)
        outcome = _read(method, data, shared, weights, fit, readout)
        # With nothing to train on, a score is undefined, and no other method would do better.
        trained = resample.trains(data.weight)
        return outcome._replace(
            scores=jnp.where(trained, outcome.scores, jnp.nan),
            verified=(verified & outcome.verified) | ~trained,
            trained=trained,
        ), fit

    with full_precision():
        chunk = resamples, jax.vmap(summarize)(resamples), own_grid
        if lanes == len(resamples.index) > 1:
            return jax.vmap(evaluate)(*chunk)
        return jax.lax.map(
            lambda one: evaluate(*one), chunk, batch_size=lanes if lanes > 1 else None
        )


@jax.jit
def prepare(method: Method, data: Data, folds: Resamples | None) -> Any:
    with full_precision():
        return method.prepare(data, folds)


@partial(jax.jit, static_argnames="scorers")
def apparent(
    method: Method,
    data: Data,
    shared: Any,
    fits: Any,
    lane: int,
    B: int,
    *,
    scorers: tuple[Scorer, ...],
) -> Outcome:
    """The predictor of the refit on all rows, found at `lane` of `fits`, and its scores on them."""
    with full_precision():
        fit = jax.tree.map(lambda x: x[lane], fits)
        weights = Weights(jnp.asarray(B), data.weight, None, data.weight)
        return _read(method, data, shared, weights, fit, Readout(scorers, predictors=True))


@jax.jit
def predict(
    predictor: Predictor, X: jax.Array, offset: jax.Array | None, training: Data
) -> jax.Array:
    with full_precision():
        return predictor.predict(X, offset, training)


@partial(jax.jit, static_argnums=0)
def rescore(scorer: Scorer, y: jax.Array, predicted: jax.Array, weights: jax.Array) -> jax.Array:
    """The R×L×T scores of the same m×L×K predictions under R×m weights."""
    y = y[:, None]
    with full_precision():
        if scorer.loss is None:
            return jax.lax.map(partial(scorer, y, predicted), weights, batch_size=_RESCORED_AT_ONCE)
        losses = jnp.where(weights.any(axis=0)[:, None, None], scorer.loss(y, predicted), 0)
        means = jnp.tensordot(weights / weights.sum(axis=1, keepdims=True), losses, 1)
        return jax.vmap(scorer.from_loss, (0, None, 0))(means, y, weights)


def _read(
    method: Method, data: Data, shared: Any, weights: Weights, fit: Any, readout: Readout
) -> Outcome:
    y = weights.scored(data.y)[:, None]
    predictor = method.export(data, shared, fit) if readout.predictors else None
    only_squares = readout.rows is None and all(s.loss is squared for s in readout.scorers)
    if only_squares and (shortcut := method.squared_error(data, shared, weights, fit)):
        error, verified = shortcut
        scores = [scorer.from_loss(error, y, weights.test) for scorer in readout.scorers]
        return Outcome(jnp.stack(scores), verified, None, predictor)
    predicted = method.held_out(data, shared, weights, fit)
    scores = [scorer(y, predicted, weights.test) for scorer in readout.scorers]
    return Outcome(jnp.stack(scores), True, readout.rows and readout.rows(y, predicted), predictor)
