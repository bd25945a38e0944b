"""The optimality conditions of the elastic net, which every path and iterative fit must meet.

With g = x'(y − x b) − l2·b:  g_j = l1_j · sign(b_j) where b_j ≠ 0, and |g_j| ≤ l1_j elsewhere.
"""

import jax
import jax.numpy as jnp

from jaxcv.solvers.precision import accuracy, epsilon
from jaxcv.solvers.problem import Gram, Penalty

_ROUNDINGS = 64  # rounding errors, of the size of its largest terms, that a gradient may carry


def violated(
    correlation: jax.Array,
    coef: jax.Array,
    penalty: Penalty,
    yy: jax.Array | float,
    slack: jax.Array | float = 0,
) -> jax.Array:
    """Which coefficients break their condition, given `correlation` = x'(y − x b).

    Those that pass are optimal for a penalty within `accuracy` of the one asked for, and a
    gradient within `slack`.
    """
    shrinkage = penalty.l2 * coef
    gradient = correlation - shrinkage
    excess = jnp.where(
        coef == 0, jnp.abs(gradient) - penalty.l1, jnp.abs(gradient - penalty.l1 * jnp.sign(coef))
    )
    terms = jnp.sqrt(yy) + jnp.abs(coef).sum(axis=-1, keepdims=True)
    allowed = (
        accuracy(coef) * (penalty.l1 + jnp.abs(shrinkage)) + _ROUNDINGS * epsilon(coef) * terms
    )
    return ~(excess <= allowed + slack)


def optimal(gram: Gram, penalty: Penalty, coef: jax.Array) -> jax.Array:
    """Which rows of `coef` are the optimum.

    Huge coefficients that cancel magnify the rounding in x'x, which the gradient cannot show.
    """
    stationary = ~violated(gram.xy - coef @ gram.xx, coef, penalty, gram.yy).any(axis=-1)
    return stationary & (gram.noise * jnp.sum(coef**2, axis=-1) <= accuracy(coef) * gram.yy)
