"""Solve (A + lam·I) x = b for every lam from one tridiagonal form.

Lanczos' recurrence builds vectors V with A V ≈ V T and T tridiagonal. Shifting A only shifts T, so
x(lam) = ‖b‖ V (T + lam·I)⁻¹ e₁, and the LDL' factors of T + lam·I give each residual for free.
Well-conditioned systems need a few dozen products with A, however large it is. Where the residual
falls too slowly, a CPU turns to Householder's reflections, which give all of T for a third of the
cost of the eigenvalues. See Frommer and Maass (1999), "Fast CG-based methods for Tikhonov-Phillips
regularization".
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from jaxcv.linalg.precision import accuracy, divide
from jaxcv.linalg.products import filled, transposed

_BLOCK = 16  # steps between convergence tests
_ROWS_A_BLOCK = 28  # the two limits below are the system's rows over this, kept within a range
_MOST_BLOCKS = 7, 16  # of steps in the recurrence
_REFLECTIONS_COST = 4, 20  # the blocks that take as long as Householder's reflections

Solved = tuple[Float[Array, "L ..."], Bool[Array, " L"]]  # for each shift, and whether accurate


class _Elimination(NamedTuple):
    """A row of the LDL' factors of T + shift·I, for every shift, with the right side carried on."""

    beta: Array  # the entry of T below this row's diagonal
    multiplier: Array
    residual: Array  # of the solution so far
    weight: Array
    pivot: Array

    @staticmethod
    def start(norm: Array, shift: Array) -> "_Elimination":
        zero = jnp.zeros_like(shift)
        return _Elimination(zero[0], zero, zero + norm, zero, zero)

    def onwards(self, diagonal: Array, beta: Array) -> "_Elimination":
        pivot = diagonal - self.beta * self.multiplier
        pivot = jnp.where((self.residual == 0) & ~(pivot > 0), 1, pivot)
        weight = self.residual / pivot
        return _Elimination(beta, beta / pivot, -weight * beta, weight, pivot)


def lanczos(A: Array, b: Array, lam: Array, energy: Array, noise: Array) -> Solved:
    """The L×p×1 solutions for a p×1 right side, and which of them are accurate."""
    # One more shift tests the conditioning: its pivots stay positive while the smallest eigenvalue
    # of T + lam·I is large enough that rounding in A does not matter.
    shift = jnp.append(lam, lam.min() - noise * jnp.trace(A) / accuracy(A))
    x, small, conditioned = _by_recurrence(A, b[:, 0], shift, energy[0])

    def finished(*solution: Array) -> Solved:
        slow = conditioned & ~small.all()
        return lax.cond(slow, lambda: _by_reflections(A, b[:, 0], shift), lambda: solution)

    x, verified = lax.platform_dependent(x, small & conditioned, cpu=finished, default=lambda *s: s)
    return x[..., None], verified


def _by_recurrence(A: Array, b: Array, shift: Array, energy: Array) -> tuple[Array, ...]:
    """The solutions, which of them have small residuals, and whether T is well conditioned.

    A residual r raises the ridge objective |energy − b'x| by at most ‖r‖²/lam, which is the test.
    """
    norm, lam = jnp.sqrt(b @ b), shift[:-1]
    size = len(b) // _ROWS_A_BLOCK
    most, cost = (min(max(size, low), high) for low, high in (_MOST_BLOCKS, _REFLECTIONS_COST))
    patience = lax.platform_dependent(cpu=lambda: float(cost), default=lambda: jnp.inf)

    def step(state: PyTree, _: None) -> PyTree:
        vector, previous, row = state
        image = A @ vector
        alpha = image @ vector
        image = image - alpha * vector - row.beta * previous
        row = row.onwards(alpha + shift, jnp.sqrt(image @ image))
        record = vector, row.multiplier, row.weight, row.pivot
        return (divide(image, row.beta), vector, row), record

    def advance(carry: PyTree) -> PyTree:
        block, state, explained, before, _, conditioned, history = carry
        state, (*new, pivots) = lax.scan(step, state, length=_BLOCK)
        explained += jnp.sum(new[2] ** 2 * pivots, axis=0)[:-1]
        allowed = accuracy(A) ** 2 * lam * jnp.abs(energy - explained)
        squares = state[2].residual[:-1] ** 2
        left = jnp.where(squares <= allowed, 0, jnp.log(squares / allowed))
        hopeful = ~(left.max() > patience * jnp.maximum(before.max() - left.max(), 0))
        history = [old.at[block].set(part) for old, part in zip(history, new, strict=True)]
        return block + 1, state, explained, left, hopeful, conditioned & (pivots > 0).all(), history

    def unfinished(carry: PyTree) -> Array:
        block, _, _, left, hopeful, conditioned, _ = carry
        return (block < most) & (left > 0).any() & hopeful & conditioned

    start = divide(b, norm), jnp.zeros_like(b), _Elimination.start(norm, shift)
    history = [jnp.zeros((most, _BLOCK, len(like)), A.dtype) for like in (b, shift, shift)]
    carry = 0, start, jnp.zeros_like(lam), jnp.full_like(lam, jnp.inf), True, lam.min() > 0, history
    blocks, _, _, left, _, conditioned, history = lax.while_loop(unfinished, advance, carry)
    basis, multipliers, weights = history

    def combine(back: Array, carry: PyTree) -> PyTree:
        block, (later, total) = blocks - 1 - back, carry
        parts = _substitute(later, multipliers[block], weights[block])
        return parts[0], total + transposed(parts[:, :-1]) @ basis[block]

    nothing = jnp.zeros_like(shift), jnp.zeros((len(lam), len(b)), b.dtype)
    return lax.fori_loop(0, blocks, combine, nothing)[1], left <= 0, conditioned


def _by_reflections(A: Array, b: Array, shift: Array) -> Solved:
    """With b as a border, the first reflection turns it to e₁."""
    border = jnp.append(0, b)
    bordered = jnp.pad(filled(A), (1, 0)).at[0].set(border).at[:, 0].set(border)
    reflections, alpha, beta, scales = lax.linalg.tridiagonal(bordered)

    def step(row: _Elimination, entries: PyTree) -> PyTree:
        row = row.onwards(entries[0] + shift, entries[1])
        return row, (row.multiplier, row.weight, row.pivot)

    entries = alpha[1:], jnp.append(beta[1:], 0)
    _, (multipliers, weights, pivots) = lax.scan(step, _Elimination.start(beta[0], shift), entries)
    parts = _substitute(jnp.zeros_like(shift), multipliers, weights)
    x = lax.linalg.ormqr(reflections[1:, :-1], scales, parts[:, :-1]).T
    return x, jnp.full(len(x), (pivots > 0).all())


def _substitute(later: Array, multipliers: Array, weights: Array) -> Array:
    """Backwards through some rows, given the solution in the row after them."""

    def step(later: Array, row: PyTree) -> tuple[Array, Array]:
        return (row[1] - row[0] * later,) * 2

    return lax.scan(step, later, (multipliers, weights), reverse=True)[1]
