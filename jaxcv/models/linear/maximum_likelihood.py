"""The method that turns a resample into a penalized likelihood."""

from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.resamples import Weights
from jaxcv.core.struct import static
from jaxcv.linalg.blocks import side_by_side
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import combine_rows, take
from jaxcv.models.linear.penalized import Linear, Penalized
from jaxcv.solvers.damped_newton import Damped
from jaxcv.solvers.families import IMPOSSIBLE, Family, Multinomial
from jaxcv.solvers.least_norm import least_norm
from jaxcv.solvers.likelihood import Likelihood
from jaxcv.solvers.moments import standardizing
from jaxcv.solvers.paths import along_paths
from jaxcv.solvers.problem import Penalty, Rows, Solution, rank_tolerance
from jaxcv.solvers.screening import Screened
from jaxcv.solvers.shared_hessian import SharedHessian

_BLOCK_CELLS, _LEAST_BLOCK = 2**15, 256  # numbers in a block of rows; least rows
_NEWTON_STEPS = 4  # for each penalty, as a rule


class Linked(Linear):
    """A linear predictor, plus any offset, through the inverse link."""

    takes_numpy: ClassVar[bool] = False

    family: Family = static()

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return self.family.mean(self._eta(X, offset, training))[..., 0]

    def log_predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        logs = self.family.log_mean(self._eta(X, offset, training))[..., 0]
        return jnp.where(self.level < -IMPOSSIBLE / 2, -jnp.inf, logs)

    def _eta(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        eta = super().predict(X, offset, training)
        return (eta if offset is None else eta + offset[:, None, None])[..., None]

    @classmethod
    def average(cls, members: list[Any]) -> None:
        return None


class MaximumLikelihood(Method):
    model: Penalized
    solver: SharedHessian | Damped | Screened
    paths: Any  # see `along_paths`
    sparse: bool = static()  # whether any fit has an L1 term
    settles: bool = static()  # ties among optima, which it otherwise leaves to the next method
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

    def vectorizes_up_to(self) -> int:
        return 0

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        model, w, K = self.model, weights.train / weights.train.sum(), data.y.shape[1]
        family: Any = model.family(K)
        _, mean, variance = standardizing(data.X, w)
        scale, centre = divide(1, model.spread(mean, variance)), mean * model.intercept
        factor, squares = model.factors(mean), model.squares(mean, variance) * scale**2
        rows, w = _training_first(w)

        def standardized(rows: jax.Array) -> jax.Array:
            return (take(data.X, rows) - centre) * scale

        if self.rotate:
            rotated, factor, basis = _rotated(standardized(rows), w, factor, model.free)
            squares = w @ rotated**2
        unit = jnp.append(model.intercept, divide(1, jnp.sqrt(squares)))

        def of_block(cut: Any) -> jax.Array:
            columns = ((cut(rotated) if self.rotate else standardized(cut(rows))) * unit[1:]).T
            return jnp.pad(columns[None], ((0, 0), (1, 0), (0, 0)), constant_values=unit[0])

        design = side_by_side(of_block, len(w), max(_LEAST_BLOCK, _BLOCK_CELLS // len(unit)))
        y = take(data.y, rows).T
        limit = family.limit(y, w)
        offset = jnp.zeros_like(w) if data.offset is None else take(data.offset, rows)
        problem = Likelihood(design, y, w, offset + limit[:, None], family, epsilon(w))
        level = jnp.where(limit == 0, family.link(y @ w / (jnp.exp(offset) @ w)), 0)
        start = jnp.pad(level[:, None] * model.intercept, ((0, 0), (0, len(factor))))
        lam, each = grid["lam"], jnp.tile(jnp.append(0, factor), K)
        penalty = Penalty(lam, model.ratios(grid), each, each)
        penalty = penalty.scaled(jnp.tile(jnp.where(unit > 0, unit, 1), K))
        theta, verified = self._along_paths(problem, penalty, start.ravel(), limit == 0)
        if model.free:
            verified &= _has_optimum(problem, start, self._free(len(factor)))

        theta = (theta.reshape(len(lam), K, -1) * unit).swapaxes(1, 2)
        level, coef = theta[:, 0], theta[:, 1:]
        if isinstance(self.solver, Damped):
            x = design[0, 1:].T * jnp.sqrt(squares)
            projected = partial(_in_row_space, unpenalized=lam == 0, x=x, factor=factor)
            coef = jax.lax.cond((lam == 0).any(), projected, lambda coef: coef, coef)
        if self.rotate:
            coef = combine_rows(coef, basis.T)
        if isinstance(family, Multinomial):  # a shift of all classes changes nothing: make it 0
            level -= level.mean(axis=1, keepdims=True)
        return Linked(coef * scale[:, None], level + limit, centre, family), verified

    def _free(self, p: int) -> np.ndarray:
        """The unpenalized among p columns. Rotating puts them last."""
        free = self.model.free
        return np.arange(p - len(free), p) if self.rotate else np.array(free)

    @jax.jit  # so that other resamples and metrics do not trace it again
    def _along_paths(
        self, problem: Likelihood, penalty: Penalty, start: jax.Array, present: jax.Array
    ) -> Solution:
        def path(own: Penalty) -> Solution:
            if isinstance(self.solver, Screened):
                free = np.arange(len(self.model.free))
                return self.solver(problem, own, start, partial(self._least_norm, free, present))
            free = self._free(problem.x.shape[1] - 1)
            return self._least_norm(free, present, problem, own, *self.solver(problem, own, start))

        return along_paths(path, penalty, self.paths)

    def _least_norm(
        self,
        free: np.ndarray,
        present: jax.Array,
        problem: Likelihood,
        penalty: Penalty,
        theta: jax.Array,
        verified: jax.Array,
    ) -> Solution:
        """The penalized coefficients of least norm among the optima, and then the free ones."""
        theta = theta.reshape(len(theta), len(present), -1)
        (L, K, q), coef = theta.shape, theta[..., 1:]
        columns = Rows((problem.x[0, 1:] * jnp.sqrt(problem.w)).T, problem.y.T)
        w1, w2 = penalty.w1[1:q], penalty.w2[1:q]
        if len(free):
            columns, on_free, _ = columns.regressed_on(jnp.asarray(free))
            columns = columns.scaled(columns.distinct_from_zero(w1 > 0)[0])
        rest = coef * (w1 > 0)

        def pull(_: jax.Array) -> jax.Array:
            return problem.gradients(theta.reshape(L, -1)).reshape(theta.shape)[..., 1:] * (w1 > 0)

        if self.sparse:
            own = penalty.replace(w1=jnp.where(w1 > 0, w1, 1), w2=jnp.where(w1 > 0, w2, 1))
            capacity = K * getattr(self.solver, "capacity", q)
            rest, verified = least_norm(
                columns, own, rest, pull, verified, capacity, present, self.settles
            )
        if len(free):
            fitted = (coef - rest) @ on_free.T
            if K > 1:
                fitted -= (present / present.sum() @ fitted)[:, None] * present[:, None]
            rest = rest.at[..., free].set(fitted)
        return theta.at[..., 1:].set(rest).reshape(L, -1), verified


def _has_optimum(problem: Likelihood, start: jax.Array, free: np.ndarray) -> jax.Array:
    """It has one at every positive penalty or at none, as the fit to the free columns alone has."""
    own = np.append(0, 1 + free)
    none = jnp.zeros_like(start[:, own]).ravel()
    unpenalized = Penalty(none[:1], none[:1], none, none)
    return Damped()(problem.replace(x=problem.x[:, own]), unpenalized, start[:, own].ravel())[1][0]


def _training_first(w: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The rows with weight, then weightless copies: a held-out row could overflow in the link."""
    rows = jnp.flatnonzero(w, size=len(w), fill_value=jnp.argmax(w))
    return rows, take(w, rows) * (jnp.arange(len(w)) < jnp.count_nonzero(w))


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


def _in_row_space(
    coef: jax.Array, unpenalized: jax.Array, x: jax.Array, factor: jax.Array
) -> jax.Array:
    """Where there is no penalty, drop any part of the coefficients that the rows cannot see."""
    scale = jax.lax.rsqrt(jnp.where(factor > 0, factor, 1))
    _, values, right = jnp.linalg.svd(x * scale, full_matrices=False)
    seen = right * (values > rank_tolerance(x) * values[0])[:, None]
    projected = scale[:, None] * (seen.T @ (seen @ (coef / scale[:, None])))
    dependent = jnp.count_nonzero(seen.any(axis=1)) < jnp.count_nonzero(x.any(axis=0))
    return jnp.where(unpenalized[:, None, None] & dependent, projected, coef)
