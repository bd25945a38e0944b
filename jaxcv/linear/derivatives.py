"""Derivatives of a penalized fit, from its optimality conditions and not from how it was found.

On the coefficients that are not at a kink, F(coef, inputs) = 0. A Newton step from the solution
with a fixed Jacobian goes nowhere, but has the right derivative, −F_coef⁻¹ dF. Each further step
makes one more order of derivatives right. See Bertrand and others (2020), "Implicit differentiation
of lasso-type models for hyperparameter optimization".
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float

from jaxcv.core import Data
from jaxcv.design import Design
from jaxcv.linalg.precision import epsilon
from jaxcv.linalg.products import unit_diagonal
from jaxcv.linear.fits import Linear
from jaxcv.linear.loss import Loss
from jaxcv.linear.penalty import Penalty

_ORDERS = 3
_LARGEST_DENSE = 1500  # unknowns; beyond this, the Jacobian is applied but never formed
_SINGULAR = 100  # times the damping: a smaller pivot is that of a null vector
_DAMPING = 16  # roundings that keep a singular system solvable; the further steps undo them

Map = Callable[[Array], Array]


def differentiable_fits(
    loss: Loss, penalty: Penalty, spread: Array, data: Data, w: Array, fits: Linear
) -> Linear:
    """As for `Model.differentiable`. `spread` is `Scaling`'s, after that of the intercept."""
    K = data.y.shape[1]
    design, penalty = Design.of(data.X).about(fits.centre), penalty.with_intercepts(K)
    offset, spread = jnp.zeros_like(w) if data.offset is None else data.offset, jnp.tile(spread, K)

    def eta(flat: Array) -> Float[Array, "n K"]:
        coef = flat.reshape(K, -1).T
        return coef[0] + design.times(coef[1:]) + offset[:, None]

    def one(position: Array) -> Array:
        own = penalty.at(position)
        start = jnp.column_stack([fits.level[position], fits.coef[position].T]).ravel()
        moves, held = (spread > 0) & own.off_kinks(start), own.project(start)

        def conditions(coef: Array) -> Array:
            at = jnp.where(moves, coef, held)
            slopes = w * loss.gradient(eta(at).T, data.y.T)
            gradient = jnp.c_[slopes.sum(axis=1), design.transposed_times(slopes)].ravel()
            return jnp.where(moves, gradient + own.slope(at, start) + own.l2 * at, coef - held)

        norm = jnp.where(moves, jnp.where(own.w2 > 0, own.w2, spread**2), 1)
        return _at_root(conditions, start, lax.stop_gradient(norm)).reshape(K, -1).T

    each = lax.map(one, jnp.arange(len(penalty.lam)))
    return fits.replace(level=each[:, 0], coef=each[:, 1:])


def _at_root(conditions: Map, root: Array, norm: Array) -> Array:
    """A root, with its derivatives attached: among several, those of the least Σ norm·root²."""
    residual, jacobian = jax.linearize(conditions, root)
    solve = _inverse(jacobian, norm)
    for _ in range(_ORDERS):
        root -= solve(conditions(root) - lax.stop_gradient(residual))
    return root


def _inverse(apply: Map, norm: Array) -> Map:
    size, rounding = len(norm), epsilon(norm)
    if size > _LARGEST_DENSE:
        return lambda right: cg(apply, right, tol=1e3 * rounding, M=lambda v: v / norm)[0]
    identity, damping = jnp.eye(size, dtype=norm.dtype), _DAMPING * size * rounding
    matrix, unit = unit_diagonal(lax.stop_gradient(jax.vmap(apply)(identity)))
    matrix, norm = matrix + damping * identity, norm * unit**2
    factor = jnp.linalg.cholesky(matrix)
    # Along a null space the norm must decide, so its damping has to outweigh the rounding.
    factor = lax.cond(
        jnp.diagonal(factor).min() ** 2 < _SINGULAR * damping,
        lambda: jnp.linalg.cholesky(matrix + jnp.diag(rounding**0.5 * norm / norm.max())),
        lambda: factor,
    )
    return lambda right: unit * cho_solve((factor, True), unit * right)
