"""Methods that turn a resample into a least-squares problem, from the most general to the fastest.

All but `FromRows` and `FromColumns` work from moments, and differ in how a resample gets them.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.models.linear.penalized import Linear, Penalized
from jaxcv.solvers.columns import Columns, Table
from jaxcv.solvers.moments import (
    Moments,
    column_moments,
    deviations,
    moments,
    pivot,
    standardizing,
    unpacked,
)
from jaxcv.solvers.problem import Gram, Rows, Solver, keeps_digits

_FEW_ROWS = 100  # that cost less to predict than a quadratic form's kernels take to start
_ROUNDINGS = 8  # in a quadratic form, each the size of its terms


class Centred(Struct):
    """A resample's problem, which is about its means if the model has an intercept."""

    problem: Any  # a `Problem`, or `Columns`
    mean_x: jax.Array
    mean_y: jax.Array
    variance: jax.Array


class LeastSquares(Method):
    model: Penalized
    solver: Solver

    def footprint(self, shape: Shape) -> int:
        return self.solver.footprint(shape.n, shape.p, shape.L, shape.K)

    def centred(self, data: Data, shared: Any, weights: Weights) -> Centred:
        raise NotImplementedError

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        return self._solve(self.centred(data, shared, weights), grid)

    def _solve(self, own: Centred, grid: Grid) -> tuple[Linear, jax.Array]:
        coef, verified = self.model.solve(self.solver, own.problem, own.mean_x, own.variance, grid)
        level, centre = (mean * self.model.intercept for mean in (own.mean_y, own.mean_x))
        return Linear(coef, jnp.broadcast_to(level, coef.shape[::2]), centre), verified


class FromRows(LeastSquares):
    """Centre the resample's own rows. Nothing cancels, and nothing is shared."""

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 3 * shape.n * (shape.p + shape.K)

    def centred(self, data: Data, shared: Any, weights: Weights) -> Centred:
        w = weights.train / weights.train.sum()
        (x, mean_x, variance), (y, mean_y) = standardizing(data.X, w), deviations(data.y, w)
        root = jnp.sqrt(w)[:, None]
        problem = (
            Rows(root * x, root * y) if self.model.intercept else Rows(root * data.X, root * data.y)
        )
        return Centred(problem, mean_x, mean_y, variance)


class FromColumns(LeastSquares):
    """Read one table of wide data, which each resample centres and scales only where it must."""

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 2 * shape.p

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        middle = pivot(data.X)
        return middle, Table.of(data.X - middle * self.model.intercept)

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        return column_moments(data.X, shared[0], weights.train / weights.train.sum())

    def centred(self, data: Data, shared: Any, weights: Weights) -> Centred:
        (middle, table), (shift, squares) = shared, weights.summary
        w, intercept = weights.train / weights.train.sum(), self.model.intercept
        variance = jax.lax.cond(
            keeps_digits(_noise(squares, squares - shift**2), w),
            lambda: squares - shift**2,
            lambda: standardizing(data.X, w)[2],
        )
        # The table's own rounding is relative to its values, not to their squares.
        noise = _noise(jnp.sqrt(squares) * (variance > 0), jnp.sqrt(variance))
        root, (y, mean_y) = jnp.sqrt(w), deviations(data.y, w)
        y = root[:, None] * (y if intercept else data.y)
        problem = Columns(table, root, shift * intercept, jnp.ones_like(shift), y, noise)
        return Centred(problem, middle + shift, mean_y, variance)


class FromWeights(LeastSquares):
    """Form the moments of a chunk of resamples as one product with their weights."""

    packed: int = static()
    scores_by_moments: bool = static(default=False)  # which pays for a long grid

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 2 * shape.p * (shape.p + shape.K)

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        return pivot(data.X), pivot(data.y)

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        def under(weight: jax.Array) -> Moments:
            return moments(data.X, data.y, shared, None, weight, self.packed)

        test = jnp.zeros_like(weights.train).at[weights.rows].set(weights.test, mode="drop")
        return [*map(under, [weights.train, test][: 1 + self.scores_by_moments])]

    def centred(self, data: Data, shared: Any, weights: Weights) -> Centred:
        own = self._moments(weights, 0)
        return centre(own, own, shared, self.model.intercept)

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: Linear
    ) -> tuple[jax.Array, jax.Array] | None:
        if weights.refit or not self.scores_by_moments:
            return None
        return _quadratic_form(self._moments(weights, 1), shared, fit)

    def _moments(self, weights: Weights, side: int) -> Moments:
        """Of the training rows, or of the scored ones."""
        own = weights.summary[side]
        return unpacked(own) if self.packed else own


class _Scored(Struct):
    fit: Linear
    moments: Moments  # of the scored rows


class FromTotal(LeastSquares):
    """Subtract the moments of the scored rows from those of all rows."""

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        return total_moments(data)

    def centred(self, data: Data, shared: Any, weights: Weights) -> Centred:
        return self._split(data, shared, weights)[0]

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        own, scored = self._split(data, shared, weights)
        fit, verified = self._solve(own, grid)
        return _Scored(fit, scored), verified

    def export(self, data: Data, shared: Any, fit: _Scored) -> Linear:
        return fit.fit

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: _Scored
    ) -> tuple[jax.Array, jax.Array] | None:
        pivots, total = shared
        if len(weights.test) <= 2 * data.X.shape[1] + _FEW_ROWS:
            return None
        return _quadratic_form(total if weights.refit else fit.moments, pivots, fit.fit)

    def _split(self, data: Data, shared: Any, weights: Weights) -> tuple[Centred, Moments]:
        pivots, total = shared
        scored = moments(data.X, data.y, pivots, weights.rows, weights.test)
        own = jax.tree.map(jnp.subtract, total, scored)
        return centre(own, total, pivots, self.model.intercept), scored


class FromFolds(LeastSquares):
    """Form each fold's moments once. The others' sum fits a resample, and its own score it."""

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        pivots = pivot(data.X), pivot(data.y)

        def of_fold(fold: Resamples) -> Moments:
            weights = fold.weighted(data.weight)
            return moments(data.X, data.y, pivots, weights.rows, weights.test)

        return pivots, jax.lax.map(of_fold, folds)

    def centred(self, data: Data, shared: Any, weights: Weights) -> Centred:
        pivots, folds = shared
        own = _sum(folds, jnp.arange(len(folds.w)) != weights.index)
        return centre(own, own, pivots, self.model.intercept)

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: Linear
    ) -> tuple[jax.Array, jax.Array]:
        pivots, folds = shared
        return _quadratic_form(
            _sum(
                folds, (jnp.arange(len(folds.w)) == weights.index) | (weights.index == len(folds.w))
            ),
            pivots,
            fit,
        )


def total_moments(data: Data) -> tuple[Any, Moments]:
    """Pivots, and the moments of all rows about them."""
    pivots = pivot(data.X), pivot(data.y)
    return pivots, moments(data.X, data.y, pivots, None, data.weight)


def centre(own: Moments, source: Moments, pivots: Any, intercept: bool) -> Centred:
    """The problem with moments `own`, whose rounding errors are the size of `source`'s."""
    x, y = own.x / own.w, own.y / own.w
    mean_x, mean_y = pivots[0] + x, pivots[1] + y
    xx, xy, yy = (
        own.xx / own.w - x * x[:, None],
        own.xy / own.w - y * x[:, None],
        own.yy / own.w - y**2,
    )
    variance = jnp.diagonal(own.xx) / own.w - x**2

    before = jnp.concatenate([jnp.diagonal(source.xx), source.yy]) / own.w
    noise = _noise(before, jnp.concatenate([variance, yy]))
    if not intercept:
        xx, xy, yy = xx + mean_x * mean_x[:, None], xy + mean_y * mean_x[:, None], yy + mean_y**2
    return Centred(Gram(xx, xy, yy, noise), mean_x, mean_y, variance)


def _noise(before: jax.Array, after: jax.Array) -> jax.Array:
    """The relative rounding error in values that a subtraction has made smaller."""
    rounding = epsilon(before)
    return rounding * jnp.maximum(divide(before, jnp.maximum(after, rounding * before)).max(), 1)


def _sum(folds: Moments, chosen: jax.Array) -> Moments:
    return jax.tree.map(lambda part: jnp.tensordot(chosen.astype(part.dtype), part, 1), folds)


def _quadratic_form(own: Moments, pivots: Any, fit: Linear) -> tuple[jax.Array, jax.Array]:
    """The mean squared errors on rows with these moments, and whether enough digits are left."""
    level = fit.level - pivots[1] + (pivots[0] - fit.centre) @ fit.coef
    error, terms = own.squared_error(fit.coef, level)
    return error / own.w, (_ROUNDINGS * epsilon(error) * terms <= accuracy(error) * error).all(
        axis=1
    )
