"""Steps for `Preprocessed`. Each maps (X, y, w) to a function from rows to new columns."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp

from jaxcv.core import checks
from jaxcv.design.columns import ColumnMoments, deviations
from jaxcv.linalg.precision import divide, epsilon

Transform = Callable[[jax.Array], jax.Array]
_TIED = 32  # roundings, within which two correlations are equal
_NULL = 4  # roundings of the largest singular value, below which a component is noise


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
        live = ColumnMoments(mean, w @ x**2).varies
        return x, mean, live * jax.lax.rsqrt(jnp.where(live, w @ x**2, 1))


@dataclass(frozen=True)
class PCA(_Reduction):
    """The first k principal components of the training rows."""

    standardize: bool = False

    def __call__(self, X: jax.Array, y: jax.Array, w: jax.Array) -> Transform:
        w = w / w.sum()
        x, mean, unit = self._centred(X, w)
        scale = unit if self.standardize else jnp.ones_like(unit)
        root = jnp.sqrt(jnp.where(w > 0, w, 1)) * (w > 0)  # with a finite gradient at 0
        # Not by x'x, in which one column of large units would swamp the other components.
        _, values, vectors = jnp.linalg.svd(root[:, None] * x * scale, full_matrices=False)
        real = values > _NULL * epsilon(X) * values[0]
        loadings = scale[:, None] * (vectors.T * real)[:, : self.k]
        return lambda new: (new - mean) @ loadings


@dataclass(frozen=True)
class TopCorrelated(_Reduction):
    """The k columns most correlated with y in the training rows, or with any column of y.

    Columns that tie for the last places fill them with their mean, so that their order is moot.
    """

    def __call__(self, X: jax.Array, y: jax.Array, w: jax.Array) -> Transform:
        w = w / w.sum()
        x, mean, unit = self._centred(X, w)
        outcome, _ = deviations(y.reshape(len(y), -1), w)
        outcome = divide(outcome, jnp.sqrt(w @ outcome**2))
        signed = (w * outcome.T) @ x * unit
        strength, rounding = jnp.abs(signed).max(axis=0), _TIED * epsilon(X)
        best, columns = jax.lax.top_k(strength, self.k)
        columns, tied = jnp.sort(columns), jnp.abs(strength - best[-1]) <= rounding
        shared = tied[columns] & (tied.sum() > tied[columns].sum())
        sign = jnp.sign(
            signed[
                jnp.argmax(jnp.abs(signed) >= strength - rounding, axis=0), jnp.arange(len(unit))
            ]
        )
        share = tied / tied.sum().astype(X.dtype)
        pooling = share * sign * (strength > rounding) * unit * (share @ divide(1, unit))
        return lambda new: jnp.where(shared, ((new - mean) @ pooling)[:, None], new[:, columns])
