"""Any differentiable model, trained by an optax optimizer."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.parameter import LAM, Parameter
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Weights
from jaxcv.core.struct import Struct, static
from jaxcv.metrics.scorer import Scorer

_GRID = np.geomspace(1, 1e-5, 16)
_ACTIVATIONS = 64  # a guess at the numbers that a row needs in a training step
_USUAL_STEPS = 300  # that take as long as a direct method of the same size
_LEARNING_RATE = Parameter(
    "learning_rate", low=0, excludes_low=True, rule="A learning rate is positive."
)


def half_squared_error(prediction: jax.Array, y: jax.Array) -> jax.Array:
    return (prediction - y) ** 2 / 2


def half_squared_norm(params: Any) -> Any:
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params) if _is_trained(leaf)) / 2


class OptaxModel(Model):
    """Minimizes Σ w·loss / Σ w + lam·penalty(params), by `steps` steps from `init(key, X)`.

    `predict(params, X)` gives one prediction for each row, or for each row and target.
    `loss(prediction, y)` has optax's order of arguments, and gives a loss for each. `optimizer` is
    an optax optimizer or, to tune `learning_rate`, a function from that to one, such as
    `optax.adam`. Minibatches draw training rows in proportion to their weights.
    """

    tuning: ClassVar[tuple[Parameter, ...]] = LAM, _LEARNING_RATE

    init: Callable[[jax.Array, jax.Array], Any] = static()
    predict: Callable[[Any, jax.Array], jax.Array] = static()
    optimizer: Any = static()
    _: dataclasses.KW_ONLY
    loss: Callable[[jax.Array, jax.Array], jax.Array] = static(default=half_squared_error)
    penalty: Callable[[Any], jax.Array] = static(default=half_squared_norm)
    steps: int = static(default=1000)
    batch_size: int | None = static(default=None)
    seed: Any = 0

    def __post_init__(self) -> None:
        for name in ("init", "predict", "loss", "penalty"):
            if not callable(getattr(self, name)):
                raise ValueError(f"{name} must be a function; got {getattr(self, name)!r}.")
        if not (callable(self.optimizer) or hasattr(self.optimizer, "update")):
            raise ValueError(f"optimizer must be an optax optimizer; got {self.optimizer!r}.")
        checks.require_integer("steps", self.steps, 1)
        checks.require_integer("seed", self.seed, 0)
        if self.batch_size is not None:
            checks.require_integer("batch_size", self.batch_size, 1)

    @property
    def metric(self) -> Any:
        """Only its own loss knows what `predict` gives: logits, say."""
        return (
            "mse"
            if self.loss is half_squared_error
            else Scorer("loss", _OwnLoss(self.loss), models_own=True)
        )

    def methods(self, shape: Shape) -> list[Method]:
        if callable(self.optimizer) != ("learning_rate" in shape.grid):
            raise ValueError(
                "With learning_rate in the grid, pass a function such as optax.adam as optimizer. "
                "Without it, pass an optimizer such as optax.adam(0.01)."
            )
        return [_Training(self, name="optax")]

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        return _GRID


@dataclasses.dataclass(frozen=True)
class _OwnLoss:
    """A training loss as a metric. One that takes a row's targets together scores all alike."""

    loss: Callable[[jax.Array, jax.Array], jax.Array]

    def __call__(self, y: jax.Array, predicted: jax.Array) -> jax.Array:
        m, _, T = predicted.shape
        shape, y = (m,) if T == 1 else (m, T), jnp.broadcast_to(y[:, 0], (m, T))

        def one(own: jax.Array) -> jax.Array:
            losses = jnp.asarray(self.loss(own.reshape(shape), y.reshape(shape))).reshape(m, -1)
            return (
                losses if losses.shape[1] == T else losses.sum(axis=1, keepdims=True).repeat(T, 1)
            )

        return jax.vmap(one, 1, 1)(predicted).astype(predicted.dtype)


class _Parameters(Struct):
    """A user's pytree, which may hold more than float arrays, as an Equinox module does."""

    trained: Any  # the tree, with None for every other leaf
    arrays: Any  # the other leaves that are arrays
    constants: tuple[Any, ...] = static()  # ... and those that are not
    structure: Any = static()

    @staticmethod
    def of(tree: Any) -> "_Parameters":
        tree = _with_float_arrays(tree)
        leaves, structure = jax.tree.flatten(tree)
        if not any(map(_is_trained, leaves)):
            raise ValueError("init must return a pytree with some float arrays to train.")
        return _Parameters(
            jax.tree.map(lambda leaf: jnp.asarray(leaf) if _is_trained(leaf) else None, tree),
            [leaf if _is_array(leaf) and not _is_trained(leaf) else None for leaf in leaves],
            tuple(None if _is_array(leaf) else leaf for leaf in leaves),
            structure,
        )

    def whole(self) -> Any:
        trained = iter(jax.tree.leaves(self.trained))
        others = (
            constant if array is None else array
            for array, constant in zip(self.arrays, self.constants, strict=True)
        )
        return self.structure.unflatten(
            [next(trained) if leaf is None else leaf for leaf in others]
        )


class _Training(Method):
    model: OptaxModel

    def footprint(self, shape: Shape) -> int:
        return shape.n * shape.p + shape.L * (self.model.batch_size or shape.n) * _ACTIVATIONS

    def effort(self) -> int:
        return -(-self.model.steps // _USUAL_STEPS)

    def fit(
        self, data: Data, shared: Any, weights: Weights, grid: Grid
    ) -> tuple[Predictor, jax.Array]:
        import optax  # slow to import, so only on use

        from jaxcv.models import optimizers

        model, w = self.model, weights.train / weights.train.sum()
        X, y = data.for_training(w)
        init_key, batch_key = jax.random.split(jax.random.key(model.seed))
        start, cumulative = _Parameters.of(model.init(init_key, X)), jnp.cumsum(w)

        def batch(step: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
            if model.batch_size is None:
                return X, y, w
            draws = jax.random.uniform(
                jax.random.fold_in(batch_key, step), (model.batch_size,), w.dtype
            )
            rows = jnp.minimum(
                jnp.searchsorted(cumulative, draws * cumulative[-1], side="right"), len(w) - 1
            )
            return X[rows], y[rows], jnp.full(model.batch_size, 1 / model.batch_size, w.dtype)

        def train(values: Grid) -> tuple[Any, jax.Array]:
            optimizer = (
                model.optimizer(values["learning_rate"])
                if "learning_rate" in values
                else model.optimizer
            )
            optimizer = optax.with_extra_args_support(optimizer)

            def objective(trained: Any, X: jax.Array, y: jax.Array, w: jax.Array) -> jax.Array:
                params = start.replace(trained=trained).whole()
                losses = jnp.asarray(model.loss(_predictions(model, params, X, y.shape), y))
                if losses.shape[:1] != w.shape:
                    raise ValueError(
                        f"loss must give a value for each row; got shape {losses.shape}."
                    )
                return jnp.sum(w @ losses) + values["lam"] * model.penalty(params)

            def step(carry: Any, index: jax.Array) -> tuple[Any, None]:
                (trained, state), rows = carry, batch(index)
                value, gradient = jax.value_and_grad(objective)(trained, *rows)

                def on_batch(at: Any) -> jax.Array:
                    return objective(at, *rows)

                extras = optimizers.extra_arguments(state, value, gradient, on_batch)
                updates, state = optimizer.update(gradient, state, trained, **extras)
                return jax.tree.map(
                    lambda new, old: jnp.asarray(new, jnp.result_type(old)),
                    (optax.apply_updates(trained, updates), state),
                    carry,
                ), None

            optimizers.require_supported(state := optimizer.init(start.trained))
            (trained, state), _ = jax.lax.scan(
                step, (start.trained, state), jnp.arange(model.steps)
            )
            trained = optimizers.for_evaluation(state, trained)
            finite = [
                jnp.isfinite(part).all()
                for part in (objective(trained, X, y, w), *jax.tree.leaves(trained))
            ]
            return trained, jnp.array(finite).all()

        trained, finite = jax.vmap(train)(grid)
        return _Networks(model, start.replace(trained=trained)), finite


class _Networks(Predictor):
    model: OptaxModel
    params: _Parameters  # the trained arrays have a leading axis of L

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        def one(trained: Any) -> jax.Array:
            return _predictions(
                self.model,
                self.params.replace(trained=trained).whole(),
                X,
                (len(X), training.y.shape[1]),
            )

        return jax.vmap(one, out_axes=1)(self.params.trained).astype(X.dtype)


def _predictions(model: OptaxModel, params: Any, X: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """In y's shape, since an m×1 prediction would broadcast against m outcomes."""
    predictions = model.predict(params, X)
    if predictions.shape[:1] != shape[:1] or predictions.size != np.prod(shape):
        raise ValueError(
            f"predict must give a value for each row and target, {shape}; got {predictions.shape}."
        )
    return predictions.reshape(shape)


def _with_float_arrays(tree: Any) -> Any:
    """A Python float in a dict, list or tuple is a parameter. In a module it is a setting."""

    def is_module(node: Any) -> bool:
        return not isinstance(node, dict | list | tuple)

    return jax.tree.map(
        lambda node: jnp.asarray(node, float) if isinstance(node, float) else node,
        tree,
        is_leaf=is_module,
    )


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.floating)


def _is_trained(leaf: Any) -> bool:
    return _is_array(leaf) and jnp.issubdtype(leaf.dtype, jnp.floating)
