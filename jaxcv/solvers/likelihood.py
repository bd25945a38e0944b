"""The penalized likelihood problem.

    minimize over theta:  Σ w·loss(y, offset + x·theta) + penalty(theta)

theta is flat, with the q coefficients of each of K outputs in turn. A proximal Newton step
minimizes the penalty plus a quadratic model of the loss, which is an elastic net.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.families import Family
from jaxcv.solvers.optimality import violated
from jaxcv.solvers.precision import divide, epsilon
from jaxcv.solvers.problem import Penalty
from jaxcv.struct import Struct, static

_GRADIENT_SLACK = 5e-9  # of the residuals' size; it leaves curves about 1e-8 from exact
_BLOCK_CELLS, _MANY_BLOCKS = 2**16, 24  # rows too many for any cache are read once, by blocks
_ROUNDINGS = 8  # that a gradient may carry
_PERFECT_FIT = 1e-4  # of the variance, or of 1: the least size that residuals are taken to have


class Inspection(NamedTuple):
    pull: jax.Array  # the negative gradient of the loss
    optimal: jax.Array
    overall: jax.Array  # the loss's mean curvature in eta
    radial: jax.Array  # its curvature along theta: theta'·Hessian·theta


class Likelihood(Struct):
    x: jax.Array  # (n, q), with columns of weighted length at most 1
    xt: jax.Array  # x'; see `products`
    y: jax.Array  # (K, n)
    w: jax.Array  # (n,), with sum 1
    offset: jax.Array  # (K, n)
    family: Family = static()

    def eta(self, theta: jax.Array) -> jax.Array:
        products = theta.reshape(-1, self.x.shape[1]) @ self.xt
        return products.reshape(*theta.shape[:-1], *self.y.shape) + self.offset

    def pull(self, residual: jax.Array) -> jax.Array:
        """The negative gradient of the loss, with a row for each output of each fit."""
        return (residual * self.w).reshape(-1, len(self.w)) @ self.x

    def inspect(self, theta: jax.Array, penalty: Penalty, eta: Any = None) -> "Inspection":
        pull, squares, overall, radial = self._sums(theta, eta)
        size = jnp.sqrt(squares)
        # Rounding in eta reaches the gradient through the curvature, which a diverged fit lacks.
        rounding = _ROUNDINGS * epsilon(theta)
        slack = max(_GRADIENT_SLACK, rounding) * (size + _PERFECT_FIT * jnp.maximum(overall, 1))
        slack += rounding * overall * jnp.abs(theta).sum(axis=-1, keepdims=True)
        optimal = ~violated(pull, theta, penalty, slack).any(axis=-1) & jnp.isfinite(slack[..., 0])
        return Inspection(pull, optimal, overall, radial)

    def _sums(self, theta: jax.Array, eta: Any) -> Any:
        """The pull, and the weighted sums of squared residuals and of both curvatures."""
        n, count = len(self.x), self.x.size // _BLOCK_CELLS
        if eta is None and count >= _MANY_BLOCKS:
            size = -(-n // count)

            def of_block(start: jax.Array) -> Any:
                first = jnp.minimum(start, n - size)  # the last block overlaps the one before
                x, w = (lax.dynamic_slice_in_dim(v, first, size) for v in (self.x, self.w))
                y, offset = (
                    lax.dynamic_slice_in_dim(v, first, size, 1) for v in (self.y, self.offset)
                )
                w *= first + jnp.arange(size) >= start
                return Likelihood(x, x.T, y, w, offset, self.family)._sums(theta, None)

            return [part.sum(axis=0) for part in lax.map(of_block, jnp.arange(0, n, size))]

        def total(values: jax.Array) -> jax.Array:
            sums = values.reshape(-1, n) @ self.w
            return sums.reshape(*theta.shape[:-1], -1).sum(axis=-1, keepdims=True)

        eta = self.eta(theta) if eta is None else eta
        residual = self.family.residual(self.y, eta)
        mean = self.y - residual
        terms = (
            residual**2,
            self.family.variance(mean),
            self.family.curvature(mean, eta - self.offset),
        )
        return [self.pull(residual).reshape(theta.shape), *map(total, terms)]

    def hessian(self, eta: jax.Array, free: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The Hessian scaled to a unit diagonal, and the scale. `free` marks unpenalized theta."""
        hessian, (K, q) = self.family.hessian(self.x, self.w, eta), (len(self.y), self.x.shape[1])
        if K > 1:  # a free coefficient can shift in all classes at no cost: make steps avoid that
            own = (jnp.diagonal(hessian) * free).reshape(K, q)
            shift, column = divide(own, jnp.sqrt(own.sum(axis=0))).ravel(), jnp.arange(K * q) % q
            hessian += jnp.where(column == column[:, None], shift * shift[:, None], 0)
        unit = divide(1, jnp.sqrt(jnp.diagonal(hessian)))
        return hessian * unit * unit[:, None], unit
