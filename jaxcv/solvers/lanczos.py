"""Solve (A + lam·I) x = b for every lam from one Krylov basis.

Lanczos' recurrence builds vectors V with A V ≈ V T and T tridiagonal. Shifting A only shifts T, so
x(lam) = ‖b‖ V (T + lam·I)⁻¹ e₁, and the LDL' factors of T + lam·I give each residual for free.
Well-conditioned systems need a few dozen products with A, however large it is.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.precision import accuracy, divide
from jaxcv.solvers.products import transposed

_BLOCK = 16  # steps between convergence tests
_MOST_BLOCKS = 7  # beyond about a hundred steps, an eigendecomposition is the better bet


def lanczos(
    A: jax.Array, b: jax.Array, lam: jax.Array, energy: jax.Array, noise: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The L×p×1 solutions for a p×1 right side, and which of them are accurate.

    A residual r raises the ridge objective |energy − b'x| by at most ‖r‖²/lam, which is the test.
    """
    norm = jnp.sqrt(jnp.sum(b**2))
    # One more shift tests the conditioning: its pivots stay positive while the smallest eigenvalue
    # of T + lam·I is large enough that rounding in A does not matter.
    shift = jnp.append(lam, lam.min() - noise * jnp.trace(A) / accuracy(A))

    def step(state: Any, _: None) -> tuple[Any, Any]:
        vector, previous, beta, multiplier, residual = state
        image = A @ vector
        alpha = image @ vector
        image = image - alpha * vector - beta * previous
        next_beta = jnp.sqrt(image @ image)
        pivot = jnp.where(residual == 0, 1, alpha + shift - beta * multiplier)
        multiplier = next_beta / pivot
        state = divide(image, next_beta), vector, next_beta, multiplier, -residual * multiplier
        return state, (vector, multiplier, residual, pivot)

    def advance(carry: Any) -> Any:
        block, state, explained, _, conditioned, history = carry
        state, (vectors, multipliers, residuals, pivots) = lax.scan(step, state, length=_BLOCK)
        explained += jnp.sum(residuals**2 / pivots, axis=0)
        small = state[-1] ** 2 <= accuracy(A) ** 2 * shift * jnp.abs(energy[0] - explained)
        new = vectors, multipliers, residuals / pivots
        history = jax.tree.map(lambda old, part: old.at[block].set(part), history, new)
        return block + 1, state, explained, small[:-1], conditioned & (pivots > 0).all(), history

    def unfinished(carry: Any) -> jax.Array:
        block, _, _, small, conditioned, _ = carry
        return (block < _MOST_BLOCKS) & ~small.all() & conditioned

    zero = jnp.zeros_like(shift)
    start = divide(b[:, 0], norm), jnp.zeros_like(b[:, 0]), zero[0], zero, zero + norm
    sizes = len(b), len(shift), len(shift)
    history = tuple(jnp.zeros((_MOST_BLOCKS, _BLOCK, size), A.dtype) for size in sizes)
    carry = 0, start, zero, jnp.zeros(len(lam), bool), lam.min() > 0, history
    blocks, *_, small, conditioned, history = lax.while_loop(unfinished, advance, carry)
    basis, multipliers, weights = history

    def substitute(later: jax.Array, factors: Any) -> tuple[jax.Array, jax.Array]:
        multiplier, weight = factors
        return (weight - multiplier * later,) * 2

    def combine(back: jax.Array, carry: Any) -> Any:
        block, (later, total) = blocks - 1 - back, carry
        later, parts = lax.scan(
            substitute, later, (multipliers[block], weights[block]), reverse=True
        )
        return later, total + transposed(parts[:, :-1]) @ basis[block]

    _, total = lax.fori_loop(0, blocks, combine, (zero, jnp.zeros((len(lam), len(b)), b.dtype)))
    return total[..., None], small & conditioned
