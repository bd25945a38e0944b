"""Exponential families with their canonical links.

Outcomes y and linear predictors eta have shape (..., K, n). The gradient of the negative
log-likelihood in eta is −residual, and its Hessian in x·theta is `hessian`.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.linalg.products import row_products, take

IMPOSSIBLE = 1e4  # a linear predictor of minus this gives a mean of exactly 0


@dataclass(frozen=True)
class Family:
    def mean(self, eta: jax.Array) -> jax.Array:
        raise NotImplementedError

    def log_mean(self, eta: jax.Array) -> Any:
        """None if the mean need not be positive."""
        raise NotImplementedError

    def loss(self, y: jax.Array, eta: jax.Array) -> jax.Array:
        raise NotImplementedError

    def variance(self, mean: jax.Array) -> jax.Array:
        raise NotImplementedError

    def residual(self, y: jax.Array, eta: jax.Array) -> jax.Array:
        return y - self.mean(eta)

    def link(self, mean: jax.Array) -> jax.Array:
        return jnp.log(mean)

    def hessian(self, x: jax.Array, output: jax.Array, w: jax.Array, eta: jax.Array) -> jax.Array:
        """x has a row for each coefficient, which acts on one `output`."""
        return row_products(x * jnp.sqrt(w * self.variance(self.mean(eta))))

    def limit(self, y: jax.Array, w: jax.Array) -> jax.Array:
        """What to add to each eta for an outcome that never occurs, whose optimum is at −∞."""
        return jnp.where(y @ w > 0, 0, -IMPOSSIBLE).astype(y.dtype)


@dataclass(frozen=True)
class Gaussian(Family):
    """For derivatives alone: least squares has its own solvers."""

    def mean(self, eta: jax.Array) -> jax.Array:
        return eta

    def log_mean(self, eta: jax.Array) -> None:
        return None


@dataclass(frozen=True)
class Poisson(Family):
    def mean(self, eta: jax.Array) -> jax.Array:
        return jnp.exp(eta)

    def log_mean(self, eta: jax.Array) -> jax.Array:
        return eta

    def variance(self, mean: jax.Array) -> jax.Array:
        return mean

    def loss(self, y: jax.Array, eta: jax.Array) -> jax.Array:
        return jnp.exp(eta) - y * eta


@dataclass(frozen=True)
class Binomial(Family):
    def mean(self, eta: jax.Array) -> jax.Array:
        return jax.nn.sigmoid(eta)

    def log_mean(self, eta: jax.Array) -> jax.Array:
        return jax.nn.log_sigmoid(eta)

    def link(self, mean: jax.Array) -> jax.Array:
        return jnp.log(mean / (1 - mean))

    def residual(self, y: jax.Array, eta: jax.Array) -> jax.Array:
        side = 2 * y - 1  # 1 − mean would lose a confident fit's residual to rounding
        return side * jax.nn.sigmoid(-side * eta)

    def variance(self, mean: jax.Array) -> jax.Array:
        return mean * (1 - mean)

    def loss(self, y: jax.Array, eta: jax.Array) -> jax.Array:
        return jax.nn.softplus((1 - 2 * y) * eta)

    def limit(self, y: jax.Array, w: jax.Array) -> jax.Array:
        return super().limit(y, w) - super().limit(1 - y, w)


@dataclass(frozen=True)
class Multinomial(Family):
    def mean(self, eta: jax.Array) -> jax.Array:
        return jax.nn.softmax(eta, axis=-2)

    def log_mean(self, eta: jax.Array) -> jax.Array:
        return jax.nn.log_softmax(eta, axis=-2)

    def variance(self, mean: jax.Array) -> jax.Array:
        return mean * (1 - mean)

    def loss(self, y: jax.Array, eta: jax.Array) -> jax.Array:
        return -y * self.log_mean(eta)

    def hessian(self, x: jax.Array, output: jax.Array, w: jax.Array, eta: jax.Array) -> jax.Array:
        mean = self.mean(eta)
        rest = (1 - jnp.eye(len(eta), dtype=eta.dtype)) @ mean  # 1 − mean would round to nothing
        own, shared = (
            row_products(x * take(root, output))
            for root in (jnp.sqrt(w * mean * rest), jnp.sqrt(w) * mean)
        )
        return jnp.where(output == output[:, None], own, -shared)
