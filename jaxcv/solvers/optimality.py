"""The optimality conditions of the elastic net, which every path and iterative fit must meet.

With g = x'(y − x b) − l2·b:  g_j = l1_j · sign(b_j) where b_j ≠ 0, and |g_j| ≤ l1_j elsewhere.
"""

import jax
import jax.numpy as jnp

from jaxcv.linalg.precision import accuracy, epsilon
from jaxcv.linalg.products import filled
from jaxcv.solvers.problem import Gram, Penalty, Problem

_ROUNDINGS = 64  # rounding errors, of the size of its largest terms, that a gradient may carry
_ITERATION_SHARE = 0.03
_TIED = 0.1  # of `accuracy`: a gradient this close to its penalty does not get there by chance
_MARGIN = 4  # by which rounding errors have been seen to pass their estimate from the curvature
_RESOLVED = 1e-2  # of the penalty: in float32, the most that a gradient and its noise may be off


def excess(
    correlation: jax.Array,
    coef: jax.Array,
    penalty: Penalty,
    slack: jax.Array,
    share: jax.Array | float = 1,
) -> jax.Array:
    """How far each coefficient is from its condition, given `correlation` = x'(y − x b).

    Up to 1, it is optimal for a penalty within a `share` of `accuracy` of the one asked for, and a
    gradient within `slack`.
    """
    shrinkage = penalty.l2 * coef
    gradient = correlation - shrinkage
    gap = jnp.where(
        coef == 0, jnp.abs(gradient) - penalty.l1, jnp.abs(gradient - penalty.l1 * jnp.sign(coef))
    )
    allowed = share * accuracy(coef) * (penalty.l1 + jnp.abs(shrinkage)) + slack
    return jnp.where(gap <= 0, 0, jnp.where(gap > 0, gap / jnp.maximum(allowed, 0), jnp.inf))


def violated(
    correlation: jax.Array, coef: jax.Array, penalty: Penalty, slack: jax.Array
) -> jax.Array:
    return ~(excess(correlation, coef, penalty, slack) <= 1)


def rounding(problem: Problem, coef: jax.Array) -> jax.Array:
    """The error that a computed x'(y − x b) may carry."""
    terms = jnp.sqrt(problem.yy) + jnp.abs(coef).sum(axis=-1, keepdims=True)
    return _ROUNDINGS * epsilon(coef) * terms


def optimal(problem: Problem, penalty: Penalty, coef: jax.Array) -> jax.Array:
    """Which rows of `coef` are the optimum."""
    return _passes(problem.pull(coef), problem, penalty, coef, 1)


def converged(pull: jax.Array, problem: Problem, penalty: Penalty, coef: jax.Array) -> jax.Array:
    """Which rows an iteration may stop at, given their `pull`.

    An exact method passes `optimal` by far or not at all. An iteration can stop just inside it,
    and a fit that nearly interpolates then magnifies the error several times. Among dependent
    columns only the L2 term holds the coefficients, so measure the error against that too.
    """
    held = penalty.l2 * jnp.abs(coef).max(axis=-1, keepdims=True) / penalty.l1
    share = jnp.fmin(jnp.where(penalty.l2 > 0, held, 1), _ITERATION_SHARE)
    return _passes(pull, problem, penalty, coef, share)


def _passes(
    pull: jax.Array, problem: Problem, penalty: Penalty, coef: jax.Array, share: jax.Array | float
) -> jax.Array:
    """Huge coefficients that cancel magnify the rounding in x'x, which the `pull` cannot show."""
    met = (excess(pull, coef, penalty, rounding(problem, coef), share) <= 1).all(axis=-1)
    return met & (problem.noise * jnp.sum(coef**2, axis=-1) <= accuracy(coef) * problem.yy)


def resolved(problem: Problem, penalty: Penalty, coef: jax.Array) -> jax.Array:
    """Which optimal rows of `coef` owe nothing to the allowance for rounding.

    In float32 that allowance can exceed the penalty. Then any fit that is nearly stationary
    passes, which is harmless only if the columns are far from dependent, as wide `Rows` are not.
    """
    if coef.dtype == jnp.float64:
        return jnp.asarray(True)
    noise, share = rounding(problem, coef), _RESOLVED * penalty.l1
    strict = ~violated(problem.pull(coef), coef, penalty, share - noise / _ROUNDINGS).any(axis=-1)
    curvature = penalty.l2.min(axis=-1) + (
        least_pivot(problem.xx) if isinstance(problem, Gram) else 0
    )
    return strict | (noise[:, 0] <= accuracy(coef) * jnp.sqrt(problem.yy * curvature))


def ties(pull: jax.Array, coef: jax.Array, penalty: Penalty) -> jax.Array:
    """The zeros of a lasso fit whose gradient equals their penalty, as far as rounding shows."""
    gap, used = jnp.abs(pull) - penalty.l1, coef != 0
    noise = _MARGIN * jnp.where(used, jnp.abs(gap), 0).max(axis=-1, keepdims=True)
    close = gap >= -_TIED * accuracy(coef) * penalty.l1 - noise
    return close & ~used & (pull != 0) & used.any(axis=-1, keepdims=True)


def negligible(curvature: jax.Array, noise: jax.Array | None = None) -> jax.Array:
    """Whether the rounding in x'x could move a fit too far along a direction this flat."""
    return curvature * accuracy(curvature) < _MARGIN * (
        epsilon(curvature) if noise is None else noise
    )


def well_conditioned(gram: Gram, penalty: Penalty) -> jax.Array:
    """Which fits no direction is too flat for. In float32, `resolved` judges that."""
    held = ~negligible(penalty.l2.min(axis=-1))
    if gram.xx.dtype != jnp.float64:
        return jnp.ones_like(held)
    least = least_pivot(gram.xx + jnp.diag(penalty.l2.min(axis=0) * (gram.diagonal() > 0)))
    return held | ~negligible(least / len(gram.xx), gram.noise)


def least_pivot(xx: jax.Array) -> jax.Array:
    """The least share of a column that the earlier ones leave unexplained."""
    return jnp.nan_to_num(jnp.diagonal(jnp.linalg.cholesky(filled(xx))).min()) ** 2
