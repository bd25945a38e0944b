"""The kernel: from a chunk of resamples and a grid to a table of scores."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxcv.core.data import Data, Grid
from jaxcv.core.method import Method
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.engine.readout import Outcome, Readout
from jaxcv.linalg.products import put, row
from jaxcv.metrics.scorer import Scorer

AXIS = "resamples"  # of a mesh of devices
_RESCORED_AT_ONCE = 8


def full_precision(data: Data | None = None) -> AbstractContextManager:
    """On GPU and TPU, float32 products drop bits unless they ask for them.

    Asking makes a CPU's products with vectors five times slower, so float64 `data` there does not.
    """
    needless = data is not None and data.dtype == jnp.float64 and jax.default_backend() == "cpu"
    return jax.default_matmul_precision("default" if needless else "highest")


@partial(jax.jit, static_argnames=("readout", "lanes", "block", "mesh"))
def kernel(
    method: Method,
    data: Data,
    shared: Any,
    resamples: Resamples,
    grid: Grid,
    count: jax.Array | None = None,
    *,
    readout: Readout,
    lanes: int,
    block: int,
    mesh: Mesh | None = None,
) -> tuple[Outcome, Any]:
    """Fit a chunk of resamples, `lanes` at a time on each device, and score them in `block`s of
    rows. Also gives the last fit, which may be the refit on all rows.

    Each of the grid's arrays has L values, or a row of L for each resample. Given a `count`, the
    resamples after so many are skipped.
    """
    own_grid = {name: values for name, values in grid.items() if values.ndim == 2}
    evaluate: Callable[..., Any] = partial(_evaluate, readout, lanes, block, count)
    if mesh is not None:
        evaluate = _on_each_device(evaluate, mesh)
    with full_precision(data):
        outcomes, fits = evaluate((method, data, shared, grid), (resamples, own_grid))
    return outcomes, jax.tree.map(lambda part: part[-1], fits)


def _evaluate(readout: Readout, lanes: int, block: int, count: Any, common: Any, own: Any) -> Any:
    (method, data, shared, grid), (resamples, own_grid) = common, own

    def summarize(resample: Resamples) -> Any:
        return method.summarize(data, shared, resample.weighted(data.weight))

    def one(lane: tuple[Resamples, Any, Grid]) -> tuple[Outcome, Any]:
        resample, summary, own_grid = lane
        weights = resample.weighted(data.weight).replace(summary=summary)
        fit, verified = method.fit(data, shared, weights, grid | own_grid)
        outcome = readout.read(method, data, shared, weights, fit, block)
        return outcome.judged(verified, resample.trains(data.weight)), fit

    chunk = resamples, jax.vmap(summarize)(resamples), own_grid
    groups = jax.tree.map(lambda v: v.reshape(-1, lanes, *v.shape[1:]), chunk)

    @jax.jit
    def group(own: Any) -> Any:
        if lanes == 1:
            return jax.tree.map(
                lambda v: jnp.asarray(v)[None], one(jax.tree.map(itemgetter(0), own))
            )
        outcomes, fits = jax.vmap(one)(own)
        return outcomes, jax.tree.map(lambda part: part[-1:], fits)

    first = jax.tree.map(itemgetter(0), groups)
    if lanes == len(resamples.index):
        return group(first)

    def add_group(number: jax.Array, so_far: Any) -> Any:
        outcome, fit = group(jax.tree.map(partial(row, number), groups))
        return jax.tree.map(partial(put, number), so_far[0], outcome), fit

    most, (outcome, fit) = len(resamples.index) // lanes, jax.eval_shape(group, first)
    empty = jax.tree.map(lambda v: jnp.zeros((most, *v.shape), v.dtype), outcome)
    needed = most if count is None else (count + lanes - 1) // lanes
    outcomes, last = lax.fori_loop(0, needed, add_group, (empty, jax.tree.map(jnp.zeros_like, fit)))
    return jax.tree.map(lambda v: v.reshape(-1, *v.shape[2:]), outcomes), last


def _on_each_device(function: Callable[..., Any], mesh: Mesh) -> Callable[..., Any]:
    """Deal out the second argument's resamples, and give every device all the results."""
    return jax.shard_map(
        lambda *arguments: jax.lax.all_gather(function(*arguments), AXIS, tiled=True),
        mesh=mesh,
        in_specs=(PartitionSpec(), PartitionSpec(AXIS)),
        out_specs=PartitionSpec(),
        check_vma=False,
    )


@jax.jit
def prepare(method: Method, data: Data, folds: Resamples | None) -> Any:
    with full_precision(data):
        return method.prepare(data, folds)


@partial(jax.jit, static_argnames=("B", "scorers", "block"))
def apparent(
    method: Method,
    data: Data,
    shared: Any,
    fit: Any,
    *,
    B: int,
    scorers: tuple[Scorer, ...],
    block: int,
) -> Outcome:
    """The predictor of the refit on all rows, and its scores on them."""
    with full_precision(data):
        weights = Weights(jnp.asarray(B), data.weight, None, data.weight, refit=True)
        return Readout(scorers, predictors=True).read(method, data, shared, weights, fit, block)


@jax.jit
def predict(
    predictor: Predictor, X: jax.Array, offset: jax.Array | None, training: Data
) -> jax.Array:
    with full_precision():
        return predictor.predict(X, offset, training)


@partial(jax.jit, static_argnums=0)
def rescore(
    scorer: Scorer, y: jax.Array, predicted: jax.Array, weights: jax.Array, logs: Any = None
) -> jax.Array:
    """The R×L×T scores of the same m×L×K predictions under R×m weights."""
    y = y[:, None]
    with full_precision():
        if scorer.loss is None:
            return jax.lax.map(partial(scorer, y, predicted), weights, batch_size=_RESCORED_AT_ONCE)
        losses = jnp.where(weights.any(axis=0)[:, None, None], scorer.losses(y, predicted, logs), 0)
        means = jnp.tensordot(weights / weights.sum(axis=1, keepdims=True), losses, 1)
        return jax.vmap(scorer.from_loss, (0, None, 0))(means, y, weights)
