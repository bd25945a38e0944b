"""Ridge through one n×n kernel matrix that all resamples share.

With weights w that sum to 1, the fit is f(x) = level + Σ_i a_i·k(x, x_i), where a = √w·u,
(√w K √w + lam·I) u = √w·y, and K and y are centred by w if there is an intercept.
"""

from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.models.linear.penalized import Linear
from jaxcv.models.protocol import Data, Grid, Method, Predictor, Shape
from jaxcv.solvers.moments import deviations, pivot
from jaxcv.solvers.precision import divide, epsilon
from jaxcv.solvers.ridge import ShiftedSolver, eigen
from jaxcv.splits.resamples import Resamples, Weights
from jaxcv.struct import Struct, static


class DualFit(Struct):
    dual: jax.Array  # (L, n, T)
    level: jax.Array  # (L, T)

    def combine(self, kernel: jax.Array) -> jax.Array:
        """Predictions from the m×n kernel between new rows and the training rows."""
        return jnp.einsum("mn,lnt->mlt", kernel, self.dual) + self.level


class SharedKernel(Method):
    """Subclasses `prepare` the kernel and `export` the fit."""

    model: Any
    solve: ShiftedSolver = static()

    @property
    def concurrent(self) -> bool:
        return self.solve is not eigen

    def footprint(self, shape: Shape) -> int:
        return 3 * shape.n * (shape.n + shape.L * shape.K)

    def fit(
        self, data: Data, shared: jax.Array, weights: Weights, grid: Grid
    ) -> tuple[DualFit, jax.Array]:
        w = weights.train / weights.train.sum()
        root = jnp.sqrt(w)
        y, level, mean = data.y, jnp.zeros_like(data.y[0]), jnp.zeros_like(w)
        if self.model.intercept:
            (y, level), mean = deviations(y, w), shared @ w
        system = (shared - mean - mean[:, None] + w @ mean) * root * root[:, None]
        noise = epsilon(w) * jnp.maximum(
            divide(w @ jnp.diagonal(shared), jnp.abs(jnp.trace(system))), 1
        )
        dual, verified = self.solve(
            system, root[:, None] * y, grid["lam"], jnp.zeros_like(level), noise
        )
        dual *= root[:, None]
        if self.model.intercept:
            dual -= w[:, None] * dual.sum(axis=1, keepdims=True)  # 0 but for rounding
        return DualFit(dual, level - mean @ dual), verified

    def held_out(self, data: Data, shared: jax.Array, weights: Weights, fit: DualFit) -> jax.Array:
        return fit.combine(weights.scored(shared))


class LinearKernel(SharedKernel):
    """Wide ridge, where the columns' scale does not depend on the resample."""

    def prepare(self, data: Data, folds: Resamples | None) -> jax.Array:
        x, _, _ = self._columns(data)
        return x @ x.T

    def export(self, data: Data, shared: jax.Array, fit: DualFit) -> Predictor:
        x, factor, centre = self._columns(data)
        return Linear(jnp.einsum("lnt,np->lpt", fit.dual, x) * factor[:, None], fit.level, centre)

    def _columns(self, data: Data) -> tuple[jax.Array, jax.Array, jax.Array]:
        centre = pivot(data.X) * self.model.intercept
        factor = jax.lax.rsqrt(self.model.factors(centre))
        return (data.X - centre) * factor, factor, centre
