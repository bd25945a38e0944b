"""Steps for `Preprocessed`. Each maps (X, y, w) to a function from rows to new columns."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxcv import checks
from jaxcv.solvers.moments import deviations, varies
from jaxcv.solvers.precision import divide, epsilon

Transform = Callable[[jax.Array], jax.Array]
_NULL = 64  # roundings of the largest variance, below which a component is noise


@dataclass(frozen=True)
class _Reduction:
    k: int

    def __post_init__(self) -> None:
        checks.require_integer("k", self.k, 1)

    def _centred(self, X: jax.Array, w: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """X about its weighted mean, that mean, and each column's reciprocal deviation or 0."""
        if X.shape[1] < self.k:
            raise ValueError(f"{self} needs at least {self.k} columns, but X has {X.shape[1]}.")
        x, mean = deviations(X, w)
        live = varies(mean, w @ x**2)
        return x, mean, live * jax.lax.rsqrt(jnp.where(live, w @ x**2, 1))


@dataclass(frozen=True)
class PCA(_Reduction):
    """The first k principal components of the training rows."""

    standardize: bool = False

    def __call__(self, X: jax.Array, y: jax.Array, w: jax.Array) -> Transform:
        w = w / w.sum()
        x, mean, unit = self._centred(X, w)
        scale = unit if self.standardize else jnp.ones_like(unit)
        rows = jnp.sqrt(w)[:, None] * x * scale
        wide = X.shape[1] > len(X)
        values, vectors = jnp.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
        values, vectors = values[::-1][: self.k], vectors[:, ::-1][:, : self.k]
        real = values > _NULL * epsilon(X) * values[0]
        if wide:
            vectors = rows.T @ vectors * jax.lax.rsqrt(jnp.where(real, values, 1))
        loadings = scale[:, None] * vectors * real
        return lambda new: (new - mean) @ loadings


@dataclass(frozen=True)
class TopCorrelated(_Reduction):
    """The k columns most correlated with y in the training rows, or with any column of y."""

    def __call__(self, X: jax.Array, y: jax.Array, w: jax.Array) -> Transform:
        w = w / w.sum()
        x, _, unit = self._centred(X, w)
        outcome, _ = deviations(y.reshape(len(y), -1), w)
        outcome = divide(outcome, jnp.sqrt(w @ outcome**2))
        correlation = jnp.abs((w * outcome.T) @ x).max(axis=0) * unit
        columns = jnp.sort(jax.lax.top_k(correlation, self.k)[1])
        return lambda new: new[:, columns]
