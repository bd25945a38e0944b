"""`Fits`: fitted models as a pytree, which JAX can transform."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.core import Data, Predictor, Struct, checks, static
from jaxcv.core.runtime import standard_settings
from jaxcv.engine.kernel import full_precision
from jaxcv.inputs.dataset import Dataset


class _Known:
    """What is not traced. It is compared by identity, as a pytree's static part has to be."""

    def __init__(self, dataset: Dataset, batched: bool) -> None:
        self.dataset, self.batched = dataset, batched


class Fits(Struct):
    """A fit for each of L grid values. With B×n weights, every array has a first axis of B.

    Several targets, or more than two classes, add a last axis. A fit that failed gives NaN.
    """

    _predictors: Predictor
    _verified: jax.Array
    _data: Data
    _known: _Known = static()

    @staticmethod
    def of(
        predictors: Predictor, verified: jax.Array, data: Data, dataset: Dataset, batched: bool
    ) -> "Fits":
        return Fits(predictors, verified, data, _Known(dataset, batched))

    @property
    def converged(self) -> jax.Array:
        """Whether each fit was verified."""
        return self._verified if self._known.batched else self._verified[..., 0, :]

    @property
    def classes(self) -> Any:
        return self._known.dataset.classes

    @property
    def coef(self) -> jax.Array:
        """L×p: a linear model's coefficients, in the data's units."""
        return self._each(lambda one, _: one.coef, axis=0)

    @property
    def intercept(self) -> jax.Array:
        return self._each(lambda one, _: self._known.dataset.intercepts(one), axis=0)

    @standard_settings()
    def predict(self, X: Any, offset: Any = None) -> jax.Array:
        """m×L predictions. A classifier gives probabilities: of two classes, the second's."""
        dataset, data = self._known.dataset, self._data
        if (offset is None) != (data.offset is None):
            raise ValueError(
                "Pass offset to predict if, and only if, the model was fitted with one."
            )
        rows = (
            dataset.features.traced_rows(X) if checks.is_traced(X) else dataset.features.new_rows(X)
        )
        rows, offset = (
            jax.tree.map(jnp.asarray, rows),
            None if offset is None else jnp.asarray(offset, data.dtype),
        )
        return self._each(
            lambda one, data: dataset.unshifted(one.predict(rows, offset, data)), axis=1
        )

    def _each(self, function: Any, axis: int) -> jax.Array:
        """Something of each fit and the training data, which has the grid along this `axis`."""
        if self._verified.ndim > 2:  # it has come out of a `vmap`
            return jax.vmap(lambda own: own._each(function, axis))(self)

        def masked(own: tuple[Predictor, jax.Array]) -> jax.Array:
            values = function(own[0], jax.tree.map(jnp.asarray, self._data))
            return jnp.where(own[1].reshape(-1, *[1] * (values.ndim - axis - 1)), values, jnp.nan)

        with full_precision():
            found = jax.lax.map(masked, (self._predictors, self._verified))
        return self._known.dataset.per_output(found if self._known.batched else found[0])
