"""k nearest neighbours, by Euclidean distance."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxcv.core import checks
from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.parameter import Parameter
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.sizes import Size
from jaxcv.core.struct import static
from jaxcv.design.columns import column_moments, pivot
from jaxcv.linalg.products import largest
from jaxcv.models.neighbours.ordering import Ordering, means, order, tie_tolerance
from jaxcv.models.neighbours.sorting import LANES

_GRID_SIZE = 50
_MOST_K = 250  # in the automatic grid, unless the square root of n is larger
_WIDENING = 3  # times the largest k, where that is still improving
_TRACED_K = 100  # a guess at the largest k where the grid is traced; only speed depends on it
_DEPTH_STEP = 32  # depths are multiples of this, so that a new grid seldom compiles again
_SPARE, _SPREAD = 8, 5  # rows, and standard deviations, by which an ordering goes further
_DEEPER = 8  # how much longer the second ordering is, where ties outlast the first
_WORTH_SHARING = 2**15  # neighbours in all, from which to order them on several cores
_BLOCK_CELLS = 2**19  # distances held at a time
_K = Parameter("k", low=1, integer=True, larger_is_simpler=True, has_path=True)


class _Neighbours(Model):
    tuning: ClassVar[tuple[Parameter, ...]] = (_K,)

    standardize: bool = static(default=False)

    def __post_init__(self) -> None:
        checks.require_flag("standardize", self.standardize, self.takes_a_grid())

    def ignores_shift(self, of: str) -> bool:
        return of == "X" or not self.classifies

    def ignores_constants(self) -> bool:
        return True

    def methods(self, shape: Shape) -> list[Method]:
        k = shape.grid["k"].max() if isinstance(shape.grid["k"], np.ndarray) else _TRACED_K
        held = shape.layout.width / (shape.n + 1) if shape.layout.complement else 0
        # The weight among the nearest rows varies: with the share held out, or like Poisson counts.
        variance = held if shape.layout.complement and shape.equal_weights else 1
        if self.standardize and shape.equal_weights:  # the ordering then has training rows alone
            held = variance = 0
        rows = k / (1 - held)
        rows += max(_SPARE, _SPARE * variance + _SPREAD * math.sqrt(variance * rows))
        depth = _DEPTH_STEP * math.ceil(rows / _DEPTH_STEP)
        return [_Ordered(self.standardize, min(depth, shape.n), name="neighbours")]

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        return Size._fields

    def work(self, size: Size, shape: Shape) -> float:
        n, p, m, L, B = size
        queries = n + B * m * self.standardize
        return queries * (n * (5 + 0.1 * p) + min(n, _MOST_K) * (50 + p)) + 30 * B * m * L * shape.K

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        """Odd values from 1, ever further apart, up to half the rows."""
        n = int(np.count_nonzero(data.weight))
        return _odd_values(max(1, min(n // 2, max(_MOST_K, math.isqrt(n)))))

    def widened(self, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        wider = _odd_values(max(1, min(n // 2, _WIDENING * values[-1])))
        return wider if upward and wider[-1] > values[-1] else None

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        rule = f"k must be a whole number from 1 to the number of rows, {len(data.X)}."
        return dataclasses.replace(_K, high=len(data.X), rule=rule).checked(values)


class KNNRegressor(_Neighbours):
    """The mean outcome of the k nearest rows. A row of weight 3 fills three of the k places."""

    separable: ClassVar[bool] = True


class KNNClassifier(_Neighbours):
    """The classes' shares among the k nearest rows. A row of weight 3 fills three places."""

    metric: ClassVar[str] = "brier"
    classifies: ClassVar[bool] = True


class _Neighbourhood(Predictor):
    weight: Any  # (n,)
    k: Any  # (L,)
    standardize: bool = static()
    depth: int = static()

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return self.search(X, training, None)

    def trimmed(self, n: int, p: int | None, L: int | None) -> Predictor:
        return self.replace(
            weight=self.weight[..., :n], k=self.k[..., :L], depth=min(self.depth, n)
        )

    def search(self, X: jax.Array, training: Data, known: Ordering | None) -> jax.Array:
        """Predict from the `known` ordering, or a short one, and go deeper where it falls short."""
        (n, p), usable = training.X.shape, self.weight > 0
        reachable = self.k * (1 - tie_tolerance(self.k)) <= self.weight.sum()
        scale, centre = jnp.ones_like(X[0]), pivot(training.X)
        if self.standardize:
            own = column_moments(training.X, self.weight / self.weight.sum())
            scale, centre = jnp.where(own.varies, lax.rsqrt(own.variance), 0), own.mean

        def ordered(usable: jax.Array | None, depth: int, queries: jax.Array) -> jax.Array:
            ordering = order(queries, training.X, scale, centre, usable, depth)
            return means(ordering, self.weight, training.y, self.k)

        if known is None:  # without the weights, vmap shares this ordering between bagged fits
            first = partial(ordered, usable if self.standardize else None, self.depth)
            predicted = _by_blocks(first, X, n + self.depth * p)
        else:
            predicted = means(known, self.weight, training.y, self.k)
        deeper = _DEEPER * self.depth  # if that saves little on all n, it is not worth compiling
        for depth in [deeper] * (3 * deeper < n) + [n] * (self.depth < n):
            short = (jnp.isnan(predicted[..., 0]) & reachable).any(axis=1)
            predicted = _redone(partial(ordered, usable, depth), X, n + depth * p, short, predicted)
        return predicted


class _Ordered(Method):
    """One ordering of the neighbours serves every k, and every resample if none is scaled."""

    standardize: bool = static()
    depth: int = static()
    rows: Any = None  # those that `prepare` finds the neighbours of, if not all

    def footprint(self, shape: Shape) -> int:
        m = shape.layout.width
        return 3 * min(_BLOCK_CELLS, m * shape.n * shape.p) + m * self.depth * (2 + shape.K)

    def parts(self, shape: Shape, count: int) -> list[Method]:
        if self.standardize or shape.n * self.depth < _WORTH_SHARING:
            return [self]
        count = max(1, min(count, shape.n // LANES))
        rows = np.arange(shape.n + -shape.n % count).clip(max=shape.n - 1)
        return [self.replace(rows=part) for part in np.split(rows, count)]

    def prepare(self, data: Data, folds: Resamples | None) -> Ordering | None:
        if self.standardize:
            return None
        (n, p), centre = data.X.shape, pivot(data.X)

        def of_block(queries: jax.Array) -> Any:
            return jax.tree.map(
                jnp.transpose,
                order(queries, data.X, jnp.ones_like(centre), centre, data.weight > 0, self.depth),
            )

        return _by_blocks(
            of_block, data.X if self.rows is None else data.X[self.rows], n + self.depth * p
        )

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        fit = _Neighbourhood(weights.train, grid["k"], self.standardize, self.depth)
        return fit, jnp.ones(len(fit.k), bool)

    def held_out(self, data: Data, shared: Any, weights: Weights, fit: _Neighbourhood) -> jax.Array:
        known = jax.tree.map(lambda part: weights.scored(part[: len(data.X)]).T, shared)
        return fit.search(weights.scored(data.X), data, known)


def _odd_values(top: int) -> np.ndarray:
    steps = np.maximum(np.arange(_GRID_SIZE), np.geomspace(1, top, _GRID_SIZE) // 2)
    return np.unique(2 * np.minimum(steps, (top - 1) // 2).astype(int) + 1)


def _by_blocks(function: Callable[[jax.Array], Any], rows: jax.Array, cells: int) -> Any:
    """Apply a function of many rows to a few at a time, if each needs `cells` numbers."""
    size = _block_size(len(rows), cells)
    blocks = jnp.pad(rows, ((0, -len(rows) % size), (0, 0)), mode="edge").reshape(
        -1, size, rows.shape[1]
    )
    return jax.tree.map(
        lambda v: v.reshape(-1, *v.shape[2:])[: len(rows)], lax.map(function, blocks)
    )


def _redone(
    function: Callable[[jax.Array], jax.Array],
    rows: jax.Array,
    cells: int,
    due: jax.Array,
    results: jax.Array,
) -> jax.Array:
    """Replace the results of the rows that are `due`, and of others that fill up a block."""

    def redo(state: Any) -> Any:
        due, results = state
        some = largest(due, _block_size(len(rows), cells))
        return due.at[some].set(False), results.at[some].set(function(rows[some]))

    return lax.while_loop(lambda state: state[0].any(), redo, (due, results))[1]


def _block_size(count: int, cells: int) -> int:
    size = max(1, _BLOCK_CELLS // cells)
    return min(count, size if 4 * size < LANES else LANES * max(1, size // LANES))
