"""What the engine asks of a model.

A `Model` holds the user's choices and offers `Method`s, fastest first. A method fits the whole
grid under one resample's weights and says which fits it has verified. The engine hands a resample
with an unverified fit to the next method, so a shortcut needs to know its limits, not to beat them.
"""

import inspect
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv import checks
from jaxcv.models.predictors import Predictor
from jaxcv.splits.resamples import Layout, Resamples, Weights
from jaxcv.struct import Struct, static

Grid = dict[str, Any]  # for each parameter, its L values
_WIDENING = 1e3  # the most that a grid's end moves at a time
_SIMPLER = {"l1_ratio": -1}  # of other secondary parameters, the smaller value is the simpler


class Data(Struct):
    X: Any  # (n, p)
    y: Any  # (n, K); see `jaxcv.metrics` for how classes are coded
    weight: Any  # (n,)
    offset: Any = None  # (n,)
    streamed: bool = static(
        default=False
    )  # X is the user's own, of any type, and too large to load

    @property
    def dtype(self) -> Any:
        """The precision to compute in."""
        return self.y.dtype

    def for_training(self, weight: jax.Array) -> tuple[jax.Array, jax.Array]:
        """X and y for a user's code: rows of weight 0 are copies of the others, so none can leak.

        y is a vector if it has one column.
        """
        used = weight > 0
        stand_ins = jnp.flatnonzero(used, size=len(used))[
            jnp.arange(len(used)) % jnp.maximum(used.sum(), 1)
        ]
        rows = jnp.where(used, jnp.arange(len(used)), stand_ins)
        return self.X[rows], self.y[rows, 0] if self.y.shape[1] == 1 else self.y[rows]


class Shape(NamedTuple):
    """All that is known about a job when its methods are chosen."""

    n: int
    p: int
    K: int
    L: int
    layout: Layout
    equal_weights: bool
    grid: Grid  # NumPy arrays, unless the values are traced
    platform: str = "cpu"
    streamed: bool = False  # if so, `summarize` must add up over rows, and be all that `fit` reads
    X: np.ndarray | None = None  # the columns that a method will get, if they are known already

    def paths(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Grid positions in G rows that each share one value of `name`, and the way back.

        `table.ravel()[back]` is in the grid's order again. Short rows repeat their last position.
        """
        values = self.grid.get(name, np.zeros(self.L))
        keys = (
            values.reshape(-1, self.L)[0] if isinstance(values, np.ndarray) else np.arange(self.L)
        )
        rows = [np.flatnonzero(keys == key) for key in np.unique(keys)]
        table = np.stack([np.pad(row, (0, max(map(len, rows)) - len(row)), "edge") for row in rows])
        return table, np.unique(table, return_index=True)[1]


class Method(Struct):
    """One way to fit a model. Every function here is traced, and may be vmapped."""

    def footprint(self, shape: Shape) -> int:
        """About how many numbers `fit` holds at once for one resample."""
        return shape.n * (shape.p + shape.L * shape.K)

    def effort(self) -> int:
        """How many times longer than a usual method of its footprint it takes."""
        return 1

    def vectorizes_up_to(self) -> int:
        """The most numbers in a resample for which a CPU gains by fitting many side by side."""
        return 2**13

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        """What all resamples share. `folds` has them all if they partition the rows."""
        return None

    def parts(self, shape: Shape, count: int) -> list["Method"]:
        """Up to `count` methods of one form, whose `prepare`s give this one's when put end to end.

        This lets all of a CPU's cores share work that XLA would do on one.
        """
        return [self]

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        """Work that pays to do for a whole chunk at once. `fit` finds it in `weights.summary`."""
        return None

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        """A pytree that stands for the L fits, and which of them are verified."""
        raise NotImplementedError

    def export(self, data: Data, shared: Any, fit: Any) -> Predictor:
        """The fits in a form that predicts new rows."""
        return fit

    def held_out(self, data: Data, shared: Any, weights: Weights, fit: Any) -> jax.Array:
        """The m×L×K predictions for the scored rows."""
        offset = None if data.offset is None else weights.scored(data.offset)
        return self.export(data, shared, fit).predict(weights.scored(data.X), offset, data)

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: Any
    ) -> tuple[jax.Array, jax.Array] | None:
        """A shortcut to the L×K mean squared errors, if there is one, and which it vouches for."""
        return None


class Model(Struct):
    """The base of all models. A subclass is a frozen dataclass and a pytree.

    The least that one defines is `fit` and `predict`, for a single grid value. To share work
    between grid values or resamples, define `methods` instead.
    """

    parameters: ClassVar[tuple[str, ...]] = ("lam",)  # what a grid may name; an array is the first
    metric: ClassVar[Any] = "mse"
    classifies: ClassVar[bool] = False
    takes_offset: ClassVar[bool] = False
    separable: ClassVar[bool] = False  # whether each target's fit ignores the other targets
    streams: ClassVar[bool] = False  # whether it has methods for `Shape.streamed`
    implicit: ClassVar[bool] = False  # whether gradients go through `differentiable`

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

    def describe(self, grid: Grid) -> str:
        """Its name in a summary."""
        return type(self).__name__

    def for_columns(self, columns: list[Any] | None) -> Self:
        """This model, with the options that name columns put in their order."""
        return self

    def ignores_shift(self, of: Literal["X", "y"]) -> bool:
        """Whether a constant added to a column of X changes no prediction, or to y, shifts all."""
        return False

    def methods(self, shape: Shape) -> Sequence[Method]:
        return [_EachValue(self)]

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        """Values of the first parameter for this weighted NumPy data, given those of the others."""
        raise ValueError(f"{type(self).__name__} has no automatic grid. Pass grid.")

    def widened(self, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        """Automatic `values`, ascending, with one end moved out. None if it is at a limit.

        As many values as before run the same compiled program.
        """
        if self.parameters[0] != "lam" or values[0] <= 0:
            return None
        factor = min(values[-1] / values[0], _WIDENING)
        top, bottom = (
            (values[-1] * factor, values[0]) if upward else (values[-1], values[0] / factor)
        )
        return np.geomspace(top, bottom, len(values))

    def complexity(self, grid: Grid) -> list[np.ndarray]:
        """Keys that sort the grid from the simplest fit up, the most important first."""
        return [
            -grid[self.parameters[0]],
            *(_SIMPLER.get(name, 1) * grid[name] for name in self.parameters[1:] if name in grid),
        ]

    def check(self, data: Data) -> None:
        """Raise a ValueError if the model cannot take this data, whose values may be traced."""

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        """A sentence, if it can tell from this weighted NumPy data that no fit has an optimum."""
        return None

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        """One parameter's finite grid values, in their proper type, or a ValueError."""
        if name == "lam":
            checks.require_all(
                values >= 0, "grid", values, ("position",), "A penalty is at least 0."
            )
        return values.astype(float)

    def admissible(self, grid: Grid) -> jax.Array:
        """Which grid values `check_values` would pass, for when they are traced."""
        first = grid[self.parameters[0]]
        return first >= 0 if "lam" in grid else jnp.isfinite(first)

    def solution(self, predictor: Predictor) -> Any:
        """What `differentiable` needs from a fit: arrays with the same form for every method."""
        return None

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Any:
        """The held-out predictions again, and their logarithms or None, for JAX to differentiate.

        A model whose methods cannot be differentiated defines this, and sets `implicit`.
        """
        raise NotImplementedError


class _EachValue(Method):
    """A model's own `fit`, vmapped over the grid. A fit counts as converged if it is finite."""

    model: Model

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        X, y = data.for_training(weights.train)

        def one(values: Grid) -> tuple[Any, jax.Array]:
            params = self.model.fit(X, y, weights.train, **values)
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
