"""Leave-one-out ridge from one eigendecomposition.

Leaving out row i is a rank-one change, so its residual is e_i / (1 − h_i), where e and the
leverage h belong to the fit on all rows with the penalty lam·(Σw − w_i). This is exact only where
the columns' scale does not depend on the resample.
"""

import jax
import jax.numpy as jnp

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import accuracy
from jaxcv.models.linear.least_squares import centre, total_moments
from jaxcv.models.linear.penalized import Linear, Penalized
from jaxcv.solvers.ridge import spectrum


class _Shared(Struct):
    values: jax.Array  # (p,) eigenvalues of the weighted covariance
    basis: jax.Array  # (p, p) eigenvectors, in the data's units
    target: jax.Array  # (p, T) the covariance with y, in that basis
    centre: jax.Array
    level: jax.Array
    total: jax.Array  # Σw
    noise: jax.Array


class _Fit(Struct):
    shift: jax.Array  # (L,) the penalty, on the scale of the fit to all rows
    row: jax.Array  # (p,) the row left out, in the eigenbasis
    share: jax.Array  # w_i / Σw
    residual: jax.Array  # (L, T) its held-out residual


class RankOneRidge(Method):
    model: Penalized
    equal_weights: bool = static()

    def footprint(self, shape: Shape) -> int:
        return 3 * shape.p + shape.L * (3 * shape.K + (0 if self.equal_weights else shape.p))

    def vectorizes_up_to(self) -> int:
        return 2**17  # many rows are one matrix product

    def prepare(self, data: Data, folds: Resamples | None) -> _Shared:
        pivots, total = total_moments(data)
        own = centre(total, total, pivots, self.model.intercept)
        factor = self.model.ridge_factor(own.mean_x, own.variance)
        gram = own.problem.gram().scaled(factor)
        values, vectors = spectrum(gram.xx)
        middle, level = (mean * self.model.intercept for mean in (own.mean_x, own.mean_y))
        basis, target = vectors * factor[:, None], vectors.T @ gram.xy
        return _Shared(values, basis, target, middle, level, total.w, gram.noise)

    def fit(
        self, data: Data, shared: _Shared, weights: Weights, grid: Grid
    ) -> tuple[_Fit, jax.Array]:
        row = (weights.scored(data.X)[0] - shared.centre) @ shared.basis
        share = weights.test[0] / shared.total
        # With equal weights every row has the same penalty, and its sums become matrix products.
        shift = grid["lam"] * (1 - (1 / len(data.X) if self.equal_weights else share))
        inverse = 1 / (shared.values[:, None] + shift)
        slack = 1 - share * (self.model.intercept + row**2 @ inverse)
        fitted = shared.level + jnp.tensordot(row, inverse[..., None] * shared.target[:, None], 1)
        residual = (weights.scored(data.y)[0] - fitted) / slack[:, None]
        verified = (
            shared.noise * shared.values[-1] < accuracy(row) * (shared.values[0] + shift) * slack
        )
        return _Fit(grid["lam"] * (1 - share), row, share, residual), verified & (slack > 0)

    def export(self, data: Data, shared: _Shared, fit: _Fit) -> Predictor:
        pull = fit.share * fit.residual
        target = shared.target - fit.row[:, None] * pull[:, None]
        coef = shared.basis @ (target / (shared.values + fit.shift[:, None])[..., None])
        return Linear(coef, shared.level - pull * self.model.intercept, shared.centre)

    def held_out(self, data: Data, shared: _Shared, weights: Weights, fit: _Fit) -> jax.Array:
        if weights.refit:
            return super().held_out(data, shared, weights, fit)
        return weights.scored(data.y)[:, None] - fit.residual
