"""The unit deviance of the Tweedie family, whose variance is the mean to some power.

The power is 1 for Poisson's distribution and 2 for the gamma. With t = log(mean / y) and
B(c) = (exp(c·t) − 1) / c, half the deviance is y^(2 − power)·(B(2 − power) − B(1 − power)).
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array

from jaxcv.metrics.scorer import Scorer


def deviance(power: float) -> Scorer:
    """The metric that is called "deviance" for a model of this power."""
    return Scorer(
        "deviance",
        _Deviance(power, takes_logs=False),
        loss_from_logs=_Deviance(power, takes_logs=True),
        needs_non_negative=True,
        models_own=True,
    )


def half_deviance(power: float, y: Array, log_mean: Array) -> Array:
    """This form keeps its digits where the mean is close to y, or the power to 1 or 2."""
    positive = jnp.where(y > 0, y, 1)
    t = jnp.where(y > 0, log_mean - jnp.log(positive), 0)
    first, second = (jnp.expm1(c * t) / c if c else t for c in (2 - power, 1 - power))
    at_zero = jnp.exp((2 - power) * log_mean) / (2 - power) if power < 2 else jnp.inf
    return jnp.where(y > 0, positive ** (2 - power) * (first - second), at_zero)


@dataclass(frozen=True)
class _Deviance:
    """A class, so that equal ones compile once."""

    power: float
    takes_logs: bool

    def __call__(self, y: Array, predicted: Array) -> Array:
        if self.takes_logs:
            return 2 * half_deviance(self.power, y, predicted)
        if self.power == 1:  # where y is 0, a least-squares fit may predict less than that
            return 2 * (y * jnp.log(jnp.where(y > 0, y / predicted, 1)) - y + predicted)
        return 2 * half_deviance(self.power, y, jnp.log(predicted))
