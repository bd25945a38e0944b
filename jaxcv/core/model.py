"""The base of all models: what workflows ask of one, and the least that a user's must define."""

import inspect
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import candidates
from jaxcv.core.constants import Constants, untraceable
from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.parameter import LAM, Parameter
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Weights
from jaxcv.core.sizes import Size
from jaxcv.core.struct import Struct, static

_WIDENING = 1e3  # the most that a grid's end moves at a time


class HostFits(NamedTuple):
    """One resample's fits by a `hosted` model."""

    predicted: list[np.ndarray]  # m×L×K, for each kind that was wanted
    messages: np.ndarray  # (L,) why a fit failed, or ""
    predictor: Predictor | None
    trained: bool


class Model(Struct):
    """The base of all models. A subclass is a frozen dataclass and a pytree.

    The least that one defines is `fit` and `predict`, for a single grid value. To share work
    between grid values or resamples, define `methods` instead.
    """

    tuning: ClassVar[tuple[Parameter, ...]] = (LAM,)  # what it knows about its `parameters`
    metric: ClassVar[Any] = "mse"
    classifies: ClassVar[bool] = False
    survival: ClassVar[bool] = False  # whether y has times and events
    takes_offset: ClassVar[bool] = False
    separable: ClassVar[bool] = False  # whether each target's fit ignores the other targets
    streams: ClassVar[bool] = False  # whether it has methods for `Shape.streamed`
    takes_sparse: ClassVar[bool] = False  # whether it has methods for a `Sparse` X
    reads_on_device: ClassVar[bool] = False  # whether its code on the host takes an `OnDevice` X
    implicit: ClassVar[bool] = False  # whether gradients go through `differentiable`
    race_block: ClassVar[int] = 8  # the least candidates at a time that keep a CPU busy
    hosted: ClassVar[bool] = False  # whether it fits outside JAX, by `fit_on_host`
    gives_probabilities: ClassVar[bool] = True  # if it classifies; if not, they only rank rows

    def __init_subclass__(cls) -> None:
        """A user's subclass may read X in its own way, so it gets no padding, and a NumPy X."""
        super().__init_subclass__()
        if cls.__module__.startswith("jaxcv."):
            return
        cls.reads_on_device = False
        if "padded_axes" not in vars(cls):
            cls.padded_axes = Model.padded_axes  # type: ignore[method-assign]

    def __new__(cls, *args: Any, **options: Any) -> Self:
        """Other libraries take the tuning value here, so say where it goes."""
        if args or options:
            try:
                inspect.signature(cls.__init__).bind(None, *args, **options)
            except TypeError as error:
                raise TypeError(f"{cls.__name__}: {error}. {cls.takes_a_grid()}") from None
        return super().__new__(cls)

    @classmethod
    def takes_a_grid(cls) -> str:
        return f"The values to tune go in grid: jaxcv.resample({cls.__name__}(), X, y, grid=[...])."

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that a grid may have. A plain array sets the first."""
        return tuple(one.name for one in self.tuning)

    @property
    def first_parameter(self) -> str | None:
        """The one that a plain array sets, and that has any automatic values."""
        return self.parameters[0]

    @property
    def keeps_rows(self) -> bool:
        """Whether its predictors may read the training rows, which a saved result then holds."""
        return type(self).methods is not Model.methods

    @property
    def stratifies(self) -> bool:
        """Whether schemes balance its classes, or its events, unless told not to."""
        return self.classifies or self.survival

    def parameter(self, name: str) -> Parameter:
        """One that `tuning` leaves out takes any value."""
        unknown = Parameter(name, larger_is_simpler=name == self.parameters[0], as_given=True)
        return next((one for one in self.tuning if one.name == name), unknown)

    def default_values(self, given: Iterable[str]) -> Grid:
        """The values of parameters that are tuned even if they are not among those `given`."""
        return {}

    def default_value(self, name: str) -> Any:
        """That of a parameter which a listed candidate leaves out."""
        raise ValueError(f"Each candidate in grid must give a value of {name!r}.")

    def constants(self, data: Data, grid: Grid) -> list[str]:
        """The parameters whose values are compiled in. Methods find those in `Shape.constants`."""

        def trial(values: dict[str, Any]) -> Any:
            X, y = (jnp.zeros(v.shape, data.dtype) for v in (data.X, data.y))
            rows = Data(X, y, y[:, 0]).for_training(y[:, 0])
            return self.predict(self.fit(*rows, y[:, 0], **values), X)

        names = [name for name in grid if self.parameter(name).as_given]
        if type(self).methods is not Model.methods:
            return [name for name in names if grid[name].dtype == object and not self.hosted]
        return untraceable(trial, grid, names) if names and not self.hosted else []

    def fit(self, *args: Any, **values: Any) -> Any:
        """From X, y and their rows' weights to parameters. Grid values come as keywords."""
        raise self._not_an_estimator()

    def predict(self, *args: Any) -> jax.Array:
        """From parameters and X to one prediction for each row, or for each row and class."""
        raise self._not_an_estimator()

    def _not_an_estimator(self) -> NotImplementedError:
        return NotImplementedError(
            f"To fit {type(self).__name__}, call result = jaxcv.resample(model, X, y), and then "
            "result.predict(X). A model of your own must define fit and predict, or methods."
        )

    def unwrapped(self) -> "Model":
        """The model that the user gave, if a workflow has put it inside this one."""
        return self

    def describe(self, grid: Grid) -> str:
        """Its name in a summary."""
        return type(self).__name__

    def for_columns(self, columns: list[Any] | None) -> Self:
        """This model, with the options that name columns put in their order."""
        return self

    def ignores_shift(self, of: Literal["X", "y"]) -> bool:
        """Whether a constant added to a column of X changes no prediction, or to y, shifts all."""
        return False

    def ignores_constants(self) -> bool:
        """Whether a column that is constant in the training rows changes no prediction."""
        return False

    def sparse_is_faster_below(self, n: int, p: int) -> float:
        """The share of nonzeros below which an X of this size is better held as a `Sparse` one."""
        return 0

    def prefers_dense(self, shape: Shape) -> bool:
        """Whether this job on a `Sparse` X is still better run on an array, if there is room."""
        return False

    def methods(self, shape: Shape) -> Sequence[Method]:
        """The ways to fit a job of this shape, fastest first."""
        return [_EachValue(self, shape.constants)]

    def fit_on_host(
        self, data: Data, tasks: Callable[[], Iterable[Any]], wanted: list[str], keep: bool
    ) -> Generator[HostFits]:
        """Each of the `tasks()` has n training weights, n test weights and a grid.

        `wanted` lists "outputs", "labels" or both, and `keep` asks for predictors.
        """
        raise NotImplementedError

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        """Those of a `Size` that the engine may pad. To name any, define `work` too, and
        `Predictor.trimmed`."""
        return ()

    def work(self, size: Size, shape: Shape) -> float:
        """About how many nanoseconds a job of this `shape` takes, if it is padded to this `size`.

        Only the amount of padding depends on it.
        """
        return 0

    def padded(self, p: int, padded_p: int) -> Self:
        """The same model, for p columns with zeros after them."""
        return self

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        """Values of the first parameter for this weighted NumPy data, given those of the others."""
        raise ValueError(f"{type(self).__name__} has no automatic grid. Pass grid.")

    def widened(self, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        """Automatic `values`, ascending, with one end moved out. None if it is at a limit.

        As many values as before run the same compiled program.
        """
        if not self.parameter(self.parameters[0]).geometric or values[0] <= 0:
            return None
        factor = min(values[-1] / values[0], _WIDENING)
        top, bottom = (
            (values[-1] * factor, values[0]) if upward else (values[-1], values[0] / factor)
        )
        return np.geomspace(top, bottom, len(values))

    def complexity(self, grid: Grid) -> list[np.ndarray]:
        """Keys that sort the grid from the simplest fit up, the most important first."""
        keys = {name: candidates.codes(grid[name]) for name in self.parameters if name in grid}
        return [-v if self.parameter(name).larger_is_simpler else v for name, v in keys.items()]

    def check(self, data: Data) -> None:
        """Raise a ValueError if the model cannot take this data, whose values may be traced."""

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        """A sentence, if it can tell from this weighted NumPy data that no fit has an optimum."""
        return None

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        """One parameter's finite grid values, in their proper type, or a ValueError."""
        return self.parameter(name).checked(values)

    def admissible(self, grid: Grid) -> jax.Array:
        """Which grid values `check_values` would pass, for when they are traced."""
        allowed = [self.parameter(name).allows(values) for name, values in grid.items()]
        return jnp.array(allowed).all(axis=0)

    def solution(self, predictor: Predictor) -> Any:
        """The same fits, in a form that does not depend on the method."""
        return predictor

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Any:
        """A `solution` again, in a way that JAX can differentiate.

        A model whose methods cannot be differentiated defines this, and sets `implicit`.
        """
        raise NotImplementedError


class _EachValue(Method):
    """A model's own `fit`, vmapped over the grid. A fit counts as converged if it is finite."""

    model: Model
    constants: Constants = static()

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        X, y = data.for_training(weights.train)

        def one(values: Grid) -> tuple[Any, jax.Array]:
            params = self.model.fit(X, y, weights.train, **values | dict(self.constants))
            return params, jnp.array([jnp.isfinite(x).all() for x in jax.tree.leaves(params)]).all()

        params, finite = jax.vmap(one)(grid)
        return _Stacked(self.model, params), finite


class _Stacked(Predictor):
    model: Model
    params: Any

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return jax.vmap(
            lambda params: self.model.predict(params, X).reshape(len(X), -1), out_axes=1
        )(self.params)
