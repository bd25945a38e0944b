"""The penalized likelihood problem.

    minimize over theta:  Σ w·loss(y, offset + x·theta) + penalty(theta)

theta is flat, with the q coefficients of each of K outputs in turn. A proximal Newton step
minimizes the penalty plus a quadratic model of the loss, which is an elastic net.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.blocks import sum_in_cache
from jaxcv.linalg.precision import divide
from jaxcv.linalg.products import take, unit_diagonal
from jaxcv.solvers.families import Family
from jaxcv.solvers.optimality import excess
from jaxcv.solvers.problem import Penalty

_GRADIENT_SLACK = 5e-9  # of the residuals' size; it leaves curves about 1e-8 from exact
_STEADY, _SURE_RATE = 2.5, 0.05  # times the unknowns for each row, and at best; see `assured_rate`
_BLOCK_CELLS, _LEAST_BLOCK = 2**16, 256  # numbers in a block of rows with its terms; least rows
_HESSIAN_BLOCK, _ROWS_EACH = 512, 3  # rows in all and for each coefficient, to repay adding it
_ROUNDINGS = 8  # that a gradient may carry
_PERFECT_FIT = 1e-4  # of the variance, or of 1: the least size that residuals are taken to have


class Inspection(NamedTuple):
    pull: jax.Array  # the negative gradient of the loss
    excess: jax.Array  # at most 1 at the optimum; see `optimality.excess`
    slack: jax.Array  # what that allows the gradient
    overall: jax.Array  # the loss's mean curvature in eta


class Likelihood(Struct):
    x: jax.Array  # (1, q, n), or (K, q, n) if outputs differ in them; of weighted length at most 1
    y: jax.Array  # (K, n)
    w: jax.Array  # (n,), with sum 1; a CPU skips the blocks of rows after the last weight
    offset: jax.Array  # (K, n)
    family: Family = static()
    precision: float = static()  # the `epsilon` of the answer, which a rough copy keeps

    @property
    def assured_rate(self) -> float:
        """How far a step is trusted to shrink the gradient. Many rows keep a Hessian steady."""
        return min(max(_STEADY * len(self.y) * self.x.shape[1] / len(self.w), _SURE_RATE), 1)

    def reach(self) -> jax.Array:
        """The most that a unit change in each coefficient moves any row's eta."""
        most = jnp.abs(self.x).max(axis=2)
        return jnp.broadcast_to(most, (len(self.y), most.shape[1])).ravel()

    def eta(self, theta: jax.Array) -> jax.Array:
        return _products(theta.reshape(*theta.shape[:-1], len(self.y), -1), self.x, 1) + self.offset

    def pull(self, residual: jax.Array) -> jax.Array:
        """The negative gradient of the loss."""
        return _products(residual * self.w, self.x, 2).reshape(*residual.shape[:-2], -1)

    def gradients(self, theta: jax.Array) -> jax.Array:
        """The `pull` at each row of theta."""
        return self._summed(theta, False)[0]

    def inspect(
        self, theta: jax.Array, penalty: Penalty, near: Inspection | None = None
    ) -> Inspection:
        """Given an inspection `near` theta, only the gradient is taken afresh."""
        pull, sums = self._summed(theta, near is None)
        if len(self.y) > len(self.x):  # a shift of all classes is flat: rounding must not drive it
            each = pull.reshape(*pull.shape[:-1], len(self.y), -1)
            pull = (each - each.mean(axis=-2, keepdims=True)).reshape(pull.shape)
        if near is None:
            squares, overall = sums
            size = jnp.sqrt(squares) + _PERFECT_FIT * jnp.maximum(overall, 1)
            # Rounding in eta reaches the gradient by the curvature, which a diverged fit lacks.
            noise = _ROUNDINGS * self.precision
            slack = max(_GRADIENT_SLACK, noise) * size
            slack += noise * overall * jnp.abs(theta).sum(axis=-1, keepdims=True)
            slack = jnp.where(jnp.isfinite(slack), slack, 0)
        else:
            slack, overall = near.slack, near.overall
        return Inspection(pull, excess(pull, theta, penalty, slack).max(axis=-1), slack, overall)

    def _summed(self, theta: jax.Array, all_of_them: bool) -> Any:
        q = self.x.shape[1]
        rows = max(_LEAST_BLOCK, _BLOCK_CELLS // (len(self.x) * q + 2 * theta.size // q))
        return self._by_blocks(lambda part: part._sums(theta, all_of_them), rows)

    def _sums(self, theta: jax.Array, all_of_them: bool) -> Any:
        """The pull, and the weighted sums of squared residuals and of the curvature."""

        def total(values: jax.Array) -> jax.Array:
            sums = values.reshape(-1, len(self.w)) @ self.w
            return sums.reshape(*theta.shape[:-1], -1).sum(axis=-1, keepdims=True)

        eta = self.eta(theta)
        residual = self.family.residual(self.y, eta)
        if not all_of_them:
            return self.pull(residual), None
        variance = self.family.variance(self.y - residual)
        return self.pull(residual), (total(residual**2), total(variance))

    def _by_blocks(self, function: Callable[["Likelihood"], Any], rows: int) -> Any:
        def of_block(cut: Any, w: jax.Array) -> Any:
            x, y, offset = (cut(part, part.ndim - 1) for part in (self.x, self.y, self.offset))
            return function(self.replace(x=x, y=y, w=w, offset=offset))

        return sum_in_cache(of_block, self.w, rows, skips=True)

    def hessian(
        self, theta: jax.Array, free: jax.Array, chosen: Any = None
    ) -> tuple[jax.Array, jax.Array]:
        """Of all coefficients or the `chosen` ones, of which `free` marks the unpenalized."""
        K, q = len(self.y), self.x.shape[1]
        output, column = jnp.divmod(jnp.arange(K * q) if chosen is None else chosen, q)

        def of_block(part: Likelihood) -> jax.Array:
            x = part.x[0]
            if K > 1 or chosen is not None:
                x = take(part.x, (output % len(part.x), column))
            return self.family.hessian(x, output, part.w, part.eta(theta))

        rows = max(_HESSIAN_BLOCK, _ROWS_EACH * len(column), _BLOCK_CELLS // len(column))
        hessian = self._by_blocks(of_block, rows)
        if K > 1:  # a free coefficient can shift in all classes at no cost: make steps avoid that
            own, same = jnp.diagonal(hessian) * free, column == column[:, None]
            shift = divide(own, jnp.sqrt(same @ own))
            hessian += jnp.where(same, shift * shift[:, None], 0)
        return unit_diagonal(hessian)


def _products(rows: jax.Array, x: jax.Array, axis: int) -> jax.Array:
    """Each output's rows, which have shape (..., K, ·), times its matrix along one axis of x."""
    if len(x) == 1:
        flat = jnp.tensordot(rows.reshape(-1, rows.shape[-1]), x[0], (1, axis - 1))
    else:  # with the outputs first, it is a product that XLA runs fast
        each = lax.optimization_barrier(rows.reshape(-1, *rows.shape[-2:]).swapaxes(0, 1))
        flat = lax.dot_general(each, x, (((2,), (axis,)), ((0,), (0,)))).swapaxes(0, 1)
    return flat.reshape(*rows.shape[:-1], -1)
