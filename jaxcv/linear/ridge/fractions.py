"""Ridge for many targets, without ever forming L×p×T coefficients.

In the eigenbasis the coefficients are target_k / (d_k + lam), so a squared error is a double sum
over pairs of eigenvalues. Partial fractions make it a single one,

    1 / ((d + lam)(d' + lam)) = (1/(d + lam) − 1/(d' + lam)) / (d' − d),

and the products with the held-out rows then do not depend on lam.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from jaxcv.core import Data, Grid, Predictor, Shape, Weights
from jaxcv.design import Design
from jaxcv.design.encoding import Recoded, Recoding
from jaxcv.linalg.blocks import Cut, sum_in_cache
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, divide, epsilon, keeps_digits
from jaxcv.linalg.products import transposed
from jaxcv.linalg.shifted import diagonalize
from jaxcv.linear.fits import Linear
from jaxcv.linear.least_squares import OnSource
from jaxcv.linear.problems import Gram

_BLOCK = 1024  # rows at a time, where errors have to be summed directly


class Factored(Predictor):
    """A linear fit whose coefficients are basis · (inverse · target), in JAX or NumPy."""

    basis: Any  # (p, k)
    inverse: Any  # (L, k)
    target: Any  # (k, T)
    level: Any  # (T,)
    centre: Any  # (p,)

    @property
    def coef(self) -> Any:
        return self.basis @ (self.inverse[..., None] * self.target)

    def predict(self, X: Array, offset: Array | None, training: Data) -> Array:
        x = Design.of(X).about(self.centre).times(self.basis)
        return (x[:, None] * self.inverse) @ self.target + self.level

    def trimmed(self, n: int, p: int | None, L: int | None) -> "Factored":
        basis, inverse = self.basis[..., :p, :], self.inverse[..., :L, :]
        return self.replace(basis=basis, inverse=inverse, centre=self.centre[..., :p])

    def at(self, index: np.ndarray) -> Linear:
        coef = self.basis @ (self.inverse[index].T * self.target)
        return Linear(coef[None], self.level[None], self.centre)


class _Fit(NamedTuple):
    factored: Factored
    values: Float[Array, " k"]  # the eigenvalues
    training_error: Float[Array, "L T"]
    accurate: Bool[Array, ""]  # whether that has kept its digits
    recoding: Recoding | None


class PartialFractions(OnSource):
    """Where a fit is nearly perfect, the fractions cancel digits, so errors are summed directly."""

    def footprint(self, shape: Shape) -> int:
        scoring = (shape.layout.width + shape.L) * (min(shape.n, shape.p) + shape.K)
        return self.source.footprint(shape._replace(L=1)) + 3 * scoring

    def fit(self, data: Data, shared: PyTree, weights: Weights, grid: Grid) -> tuple[_Fit, Array]:
        model, own, lam = self.source.model, self.source.centred(data, shared, weights), grid["lam"]
        factor = model.ridge_scale(own.columns)
        problem = own.problem.scaled(factor)
        if isinstance(problem, Gram):
            parts = diagonalize(problem.xx, problem.xy, lam, problem.noise)
            basis, kept = parts.vectors, parts.values * (parts.inverse[0] != 0)
            energy, total = divide(parts.target**2, kept[:, None]), problem.yy
        else:
            parts = diagonalize(problem.design.row_products(), problem.y, lam, problem.noise)
            basis = problem.design.transposed_times(transposed(parts.vectors)).T
            energy, total = parts.target**2, jnp.sum(parts.target**2, axis=0)
        left = jnp.where(parts.inverse == 0, 1, lam[:, None] * parts.inverse)  # of each component
        error = total - energy.sum(axis=0) + left**2 @ energy
        accurate = (problem.noise * total <= accuracy(lam) * error).all()
        level, centre = (mean * model.intercept for mean in (own.mean_y, own.columns.mean))
        fit = Factored(basis * factor[:, None], parts.inverse, parts.target, level, centre)
        verified = parts.verified & keeps_digits(problem.noise)
        return _Fit(fit, parts.values, error, accurate, own.recoding), verified

    def export(self, data: Data, shared: PyTree, fit: _Fit) -> Predictor:
        return Recoded.of(fit.recoding, fit.factored)

    def squared_error(self, data: Data, shared: PyTree, weights: Weights, fit: _Fit) -> PyTree:
        own, w = fit.factored, weights.test / weights.test.sum()
        rows = weights.scored(jnp.arange(len(data.y))) if weights.refit else weights.rows

        def scored(rows: Array, w: Array) -> tuple[Array, Array]:
            X = data.X.at[rows].get(mode="clip")
            design = Design.of(fit.recoding(X) if fit.recoding else X)
            x = design.about(own.centre).weighted(w).times(own.basis)
            return x, jnp.sqrt(w)[:, None] * (data.y.at[rows].get(mode="clip") - own.level)

        def directly(cut: Cut, w: Array) -> Array:
            x, y = scored(cut(rows), w)
            return lax.map(lambda one: jnp.sum((y - x * one @ own.target) ** 2, 0), own.inverse)

        error, accurate = fit[2:4] if weights.refit else _by_fractions(fit, *scored(rows, w))
        error = if_needed(~accurate, lambda _: sum_in_cache(directly, w, _BLOCK), error)
        return error, jnp.asarray(True)


def _by_fractions(fit: _Fit, x: Float[Array, "m k"], y: Float[Array, "m T"]) -> tuple[Array, Array]:
    """The L×T squared errors on rows in the eigenbasis, and whether they have kept their digits."""
    inverse, target = fit.factored.inverse, fit.factored.target
    top = inverse.max(axis=0)  # at the least penalty; 0 in a direction that was dropped
    xt, yy = transposed(x * (top > 0)), jnp.sum(y**2, axis=0)
    # Eigenvalues this close count as equal, which errs as much as the subtraction would.
    xx, closeness, gap = xt @ xt.T, epsilon(x) ** (1 / 3), fit.values - fit.values[:, None]
    close = jnp.abs(gap) * jnp.maximum(top, top[:, None]) <= closeness
    apart, together = jnp.where(close, 0, xx / gap) @ target, jnp.where(close, xx, 0) @ target
    error = yy + inverse @ (2 * target * (apart - xt @ y)) + inverse**2 @ (target * together)
    terms = yy + (top**2 * jnp.diagonal(xx)) @ target**2
    return error, ~(closeness**2 * terms > accuracy(x) * error).any()
