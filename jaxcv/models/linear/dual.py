"""Ridge through one n×n kernel matrix that all resamples share.

With weights w that sum to 1, the fit is f(x) = level + Σ_i a_i·k(x, x_i), where a = √w·u,
(√w K √w + lam·I) u = √w·y, and K and y are centred by w if there is an intercept.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.struct import Struct, static
from jaxcv.linalg.blocks import sum_in_cache
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import Triangle, combine_rows, in_panels
from jaxcv.models.linear.penalized import Linear, Penalized
from jaxcv.solvers.moments import deviations, pivot, standardizing
from jaxcv.solvers.ridge import ShiftedSolver, dual_solvers

_COLUMNS = 512  # at a time, in a linear kernel


class DualFit(Struct):
    dual: jax.Array  # (L, n, T)
    level: jax.Array  # (L, T)

    def combine(self, kernel: jax.Array) -> jax.Array:
        """Predictions from the m×n kernel between new rows and the training rows."""
        return jnp.tensordot(kernel, self.dual.swapaxes(1, 2), (1, 2)) + self.level


class Kernel(Struct):
    intercept: bool = static()

    def matrix(self, data: Data) -> jax.Array:
        raise NotImplementedError

    def predictor(self, data: Data, fit: DualFit) -> Predictor:
        raise NotImplementedError


class LinearKernel(Kernel):
    """Wide ridge. The columns are standardized under `weight`, if there is one."""

    model: Penalized
    weight: Any = None  # with sum 1

    def matrix(self, data: Data) -> jax.Array:
        def of_block(cut: Any, inverse_factor: jax.Array) -> Triangle:
            x, scale, _ = self._columns(cut(data.X, 1))
            return Triangle.of(in_panels(x * (scale * jnp.sqrt(inverse_factor))))

        return sum_in_cache(of_block, self._inverse_factors(data), _COLUMNS).whole()

    def predictor(self, data: Data, fit: DualFit) -> Predictor:
        x, scale, centre = self._columns(data.X)
        coef = combine_rows(fit.dual, x) * (scale**2 * self._inverse_factors(data))[:, None]
        return Linear(coef, fit.level, centre)

    def _inverse_factors(self, data: Data) -> jax.Array:
        return self.model.included() / self.model.factors(data.X[0])

    def _columns(self, X: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """X about a centre, what to scale it by, and that centre."""
        centre, scale = pivot(X), jnp.ones_like(X[0])
        if self.weight is not None:
            _, centre, variance = standardizing(X, self.weight)
            scale = divide(1, self.model.unit(centre, variance))
        return X - centre * self.intercept, scale, centre * self.intercept


def dual_methods(kernel: Kernel, shape: Shape, ill_conditioned: bool) -> list[Method]:
    """Lanczos suits a flat spectrum, and one decomposition a steep one or leave-one-out."""
    each: list[Method] = [EachSystem(kernel, solve) for solve in dual_solvers(shape.n, shape.K)]
    m = shape.layout.width
    # A resample costs L·m²·n by the shortcut, and about five n³ by a decomposition of its own.
    pays = m == 1 or shape.L * m**2 < 2 * shape.n**2
    if not (shape.layout.complement and shape.equal_weights and pays):
        return each
    return [*([] if ill_conditioned or m == 1 else each[:-1]), OneDecomposition(kernel), each[-1]]


def solve_dual(
    matrix: jax.Array,
    y: jax.Array,
    weight: jax.Array,
    lam: jax.Array,
    intercept: bool,
    solve: ShiftedSolver,
) -> tuple[DualFit, jax.Array]:
    w = weight / weight.sum()
    root = jnp.sqrt(w)
    system, y, level, mean, noise = _centred(matrix, y, w, intercept)
    system, y = system * root * root[:, None], root[:, None] * y
    dual, verified = solve(system, y, lam, jnp.zeros_like(level), noise)
    dual *= root[:, None]
    if intercept:
        dual -= w[:, None] * dual.sum(axis=1, keepdims=True)  # 0 but for rounding
    return DualFit(dual, level - mean @ dual), verified


class EachSystem(Method):
    """Solve each resample's own system."""

    kernel: Kernel
    solve: ShiftedSolver = static()

    def footprint(self, shape: Shape) -> int:
        return 3 * shape.n * (shape.n + shape.L * shape.K)

    def prepare(self, data: Data, folds: Resamples | None) -> jax.Array:
        return self.kernel.matrix(data)

    def fit(
        self, data: Data, shared: jax.Array, weights: Weights, grid: Grid
    ) -> tuple[DualFit, jax.Array]:
        return solve_dual(
            shared, data.y, weights.train, grid["lam"], self.kernel.intercept, self.solve
        )

    def export(self, data: Data, shared: jax.Array, fit: DualFit) -> Predictor:
        return self.kernel.predictor(data, fit)

    def held_out(self, data: Data, shared: jax.Array, weights: Weights, fit: DualFit) -> jax.Array:
        return fit.combine(weights.scored(shared))


class _OwnFit(Struct):
    dual: DualFit
    matrix: jax.Array
    weight: jax.Array


class OwnKernel(Method):
    """Standardize the columns in each resample, which then has a linear kernel of its own."""

    kernel: LinearKernel
    solve: ShiftedSolver = static()

    def footprint(self, shape: Shape) -> int:
        return shape.n * (5 * shape.n + 3 * shape.L * shape.K + 2 * min(shape.p, _COLUMNS))

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        w = weights.train / weights.train.sum()
        matrix = self.kernel.replace(weight=w).matrix(data)
        fit, verified = solve_dual(
            matrix, data.y, w, grid["lam"], self.kernel.intercept, self.solve
        )
        return _OwnFit(fit, matrix, w), verified

    def export(self, data: Data, shared: Any, fit: Any) -> Predictor:
        return self.kernel.replace(weight=fit.weight).predictor(data, fit.dual)

    def held_out(self, data: Data, shared: Any, weights: Weights, fit: Any) -> jax.Array:
        return fit.dual.combine(weights.scored(fit.matrix))


class _Spectrum(Struct):
    matrix: jax.Array
    values: jax.Array  # of the centred matrix, without the constant direction
    vectors: jax.Array
    target: jax.Array  # the centred y in that basis
    noise: jax.Array


class _Removal(Struct):
    shift: jax.Array  # (L,)
    rows: jax.Array  # (m,)
    residual: jax.Array  # (L, m, T), held out


class OneDecomposition(Method):
    """Decompose the kernel of all rows once, where weights are equal and the rest is scored.

    With H = (K + lam·(n − m)·I)⁻¹, the residuals of the m rows S left out are H_SS⁻¹ (H y)_S.
    """

    kernel: Kernel

    def footprint(self, shape: Shape) -> int:
        m = shape.layout.width
        return 3 * m * shape.n + shape.L * (m * (m + shape.K) + shape.n)

    def prepare(self, data: Data, folds: Resamples | None) -> _Spectrum:
        matrix, intercept, n = self.kernel.matrix(data), self.kernel.intercept, len(data.y)
        system, y, _, _, noise = _centred(matrix, data.y, data.weight / n, intercept)
        # The intercept fits the constant direction exactly: make it the last, and drop it.
        values, vectors = jnp.linalg.eigh(system + intercept * 2 * jnp.linalg.norm(system) / n)
        values, vectors = values[: n - intercept], vectors[:, : n - intercept]
        return _Spectrum(matrix, values, vectors, vectors.T @ y, noise)

    def fit(
        self, data: Data, shared: _Spectrum, weights: Weights, grid: Grid
    ) -> tuple[_Removal, jax.Array]:
        shift = grid["lam"] * (len(data.y) - weights.test.sum())
        own, padding = (
            weights.scored(shared.vectors) * weights.test[:, None],
            jnp.diag(1 - weights.test),
        )
        inverse = 1 / (shared.values + shift[:, None])
        pulls = jnp.einsum("mk,lkt->lmt", own, inverse[..., None] * shared.target)
        if len(own) == 1:
            residual = pulls / (inverse @ own[0] ** 2 + padding[0, 0])[:, None, None]
        else:
            residual = jax.lax.map(
                lambda one: cho_solve(
                    (jnp.linalg.cholesky((own * one[0]) @ own.T + padding), True), one[1]
                ),
                (inverse, pulls),
            )
        verified = shared.noise * shared.values[-1] < accuracy(shift) * (shared.values[0] + shift)
        return _Removal(shift, weights.rows, residual), verified & (shared.values[-1] > 0)

    def export(self, data: Data, shared: _Spectrum, fit: _Removal) -> Predictor:
        return self.kernel.predictor(data, self._dual(data, shared, fit))

    def held_out(self, data: Data, shared: _Spectrum, weights: Weights, fit: _Removal) -> jax.Array:
        if weights.refit:
            return self._dual(data, shared, fit).combine(weights.scored(shared.matrix))
        residual = fit.residual if weights.places is None else fit.residual[:, weights.places]
        return weights.scored(data.y)[:, None] - residual.swapaxes(0, 1)

    def _dual(self, data: Data, shared: _Spectrum, fit: _Removal) -> DualFit:
        """The fit to all rows, had those left out lain on it."""
        own = shared.vectors.at[fit.rows].get(mode="fill", fill_value=0)
        target = (shared.target - own.T @ fit.residual) / (shared.values + fit.shift[:, None])[
            ..., None
        ]
        dual = jnp.einsum("lkt,nk->lnt", target, shared.vectors)
        level = (
            data.y.mean(axis=0)
            - fit.residual.sum(axis=1) / len(data.y)
            - shared.matrix.mean(axis=0) @ dual
        )
        return DualFit(dual, level * self.kernel.intercept)


def _centred(matrix: jax.Array, y: jax.Array, w: jax.Array, intercept: bool) -> Any:
    """The centred kernel and y, the means of both, and the kernel's relative rounding error."""
    level, mean = jnp.zeros_like(y[0]), jnp.zeros_like(w)
    if intercept:
        (y, level), mean = deviations(y, w), matrix @ w
    before = w @ jnp.diagonal(matrix)
    noise = epsilon(w) * jnp.maximum(divide(before, jnp.abs(before - w @ mean)), 1)
    return matrix - mean - mean[:, None] + w @ mean, y, level, mean, noise
