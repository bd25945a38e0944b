"""The built-in losses: negative log-likelihoods, with their derivatives in closed form."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxcv.core import static
from jaxcv.linalg.products import row_products, take
from jaxcv.linear.loss import IMPOSSIBLE, Loss
from jaxcv.metrics.deviance import half_deviance


class SquaredLoss(Loss):
    """For derivatives of a fit alone, since least squares has solvers of its own."""

    def value(self, eta: Array, y: Array) -> Array:
        return (eta - y) ** 2 / 2


class _Family(Loss):
    """A loss whose mean is positive."""

    on_link_scale: ClassVar[bool] = True

    def limit(self, y: Array, w: Array) -> Array:
        return jnp.where(y @ w > 0, 0, -IMPOSSIBLE).astype(y.dtype)


class TweedieLoss(_Family):
    """Half the unit deviance, on a log link. It is convex for a power from 1 to 2."""

    power: float = static()

    def value(self, eta: Array, y: Array) -> Array:
        return half_deviance(self.power, y, eta)

    def gradient(self, eta: Array, y: Array) -> Array:
        rising, falling = self._terms(eta, y)
        return rising - falling

    def curvature(self, eta: Array, y: Array) -> Array:
        rising, falling = self._terms(eta, y)
        return (2 - self.power) * rising + (self.power - 1) * falling

    def mean(self, eta: Array) -> Array:
        return jnp.exp(eta)

    def log_mean(self, eta: Array) -> Array:
        return eta

    def null_fit(self, y: Array, w: Array, offset: Array) -> Array:
        rising, falling = self._terms(offset, y)
        return jnp.log(falling @ w / (rising @ w))

    def _terms(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """mean^(2 − power), and y·mean^(1 − power), which is 0 where there are no outcomes."""
        rising = jnp.ones_like(eta) if self.power == 2 else jnp.exp((2 - self.power) * eta)
        finite = jnp.where(eta < -IMPOSSIBLE / 2, 0, eta)
        return rising, y if self.power == 1 else y * jnp.exp((1 - self.power) * finite)


class BinomialLoss(_Family):
    """The log loss of outcomes 0 and 1, on the logit link."""

    def value(self, eta: Array, y: Array) -> Array:
        return jax.nn.softplus((1 - 2 * y) * eta)

    def gradient(self, eta: Array, y: Array) -> Array:
        side = 1 - 2 * y  # mean − 1 would lose a confident fit's gradient to rounding
        return side * jax.nn.sigmoid(side * eta)

    def curvature(self, eta: Array, y: Array) -> Array:
        miss = jnp.abs(self.gradient(eta, y))
        return miss * (1 - miss)

    def mean(self, eta: Array) -> Array:
        return jax.nn.sigmoid(eta)

    def log_mean(self, eta: Array) -> Array:
        return jax.nn.log_sigmoid(eta)

    def null_fit(self, y: Array, w: Array, offset: Array) -> Array:
        return jnp.log(y @ w / ((1 - y) @ w))

    def limit(self, y: Array, w: Array) -> Array:
        return super().limit(y, w) - super().limit(1 - y, w)

    def clipped(self, eta: Array, least: Array) -> Array:
        return jnp.clip(eta, jnp.log(least), -jnp.log(least))


class MultinomialLoss(_Family):
    """The log loss of one-hot outcomes, with a linear predictor for each class."""

    def value(self, eta: Array, y: Array) -> Array:
        return -y * self.log_mean(eta)

    def gradient(self, eta: Array, y: Array) -> Array:
        misses = self.mean(eta) * (1 - y)  # as above, mean − 1 would be lost to rounding
        return misses - y * misses.sum(axis=-2, keepdims=True)

    def curvature(self, eta: Array, y: Array) -> Array:
        mean = self.gradient(eta, y) + y
        return mean * (1 - mean)

    def mean(self, eta: Array) -> Array:
        return jax.nn.softmax(eta, axis=-2)

    def log_mean(self, eta: Array) -> Array:
        return jax.nn.log_softmax(eta, axis=-2)

    def null_fit(self, y: Array, w: Array, offset: Array) -> Array:
        return jnp.log(y @ w)

    def clipped(self, eta: Array, least: Array) -> Array:
        return jnp.maximum(eta - eta.max(axis=-2, keepdims=True), jnp.log(least))

    def hessian(self, x: Array, output: Array, w: Array, eta: Array, y: Array) -> Array:
        mean = self.mean(eta)
        rest = (1 - jnp.eye(len(eta), dtype=eta.dtype)) @ mean  # 1 − mean could round to nothing
        own = x.reshape(len(eta), -1, len(w)) * jnp.sqrt(w * mean * rest)[:, None]
        within = jnp.tile((own @ own.mT).reshape(len(x), -1), len(eta))
        between = row_products(x * take(jnp.sqrt(w) * mean, output))
        return jnp.where(output == output[:, None], within, -between)
