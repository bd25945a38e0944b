"""Leave-one-out ridge from one eigendecomposition.

Leaving out row i is a rank-one change, so its residual is e_i / (1 − h_i), where e and the
leverage h belong to the fit on all rows with the penalty lam·(Σw − w_i). This is exact only where
the columns' scale does not depend on the resample. See Golub, Heath and Wahba (1979), "Generalized
cross-validation as a method for choosing a good ridge parameter".
"""

from typing import NamedTuple, cast

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxcv.core import Data, Grid, Method, Predictor, Resamples, Shape, Weights, static
from jaxcv.design import Design
from jaxcv.linalg.precision import accuracy
from jaxcv.linalg.shifted import spectrum
from jaxcv.linear.fits import Linear
from jaxcv.linear.least_squares import centre, total_moments
from jaxcv.linear.penalized import Penalized
from jaxcv.linear.problems import Gram


class _Shared(NamedTuple):
    values: Float[Array, " p"]  # the eigenvalues of the weighted covariance
    basis: Float[Array, "p p"]  # its eigenvectors, in the data's units
    target: Float[Array, "p T"]  # the covariance with y, in that basis
    centre: Float[Array, " p"]
    level: Float[Array, " T"]
    total: Float[Array, ""]  # Σw
    noise: Float[Array, ""]


class _Fit(NamedTuple):
    shift: Float[Array, " L"]  # the penalty, on the scale of the fit to all rows
    row: Float[Array, " p"]  # the row left out, in the eigenbasis
    share: Float[Array, ""]  # w_i / Σw
    residual: Float[Array, "L T"]  # its held-out residual


class RankOneRidge(Method):
    """For tall data. `kernel.OneDecomposition` is its counterpart for wide."""

    model: Penalized
    equal_weights: bool = static()

    def footprint(self, shape: Shape) -> int:
        return 3 * shape.p + shape.L * (3 * shape.K + (0 if self.equal_weights else shape.p))

    def vectorizes_up_to(self) -> int:
        return 2**17  # many rows are one matrix product

    def prepare(self, data: Data, folds: Resamples | None) -> _Shared:
        pivots, total = total_moments(data)
        own = centre(
            total, jnp.append(jnp.diagonal(total.xx), total.yy), pivots, self.model.intercept
        )
        factor = self.model.ridge_scale(own.columns)
        gram = cast(Gram, own.problem).scaled(factor)
        values, vectors = spectrum(gram.xx)
        middle, level = (mean * self.model.intercept for mean in (own.columns.mean, own.mean_y))
        basis, target = vectors * factor[:, None], vectors.T @ gram.xy
        return _Shared(values, basis, target, middle, level, total.w, gram.noise)

    def fit(self, data: Data, shared: _Shared, weights: Weights, grid: Grid) -> tuple[_Fit, Array]:
        row = Design.of(data.X).rows(weights.rows).about(shared.centre).times(shared.basis)[0]
        share = weights.test[0] / shared.total
        # With equal weights every row has the same penalty, and its sums become matrix products.
        shift = grid["lam"] * (1 - (1 / shared.total if self.equal_weights else share))
        inverse = 1 / (shared.values[:, None] + shift)
        slack = 1 - share * (self.model.intercept + row**2 @ inverse)
        fitted = shared.level + jnp.tensordot(row, inverse[..., None] * shared.target[:, None], 1)
        residual = (weights.scored(data.y)[0] - fitted) / slack[:, None]
        least = (shared.values[0] + shift) * slack
        verified = shared.noise * shared.values[-1] < accuracy(row) * least
        return _Fit(grid["lam"] * (1 - share), row, share, residual), verified & (slack > 0)

    def export(self, data: Data, shared: _Shared, fit: _Fit) -> Predictor:
        removed = fit.share * fit.residual
        target = shared.target - fit.row[:, None] * removed[:, None]
        coef = shared.basis @ (target / (shared.values + fit.shift[:, None])[..., None])
        return Linear(coef, shared.level - removed * self.model.intercept, shared.centre)

    def held_out(self, data: Data, shared: _Shared, weights: Weights, fit: _Fit) -> Array:
        if weights.refit:
            return super().held_out(data, shared, weights, fit)
        return weights.scored(data.y)[:, None] - fit.residual
