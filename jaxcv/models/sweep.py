"""Run a method once for each value of a parameter across which it can share nothing."""

from collections.abc import Callable
from typing import Any

import jax

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.struct import static


class Sweep(Method):
    methods: Method  # with a leading axis of G values on its arrays
    table: Any  # (G, ·) the grid positions of each; see `Shape.paths`
    back: Any

    def footprint(self, shape: Shape) -> int:
        return self.methods.footprint(shape)

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        return jax.lax.map(lambda method: method.prepare(data, folds), self.methods)

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        grids = {name: values[self.table] for name, values in grid.items()}
        fits, verified = self.each(
            lambda method, own, grid: self.for_path(method, grid).fit(data, own, weights, grid),
            shared,
            grids,
        )
        return fits, verified.ravel()[self.back]

    def export(self, data: Data, shared: Any, fit: Any) -> Predictor:
        return Swept(
            self.each(lambda method, own, fit: method.export(data, own, fit), shared, fit),
            self.back,
            self.table.shape[1],
        )

    def held_out(self, data: Data, shared: Any, weights: Weights, fit: Any) -> jax.Array:
        return _in_order(
            self.each(
                lambda method, own, fit: method.held_out(data, own, weights, fit), shared, fit
            ),
            self.back,
        )

    def for_path(self, method: Method, grid: Grid) -> Method:
        """The method that fits one row of the table."""
        return method

    def each(self, function: Callable[..., Any], shared: Any, parts: Any) -> Any:
        """Map over the G methods, what each has prepared, and their `parts`."""
        return jax.lax.map(lambda one: function(*one), (self.methods, shared, parts))


class Swept(Predictor):
    predictors: Any  # with a leading axis of G on its arrays
    back: Any
    length: int = static()  # the grid values of each

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return _in_order(
            jax.lax.map(lambda one: one.predict(X, offset, training), self.predictors), self.back
        )

    def trimmed(self, n: int, p: int | None, L: int | None) -> Predictor:
        return self.replace(predictors=self.predictors.trimmed(n, p, None))


def _in_order(predictions: jax.Array, back: jax.Array) -> jax.Array:
    _, m, _, K = predictions.shape
    return predictions.swapaxes(0, 1).reshape(m, -1, K)[:, back]
