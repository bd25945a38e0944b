"""The method that turns a resample into a penalized likelihood."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp

from jaxcv.models.linear.penalized import Linear, Penalized
from jaxcv.models.protocol import Data, Grid, Method, Shape
from jaxcv.solvers.damped_newton import Damped
from jaxcv.solvers.families import Binomial, Family, Multinomial
from jaxcv.solvers.likelihood import Likelihood
from jaxcv.solvers.moments import deviations, standardizing
from jaxcv.solvers.precision import accuracy, divide, epsilon
from jaxcv.solvers.problem import Penalty, rank_tolerance
from jaxcv.solvers.products import combine_rows
from jaxcv.solvers.screening import Screened
from jaxcv.solvers.shared_hessian import SharedHessian
from jaxcv.splits.resamples import Weights
from jaxcv.struct import static

_NEWTON_STEPS = 4  # for each penalty, as a rule


class Linked(Linear):
    """A linear predictor, plus any offset, through the inverse link."""

    takes_numpy: ClassVar[bool] = False

    family: Family = static()

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        eta = super().predict(X, offset, training)
        return self.family.mean(
            (eta if offset is None else eta + offset[:, None, None])[..., None]
        )[..., 0]

    def complement(self, X: jax.Array, training: Data) -> jax.Array | None:
        if not isinstance(self.family, Binomial):
            return None
        return self.family.mean(-super().predict(X, None, training))

    @classmethod
    def average(cls, members: list[Any]) -> None:
        return None


class MaximumLikelihood(Method):
    model: Penalized
    solver: SharedHessian | Damped | Screened
    paths: Any  # grid positions that share an l1_ratio, and the way back; see `Shape.paths`
    rotate: bool = static(default=False)  # wide data to n columns, which a ridge penalty allows

    def footprint(self, shape: Shape) -> int:
        q = (
            min(shape.n, shape.p)
            if self.rotate
            else getattr(self.solver, "capacity", None) or shape.p
        )
        return (
            4 * shape.n * (shape.p + (q + 10) * shape.K)
            + 4 * (q * shape.K) ** 2
            + 2 * shape.L * shape.p * shape.K
        )

    def effort(self) -> int:
        return _NEWTON_STEPS

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        model, w, (n, K) = self.model, weights.train / weights.train.sum(), data.y.shape
        family: Any = model.family(K)
        centred, mean, variance = standardizing(data.X, w)
        spread, factor, basis = model.spread(mean, variance), model.factors(mean), None
        # Held-out rows become zeros, so that an extreme one cannot overflow in the link.
        x = jnp.where(
            w[:, None] > 0, (centred if model.intercept else data.X) * divide(1, spread), 0
        )
        squares = divide(model.squares(mean, variance), spread**2)
        if self.rotate:
            x, factor, basis = _rotated(x, w, factor, model.free)
            squares = w @ x**2

        ones = jnp.full((n, 1), model.intercept, x.dtype)
        x, factor = jnp.hstack([ones, x]), jnp.append(0, factor)
        unit = jnp.append(ones[0], divide(1, jnp.sqrt(squares)))
        y, limit, columns = data.y.T, family.limit(data.y.T, w), (x * unit)[None]
        offset = jnp.zeros_like(w) if data.offset is None else jnp.where(w > 0, data.offset, 0)
        problem = Likelihood(columns, y, w, offset + limit[:, None], family, epsilon(w))
        level = family.link(y @ w / (jnp.exp(offset) @ w))
        start = (
            jnp.zeros((K, len(unit)), x.dtype)
            .at[:, 0]
            .set(jnp.where(limit == 0, level, 0) * model.intercept)
        )

        lam, factor = grid["lam"], jnp.tile(factor, K)
        penalty = Penalty(lam, model.ratios(grid), factor, factor).scaled(
            jnp.tile(jnp.where(unit > 0, unit, 1), K)
        )

        def along(path: jax.Array) -> Any:
            order = jnp.argsort(-lam[path])
            solution = self.solver(problem, penalty.at(path[order]), start.ravel())
            return jax.tree.map(lambda part: part[jnp.argsort(order)], solution)

        table, back = self.paths
        theta, verified = (
            part.reshape(-1, *part.shape[2:])[back] for part in jax.lax.map(along, table)
        )
        theta = (theta.reshape(len(lam), K, -1) * unit).swapaxes(1, 2)
        level, coef = theta[:, 0], theta[:, 1:]
        if isinstance(self.solver, Damped):
            coef = jax.lax.cond(
                (lam == 0).any(),
                _least_norm,
                lambda coef, *_: coef,
                coef,
                lam == 0,
                x[:, 1:],
                factor[1 : len(unit)],
            )
        if basis is not None:
            coef = combine_rows(coef, basis.T)
        if isinstance(family, Multinomial):  # a shift of all classes changes nothing: make it 0
            level -= level.mean(axis=1, keepdims=True)
        return Linked(
            coef * divide(1, spread)[:, None], level + limit, mean * model.intercept, family
        ), verified


class UnitOutcome(MaximumLikelihood):
    """Least squares for one target as a likelihood, whose tolerances are for a y of unit size."""

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        w = weights.train / weights.train.sum()
        y, level = deviations(data.y, w) if self.model.intercept else (data.y, 0)
        size = jnp.sqrt(w @ y[:, 0] ** 2)
        size += size == 0
        l1 = grid["lam"] * self.model.ratios(grid) / size
        lam = l1 + grid["lam"] * (1 - self.model.ratios(grid))
        scaled = data.replace(y=jnp.where(w[:, None] > 0, y / size, 0))
        fit, verified = super().fit(
            scaled, shared, weights, {"lam": lam, "l1_ratio": divide(l1, lam)}
        )
        return Linear(size * fit.coef, size * fit.level + level, fit.centre), verified


def _rotated(
    x: jax.Array, w: jax.Array, factor: jax.Array, free: tuple[int, ...]
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """At most n principal components, then the free columns; their factors; and the p×q basis."""
    scale = divide(1, jnp.sqrt(factor))
    rows = jnp.sqrt(w)[:, None] * x * scale
    span, triangle = jnp.linalg.qr(rows.T)
    turn = jnp.linalg.eigh(triangle @ triangle.T)[1]
    # Drop the components that are rounding, unless a column is as small as they are.
    lengths, columns = (jnp.linalg.norm(v, axis=0) for v in (triangle.T @ turn, rows))
    least = accuracy(x) * jnp.where(columns > 0, columns, jnp.inf).min()
    basis = span @ turn * (lengths > jnp.minimum(rank_tolerance(x) * lengths.max(), least))
    kept = jax.nn.one_hot(jnp.array(free, int), len(factor), dtype=x.dtype).T
    factor = jnp.append(jnp.ones_like(basis[0]), jnp.zeros_like(kept[0]))
    basis = jnp.hstack([basis * (scale * x.any(axis=0))[:, None], kept])
    return x @ basis, factor, basis


def _least_norm(
    coef: jax.Array, unpenalized: jax.Array, x: jax.Array, factor: jax.Array
) -> jax.Array:
    """Where there is no penalty, drop any part of the coefficients that the rows cannot see."""
    scale = jax.lax.rsqrt(jnp.where(factor > 0, factor, 1))
    _, values, right = jnp.linalg.svd(x * scale, full_matrices=False)
    seen = right * (values > rank_tolerance(x) * values[0])[:, None]
    projected = scale[:, None] * (seen.T @ (seen @ (coef / scale[:, None])))
    dependent = jnp.count_nonzero(seen.any(axis=1)) < jnp.count_nonzero(x.any(axis=0))
    return jnp.where(unpenalized[:, None, None] & dependent, projected, coef)
