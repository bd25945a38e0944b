"""The user's options for a network: a regression, or a classifier."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import LAM, Data, Grid, Method, Model, Parameter, Shape, checks, static
from jaxcv.core.constants import untraceable
from jaxcv.metrics.scorer import Scorer
from jaxcv.models.networks.parameters import is_float
from jaxcv.models.networks.training import Run, Training, keywords

_GRID = np.geomspace(1, 1e-5, 16)
_LEARNING_RATE = Parameter(
    "learning_rate", low=0, excludes_low=True, rule="A learning rate is positive."
)
_STEPS = Parameter("steps", low=1, integer=True, has_path=True, rule="steps is a count from 1.")


def half_squared_error(prediction: jax.Array, y: jax.Array) -> jax.Array:
    return (prediction - y) ** 2 / 2


def half_squared_norm(params: Any) -> Any:
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params) if is_float(leaf)) / 2


class Network(Model):
    """What `OptaxModel` and `OptaxClassifier` share."""

    tuning: ClassVar[tuple[Parameter, ...]] = (
        dataclasses.replace(LAM, has_path=False),
        _LEARNING_RATE,
        _STEPS,
    )
    keeps_rows = property(lambda self: False)

    init: Callable[..., Any] = static()
    predict: Callable[..., jax.Array] = static()
    optimizer: Any = static()
    _: dataclasses.KW_ONLY
    train: Callable[..., Any] | None = static(default=None)
    penalty: Callable[[Any], jax.Array] = static(default=half_squared_norm)
    steps: int = static(default=1000)
    batch_size: int | None = static(default=None)
    seed: Any = 0

    def __post_init__(self) -> None:
        for name in ("init", "predict", "loss", "penalty", *["train"] * (self.train is not None)):
            if not callable(function := getattr(self, name, self.init)):
                raise ValueError(f"{name} must be a function; got {function!r}.")
        if not (callable(self.optimizer) or hasattr(self.optimizer, "update")):
            raise ValueError(f"optimizer must be an optax optimizer; got {self.optimizer!r}.")
        checks.require_integer("steps", self.steps, 1)
        checks.require_integer("seed", self.seed, 0)
        if self.batch_size is not None:
            checks.require_integer("batch_size", self.batch_size, 1)

    @property
    def parameters(self) -> tuple[str, ...]:
        functions = (self.optimizer, 0), (self.init, 2), (self.predict, 2), (self.train, 3)
        named = (name for function in functions for name in keywords(*function))
        return tuple(dict.fromkeys([*super().parameters, *named]))

    def default_value(self, name: str) -> Any:
        return (
            {"lam": 0.0, "steps": self.steps}[name]
            if name in ("lam", "steps")
            else super().default_value(name)
        )

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        return _GRID

    def constants(self, data: Data, grid: Grid) -> list[str]:
        def trial(values: dict[str, Any]) -> Any:
            X, y = (jnp.zeros(v.shape, data.dtype) for v in (data.X, data.y))
            run = Run(self, values, *Data(X, y, y[:, 0]).for_training(y[:, 0]), y[:, 0])
            return run.result(run.advanced(run.start(), 0, 1))

        return untraceable(trial, grid, [name for name in grid if self.parameter(name).as_given])

    def methods(self, shape: Shape) -> list[Method]:
        self._optimizers_arguments(dict.fromkeys(shape.grid))  # which may refuse
        steps = shape.grid.get("steps", np.array(self.steps))
        paths = shape.paths(map(self.parameter, shape.grid)) if "steps" in shape.grid else None
        longest = int(steps.max()) if isinstance(steps, np.ndarray) else 0
        return [Training(self, paths, shape.constants, longest, name="optax")]

    def optimizer_for(self, values: dict[str, Any]) -> Any:
        first, named = self._optimizers_arguments(values)
        return self.optimizer(*first, **named) if callable(self.optimizer) else self.optimizer

    def losses(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        """Of each row, from what the user's function gave."""
        raise NotImplementedError

    def predictions(self, outputs: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """Likewise, in the `shape` of y."""
        raise NotImplementedError

    def _optimizers_arguments(self, values: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """A function that has no argument named `learning_rate` gets that first."""
        named = {name: values[name] for name in keywords(self.optimizer, 0) if name in values}
        first = [values[name] for name in {"learning_rate"} & values.keys() - named.keys()]
        try:
            inspect.signature(self.optimizer if callable(self.optimizer) else lambda: None).bind(
                *first, **named
            )
        except TypeError as error:
            raise ValueError(
                "With learning_rate in the grid, pass a function such as optax.adam as optimizer. "
                f"Without it, pass an optimizer such as optax.adam(0.01). The optimizer: {error}."
            ) from None
        return first, named


class OptaxModel(Network):
    """Minimizes Σ w·loss / Σ w + lam·penalty(params), by `steps` steps from `init(key, X)`.

    `predict(params, X)` gives one prediction for each row, or for each row and target.
    `loss(prediction, y)` has optax's order of arguments, and gives a loss for each. `optimizer` is
    an optax optimizer or, to tune its arguments, a function to one, such as `optax.adam`.
    Minibatches draw training rows in proportion to their weights.

    `train(params, X, key)` takes the place of `predict` in training, as dropout needs. For batch
    norm it returns the outputs and a dict of the entries of `params` that it has updated. The grid
    may set `steps`, and any further argument of `init`, `predict` or `train`.
    """

    loss: Callable[[jax.Array, jax.Array], jax.Array] = static(
        default=half_squared_error, kw_only=True
    )

    @property
    def metric(self) -> Any:
        """Only its own loss knows what `predict` gives: logits, say."""
        own = Scorer("loss", _OwnLoss(self.loss), models_own=True)
        return "mse" if self.loss is half_squared_error else own

    def losses(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        return self.loss(self.predictions(outputs, y.shape), y)

    def predictions(self, outputs: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        """An m×1 prediction would broadcast against m outcomes."""
        if outputs.shape[:1] != shape[:1] or outputs.size != np.prod(shape):
            raise ValueError(
                f"predict must give a value for each row and target, {shape}; got {outputs.shape}."
            )
        return outputs.reshape(shape)


class OptaxClassifier(Network):
    """`OptaxModel` for any labels. `predict` gives logits, and the loss is the cross-entropy.

    It gives one for each of the result's `classes` or, of two classes, just that of the second.
    """

    metric: ClassVar[str] = "log_loss"
    classifies: ClassVar[bool] = True

    def losses(self, outputs: jax.Array, y: jax.Array) -> jax.Array:
        each = y if y.ndim == 2 else jnp.column_stack([1 - y, y])
        return -jnp.sum(each * jax.nn.log_softmax(_logits(outputs, *each.shape)), axis=1)

    def predictions(self, outputs: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        return jax.nn.softmax(_logits(outputs, shape[0], max(shape[1], 2)))[:, -shape[1] :]


def _logits(outputs: jax.Array, m: int, classes: int) -> jax.Array:
    if classes == 2 and outputs.shape in ((m,), (m, 1)):
        return jnp.pad(outputs.reshape(m, 1), ((0, 0), (1, 0)))
    if outputs.shape != (m, classes):
        raise ValueError(f"predict must give logits of shape {(m, classes)}; got {outputs.shape}.")
    return outputs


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
