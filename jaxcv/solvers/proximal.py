"""Accelerated proximal gradient descent, with the grid as a matrix axis.

Each step is b ← shrink(z + step · x'(y − x z)) for all L penalties in one matrix product, where z
is b plus Nesterov's momentum. The momentum restarts wherever it points uphill. It needs about
√κ steps a digit, so strongly correlated columns are left to `active_set`.

The steps run in float32, on the change in b. That needs few digits, because the gradient at the
start, in which the digits cancel, is taken in full precision.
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
_MOST_ROUNDS, _ROUND_SHARE = 5, 1e-5  # a round gains four or five digits
_MOMENTUM = 0.95

Step = Callable[[jax.Array], jax.Array]


@dataclass(frozen=True)
class Descent:
    """A way to accelerate proximal steps. A state's first entry is the latest coefficients."""

    start: Callable[[jax.Array], Any]
    advance: Callable[[Step, Any], Any]
    most_steps: int  # in one call of `improve`
    patient: bool  # whether to go on where a direct method would be quicker

    def improve(
        self,
        curve: Step,
        pull: jax.Array,
        penalty: Penalty,
        coef: jax.Array,
        rate: jax.Array,
        share: float,
        done: jax.Array,
    ) -> tuple[jax.Array, Any]:
        """Minimize the penalty plus a quadratic, until a block of steps adds less than `share`
        to the change, in each row that is not `done`. Also gives the number of steps.

        The quadratic's negative gradient is `pull` at `coef`, and falls by `curve(change)`.
        """
        gradient, shrink = pull - penalty.l2 * coef, 1 / (1 + rate * penalty.l2)
        up, down, to_zero, rate, shrink = (
            v.astype(jnp.float32)
            for v in (gradient - penalty.l1, gradient + penalty.l1, -coef, rate, shrink)
        )

        def step(change: jax.Array) -> jax.Array:
            """To zero, unless that is beyond the step for a positive or a negative coefficient."""
            bent = curve(change)
            return jnp.clip(to_zero, *((change + rate * (g - bent)) * shrink for g in (up, down)))

        def block(carry: Any) -> Any:
            steps, before, _ = carry
            state = lax.fori_loop(0, _BLOCK, lambda _, state: self.advance(step, state), before)
            added, change = (jnp.abs(v).max(axis=1) for v in (state[0] - before[0], state[0]))
            return steps + _BLOCK, state, (done | ~(added > share * change)).all()

        carry = 0, self.start(jnp.zeros_like(to_zero)), False
        steps, (change, *_), _ = lax.while_loop(
            lambda c: (c[0] < self.most_steps) & ~c[2], block, carry
        )
        return jnp.where(change == to_zero, 0, coef + change), steps

    def __call__(self, gram: Gram, penalty: Penalty, start: jax.Array | None = None) -> Solution:
        """The L×p elastic-net coefficients for one target."""
        size = jnp.sqrt(gram.yy) + (gram.yy == 0)  # so that y's units cannot overflow float32
        xx, unit = gram.xx.astype(jnp.float32), penalty.replace(w1=penalty.w1 / size)
        rate = safe_rate(xx)

        def refine(carry: Any) -> Any:
            rounds, coef, done = carry
            pull = (gram.xy - coef @ gram.xx) / size
            coef, steps = self.improve(
                lambda v: v @ xx, pull, unit, coef / size, rate, _ROUND_SHARE, done
            )
            crawls = (steps >= self.most_steps) & (not self.patient)
            return (
                jnp.where(crawls, _MOST_ROUNDS, rounds + 1),
                size * coef,
                optimal(gram, penalty, size * coef),
            )

        coef = jnp.zeros_like(penalty.l1) if start is None else start
        _, coef, verified = lax.while_loop(
            lambda c: (c[0] < _MOST_ROUNDS) & ~c[2].all(),
            refine,
            (0, coef, jnp.zeros(len(coef), bool)),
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


proximal = Descent(_fista_start, _fista, 400, patient=False)
proximal_optax = Descent(_optax_start, _optax, 5000, patient=True)
