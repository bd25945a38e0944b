"""A model on a table whose categories and gaps each resample encodes for itself."""

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import Data, Grid, Method, Model, Predictor, Resamples, Shape, Size, Weights, static
from jaxcv.design import Design, host
from jaxcv.design.encoding import Encoding, Recoded, Recoding
from jaxcv.models.wrapper import Wrapper


class Encoded(Wrapper):
    """Workflows put the user's model in this, if X has categories or gaps."""

    model: Model
    encoding: Encoding

    separable = property(lambda self: self.model.separable)

    def unwrapped(self) -> Model:
        return self.model

    def describe(self, grid: Grid) -> str:
        return self.model.describe(grid)

    def methods(self, shape: Shape) -> Sequence[Method]:
        """Those that recode their shared moments come first, as they lose no work."""
        given = self.model.methods(shape)
        pairs = [(method.encoded(self.encoding), method) for method in given]
        methods = [own for own, _ in pairs if own] + [
            _Anew(self.encoding, method, name=method.name) for own, method in pairs if not own
        ]
        own, first = pairs[0]
        if own or self.encoding.has_gaps or type(first).prepare is Method.prepare:
            return methods
        shared = _Unchanged(self.encoding, first, shape.layout.complement, name=first.name)
        return [shared, *methods]

    def prefers_dense(self, shape: Shape) -> bool:
        return self.model.prefers_dense(shape)

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        return self.model.padded_axes(shape)

    def work(self, size: Size, shape: Shape) -> float:
        return self.model.work(size, shape)

    def padded(self, p: int, padded_p: int) -> Self:
        model, encoding = self.model.padded(p, padded_p), self.encoding.padded(padded_p)
        return self.replace(model=model, encoding=encoding)

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        return self.model.why_unconverged(self.on_host(data), columns)

    def on_host(self, data: Data) -> Data:
        w = data.weight / data.weight.sum(dtype=float)
        none = np.empty((len(w), 0))
        recoding = self.encoding.learned_from(data.X, lambda X: host.column_sums(X, w, none)[0])
        changes = np.any(recoding.gap) or (recoding.scale != 1).any()
        return data.replace(X=recoding(data.X)) if changes else data

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Predictor:
        own = _learned(self.encoding, data, weights.train)
        return Recoded(
            own, self.model.differentiable(own.data(data), weights, grid, solution.inner)
        )


def _learned(encoding: Encoding, data: Data, weight: jax.Array) -> Recoding:
    return encoding.learned_from(
        data.X, lambda X: Design.of(X).column_moments(weight / weight.sum())
    )


class _Around(Method):
    encoding: Encoding
    inner: Method

    def effort(self) -> int:
        return self.inner.effort()

    def vectorizes_up_to(self) -> int:
        return self.inner.vectorizes_up_to()


class _Anew(_Around):
    """Form each resample's own columns, which then share no work."""

    def footprint(self, shape: Shape) -> int:
        return self.inner.footprint(shape) + shape.cells

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        recoding = _learned(self.encoding, data, weights.train)
        predictor, verified = self.inner.alone(recoding.data(data), weights, grid)
        return Recoded(recoding, predictor), verified


class _Unchanged(_Around):
    """Keep the method's shared work, and leave unverified a resample that has other columns."""

    complement: bool = static()

    def footprint(self, shape: Shape) -> int:
        return self.inner.footprint(shape) + 4 * shape.p

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        return self.inner.prepare(data, folds), _counts(data.X, data.weight)[None]

    def parts(self, shape: Shape, count: int) -> list[Method]:
        return [self.replace(inner=part) for part in self.inner.parts(shape, count)]

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        return self.inner.summarize(data, shared[0], weights)

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        if self.complement:
            counts = shared[1][0] - _counts(weights.scored(data.X), weights.test)
        else:
            counts = _counts(data.X, weights.train)
        recoding = self.encoding.learned(counts)
        unseen = (counts == 0) & self.encoding.ignores_constants
        fit, verified = self.inner.fit(data, shared[0], weights, grid)
        return (recoding, fit), verified & ((recoding.scale == 1) | unseen).all()

    def export(self, data: Data, shared: Any, fit: Any) -> Predictor:
        return Recoded(fit[0], self.inner.export(data, shared[0], fit[1]))

    def held_out(self, data: Data, shared: Any, weights: Weights, fit: Any) -> jax.Array:
        return self.inner.held_out(data, shared[0], weights, fit[1])


def _counts(X: jax.Array, weight: jax.Array) -> jax.Array:
    """For each dummy, the rows of positive weight that have its level."""
    return jnp.where(weight > 0, 1, 0).astype(X.dtype) @ X
