"""Derivatives of a penalized fit, from its optimality conditions and not from how it was found.

On the coefficients that are not held at zero, F(theta, inputs) = 0, so dtheta = −F_theta⁻¹ dF.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve
from jax.scipy.sparse.linalg import cg

from jaxcv.solvers.precision import divide, epsilon

_LARGEST_DENSE = 1500  # unknowns; beyond this, the Jacobian is applied but never formed
_DAMPING, _REFINEMENTS = 16, 3  # roundings that keep a singular system solvable, and their undoing

Map = Callable[[jax.Array], jax.Array]


def at_root(gradient: Map, theta: jax.Array, moves: jax.Array) -> jax.Array:
    """`theta`, where `gradient` is 0 in the entries that `moves`, with its derivatives attached."""

    def conditions(theta: jax.Array) -> jax.Array:
        return jnp.where(moves, gradient(jnp.where(moves, theta, 0)), theta)

    def linear_solve(apply: Map, right: jax.Array) -> jax.Array:
        return lax.custom_linear_solve(apply, right, _solve, symmetric=True)

    return lax.custom_root(conditions, theta, lambda _, theta: theta, linear_solve)


def _solve(apply: Map, right: jax.Array) -> jax.Array:
    size = len(right)
    if size > _LARGEST_DENSE:
        return cg(apply, right, tol=1e3 * epsilon(right))[0]
    matrix = jax.vmap(apply)(jnp.eye(size, dtype=right.dtype))
    unit = divide(1, jnp.sqrt(jnp.diagonal(matrix)))
    damping = _DAMPING * size * epsilon(right) * jnp.eye(size, dtype=right.dtype)
    factor = jnp.linalg.cholesky(matrix * unit * unit[:, None] + damping)

    def refine(_: int, x: jax.Array) -> jax.Array:
        return x + unit * cho_solve((factor, True), unit * (right - matrix @ x))

    return lax.fori_loop(0, _REFINEMENTS, refine, jnp.zeros_like(right))
