"""The methods that turn a resample into a least-squares problem, and hand it to a solver.

`FromDesign` reads the rows. The others work from moments, and differ in how a resample gets them.
"""

from dataclasses import field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

from jaxcv.core import Data, Grid, Method, Predictor, Resamples, Shape, Weights, static
from jaxcv.design import ColumnMoments, Design, Moments, Pivots, deviations, pivot, unpacked
from jaxcv.design.encoding import Encoding, Recoded, Recoding
from jaxcv.design.moments import host_cells
from jaxcv.linalg.loops import map_leading
from jaxcv.linalg.precision import accuracy, divide, epsilon, keeps_digits
from jaxcv.linalg.products import row
from jaxcv.linear.fits import Linear
from jaxcv.linear.problems import Gram, OnDesign, Squares
from jaxcv.linear.relaxed import relaxed_squares

_ROUNDINGS = 8  # in a quadratic form, each the size of its terms


class Centred(NamedTuple):
    """A resample's problem, which is about its means if the model has an intercept."""

    problem: Squares
    columns: ColumnMoments
    mean_y: Float[Array, " T"]
    recoding: Recoding | None = None  # of a table, which all the others are in terms of


class Fit(NamedTuple):
    linear: Linear
    recoding: Recoding | None


class LeastSquares(Method):
    """It scales the columns, and takes out the free ones, so that no solver has to."""

    model: Any  # a `Penalized`, unless this is only the source of another method's problems
    solver: Any

    def footprint(self, shape: Shape) -> int:
        return self.solver.footprint(shape.n, shape.p, shape.L, shape.K) if self.solver else 0

    def centred(self, data: Data, shared: PyTree, weights: Weights) -> Centred:
        raise NotImplementedError

    def fit(self, data: Data, shared: PyTree, weights: Weights, grid: Grid) -> tuple[Fit, Array]:
        model, own = self.model, self.centred(data, shared, weights)
        scaling = model.scaling(own.columns)
        problem, penalty = own.problem.scaled(scaling.unit), model.penalty(grid, scaling)
        scaled = penalty.scaled(scaling.nonzero_unit)
        if regresses := model.free and model.bounds is None:
            free, others = jnp.array(model.free), scaled.w1 > 0
            problem, on_x, on_y = problem.regressed_on(free, others)
            scaled = scaled.replace(w1=scaled.w1 + ~others, w2=scaled.w2 + ~others)
        fits = self.solver.on_targets(problem, scaled)
        if "relax" in grid:
            fits = relaxed_squares(problem, scaled, fits, grid["relax"])
        coef, verified = fits
        if regresses:
            coef = coef.at[:, free].set(on_y - on_x @ coef)
        coef = penalty.project(jnp.where(scaling.unit > 0, coef.mT * scaling.unit, 0)).mT
        level = jnp.broadcast_to(own.mean_y * model.intercept, coef.shape[::2])
        verified &= keeps_digits(problem.noise)
        return Fit(Linear(coef, level, scaling.centre), own.recoding), verified

    def export(self, data: Data, shared: PyTree, fit: Fit) -> Predictor:
        return Recoded.of(fit.recoding, fit.linear)


class FromDesign(LeastSquares):
    """Centre the resample's own rows, so that nothing cancels."""

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 3 * shape.n * (shape.p + shape.K)

    def centred(self, data: Data, shared: None, weights: Weights) -> Centred:
        w, design = weights.train / weights.train.sum(), Design.of(data.X)
        (y, mean_y), columns = deviations(data.y, w), design.column_moments(w)
        design, y = (design.centred(w), y) if self.model.intercept else (design, data.y)
        return Centred(OnDesign(design.weighted(w), jnp.sqrt(w)[:, None] * y), columns, mean_y)


class _FromMoments(LeastSquares):
    """A table's moments are shared too, and each resample recodes its own."""

    encoding: Encoding | None = field(default=None, kw_only=True)

    def host_footprint(self, shape: Shape) -> int | None:
        return host_cells(shape.p, shape.K) if shape.has_rows else None

    def encoded(self, encoding: Encoding) -> Method:
        return self.replace(encoding=encoding)

    def _centre(self, own: Moments, source: Moments, pivots: Pivots) -> Centred:
        squares, recoding = jnp.diagonal(source.xx), None
        if self.encoding:
            recoding = self.encoding.learned(own.columns(pivots[0]).mean)
            own = recoding.moments(own)
            squares, pivots = recoding.squares(squares), (recoding(pivots[0]), pivots[1])
        found = centre(own, jnp.append(squares, source.yy), pivots, self.model.intercept)
        return found._replace(recoding=recoding)


class FromWeights(_FromMoments):
    """Form the moments of a chunk of resamples as one product with their weights."""

    packed: int = static()  # see `moments_of`

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + 2 * shape.p * (shape.p + shape.K)

    def prepare(self, data: Data, folds: Resamples | None) -> Pivots:
        return _pivots(data)

    def summarize(self, data: Data, shared: Pivots, weights: Weights) -> Moments:
        return Design.of(data.X).moments(data.y, shared, None, weights.train, self.packed)

    def centred(self, data: Data, shared: Pivots, weights: Weights) -> Centred:
        own = unpacked(weights.summary) if self.packed else weights.summary
        return self._centre(own, own, shared)


class FromTotal(_FromMoments):
    """Subtract the moments of the scored rows from those of all rows."""

    def prepare(self, data: Data, folds: Resamples | None) -> tuple[Pivots, Moments]:
        return total_moments(data)

    def centred(self, data: Data, shared: tuple[Pivots, Moments], weights: Weights) -> Centred:
        pivots, total = shared
        scored = Design.of(data.X).moments(data.y, pivots, weights.rows, weights.test)
        own = jax.tree.map(jnp.subtract, total, scored)
        return self._centre(own, total, pivots)


class FromFolds(_FromMoments):
    """Form each fold's moments once. The others' sum fits a resample, and its own score it."""

    def footprint(self, shape: Shape) -> int:
        return super().footprint(shape) + shape.p * (shape.p + shape.K)

    def host_footprint(self, shape: Shape) -> int | None:
        passing = super().host_footprint(shape)
        return passing and passing + shape.layout.B * shape.p * (shape.p + shape.K)

    def prepare(self, data: Data, folds: Any) -> tuple[Pivots, Moments]:
        design, pivots = Design.of(data.X), _pivots(data)

        def of_fold(fold: Resamples) -> Moments:
            return design.moments(data.y, pivots, fold.rows, fold.test_weights(data.weight))

        return pivots, map_leading(of_fold, folds, data.X.size // len(folds.index))

    def summarize(self, data: Data, shared: tuple[Pivots, Moments], weights: Weights) -> Moments:
        """The sum of the other folds' moments. A chunk of resamples then reads the folds once."""
        others = jnp.arange(len(shared[1].w)) != weights.index
        return jax.tree.map(lambda v: jnp.tensordot(others.astype(v.dtype), v, 1), shared[1])

    def centred(self, data: Data, shared: tuple[Pivots, Moments], weights: Weights) -> Centred:
        return self._centre(weights.summary, weights.summary, shared[0])

    def squared_error(self, data: Data, shared: PyTree, weights: Weights, fit: Fit) -> PyTree:
        """A quadratic form in the scored rows' moments, and whether enough digits are left."""
        ((pivot_x, pivot_y), folds), linear = shared, fit.linear
        if weights.refit:
            scored = self.summarize(data, shared, weights)
        else:  # the refit's score is not read here, so it may take the last fold's
            scored = jax.tree.map(partial(row, weights.index), folds)
        if fit.recoding:
            scored, pivot_x = fit.recoding.moments(scored), fit.recoding(pivot_x)
        level = linear.level - pivot_y + (pivot_x - linear.centre) @ linear.coef
        error, terms = scored.squared_error(linear.coef, level)
        enough = _ROUNDINGS * epsilon(error) * terms <= accuracy(error) * error
        return error / scored.w, enough.all(axis=1)


class OnSource(Method):
    """A method that gets a resample's problem as another does, and solves it in its own way."""

    source: LeastSquares

    def encoded(self, encoding: Encoding) -> Method | None:
        source = self.source.encoded(encoding)
        return source and self.replace(source=source)

    def host_footprint(self, shape: Shape) -> int | None:
        return self.source.host_footprint(shape)

    def prepare(self, data: Data, folds: Resamples | None) -> PyTree:
        return self.source.prepare(data, folds)

    def summarize(self, data: Data, shared: PyTree, weights: Weights) -> PyTree:
        return self.source.summarize(data, shared, weights)

    def export(self, data: Data, shared: PyTree, fit: Any) -> Predictor:
        return self.source.export(data, shared, fit)

    def squared_error(self, data: Data, shared: PyTree, weights: Weights, fit: Any) -> PyTree:
        return self.source.squared_error(data, shared, weights, fit)


def total_moments(data: Data) -> tuple[Pivots, Moments]:
    pivots = _pivots(data)
    return pivots, Design.of(data.X).moments(data.y, pivots, None, data.weight)


def _pivots(data: Data) -> Pivots:
    return Design.of(data.X).typical_row(), pivot(data.y)


def centre(own: Moments, squares: Array, pivots: Pivots, intercept: bool) -> Centred:
    """The problem with moments `own`, which came from these sums of `squares` of x and y."""
    x, y = own.x / own.w, own.y / own.w
    (mean_x, variance), mean_y, yy = own.columns(pivots[0]), pivots[1] + y, own.yy / own.w - y**2
    xy = own.xy / own.w - y * x[:, None]
    xx = own.xx * (1 / own.w) - x * x[:, None]  # XLA would give a division a pass of its own
    before = squares / own.w
    after = jnp.maximum(jnp.concatenate([variance, yy]), epsilon(x) * before)
    noise = epsilon(x) * jnp.maximum(divide(before, after).max(), 1)
    if not intercept:
        xx, xy, yy = xx + mean_x * mean_x[:, None], xy + mean_y * mean_x[:, None], yy + mean_y**2
    return Centred(Gram(xx, xy, yy, noise), ColumnMoments(mean_x, variance), mean_y)
