"""Accelerated proximal gradient descent, with the grid as a matrix axis.

Each step is b ← shrink(z + step · x'(y − x z)) for all L penalties in one matrix product, where z
is b plus Nesterov's momentum. The momentum restarts wherever it points uphill. It needs about
√κ steps a digit, so strongly correlated columns are left to `active_set`.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.optimality import optimal
from jaxcv.solvers.precision import divide
from jaxcv.solvers.problem import Gram, Penalty, Solution

_BLOCK = 20  # steps between convergence tests
_MOST_STEPS = 400  # about the cost of the active-set method
_POWER_STEPS, _MARGIN = 20, 1.05  # the power method approaches the largest eigenvalue from below


def proximal(gram: Gram, penalty: Penalty, start: jax.Array | None = None) -> Solution:
    """The L×p elastic-net coefficients for one target."""
    rate = 1 / (_MARGIN * jnp.maximum(_largest_eigenvalue(gram.xx), 1))

    def step(_: int, state: Any) -> Any:
        coef, ahead, age = state
        moved = ahead + rate * (gram.xy - ahead @ gram.xx)
        new = (moved - jnp.clip(moved, -rate * penalty.l1, rate * penalty.l1)) / (
            1 + rate * penalty.l2
        )
        uphill = jnp.sum((ahead - new) * (new - coef), axis=1, keepdims=True) > 0
        age = jnp.where(uphill, 0, age + 1)
        return new, new + age / (age + 3) * (new - coef), age

    def advance(carry: Any) -> Any:
        steps, state, _ = carry
        state = lax.fori_loop(0, _BLOCK, step, state)
        return steps + _BLOCK, state, optimal(gram, penalty, state[0])

    coef = jnp.zeros_like(penalty.l1) if start is None else start
    carry = 0, (coef, coef, jnp.zeros_like(coef[:, :1])), jnp.zeros(len(coef), bool)
    _, (coef, _, _), verified = lax.while_loop(
        lambda c: (c[0] < _MOST_STEPS) & ~c[2].all(), advance, carry
    )
    return coef, verified & (penalty.lam > 0)  # at 0 the optimum need not be unique


def _largest_eigenvalue(A: jax.Array) -> jax.Array:
    def step(_: int, vector: jax.Array) -> jax.Array:
        return A @ divide(vector, jnp.linalg.norm(vector))

    start = jnp.cos(jnp.arange(len(A), dtype=A.dtype) ** 2) + 0.5  # aligned with nothing special
    return jnp.linalg.norm(lax.fori_loop(0, _POWER_STEPS, step, start))
