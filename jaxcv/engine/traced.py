"""Run the kernel over all resamples as one traceable function."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import sequential_vmap

from jaxcv.core.candidates import of_resamples
from jaxcv.core.data import Data, Grid
from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.predictor import Parts, Predictor
from jaxcv.core.resamples import Resamples
from jaxcv.core.runtime import standard_settings
from jaxcv.core.sparse import Sparse
from jaxcv.engine import kernel
from jaxcv.engine.fallback import in_turn
from jaxcv.engine.job import Job
from jaxcv.engine.parts import parts_of
from jaxcv.engine.plan import Plan, plan
from jaxcv.engine.readout import Readout
from jaxcv.linalg.loops import if_needed


class _Setup(NamedTuple):
    readout: Readout
    plans: tuple[Plan, ...]
    partition: bool
    one_by_one: bool  # whether data sets under `vmap` are solved in turn


def scores(job: Job) -> jax.Array:
    """The B×metrics×L×T table, with NaN where no method could verify the fit."""
    function = _with_implicit_gradients if job.model.implicit else _scores
    jobs, back = parts_of(job)
    tables = [function(*_inputs(one)) for one in jobs]
    return tables[0] if len(jobs) == 1 else jnp.concatenate(tables, 2)[:, :, back]


def predictors(job: Job) -> tuple[Predictor, jax.Array]:
    """The fits, with a leading axis of B on their arrays, and which of the B×L are verified."""
    function = _with_implicit_fits if job.model.implicit else _fits
    jobs, back = parts_of(job)
    fits, verified = zip(*(function(*_inputs(one)) for one in jobs), strict=True)
    if len(jobs) == 1:
        return fits[0], verified[0]
    order, sizes = np.tile(back, (len(job.splits), 1)), tuple(one.shape.L for one in jobs)
    return Parts([*fits], order, sizes), jnp.concatenate(verified, 1)[:, back]


def _inputs(job: Job) -> tuple[Any, ...]:
    shape, B = job.shape, len(job.splits)
    methods = list(job.model.methods(shape))
    plans = tuple(plan(job, method, B, job.room, serial=True) for method in methods)
    grid = {name: jnp.asarray(job.for_kernel(name, values)) for name, values in job.grid.items()}
    one_by_one = job.model.implicit and shape.platform == "cpu"
    setup = _Setup(job.readout, plans, shape.layout.partition, one_by_one)
    return setup, job.model, methods, job.data, job.splits.resamples(np.arange(B)), grid


@partial(jax.jit, static_argnums=0)
def _solve(setup: _Setup, *inputs: Any) -> Any:
    """On a CPU, solvers lose by running side by side, since all wait for the slowest."""
    if not setup.one_by_one:
        return _by_each_method(setup, *inputs)
    # A user's function may close over a mapped value, which has to become an argument.
    traced, form = jax.make_jaxpr(partial(_by_each_method, setup), return_shape=True)(*inputs)
    solve = sequential_vmap(partial(jax.core.eval_jaxpr, traced.jaxpr))
    found = solve(list(traced.consts), *jax.tree.leaves(inputs))
    return jax.tree.unflatten(jax.tree.structure(form), found)


def _by_each_method(
    setup: _Setup, model: Model, methods: list[Method], data: Data, resamples: Resamples, grid: Grid
) -> Any:
    """The scores, which are verified, and the solutions if the readout asks for predictors."""
    B = len(resamples.index)

    def attempt(position: int, so_far: Any) -> Any:
        """Run a method on each chunk that is not verified `so_far`."""
        method, plan = methods[position], setup.plans[position]
        shared = kernel.prepare(method, data, resamples if setup.partition else None)

        def evaluate(index: jax.Array) -> Any:
            chunk, before = jax.tree.map(lambda x: x[index], (resamples, so_far))

            def fit(_: Any) -> Any:
                outcome, _ = kernel.kernel(
                    method,
                    data,
                    shared,
                    chunk,
                    of_resamples(grid, index),
                    readout=setup.readout,
                    lanes=plan.lanes,
                    block=plan.block,
                )
                return (
                    outcome.scores,
                    outcome.verified,
                    outcome.predictor and jax.vmap(model.solution)(outcome.predictor),
                )

            return fit(None) if before is None else if_needed(~before[1].all(), fit, before)

        chunks = np.pad(np.arange(B), (0, -B % plan.chunk), mode="edge").reshape(-1, plan.chunk)
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:B], lax.map(evaluate, chunks))

    return in_turn(methods, attempt, lambda table: table[1].all(), None)


def _scores(setup: _Setup, *inputs: Any) -> jax.Array:
    table, verified, _ = _solve(setup, *inputs)
    return jnp.where(verified[:, None, :, None], table, jnp.nan)


@partial(jax.jit, static_argnums=0)
def _differentiable(
    setup: _Setup, model: Model, methods: list[Method], data: Data, resamples: Resamples, grid: Grid
) -> jax.Array:
    """`_scores` again: solve with derivatives off, then score by the model's own formula."""
    solving = setup._replace(readout=setup.readout._replace(predictors=True))
    table, verified, solutions = _solve(
        solving, *lax.stop_gradient((model, methods, data, resamples, grid))
    )
    defined = verified[:, None, :, None] & ~jnp.isnan(table)
    # A resample with no score borrows another's, or its NaN would reach every gradient.
    scored = defined.any(axis=(1, 2, 3))
    source = jnp.where(scored, jnp.arange(len(scored)), scored.argmax())

    @jax.checkpoint
    def evaluate(index: jax.Array) -> jax.Array:
        resample, solution = jax.tree.map(lambda x: x[index], (resamples, solutions))
        weights = resample.weighted(data.weight)
        usable = defined[index].any(axis=(0, 2))  # ... and so does a grid value
        place = jnp.where(usable, jnp.arange(len(usable)), usable.argmax())
        values = {name: own[place] for name, own in of_resamples(grid, index).items()}
        fit = model.differentiable(data, weights, values, solution)
        # The loop that finds some rows of a sparse X has no derivative, so that predicts all rows.
        before, after = weights.scored, weights.replace(rows=None).scored
        before, after = (after, before) if isinstance(data.X, Sparse) else (before, after)
        rows = before(data.X), jax.tree.map(before, data.offset), data
        predicted, logs = jax.tree.map(
            lambda v: jnp.where(defined[index].any(axis=0), v, lax.stop_gradient(v)),
            jax.tree.map(after, (fit.predict(*rows), fit.log_predict(*rows))),
        )
        y = weights.scored(data.y)[:, None]
        return jnp.stack([s(y, predicted, weights.test, logs) for s in setup.readout.scorers])

    with kernel.full_precision():
        return jnp.where(defined, lax.map(evaluate, source), jnp.nan)


def _fits(setup: _Setup, *inputs: Any) -> tuple[Predictor, jax.Array]:
    _, verified, solutions = _solve(setup, *inputs)
    return solutions, verified


@partial(jax.jit, static_argnums=0)
def _differentiable_fits(
    setup: _Setup, model: Model, methods: list[Method], data: Data, resamples: Resamples, grid: Grid
) -> tuple[Predictor, jax.Array]:
    solutions, verified = _fits(setup, *lax.stop_gradient((model, methods, data, resamples, grid)))

    def again(index: jax.Array) -> Predictor:
        resample, solution = jax.tree.map(lambda x: x[index], (resamples, solutions))
        return model.differentiable(
            data, resample.weighted(data.weight), of_resamples(grid, index), solution
        )

    with kernel.full_precision():
        return lax.map(jax.checkpoint(again), jnp.arange(len(verified))), verified


def _with_derivative(function: Callable[..., Any], twin: Callable[..., Any]) -> Any:
    """A `function` that has the derivative of its `twin`."""

    @standard_settings()  # JAX may call this long after the function has returned
    def derivative(setup: _Setup, inputs: Any, tangents: Any) -> Any:
        return jax.jvp(partial(twin, setup), inputs, tangents)

    own = jax.custom_jvp(function, nondiff_argnums=(0,))
    own.defjvp(derivative)
    return own


_with_implicit_gradients = _with_derivative(_scores, _differentiable)
_with_implicit_fits = _with_derivative(_fits, _differentiable_fits)
