"""Derivatives of a penalized fit, from its optimality conditions and not from how it was found.

On the coefficients that are not held at zero, F(theta, inputs) = 0. A Newton step from the solution
with a fixed Jacobian goes nowhere, but has the right derivative, −F_theta⁻¹ dF. Each further
step makes one more order of derivatives right.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.sparse.linalg import cg

from jaxcv.linalg.precision import divide, epsilon

_ORDERS = 3
_LARGEST_DENSE = 1500  # unknowns; beyond this, the Jacobian is applied but never formed
_SINGULAR = 100  # times the damping: a smaller pivot is that of a null vector
_DAMPING = 16  # roundings that keep a singular system solvable; the further steps undo them

Map = Callable[[jax.Array], jax.Array]


def at_root(gradient: Map, theta: jax.Array, moves: jax.Array, weights: jax.Array) -> jax.Array:
    """`theta`, where `gradient` is 0 in the entries that `moves`, with its derivatives attached.

    Among several roots, they are those of the one with the least Σ weights·theta².
    """

    def conditions(theta: jax.Array) -> jax.Array:
        return jnp.where(moves, gradient(jnp.where(moves, theta, 0)), theta)

    residual, jacobian = jax.linearize(conditions, theta)
    solve = _solver(jacobian, lax.stop_gradient(jnp.where(moves, weights, 1)))
    for _ in range(_ORDERS):
        theta -= solve(conditions(theta) - lax.stop_gradient(residual))
    return theta


def _solver(apply: Map, weights: jax.Array) -> Map:
    size, rounding = len(weights), epsilon(weights)
    if size > _LARGEST_DENSE:
        return lambda right: cg(apply, right, tol=1e3 * rounding, M=lambda v: v / weights)[0]
    identity = jnp.eye(size, dtype=weights.dtype)
    matrix = lax.stop_gradient(jax.vmap(apply)(identity))
    unit = divide(1, jnp.sqrt(jnp.diagonal(matrix)))
    damping, norm = _DAMPING * size * rounding, weights * unit**2
    matrix = matrix * unit * unit[:, None] + damping * identity
    factor = jnp.linalg.cholesky(matrix)
    # Along a null space the norm must decide, so its damping has to outweigh the rounding.
    factor = lax.cond(
        jnp.diagonal(factor).min() ** 2 < _SINGULAR * damping,
        lambda: jnp.linalg.cholesky(matrix + jnp.diag(rounding**0.5 * norm / norm.max())),
        lambda: factor,
    )
    return lambda right: unit * cho_solve((factor, True), unit * right)
