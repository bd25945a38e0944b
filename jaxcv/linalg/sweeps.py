"""The sweep operator, by blocks: Gauss and Jordan's elimination in a symmetric form.

Sweeping the columns A of a positive definite G leaves 2·I − G_AA⁻¹ in their block, the regressions
of the other columns on them beside it, and the covariance of those regressions' residuals
elsewhere. With the 2·I, every step subtracts a symmetric product and does nothing else.
See Goodnight (1979), "A tutorial on the SWEEP operator".
"""

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array

from jaxcv.linalg.products import transposed, unit_diagonal

_BLOCK = 32  # columns at a time, or twice that in a large matrix


def sweep(matrix: Array, count: Array | int) -> Array:
    """Sweep the first `count` columns, whose diagonal is at most 1."""
    q = len(matrix)
    size = q if q <= 2 * _BLOCK else _BLOCK * (1 + (q > 12 * _BLOCK))
    identity, column = jnp.eye(size, dtype=matrix.dtype), jnp.arange(q)

    def of_block(number: Array, swept: Array) -> Array:
        first = jnp.minimum(number * size, q - size)
        place = first + jnp.arange(size)
        due = ((place >= number * size) & (place < count))[:, None]
        rows = lax.dynamic_slice_in_dim(swept, first, size)
        pivots = jnp.where(due & due.T, lax.dynamic_slice_in_dim(rows, first, size, 1), identity)
        factor = lax.linalg.cholesky(pivots, symmetrize_input=False)
        rows = jnp.where(due, rows - (place[:, None] == column), 0)
        change = solve_triangular(factor, identity, lower=True) @ rows
        return swept - transposed(change) @ change

    return lax.fori_loop(0, -(-count // size), of_block, matrix)


def inverse(matrix: Array) -> Array:
    """Of a positive definite matrix. It outruns LAPACK's."""
    (scaled, unit), identity = unit_diagonal(matrix), jnp.eye(len(matrix), dtype=matrix.dtype)
    return (2 * identity - sweep(scaled, len(matrix))) * unit * unit[:, None]


def swept_rows(rows: Array, swept: Array, done: Array) -> Array:
    """What more rows of the matrix would have become, had they been there when `done` was swept."""
    own = jnp.where(done, rows, 0)
    return rows + own - own @ swept
