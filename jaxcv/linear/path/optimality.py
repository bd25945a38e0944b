"""The Karush-Kuhn-Tucker (KKT) conditions, by which path solvers verify their fits.

A fit is optimal where the loss's gradient cancels a slope of the penalty. Rounding makes that
inexact, and these functions say how inexact it may be.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import MARGIN, accuracy, epsilon, negligible
from jaxcv.linalg.products import least_pivot
from jaxcv.linear.penalty import Coefficients, Penalty
from jaxcv.linear.problems import Formed, Gram

_ROUNDINGS = 64  # that a least-squares gradient may carry, each the size of its largest terms
_ITERATION_SHARE = 0.03  # of the usual tolerance, at which an iteration may stop
_RESOLVED = 1e-2  # in float32, the most that a gradient may be off, as a share of the L1 term
_TIED = 0.1  # of `accuracy`: a gradient does not come this close to its penalty by chance


def kkt_ratio(
    gradient: Array, coef: Coefficients, penalty: Penalty, slack: Array, share: ArrayLike = 1
) -> Coefficients:
    """Each coefficient's violation of its condition, over what is allowed.

    Up to 1, it is optimal for a gradient within `slack` of this one, and a penalty that is within
    a `share` of `accuracy`, relatively, of this one.
    """
    gap = penalty.violation(gradient, coef)
    allowed = share * accuracy(coef) * (penalty.l1 + jnp.abs(penalty.l2 * coef)) + slack
    return jnp.where(gap <= 0, 0, jnp.where(gap > 0, gap / jnp.maximum(allowed, 0), jnp.inf))


def rounding(problem: Formed, coef: Coefficients) -> Float[Array, "*L 1"]:
    """The error that a computed least-squares gradient may carry."""
    terms = jnp.sqrt(problem.yy) + jnp.abs(coef).sum(axis=-1, keepdims=True)
    return _ROUNDINGS * epsilon(coef) * terms


def optimal(
    problem: Formed, penalty: Penalty, coef: Array, share: ArrayLike = 1, slack_share: float = 1
) -> Bool[Array, "*L"]:
    """Which fits meet the conditions. Huge coefficients that cancel fail, for their rounding."""
    slack = slack_share * rounding(problem, coef)
    ratios = kkt_ratio(problem.gradient(coef), coef, penalty, slack, share)
    modest = problem.noise * jnp.sum(coef**2, axis=-1) <= accuracy(coef) * problem.yy
    return (ratios <= 1).all(axis=-1) & modest


def converged(problem: Formed, penalty: Penalty, coef: Coefficients) -> Bool[Array, "*L"]:
    """Which fits an iteration may stop at.

    An exact method passes `optimal` by far or not at all. An iteration can stop just inside it,
    and a fit that nearly interpolates then magnifies the error several times. Among dependent
    columns only the L2 term holds the coefficients, so measure the error against that too.
    """
    held = penalty.l2 * jnp.abs(coef).max(axis=-1, keepdims=True) / penalty.l1
    share = jnp.fmin(jnp.where(penalty.l2 > 0, held, 1), _ITERATION_SHARE)
    roundings = MARGIN if coef.dtype == jnp.float64 else _ROUNDINGS  # as `negligible` assumes
    return optimal(problem, penalty, coef, share, roundings / _ROUNDINGS)


def resolved(problem: Formed, penalty: Penalty, coef: Coefficients) -> Bool[Array, "#L"]:
    """Which optimal fits owe nothing to the allowance for rounding.

    In float32 that allowance can exceed the penalty. Then any fit that is nearly stationary
    passes, which is harmless only if the columns are far from dependent.
    """
    if coef.dtype == jnp.float64:
        return jnp.asarray(True)
    noise = rounding(problem, coef)
    slack = _RESOLVED * penalty.l1 - noise / _ROUNDINGS
    strict = (kkt_ratio(problem.gradient(coef), coef, penalty, slack) <= 1).all(axis=-1)
    least = least_pivot(problem.xx) if isinstance(problem, Gram) else 0
    flattest = least + penalty.l2.min(axis=-1)
    return strict | (noise[:, 0] <= accuracy(coef) * jnp.sqrt(problem.yy * flattest))


def well_conditioned(gram: Gram, penalty: Penalty) -> Bool[Array, " L"]:
    """Which fits have no direction too flat for x'x's rounding. In float32, see `resolved`."""
    held = ~negligible(penalty.l2.min(axis=-1))
    if gram.xx.dtype != jnp.float64:
        return jnp.ones_like(held)

    def by_pivots(held: Array) -> Array:
        least = least_pivot(gram.xx + jnp.diag(penalty.l2.min(axis=0) * (gram.diagonal() > 0)))
        return held | ~negligible(least / len(gram.xx), gram.noise)

    return if_needed(~held.all(), by_pivots, held)


def tied_zeros(problem: Formed, penalty: Penalty, coef: Coefficients) -> Bool[Array, "L p"]:
    """The zeros of a lasso fit whose gradient equals their penalty, as far as rounding shows."""
    gradient, used = problem.gradient(coef), coef != 0
    gap = jnp.abs(gradient) - penalty.l1
    noise = MARGIN * jnp.where(used, jnp.abs(gap), 0).max(axis=-1, keepdims=True)
    close = gap >= -_TIED * accuracy(coef) * penalty.l1 - noise
    return close & ~used & (gradient != 0) & used.any(axis=-1, keepdims=True)
