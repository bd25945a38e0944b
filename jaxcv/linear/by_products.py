"""The methods that fit a linear model by products with X alone."""

import jax.numpy as jnp
from jaxtyping import Array, PyTree

from jaxcv.core import Data, Grid, Method, Shape, Weights
from jaxcv.design import Design
from jaxcv.linalg.loops import map_over
from jaxcv.linear.fits import Linear
from jaxcv.linear.likelihood import Likelihood
from jaxcv.linear.matrix_free import MatrixFree
from jaxcv.linear.maximum_likelihood import MaximumLikelihood

_PATH_COPIES = 3  # of the L×p coefficients, that are held at once


class ByProducts(MaximumLikelihood):
    """It needs only products with X. A dense ridge first `rotates` its columns, for fewer steps."""

    def footprint(self, shape: Shape) -> int:
        (n, p, K, L), width = shape[:4], self.solver.width
        return 3 * shape.cells + K * (_PATH_COPIES * L * p + 8 * width * (n + p))

    def posed(self, design: Design, rows: Array, bare: Likelihood) -> MatrixFree:
        return MatrixFree.of(super().posed(design, rows, bare))


class EachTarget(Method):
    """Least squares, as a likelihood for each target in turn."""

    method: ByProducts

    def footprint(self, shape: Shape) -> int:
        return self.method.footprint(shape._replace(K=1)) + 2 * shape.L * shape.p * (shape.K - 1)

    def effort(self) -> int:
        return self.method.effort()

    def vectorizes_up_to(self) -> int:
        return 0

    def fit(self, data: Data, shared: None, weights: Weights, grid: Grid) -> tuple[Linear, Array]:
        def of_target(t: Array) -> PyTree:
            fit, verified = self.method.fit(data.replace(y=data.y[:, t, None]), None, weights, grid)
            return fit.coef[..., 0], fit.level[..., 0], fit.centre, verified

        coef, level, centre, verified = map_over(of_target, jnp.arange(data.y.shape[1]))
        return Linear(jnp.moveaxis(coef, 0, -1), level.T, centre[0]), verified.all(axis=0)
