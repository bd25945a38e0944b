"""Ridge for many targets or penalties, without ever forming L×p×T coefficients.

In the eigenbasis the coefficients are target_k / (d_k + lam), so a squared error is a double sum
over pairs of eigenvalues. Partial fractions make it a single one,

    1 / ((d + lam)(d' + lam)) = (1/(d + lam) − 1/(d' + lam)) / (d' − d),

and the products with the held-out rows then do not depend on lam.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.struct import static
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import transposed
from jaxcv.models.linear.least_squares import LeastSquares
from jaxcv.models.linear.penalized import Linear
from jaxcv.solvers.problem import Rows
from jaxcv.solvers.ridge import diagonalize


class Factored(Predictor):
    """A linear fit whose coefficients are basis · (inverse · target)."""

    basis: Any  # (p, k)
    inverse: Any  # (L, k)
    target: Any  # (k, T)
    level: Any  # (T,)
    centre: Any  # (p,)
    values: Any  # (k,) the eigenvalues
    training_error: Any  # (L, T)

    @property
    def coef(self) -> Any:
        return self.basis @ (self.inverse[..., None] * self.target)

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return (((X - self.centre) @ self.basis)[:, None] * self.inverse) @ self.target + self.level

    def at(self, index: np.ndarray) -> Linear:
        return Linear(
            (self.basis @ (self.inverse[index].T * self.target))[None],
            self.level[None],
            self.centre,
        )


class Spectral(Method):
    source: LeastSquares  # for its way to a resample's problem
    by_fractions: bool = static()  # which cancel digits where the fit is nearly perfect

    def footprint(self, shape: Shape) -> int:
        k = min(shape.n, shape.p)
        return self.source.footprint(shape._replace(L=1)) + 3 * (shape.layout.width + shape.L) * (
            k + shape.K
        )

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        return self.source.prepare(data, folds)

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        return self.source.summarize(data, shared, weights)

    def fit(
        self, data: Data, shared: Any, weights: Weights, grid: Grid
    ) -> tuple[Factored, jax.Array]:
        model, own, lam = self.source.model, self.source.centred(data, shared, weights), grid["lam"]
        factor = model.ridge_factor(own.mean_x, own.variance)
        problem = own.problem.scaled(factor)
        if isinstance(problem, Rows):
            parts = diagonalize(problem.x @ problem.x.T, problem.y, lam, jnp.asarray(epsilon(lam)))
            basis, energy = (transposed(parts.vectors) @ problem.x).T, parts.target**2
            unexplained = jnp.zeros_like(lam[0])
        else:
            parts = diagonalize(problem.xx, problem.xy, lam, problem.noise)
            basis, energy = (
                parts.vectors,
                divide(parts.target**2, parts.values[:, None] * (parts.inverse[0, :, None] != 0)),
            )
            unexplained = problem.yy - energy.sum(axis=0)
        error = (
            unexplained
            + jnp.where(parts.inverse == 0, 1, lam[:, None] * parts.inverse) ** 2 @ energy
        )
        exact: Any = True
        if self.by_fractions and not isinstance(problem, Rows):  # only the refit reads it
            exact = weights.test.any() | (problem.noise * problem.yy <= accuracy(lam) * error).all()
        level, centre = (mean * model.intercept for mean in (own.mean_y, own.mean_x))
        fit = Factored(
            basis * factor[:, None], parts.inverse, parts.target, level, centre, parts.values, error
        )
        return fit, parts.verified & problem.reliable() & exact

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: Factored
    ) -> tuple[jax.Array, jax.Array] | None:
        if not self.by_fractions:
            return None
        if weights.refit:
            return fit.training_error, jnp.asarray(True)
        root = jnp.sqrt(weights.test / weights.test.sum())[:, None]
        x = root * ((weights.scored(data.X) - fit.centre) @ fit.basis)
        y = root * (weights.scored(data.y) - fit.level)
        top = fit.inverse.max(axis=0)  # at the least penalty; 0 in a direction that was dropped
        xt = transposed(x * (top > 0))
        xx, target, yy = xt @ xt.T, fit.target, jnp.sum(y**2, axis=0)

        # Eigenvalues this close count as equal, which errs as much as the subtraction would.
        closeness, gap = epsilon(x) ** (1 / 3), fit.values - fit.values[:, None]
        close = jnp.abs(gap) * jnp.maximum(top, top[:, None]) <= closeness
        apart, together = jnp.where(close, 0, xx / gap) @ target, jnp.where(close, xx, 0) @ target
        error = (
            yy
            + fit.inverse @ (2 * target * (apart - xt @ y))
            + fit.inverse**2 @ (target * together)
        )
        terms = yy + (top**2 * jnp.diagonal(xx)) @ target**2
        return error, ~(closeness**2 * terms > accuracy(x) * error).any(axis=1)
