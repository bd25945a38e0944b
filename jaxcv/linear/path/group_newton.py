"""Least squares with a group penalty, by an active-set method on the lengths of the groups.

A norm is the least value of (‖b‖²/t + t)/2 over t ≥ 0. Given each group's t, the fit is a ridge.
What is left of the objective is smooth and convex in the t, so Newton's steps find them, each by a
quadratic problem under the bounds t ≥ 0. See Bach, Jenatton, Mairal and Obozinski (2012),
"Optimization with sparsity-inducing penalties", on reweighted-l2 methods.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, ArrayLike, Float

from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import unit_diagonal
from jaxcv.linear.bounds import Bounded
from jaxcv.linear.groups import Grouped
from jaxcv.linear.path.active_set import descend
from jaxcv.linear.path.optimality import converged
from jaxcv.linear.problems import Formed, Gram

_MOST_STEPS = 200  # with any halvings; a length that starts far too short grows by half in each
_SETTLED = 1e-4  # of `accuracy`: after a shorter step, only rounding is left
_ROUNDINGS = 64  # that the objective may carry


class _Iterate(NamedTuple):
    coef: Float[Array, " p"]
    lengths: Float[Array, " G"]
    objective: Array
    trial: Float[Array, " G"]  # the lengths to try next
    unfinished: Array
    steps: Array | int = 0


def descend_groups(
    problem: Formed, gram: Gram, penalty: Grouped, coef: Array, extra: ArrayLike
) -> Array:
    """As `active_set.descend`. An `extra` step is taken only where the tolerance could hide one."""
    l1, free, rounding = penalty.l1, penalty.l1 == 0, epsilon(coef)
    count, hessian = min(len(coef), penalty.groups.count), gram.xx + jnp.diag(penalty.l2)
    number = jnp.unique(penalty.groups.number, return_inverse=True, size=count)[1]
    member = ((number[:, None] == jnp.arange(count)) & ~free[:, None]).astype(coef.dtype)

    def step(last: _Iterate) -> _Iterate:
        own = member @ last.trial
        root = jnp.sqrt(jnp.where(free, 1, divide(own, own + l1**2)))
        ridge = jnp.where(free, 4 * len(coef) * rounding, divide(l1**2, own + l1**2))
        factor = jnp.linalg.cholesky(hessian * root * root[:, None] + jnp.diag(ridge))
        new = root * cho_solve((factor, True), root * gram.xy + free * ridge * last.coef)
        objective, size = last.trial.sum() - gram.xy @ new, jnp.abs(gram.xy) @ jnp.abs(new)
        kept = objective <= last.objective + _ROUNDINGS * rounding * size

        # The loss's gradient over the penalty. It has length 1 in a group that is in use.
        pull = jnp.where(own > 0, divide(l1 * new, own), divide(gram.xy - hessian @ new, l1))
        directions = member * divide(pull, l1)[:, None]
        images = hessian @ directions
        taken = solve_triangular(factor, root[:, None] * images, lower=True)
        curvature = directions.T @ images - taken.T @ taken
        goal = _bounded_step(curvature, (1 - pull**2 @ member) / 2, last.trial)
        settled = jnp.abs(goal - last.trial).max() <= _SETTLED * accuracy(coef) * goal.max()
        return _Iterate(
            jnp.where(kept, new, last.coef),
            jnp.where(kept, last.trial, last.lengths),
            jnp.where(kept, objective, last.objective),
            jnp.where(kept, goal, (last.lengths + last.trial) / 2),
            ~(kept & (converged(gram, penalty, new) | settled)) & (last.steps < _MOST_STEPS),
            last.steps + 1,
        )

    coef = jnp.where(jnp.isfinite(coef).all(), coef, 0)
    lengths = jnp.sqrt((l1 * coef) ** 2 @ member)
    due = (jnp.asarray(extra) > 0) & (free.all() | (coef.dtype != jnp.float64))
    unfinished = due | ~converged(gram, penalty, coef)
    first = _Iterate(coef, lengths, jnp.full((), jnp.inf, coef.dtype), lengths, unfinished)
    return lax.while_loop(lambda last: last.unfinished, step, first).coef


def _bounded_step(curvature: Array, gradient: Array, lengths: Array) -> Array:
    """Newton's step, to lengths of at least 0. Damping makes groups that are copies move alike."""
    matrix, unit = unit_diagonal(jnp.where(jnp.diagonal(curvature) > 0, curvature, 0))
    matrix += epsilon(unit) ** 0.4 * jnp.eye(len(unit), dtype=unit.dtype)
    origin, zeros = divide(lengths, unit), jnp.zeros_like(unit)
    model = Gram(matrix, matrix @ origin - gradient * unit, yy=zeros[0], noise=zeros[0])
    positive = Bounded(zeros[0], zeros[0], zeros, zeros, low=zeros, high=zeros + jnp.inf)
    return unit * descend(model, model, positive, origin, 1)
