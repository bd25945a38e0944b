"""What a linear model needs to know about its loss.

Inside the library, outcomes y have shape (K, n), for K outputs, and linear predictors eta have
(..., K, n). K is 1 but for the multinomial, so a loss that treats each entry alone can ignore it.
"""

from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcv.core import Struct, static
from jaxcv.linalg.loops import increasing_root
from jaxcv.linalg.precision import divide, epsilon
from jaxcv.linalg.products import row_products
from jaxcv.metrics.scorer import Eta

IMPOSSIBLE = 1e4  # a linear predictor of minus this gives a mean of exactly 0
_FLAT = 1e-10  # stands for no curvature, in a `Rescaled` loss, so that Newton's step is finite


class Loss(Struct):
    """A smooth convex loss of the linear predictor `eta` and the outcome `y`, for `GLM`.

    A subclass need define only `value`. It is a frozen dataclass, so an annotated attribute is an
    option. Write each method with `jax.numpy`, entry by entry.
    """

    on_link_scale: ClassVar[bool] = False  # whether a change of 1 in eta matters, in any data
    couples_rows: ClassVar[bool] = False  # whether a row's loss depends on the others
    ignores_level: ClassVar[bool] = False  # whether adding a constant to eta changes nothing

    def __init_subclass__(cls) -> None:
        if "__init__" in vars(cls):
            raise TypeError(
                f"{cls.__name__} may not define __init__. Declare each option as an annotated "
                "attribute, such as `delta: float = 1.0`, and it becomes an argument."
            )
        super().__init_subclass__()

    def on_rows(self, y: Float[Array, "K n"], w: Float[Array, " n"]) -> Self:
        """For these outcomes and weights, which a loss needs if it `couples_rows`."""
        return self

    def value(self, eta: Array, y: Array) -> Array:
        """The loss of each row."""
        raise NotImplementedError(f"{type(self).__name__} must define value(self, eta, y).")

    def gradient(self, eta: Array, y: Array) -> Array:
        """The derivative of `value` in eta, by default from autodiff."""
        return derivative(lambda at: self.value(at, jnp.broadcast_to(y, at.shape)), eta)

    def curvature(self, eta: Array, y: Array) -> Array:
        """The second derivative, likewise."""
        return derivative(lambda at: self.gradient(at, y), eta)

    def derivatives(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """`gradient` and `curvature`, for a loss in which they share work."""
        return self.gradient(eta, y), self.curvature(eta, y)

    def mean(self, eta: Array) -> Array:
        """What the model predicts: eta itself by default. It must increase with eta."""
        return eta

    def link(self, mean: Array) -> Array:
        """The inverse of `mean`, by default from bisection."""
        if type(self).mean is Loss.mean:
            return mean
        fixed = lax.stop_gradient(mean)
        eta = increasing_root(lambda at: self.mean(at) - fixed, fixed)
        eta += divide(mean - fixed, derivative(self.mean, eta))  # 0, with the right derivative
        return jnp.where(jnp.isnan(mean), jnp.nan, eta)

    def log_mean(self, eta: Array) -> Array | Eta:
        """The logarithm of `mean`, or else eta. Metrics read it, as a mean can round to 1."""
        return Eta(eta)

    def _slope(self, eta: Array, y: Array, w: Array) -> Float[Array, " K"]:
        """NaN where the value overflows, since autodiff may then give a gradient of 0."""
        return jnp.where(jnp.isfinite(self.value(eta, y)), self.gradient(eta, y), jnp.nan) @ w

    def null_fit(self, y: Array, w: Array, offset: Array) -> Float[Array, " K"]:
        """The best intercept for a model with no columns, by default from bisection."""
        return increasing_root(lambda at: self._slope(at[:, None] + offset, y, w), y[:, 0])

    def limit(self, y: Array, w: Array) -> Float[Array, " K"]:
        """±`IMPOSSIBLE` for an output whose optimum is at ±∞, as for a class with no rows."""
        return jnp.zeros_like(y[:, 0])

    def clipped(self, eta: Array, least: Array) -> Array:
        """eta, cut off where the curvature falls below `least`. Classes may be shifted alike."""
        return eta

    def hessian(self, x: Array, output: Array, w: Array, eta: Array, y: Array) -> Array:
        """Of the weighted sum of losses. x has a row for each coefficient, of some `output`."""
        return row_products(x * jnp.sqrt(w * self.curvature(eta, y)))


class Rescaled(Loss):
    """A loss on a link scale: loss(unit·eta) / size. The solvers' tolerances assume one."""

    loss: Loss = static()
    unit: Float[Array, ""]
    size: Float[Array, ""]
    damping: Array | float = 0

    @staticmethod
    def of(loss: Loss, eta: Array, y: Array, w: Array) -> "Rescaled":
        """From the null fit, a step of one unit adds half the gradient's typical size to it."""
        half = jnp.abs(loss.gradient(eta, y)) @ w / 2
        unit = increasing_root(lambda at: loss._slope(eta + at, y, w) - half, half)[0]
        known = unit > epsilon(w) ** 0.75 * jnp.abs(eta).max()  # or the null fit is perfect
        return Rescaled(loss, jnp.where(known, unit, 1), jnp.where(known, 2 * unit * half[0], 1))

    def value(self, eta: Array, y: Array) -> Array:
        return self.loss.value(self.unit * eta, y) / self.size

    def gradient(self, eta: Array, y: Array) -> Array:
        return self.loss.gradient(self.unit * eta, y) * (self.unit / self.size)

    def curvature(self, eta: Array, y: Array) -> Array:
        own = self.loss.curvature(self.unit * eta, y) * (self.unit / self.size * self.unit)
        return jnp.where(own > 0, own, _FLAT) + self.damping


def derivative(function: Callable[[Array], Array], eta: Array) -> Array:
    return jax.jvp(function, (eta,), (jnp.ones_like(eta),))[1]
