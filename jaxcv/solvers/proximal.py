"""Accelerated proximal gradient descent, with the grid as a matrix axis.

Each step is b ← shrink(z + step · x'(y − x z)) for all L penalties in one matrix product, where z
is b plus Nesterov's momentum. The momentum restarts wherever it points uphill. It needs about
√κ steps a digit, so strongly correlated columns are left to `active_set`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.optimality import optimal
from jaxcv.solvers.precision import divide
from jaxcv.solvers.problem import Gram, Penalty, Solution
from jaxcv.solvers.products import row_dots

_BLOCK = 7  # steps between convergence tests
_POWER_STEPS, _MARGIN = 20, 1.05  # the power method approaches the largest eigenvalue from below
_MOMENTUM = 0.95

Step = Callable[[jax.Array], jax.Array]


@dataclass(frozen=True)
class Descent:
    """A way to accelerate proximal steps. A state's first entry is the latest coefficients."""

    start: Callable[[jax.Array], Any]
    advance: Callable[[Step, Any], Any]
    most_steps: int

    def minimize(
        self,
        descent: Step,
        penalty: Penalty,
        coef: jax.Array,
        rate: jax.Array,
        done: Callable[[jax.Array, jax.Array], jax.Array],
    ) -> tuple[jax.Array, jax.Array]:
        """Step along `descent` until `done(coef, the coef a block ago)` holds in each row."""
        l1, l2 = rate * penalty.l1, 1 + rate * penalty.l2

        def step(coef: jax.Array) -> jax.Array:
            moved = coef + rate * descent(coef)
            return (moved - jnp.clip(moved, -l1, l1)) / l2

        def block(carry: Any) -> Any:
            steps, before, _ = carry
            state = lax.fori_loop(0, _BLOCK, lambda _, state: self.advance(step, state), before)
            return steps + _BLOCK, state, done(state[0], before[0])

        carry = 0, self.start(coef), jnp.zeros(len(coef), bool)
        _, state, finished = lax.while_loop(
            lambda c: (c[0] < self.most_steps) & ~c[2].all(), block, carry
        )
        return state[0], finished

    def __call__(self, gram: Gram, penalty: Penalty, start: jax.Array | None = None) -> Solution:
        """The L×p elastic-net coefficients for one target."""
        coef = jnp.zeros_like(penalty.l1) if start is None else start
        coef, verified = self.minimize(
            lambda coef: gram.xy - coef @ gram.xx,
            penalty,
            coef,
            safe_rate(gram.xx),
            lambda coef, _: optimal(gram, penalty, coef),
        )
        return coef, verified & (penalty.lam > 0)  # at 0 the optimum need not be unique


def safe_rate(A: jax.Array) -> jax.Array:
    """The reciprocal of the largest eigenvalue, for a matrix with a unit diagonal."""

    def step(_: int, vector: jax.Array) -> jax.Array:
        return A @ divide(vector, jnp.linalg.norm(vector))

    start = jnp.cos(jnp.arange(len(A), dtype=A.dtype) ** 2) + 0.5  # aligned with nothing special
    return 1 / (
        _MARGIN * jnp.maximum(jnp.linalg.norm(lax.fori_loop(0, _POWER_STEPS, step, start)), 1)
    )


def _uphill(coef: jax.Array, ahead: jax.Array, new: jax.Array) -> jax.Array:
    return row_dots(ahead - new, new - coef) > 0


def _fista_start(coef: jax.Array) -> Any:
    return coef, coef, jnp.zeros_like(coef[:, :1])


def _fista(step: Step, state: Any) -> Any:
    coef, ahead, age = state
    new = step(ahead)
    age = jnp.where(_uphill(coef, ahead, new), 0, age + 1)
    return new, new + age / (age + 3) * (new - coef), age


def _optimizer() -> Any:
    import optax  # slow to import, so only on use

    return optax.sgd(1.0, momentum=_MOMENTUM, nesterov=True)


def _optax_start(coef: jax.Array) -> Any:
    return coef, coef, _optimizer().init(coef)


def _optax(step: Step, state: Any) -> Any:
    """The optimizer takes the proximal step as its gradient, which is zero just at the optimum."""
    coef, ahead, momentum = state
    new = step(ahead)
    uphill = _uphill(coef, ahead, new)
    momentum = jax.tree.map(lambda part: jnp.where(uphill, 0, part), momentum)
    update, momentum = _optimizer().update(ahead - new, momentum)
    return new, ahead + update, momentum


proximal = Descent(_fista_start, _fista, 400)  # by then the active-set method would have finished
proximal_optax = Descent(_optax_start, _optax, 5000)
