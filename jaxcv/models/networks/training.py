"""Train a network for every candidate. Those that differ only in `steps` share one run."""

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core import Data, Grid, Method, Paths, Predictor, Shape, Weights, static
from jaxcv.core.constants import Constants
from jaxcv.models.networks.parameters import Parameters, arrays_of, with_arrays

_ACTIVATIONS = 64  # a guess at the numbers that a row needs in a training step
_MOST_DRAWS = 2**20  # rows that are drawn before training, which is quicker than in each step
_USUAL_STEPS = 300  # that take as long as a direct method of the same size


def keywords(function: Any, after: int) -> list[str]:
    """The names of a function's arguments after its first few, which a grid may set."""
    try:
        arguments = [*inspect.signature(function).parameters.values()]
    except TypeError, ValueError:  # it is None, or is built in
        return []
    return [
        v.name for v in arguments[after:] if v.kind in (v.POSITIONAL_OR_KEYWORD, v.KEYWORD_ONLY)
    ]


def _called(function: Callable[..., Any], values: dict[str, Any], *first: Any) -> Any:
    return function(*first, **{k: values[k] for k in keywords(function, len(first)) if k in values})


class Training(Method):
    model: Any  # a `Network`
    paths: Paths | None  # if `steps` is tuned
    constants: Constants = static()
    longest: int = static()  # steps; 0 if they are traced

    def footprint(self, shape: Shape) -> int:
        return shape.n * shape.p + shape.L * (self.model.batch_size or shape.n) * _ACTIVATIONS

    def effort(self) -> int:
        return -(-(self.longest or self.model.steps) // _USUAL_STEPS)

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Predictor, Any]:
        w, paths = weights.train / weights.train.sum(), self.paths
        rows = *data.for_training(w), w, self.longest

        def to_the_end(values: Grid) -> Any:
            run = Run(self.model, values | dict(self.constants), *rows)
            return run.result(run.advanced(run.start(), 0, self.model.steps))

        def with_stops(values: Grid) -> Any:
            run = Run(
                self.model, {k: v[0] for k, v in values.items()} | dict(self.constants), *rows
            )
            order = jnp.argsort(values["steps"])
            stops = values["steps"][order].astype(jnp.int32)

            def stretch(state: Any, ends: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
                return (state := run.advanced(state, *ends)), run.result(state)

            found = lax.scan(stretch, run.start(), (jnp.pad(stops[:-1], (1, 0)), stops))[1]
            return jax.tree.map(lambda v: v[jnp.argsort(order)], found)

        if paths is None:
            arrays, finite = jax.vmap(to_the_end)(grid)
        else:
            found = jax.vmap(with_stops)({name: v[paths.table] for name, v in grid.items()})
            arrays, finite = jax.tree.map(lambda v: v.reshape(-1, *v.shape[2:])[paths.back], found)
        return Networks(self.model, arrays, grid, self.constants), finite


class Run:
    """The training of one candidate. Its state is the `Parameters` and the optimizer's."""

    def __init__(
        self, model: Any, values: dict[str, Any], X: Any, y: Any, w: Any, steps: int = 0
    ) -> None:
        """`steps` is the most that it will take, if that is known."""
        import optax  # slow to import, so only on use

        self._model, self._values, self._rows = model, values, (X, y, w)
        init_key, self._key = jax.random.split(jax.random.key(model.seed))
        self._first = _called(model.init, values, init_key, X)
        self._state: list[Any] = []  # the entries of the parameters that `train` updates
        if model.train is not None:
            self._state = [*jax.eval_shape(lambda: self._forward(self._first, X, self._key))[1]]
        self._optimizer = optax.with_extra_args_support(model.optimizer_for(values))
        # Batch statistics know nothing of weights, so a model with state always draws its rows.
        self._size, self._cumulative = model.batch_size or len(w) * bool(self._state), jnp.cumsum(w)
        at_once = 0 < steps * self._size <= _MOST_DRAWS
        self._table = jax.vmap(self._drawn)(jnp.arange(steps)) if at_once else None

    def start(self) -> tuple[Parameters, Any]:
        from jaxcv.models.networks import optimizers

        params = Parameters.of(self._first, self._state)
        optimizers.require_supported(state := self._optimizer.init(params.trained))
        return params, state

    def advanced(self, state: Any, start: Any, stop: Any) -> Any:
        return lax.fori_loop(start, stop, self._step, state)

    def result(self, state: tuple[Parameters, Any]) -> tuple[list[Any], jax.Array]:
        """The arrays to predict by, and whether they and the objective are finite."""
        from jaxcv.models.networks import optimizers

        (params, own), (X, y, w) = state, self._rows
        whole = params.replace(trained=optimizers.for_evaluation(own, params.trained)).whole()
        value = self._objective(whole, _called(self._model.predict, self._values, whole, X), y, w)
        floats = [v for v in arrays_of(whole) if jnp.issubdtype(v.dtype, jnp.floating)]
        return arrays_of(whole), jnp.array([jnp.isfinite(v).all() for v in (value, *floats)]).all()

    def _step(self, number: jax.Array, last: tuple[Parameters, Any]) -> tuple[Parameters, Any]:
        import optax

        from jaxcv.models.networks import optimizers

        (params, state), key = last, jax.random.fold_in(self._key, number)
        X, y, w = self._batch(number)

        def objective(trained: Any) -> tuple[jax.Array, Any]:
            whole = params.replace(trained=trained).whole()
            outputs, updates = self._forward(whole, X, jax.random.fold_in(key, 1))
            arrays = (
                Parameters.of({**whole, **updates}, self._state).arrays
                if updates
                else params.arrays
            )
            return self._objective(whole, outputs, y, w), arrays

        (value, arrays), gradient = jax.value_and_grad(objective, has_aux=True)(params.trained)
        extras = optimizers.extra_arguments(state, value, gradient, lambda at: objective(at)[0])
        change, state = self._optimizer.update(gradient, state, params.trained, **extras)
        new = params.replace(trained=optax.apply_updates(params.trained, change), arrays=arrays)
        return jax.tree.map(lambda v, old: jnp.asarray(v, jnp.result_type(old)), (new, state), last)

    def _batch(self, number: jax.Array) -> tuple[Any, Any, Any]:
        X, y, w = self._rows
        if not (size := self._size):
            return X, y, w
        rows = self._drawn(number) if self._table is None else self._table[number]
        return X[rows], y[rows], jnp.full(size, 1 / size, w.dtype)

    def _drawn(self, number: jax.Array) -> jax.Array:
        """The rows of one step's minibatch."""
        cumulative, key = self._cumulative, jax.random.fold_in(self._key, number)
        draws = jax.random.uniform(key, (self._size,), cumulative.dtype) * cumulative[-1]
        return jnp.minimum(jnp.searchsorted(cumulative, draws, side="right"), len(cumulative) - 1)

    def _forward(self, params: Any, X: jax.Array, key: jax.Array) -> tuple[jax.Array, Any]:
        if self._model.train is None:
            return _called(self._model.predict, self._values, params, X), {}
        found = _called(self._model.train, self._values, params, X, key)
        outputs, updates = found if isinstance(found, tuple) else (found, {})
        if updates and not (
            hasattr(updates, "keys") and isinstance(params, dict) and {*updates} <= {*params}
        ):
            raise ValueError(
                "With its outputs, train may return a dict of new values for some entries of the "
                "parameters, which must then be a dict too."
            )
        return outputs, dict(updates)

    def _objective(self, params: Any, outputs: jax.Array, y: jax.Array, w: jax.Array) -> jax.Array:
        losses = jnp.asarray(self._model.losses(outputs, y))
        if losses.shape[:1] != w.shape:
            raise ValueError(f"loss must give a value for each row; got shape {losses.shape}.")
        return jnp.sum(w @ losses) + self._values["lam"] * self._model.penalty(params)


class Networks(Predictor):
    """It holds only arrays. `init` is traced again, for the tree that they belong in."""

    model: Any
    arrays: Any  # each with a leading axis of L
    grid: Any
    constants: Constants = static()

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        def one(arrays: list[Any], values: Grid) -> jax.Array:
            own = values | dict(self.constants)
            params = with_arrays(
                _called(self.model.init, own, jax.random.key(0), training.X), arrays
            )
            outputs = _called(self.model.predict, own, params, X)
            return self.model.predictions(outputs, (len(X), training.y.shape[1]))

        return jax.vmap(one, out_axes=1)(self.arrays, self.grid).astype(X.dtype)
