"""Ridge solvers. One factorization of x serves the whole grid.

    b = (x'x + lam·I)⁻¹ x'y = x' (xx' + lam·I)⁻¹ y = V diag(s / (s² + lam)) U'y

The first two forms solve a shifted system, by `lanczos` or `eigen`, and hold while it is well
conditioned. The third, from the singular values of x, holds down to lam = 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.lanczos import lanczos
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import combine_rows, filled, row_products, transposed
from jaxcv.solvers.problem import Penalty, Problem, Rows, Solution, Solver, rank_tolerance

_KRYLOV_PAYS = 40  # a smaller system is decomposed faster than Lanczos can iterate on it
_MANY_ROWS = 200
_SHARES = 0.68, 0.82, 1  # of the rows: those that a bootstrap and nested folds train on, and all
NULL = 16  # roundings of the largest eigenvalue, below which another is indistinguishable from 0

# (A, b, lam, energy, noise) to the solutions of (A + lam·I) x = b; see `lanczos`.
ShiftedSolver = Callable[[jax.Array, jax.Array, jax.Array, jax.Array, jax.Array], Solution]


def spectrum(A: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Eigenvalues and vectors."""
    return jnp.linalg.eigh(filled(A), symmetrize_input=False)


class Diagonalized(Struct):
    """The solutions of (A + lam·I) x = b, as x = vectors · (inverse · target)."""

    values: jax.Array  # (p,)
    vectors: jax.Array  # (p, p)
    inverse: jax.Array  # (L, p)
    target: jax.Array  # (p, T)
    verified: jax.Array  # (L,)


def diagonalize(A: jax.Array, b: jax.Array, lam: jax.Array, noise: jax.Array) -> Diagonalized:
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


def eigen(
    A: jax.Array, b: jax.Array, lam: jax.Array, energy: jax.Array, noise: jax.Array
) -> Solution:
    """A `ShiftedSolver` by eigendecomposition, for any number of right sides."""
    parts = diagonalize(A, b, lam, noise)
    scaled = parts.inverse[..., None] * parts.target
    return combine_rows(scaled, parts.vectors.T), parts.verified


def _eigen_of_used_rows(
    A: jax.Array, b: jax.Array, lam: jax.Array, energy: jax.Array, noise: jax.Array
) -> Solution:
    """`eigen` costs the cube of the rows, so leave out those of weight 0."""

    def on_first(size: int, rows: jax.Array) -> Solution:
        own = rows[:size]
        x, verified = eigen(A[own][:, own], b[own], lam, energy, noise)
        return jnp.zeros((len(lam), *b.shape), b.dtype).at[:, own].set(x), verified

    used, sizes = A.any(axis=1) | b.any(axis=1), [int(share * len(A)) for share in _SHARES]
    ways = [partial(on_first, size) for size in sizes]
    return jax.lax.switch(jnp.sum(used.sum() > jnp.array(sizes)), ways, jnp.argsort(~used))


def shifted_solvers(size: int, T: int) -> list[ShiftedSolver]:
    """The solvers to try in turn on a system of this size with T right sides."""
    return [lanczos, eigen] if T == 1 and size >= _KRYLOV_PAYS else [eigen]


def dual_solvers(n: int, T: int) -> list[ShiftedSolver]:
    """Likewise, for a system with a row for each of the data's."""
    return [*shifted_solvers(n, T)[:-1], _eigen_of_used_rows if n >= _MANY_ROWS else eigen]


class Primal(Solver):
    """Solve the p×p system."""

    solve: ShiftedSolver = static()

    def __call__(self, problem: Problem, penalty: Penalty) -> Solution:
        factor = jax.lax.rsqrt(penalty.w2)
        gram = problem.gram().scaled(factor)
        coef, verified = self.solve(gram.xx, gram.xy, penalty.lam, gram.yy, gram.noise)
        return coef * factor[:, None], verified


class Dual(Primal):
    """Solve the n×n system."""

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * n + 2 * (n + p) * L * T

    def __call__(self, problem: Any, penalty: Penalty) -> Solution:
        factor = jax.lax.rsqrt(penalty.w2)
        x, y = problem.x * factor, problem.y
        dual, verified = self.solve(
            row_products(x), y, penalty.lam, jnp.zeros_like(y[0]), jnp.asarray(epsilon(x))
        )
        return combine_rows(dual, x) * factor[:, None], verified


class Singular(Solver):
    """Solve by singular values. At lam = 0 this is the minimum-norm fit."""

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * p + 3 * p * L * T

    def __call__(self, problem: Rows, penalty: Penalty) -> Solution:
        factor = jax.lax.rsqrt(penalty.w2)
        x = problem.x * factor
        left, values, right = jnp.linalg.svd(x, full_matrices=False)
        values = jnp.where(values > rank_tolerance(x) * values[0], values, 0)
        shrink = divide(values, values**2 + penalty.lam[:, None])
        coef = combine_rows(shrink[..., None] * (left.T @ problem.y), right)
        # Rounding is relative to the largest column, and must swamp no column and no direction.
        lengths = jnp.sum(x**2, axis=0)
        smallest = jnp.where(problem.diagonal() > epsilon(x), lengths, jnp.inf).min()
        smallest = jnp.minimum(smallest, jnp.where(values > 0, values**2, jnp.inf).min())
        verified = epsilon(x) * values[0] <= accuracy(x) * jnp.sqrt(smallest + penalty.lam)
        return coef * factor[:, None], verified
