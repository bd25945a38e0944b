"""Ridge through an n×n kernel matrix, which resamples share if they can.

With weights w that sum to 1, the fit is f(x) = level + Σ_i a_i·k(x, x_i), where a = √w·u,
(√w K √w + lam·I) u = √w·y, and K and y are centred by w if there is an intercept.
See Saunders, Gammerman and Vovk (1998), "Ridge regression learning algorithm in dual variables".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float, Int, PyTree

from jaxcv.core import Data, Grid, Method, Predictor, Resamples, Shape, Struct, Weights, static
from jaxcv.core.cores import cores
from jaxcv.design import ColumnMoments, Design, deviations
from jaxcv.design.matrix import KERNEL_COLUMNS
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.shifted import ShiftedSolver
from jaxcv.linear.fits import Linear
from jaxcv.linear.penalized import Penalized
from jaxcv.linear.ridge.solvers import from_dual


class DualFit(Struct):
    """The coefficients a of the rows, and the level."""

    dual: Float[Array, "L n T"]
    level: Float[Array, "L T"]

    def combine(self, kernel: Array) -> Array:
        """Predictions from the m×n kernel between new rows and the training rows."""
        return jnp.tensordot(kernel, self.dual.swapaxes(1, 2), (1, 2)) + self.level


class Kernel(Struct):
    """The similarity of rows, and the way to predict from a fit by it."""

    intercept: bool = static()

    def under(self, w: Float[Array, " n"]) -> "Kernel | None":
        """The kernel of a resample with these weights, or None if all have this one."""
        return None

    def matrix(self, data: Data) -> Array:
        raise NotImplementedError

    def predictor(self, data: Data, fit: DualFit) -> Predictor:
        raise NotImplementedError


class LinearKernel(Kernel):
    """Wide ridge. Its columns are standardized under `weight`, if there is one."""

    model: Penalized
    weight: Float[Array, " n"] | None = None

    def under(self, w: Float[Array, " n"]) -> Kernel | None:
        return self.replace(weight=w) if self.model.standardize else None

    def matrix(self, data: Data) -> Array:
        return self._design(data).row_products()

    def predictor(self, data: Data, fit: DualFit) -> Predictor:
        design = self._design(data)
        return Linear(from_dual(design, fit.dual) * design.scale[:, None], fit.level, design.pivot)

    def _design(self, data: Data) -> Design:
        design = Design.of(data.X)
        centre, own = design.typical_row(), ColumnMoments(design.shift, design.scale)
        if self.weight is not None:
            centre, _ = own = design.column_moments(self.weight)
        return design.about(centre * self.intercept).scaled(self.model.ridge_scale(own))


class _Solved(NamedTuple):
    dual: DualFit
    kernel: Kernel | None  # the resample's own, if it has one
    matrix: Float[Array, "n n"] | None


class EachSystem(Method):
    """Solve each resample's own system."""

    kernel: Kernel
    solve: ShiftedSolver = static()

    def footprint(self, shape: Shape) -> int:
        return shape.n * (4 * shape.n + 3 * shape.L * shape.K)

    def host_footprint(self, shape: Shape) -> int | None:
        """For each core, a sum, and a block of columns with its product."""
        linear = isinstance(self.kernel, LinearKernel)
        return cores() * shape.n * (3 * shape.n + KERNEL_COLUMNS) if linear else None

    def prepare(self, data: Data, folds: Resamples | None) -> Array | None:
        return None if self.kernel.under(data.weight) else self.kernel.matrix(data)

    def fit(self, data: Data, shared: Array, weights: Weights, grid: Grid) -> tuple[_Solved, Array]:
        w = weights.train / weights.train.sum()
        root, own = jnp.sqrt(w)[:, None], self.kernel.under(w)
        matrix = own.matrix(data) if own else shared
        system, y, level, mean, noise = _centred(matrix, data.y, w, self.kernel.intercept)
        dual, verified = self.solve(system * root * root.T, root * y, grid["lam"], 0 * level, noise)
        dual *= root
        if self.kernel.intercept:
            dual -= w[:, None] * dual.sum(axis=1, keepdims=True)  # 0 but for rounding
        return _Solved(DualFit(dual, level - mean @ dual), own, matrix if own else None), verified

    def export(self, data: Data, shared: Array, fit: _Solved) -> Predictor:
        return (fit.kernel or self.kernel).predictor(data, fit.dual)

    def held_out(self, data: Data, shared: Array, weights: Weights, fit: _Solved) -> Array:
        return fit.dual.combine(weights.scored(shared if fit.matrix is None else fit.matrix))


class _Spectrum(NamedTuple):
    matrix: Float[Array, "n n"]
    values: Float[Array, " k"]  # of the centred matrix, without the constant direction
    vectors: Float[Array, "n k"]
    target: Float[Array, "k T"]  # the centred y in that basis
    noise: Float[Array, ""]


class _Removal(NamedTuple):
    shift: Float[Array, " L"]  # the penalty, on the scale of the fit to all rows
    rows: Int[Array, " m"]
    residual: Float[Array, "L m T"]  # held out


class OneDecomposition(Method):
    """Decompose the kernel of all rows once, where weights are equal and the rest is scored.

    With H = (K + lam·(n − m)·I)⁻¹, the residuals of the m rows S left out are H_SS⁻¹ (H y)_S.
    See Pahikkala, Boberg and Salakoski (2006), "Fast n-fold cross-validation for regularized
    least-squares".
    """

    kernel: Kernel

    def footprint(self, shape: Shape) -> int:
        m = shape.layout.width
        return 3 * m * shape.n + shape.L * (m * (m + shape.K) + shape.n)

    def prepare(self, data: Data, folds: Resamples | None) -> _Spectrum:
        matrix, intercept, real = self.kernel.matrix(data), self.kernel.intercept, data.weight
        system, y, _, _, noise = _centred(matrix, data.y, real / real.sum(), intercept)
        # The intercept fits the constant direction exactly: make it the last, and drop it.
        both, k = real * real[:, None], len(real) - intercept
        last = intercept * 2 * jnp.linalg.norm(system * both) / real.sum()
        # A row of padding is an eigenvector of its own, with a middling value.
        middling = jnp.diagonal(system) @ real / real.sum()
        values, vectors = jnp.linalg.eigh((system + last) * both + jnp.diag(middling * (1 - real)))
        values, vectors = values[:k], vectors[:, :k] * real[:, None]
        return _Spectrum(matrix, values, vectors, vectors.T @ y, noise)

    def fit(self, data: Data, shared: _Spectrum, weights: Weights, grid: Grid) -> PyTree:
        shift = grid["lam"] * (data.weight.sum() - weights.test.sum())
        own = weights.scored(shared.vectors) * weights.test[:, None]
        padding = jnp.diag(1 - weights.test)
        inverse = 1 / (shared.values + shift[:, None])
        products = jnp.einsum("mk,lkt->lmt", own, inverse[..., None] * shared.target)  # (H y)_S

        def solve(one: tuple[Array, Array]) -> Array:
            return cho_solve((jnp.linalg.cholesky((own * one[0]) @ own.T + padding), True), one[1])

        if len(own) == 1:
            residual = products / (inverse @ own[0] ** 2 + padding[0, 0])[:, None, None]
        else:
            residual = lax.map(solve, (inverse, products))
        verified = shared.noise * shared.values[-1] < accuracy(shift) * (shared.values[0] + shift)
        return _Removal(shift, weights.rows, residual), verified & (shared.values[-1] > 0)

    def export(self, data: Data, shared: _Spectrum, fit: _Removal) -> Predictor:
        return self.kernel.predictor(data, self._dual(data, shared, fit))

    def held_out(self, data: Data, shared: _Spectrum, weights: Weights, fit: _Removal) -> Array:
        if weights.refit:
            return self._dual(data, shared, fit).combine(weights.scored(shared.matrix))
        residual = fit.residual if weights.places is None else fit.residual[:, weights.places]
        return weights.scored(data.y)[:, None] - residual.swapaxes(0, 1)

    def _dual(self, data: Data, shared: _Spectrum, fit: _Removal) -> DualFit:
        """The fit to all rows, had those left out lain on it."""
        own = shared.vectors.at[fit.rows].get(mode="fill", fill_value=0)
        target, values = shared.target - own.T @ fit.residual, shared.values + fit.shift[:, None]
        dual = jnp.einsum("lkt,nk->lnt", target / values[..., None], shared.vectors)
        total = data.weight @ data.y - fit.residual.sum(axis=1) - data.weight @ shared.matrix @ dual
        return DualFit(dual, total / data.weight.sum() * self.kernel.intercept)


def _centred(matrix: Array, y: Array, w: Array, intercept: bool) -> tuple[Array, ...]:
    """The centred kernel and y, the means of both, and the kernel's relative rounding error."""
    level, mean = jnp.zeros_like(y[0]), jnp.zeros_like(w)
    if intercept:
        (y, level), mean = deviations(y, w), matrix @ w
    before = w @ jnp.diagonal(matrix)
    noise = epsilon(w) * jnp.maximum(divide(before, jnp.abs(before - w @ mean)), 1)
    return matrix - mean - mean[:, None] + w @ mean, y, level, mean, noise
