"""Solve (A + lam·I) x = b for every lam from one eigendecomposition."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcv.core import Struct
from jaxcv.linalg.lanczos import Solved
from jaxcv.linalg.precision import accuracy
from jaxcv.linalg.products import combine_rows, filled, transposed

_SHARES = 0.68, 0.82, 1  # the shares of rows that a bootstrap, nested folds and a refit train on
NULL = 16  # roundings of the largest eigenvalue, below which another is indistinguishable from 0

# (A, b, lam, energy, noise) to the solutions of (A + lam·I) x = b; see `lanczos`.
ShiftedSolver = Callable[[Array, Array, Array, Array, Array], Solved]


def spectrum(A: Array) -> tuple[Array, Array]:
    """Eigenvalues and vectors."""
    return jnp.linalg.eigh(filled(A), symmetrize_input=False)


class Diagonalized(Struct):
    """The solutions of (A + lam·I) x = b, as x = vectors · (inverse · target)."""

    values: Float[Array, " p"]
    vectors: Float[Array, "p p"]
    inverse: Float[Array, "L p"]
    target: Float[Array, "p T"]
    verified: Bool[Array, " L"]


def diagonalize(A: Array, b: Array, lam: Array, noise: Array) -> Diagonalized:
    """Dependent columns give directions in which A and b are both rounding noise: drop those."""
    values, vectors = spectrum(A)
    target, floor, diagonal = transposed(vectors) @ b, NULL * noise * values[-1], jnp.diagonal(A)
    null = values <= floor
    size = jnp.linalg.norm(jnp.where(null, 0, 1 / (values + lam.min()))[:, None] * target, axis=0)
    unseen = (~null[:, None] | (jnp.abs(target) <= floor * size)).all()
    kept = ~(null & unseen & ((diagonal == 0) | (diagonal > floor)).all())
    inverse = jnp.where(kept, 1 / (values + lam[:, None]), 0)
    verified = noise * values[-1] < accuracy(A) * (jnp.where(kept, values, jnp.inf).min() + lam)
    return Diagonalized(values, vectors, inverse, target, verified)


def eigen(A: Array, b: Array, lam: Array, energy: Array, noise: Array) -> Solved:
    """A `ShiftedSolver` by eigendecomposition, for any number of right sides."""
    parts = diagonalize(A, b, lam, noise)
    scaled = parts.inverse[..., None] * parts.target
    return combine_rows(scaled, parts.vectors.T), parts.verified


def eigen_of_used_rows(A: Array, b: Array, lam: Array, energy: Array, noise: Array) -> Solved:
    """`eigen` costs the cube of the rows, so leave out those of weight 0."""

    def on_first(size: int, rows: Array) -> Solved:
        own = rows[:size]
        x, verified = eigen(A[own][:, own], b[own], lam, energy, noise)
        return jnp.zeros((len(lam), *b.shape), b.dtype).at[:, own].set(x), verified

    used, sizes = A.any(axis=1) | b.any(axis=1), [int(share * len(A)) for share in _SHARES]
    ways = [partial(on_first, size) for size in sizes]
    return jax.lax.switch(jnp.sum(used.sum() > jnp.array(sizes)), ways, jnp.argsort(~used))
