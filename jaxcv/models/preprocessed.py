"""A model behind a step that is fitted inside each resample."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.parameter import Parameter
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Layout, Weights
from jaxcv.core.runtime import standard_settings
from jaxcv.core.sizes import Size
from jaxcv.core.struct import static
from jaxcv.models.steps import PCA, TopCorrelated, Transform
from jaxcv.models.wrapper import Wrapper

Step = Callable[[jax.Array, jax.Array, jax.Array], Transform]


class Preprocessed(Wrapper):
    """`step(X, y, w)` sees one resample's training rows and weights, and gives a function from
    rows to new columns, on which `model` is fitted. The grid is the model's, and may have the
    `k` of `PCA` or `TopCorrelated` too: as `step_k`, if the model has a `k` of its own."""

    step: Step = static()
    model: Model

    def __post_init__(self) -> None:
        if not callable(self.step) or isinstance(self.step, type):
            raise ValueError(
                f"step must be a function of (X, y, w), such as PCA(5); got {self.step!r}."
            )
        if not isinstance(self.model, Model):
            raise ValueError(f"model must be a jaxcv model, such as Ridge(); got {self.model!r}.")
        if self.model.survival and isinstance(self.step, TopCorrelated):
            raise ValueError("TopCorrelated cannot screen by censored times. Use Cox(l1_ratio=1).")

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self.model.parameters, *filter(None, [self._k])

    def parameter(self, name: str) -> Parameter:
        return Parameter(name, low=1, integer=True) if name == self._k else super().parameter(name)

    def constants(self, data: Data, grid: Grid) -> list[str]:
        (n, p), K = data.X.shape, data.y.shape[1]
        own = data.replace(X=np.broadcast_to(0.0, (n, self._width(n, p, K))))
        return [self._k] * (self._k in grid) + super().constants(own, self._models_own(grid))

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        if name != self._k:
            return super().check_values(name, values, data)
        rule = f"{name} must be a whole number from 1 to the number of columns, {data.X.shape[1]}."
        return dataclasses.replace(self.parameter(name), high=data.X.shape[1], rule=rule).checked(
            values
        )

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        return self.model.auto_grid(self._at(others).on_host(data), **self._models_own(others))

    def complexity(self, grid: Grid) -> list[np.ndarray]:
        keys = super().complexity(self._models_own(grid))
        return [*keys, grid[self._k]] if self._k in grid else keys

    def admissible(self, grid: Grid) -> jax.Array:
        return super().admissible(self._models_own(grid))

    def describe(self, grid: Grid) -> str:
        step = type(self.step) if self._k in grid else self.step
        return f"{self.model.describe(grid)} after {getattr(step, '__name__', step)}"

    def for_columns(self, columns: list[Any] | None) -> Self:
        """The step's columns have no names."""
        return self.replace(model=self.model.for_columns(None))

    def ignores_shift(self, of: Literal["X", "y"]) -> bool:
        return isinstance(self.step, PCA | TopCorrelated) and self.model.ignores_shift(of)

    def ignores_constants(self) -> bool:
        return isinstance(self.step, PCA | TopCorrelated)

    def methods(self, shape: Shape) -> Sequence[Method]:
        # Each resample has columns of its own, so it shares nothing with the others.
        fixed = self._at(dict(shape.constants))
        own = shape._replace(
            p=fixed._width(shape.n, shape.p, shape.K),
            grid=self._models_own(shape.grid),
            constants=tuple(self._models_own(dict(shape.constants)).items()),
            layout=Layout(1, shape.layout.width),
            equal_weights=False,
            X=None,
        )
        return [
            _Stepwise(fixed.step, method, method.footprint(own), self._k, name=method.name)
            for method in self.model.methods(own)
        ]

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        """What a step learns has its own form, so it gets the true columns. A user's gets the true
        rows too, and so does one whose number of columns they limit."""
        step: Any = self._at(dict(shape.constants)).step
        fixed = "p" if type(step) in (PCA, TopCorrelated) and step.k <= shape.n else "np"
        return tuple(axis for axis in self.model.padded_axes(shape) if axis not in fixed)

    def work(self, size: Size, shape: Shape) -> float:
        n, p, _, _, B = size
        own = shape._replace(layout=Layout(1, shape.layout.width))
        inner = self.model.work(size._replace(p=getattr(self.step, "k", p), B=1), own)
        return B * (inner + n * p * (10 + min(n, p)))

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        return self.model.why_unconverged(self.on_host(data), None)

    def check(self, data: Data) -> None:
        (n, p), K = data.X.shape, data.y.shape[1]
        self.model.check(data.replace(X=np.broadcast_to(0.0, (n, self._width(n, p, K)))))

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Predictor:
        transform, learned = _learn(solution.step, data, weights.train)
        own = data.replace(X=transform(learned, data.X), width=None)
        inner = self.model.differentiable(own, weights, self._models_own(grid), solution.inner)
        return _Transformed(solution.step, learned, inner)

    @standard_settings()
    def on_host(self, data: Data) -> Data:
        with jax.enable_x64(data.dtype == np.float64):
            X = np.asarray(_columns(self.step, data, data.weight.astype(data.X.dtype)))
        return data.replace(X=X)

    @property
    def _k(self) -> str:
        """The name of the step's parameter, or "" if it has none."""
        name = "step_k" if "k" in self.model.parameters else "k"
        return name * (
            isinstance(self.step, PCA | TopCorrelated) and name not in self.model.parameters
        )

    def _at(self, values: dict[str, Any]) -> Self:
        step: Any = self.step
        own = dataclasses.replace(step, k=values[self._k]) if self._k in values else step
        return self.replace(step=own)

    def _models_own(self, grid: Grid) -> Grid:
        return _without(self._k, grid)

    @standard_settings()
    def _width(self, n: int, p: int, K: int) -> int:
        X, y, w = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((n, p), (n, K), (n,)))
        return _columns.eval_shape(self.step, Data(X, y, w), w).shape[1]


class _Stepwise(Method):
    step: Step = static()
    inner: Method
    inner_footprint: int = static()
    parameter: str = static()  # the step's

    def footprint(self, shape: Shape) -> int:
        return self.inner_footprint + 3 * shape.n * shape.p

    def effort(self) -> int:
        return self.inner.effort()

    def vectorizes_up_to(self) -> int:
        return min(super().vectorizes_up_to(), self.inner.vectorizes_up_to())

    def fit(
        self, data: Data, shared: Any, weights: Weights, grid: Grid
    ) -> tuple[Predictor, jax.Array]:
        transform, learned = _learn(self.step, data, weights.train)
        own = data.replace(X=transform(learned, data.X), width=None)
        predictor, verified = self.inner.alone(own, weights, _without(self.parameter, grid))
        return _Transformed(self.step, learned, predictor), verified


class _Transformed(Predictor):
    step: Step = static()
    learned: Any
    inner: Predictor

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        X, training = self._transformed(X, training)
        return self.inner.predict(X, offset, training)

    def log_predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> Any:
        X, training = self._transformed(X, training)
        return self.inner.log_predict(X, offset, training)

    def trimmed(self, n: int, p: int | None, L: int | None) -> Predictor:
        return self.replace(inner=self.inner.trimmed(n, None, L))

    def _transformed(self, X: jax.Array, training: Data) -> tuple[jax.Array, Data]:
        transform, _ = _learn(self.step, training, training.weight)  # for its form alone
        training = training.replace(X=transform(self.learned, training.X), width=None)
        return transform(self.learned, X), training


def _without(parameter: str, grid: Grid) -> Grid:
    return {name: values for name, values in grid.items() if name != parameter}


def _learn(
    step: Step, data: Data, weight: jax.Array
) -> tuple[Callable[[Any, jax.Array], jax.Array], Any]:
    """A step's function split in two: a pure one, and the arrays that it had closed over.

    It is traced on one row, so that no row's columns can depend on the other held-out rows.
    """
    traced = jax.make_jaxpr(step(*data.for_training(weight), weight))(data.X[:1])
    if [(aval.ndim, aval.shape[:1]) for aval in traced.out_avals] != [(2, (1,))]:
        raise ValueError("step must return a function from m×p rows to an m×k matrix.")

    def transform(learned: Any, X: jax.Array) -> jax.Array:
        return jax.vmap(lambda row: jax.core.eval_jaxpr(traced.jaxpr, learned, row[None])[0][0])(
            X
        ).astype(X.dtype)

    return transform, list(traced.consts)


@partial(jax.jit, static_argnums=0)
def _columns(step: Step, data: Data, weight: jax.Array) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        transform, learned = _learn(step, data, weight)
        return transform(learned, data.X)
