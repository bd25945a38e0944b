"""Ridge for many targets, without ever forming L×p×T coefficients.

In the eigenbasis a prediction is Σ_k x_k · target_k / (d_k + lam). As a matrix over the grid and
the eigenvalues, 1/(d + lam) has a numerical rank of a dozen or so. So predict for its few leading
singular vectors, and mix those predictions into the L that are wanted.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.models.linear.least_squares import LeastSquares
from jaxcv.models.linear.penalized import Linear
from jaxcv.models.predictors import Predictor
from jaxcv.models.protocol import Data, Grid, Method, Shape
from jaxcv.solvers.precision import accuracy, divide, epsilon
from jaxcv.solvers.problem import Rows
from jaxcv.solvers.ridge import diagonalize
from jaxcv.splits.resamples import Resamples, Weights
from jaxcv.struct import static

_RANKS = (14, 48)  # enough for eigenvalues that span about two decades, and for any that are usable
_TARGET_BLOCK = 64  # targets scored at a time, so that their predictions stay in cache


def ranks(L: int) -> list[int]:
    return sorted({min(rank, L) for rank in (*_RANKS, L)})


class Factored(Predictor):
    """A linear fit whose coefficients are basis · (inverse · target)."""

    basis: Any  # (p, k)
    inverse: Any  # (L, k)
    target: Any  # (k, T)
    level: Any  # (T,)
    centre: Any  # (p,)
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


class ManyTargets(Method):
    source: LeastSquares  # for its way to a resample's problem
    rank: int = static()

    def footprint(self, shape: Shape) -> int:
        k = min(shape.n, shape.p)
        return self.source.footprint(shape._replace(L=1)) + shape.layout.width * self.rank * k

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
            basis, energy = problem.x.T @ parts.vectors, parts.target**2
            unexplained, exact = jnp.zeros_like(lam[0]), jnp.asarray(True)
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
        if not isinstance(problem, Rows):  # only the refit, which scores no rows, reads this error
            exact = weights.test.any() | (problem.noise * problem.yy <= accuracy(lam) * error).all()
        level, centre = (mean * model.intercept for mean in (own.mean_y, own.mean_x))
        fit = Factored(basis * factor[:, None], parts.inverse, parts.target, level, centre, error)
        return fit, parts.verified & problem.reliable() & exact

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: Factored
    ) -> tuple[jax.Array, jax.Array]:
        if weights.refit:
            return fit.training_error, jnp.asarray(True)
        mix, filters, verified = _compress(fit.inverse, self.rank)
        root = jnp.sqrt(weights.test / weights.test.sum())[:, None]
        x = root * ((weights.scored(data.X) - fit.centre) @ fit.basis)
        y = root * (weights.scored(data.y) - fit.level)
        filtered = (filters[:, None] * x).reshape(-1, x.shape[1])

        def errors(block: tuple[jax.Array, jax.Array]) -> jax.Array:
            target, y = block
            predicted = mix @ (filtered @ target).reshape(len(filters), -1)
            return jnp.sum((predicted.reshape(-1, *y.shape) - y) ** 2, axis=1)

        T = y.shape[1]
        count = -(-T // _TARGET_BLOCK)
        blocks = tuple(
            jnp.pad(v, ((0, 0), (0, -T % count))).reshape(len(v), count, -1).swapaxes(0, 1)
            for v in (fit.target, y)
        )
        return jnp.hstack(jax.lax.map(errors, blocks))[:, :T], verified


def _compress(inverse: jax.Array, rank: int) -> tuple[jax.Array, jax.Array, jax.Array]:
    """inverse ≈ mix · filters, and for which rows every entry is within a tenth of `accuracy`."""
    if rank >= len(inverse):
        left = jnp.eye(len(inverse), dtype=inverse.dtype)
        return left, inverse, jnp.ones(len(inverse), bool)
    across = inverse.max(axis=1, keepdims=True)
    down = divide(inverse, across).max(axis=0)
    balanced = divide(inverse, across * down)
    left = jnp.linalg.svd(balanced, full_matrices=False)[0][:, :rank]
    mix, filters = across * left, (left.T @ balanced) * down
    return (
        mix,
        filters,
        (jnp.abs(mix @ filters - inverse) <= accuracy(mix) / 10 * inverse).all(axis=1),
    )
