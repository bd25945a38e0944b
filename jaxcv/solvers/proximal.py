"""Minimize the elastic-net penalty plus a quadratic, for a block of penalties at once.

The rows of a matrix stand for the penalties, so a step is one product. Steps run in float32, on the
change in the coefficients. That needs few digits, because the gradient at the start, in which the
digits cancel, is given in full precision.
"""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct
from jaxcv.linalg.precision import divide
from jaxcv.linalg.products import row_dots
from jaxcv.linalg.sweeps import inverse
from jaxcv.solvers.problem import Penalty

_BLOCK = 4  # steps between convergence tests
_MIX = -3, 0.7  # the least and the most of an earlier aim that Anderson's acceleration mixes in
_SMOOTH = 1e-4  # the spring on a coefficient with no kink to cross
_LOOSEST, _STIFFEST = 0.02, 0.7  # factors on the other springs
_RELAXATION = 1.65
_POWER_STEPS, _MARGIN = 20, 1.05  # the power method approaches the largest eigenvalue from below
_MOMENTUM = 0.95


class _Shrinkage(NamedTuple):
    """The proximal map of the penalty and the linear term, on changes."""

    to_zero: jax.Array
    scale: jax.Array
    positive: jax.Array
    negative: jax.Array

    def __call__(self, point: jax.Array) -> jax.Array:
        """To zero, unless that is beyond the step for a positive or a negative coefficient."""
        low, high = point * self.scale + self.positive, point * self.scale + self.negative
        return jnp.where(
            low > self.to_zero, low, jnp.where(high < self.to_zero, high, self.to_zero)
        )


class Proximal(Struct):
    """A method that has been set up for one Hessian, which has a unit diagonal."""

    most_steps: ClassVar[int]  # in one call of `improve`
    stride: ClassVar[int] = 1  # steps in one call of `advance`

    stiffness: jax.Array  # the reciprocal of each coefficient's step size
    matrix: jax.Array

    @classmethod
    def of(cls, hessian: jax.Array, penalty: Penalty, coef: jax.Array) -> "Proximal":
        """For penalties near this one, whose coefficients are about the rows of `coef`."""
        raise NotImplementedError

    def start(self, shrink: _Shrinkage) -> Any:
        raise NotImplementedError

    def advance(self, shrink: _Shrinkage, state: Any) -> Any:
        raise NotImplementedError

    def change(self, shrink: _Shrinkage, state: Any) -> jax.Array:
        raise NotImplementedError

    def improve(
        self, pull: jax.Array, penalty: Penalty, coef: jax.Array, share: float, done: jax.Array
    ) -> tuple[jax.Array, Any]:
        """Step from `coef`, where the quadratic's negative gradient is `pull`, until a few steps
        add less than `share` to the change in each row that is not `done`. Also counts the steps.
        """
        gradient, size = pull - penalty.l2 * coef, 1 / (self.stiffness + penalty.l2)
        parts = self.stiffness, gradient - penalty.l1, gradient + penalty.l1
        shrink = _Shrinkage(*(v.astype(jnp.float32) for v in (-coef, *(size * v for v in parts))))

        def block(carry: Any) -> Any:
            steps, state, before, _ = carry
            state = lax.fori_loop(
                0, _BLOCK // self.stride, lambda _, state: self.advance(shrink, state), state
            )
            change = self.change(shrink, state)
            squares = (change - before) ** 2 - (share * change) ** 2
            return steps + _BLOCK, state, change, (done | ~(squares.sum(axis=1) > 0)).all()

        zero = jnp.zeros_like(shrink.to_zero)
        steps, _, change, _ = lax.while_loop(
            lambda c: (c[0] < self.most_steps) & ~c[3],
            block,
            (0, self.start(shrink), zero, done.all()),
        )
        return jnp.where(change == shrink.to_zero, 0, coef + change), steps


class Splitting(Proximal):
    """Douglas and Rachford's method: take turns to minimize the penalty and the quadratic exactly,
    each tied by springs to the other's answer.

    Loose springs on the active coefficients and stiff ones on the others make it nearly Newton's
    method, so correlated columns slow it little.
    """

    most_steps: ClassVar[int] = 200
    springs: ClassVar[tuple[float, float]] = 2.2, 0.15  # on a coefficient at zero, and a moving one

    @classmethod
    def of(cls, hessian: jax.Array, penalty: Penalty, coef: jax.Array) -> "Splitting":
        # Where the penalty is small beside the coefficients, the quadratic is flat: loosen all.
        active = jnp.mean(coef != 0, axis=0, dtype=coef.dtype)
        strength = (active @ penalty.l1) / (jnp.abs(coef).mean(axis=0) @ (penalty.l1 > 0))
        factor = jnp.fmin(jnp.maximum(jnp.sqrt(strength), _LOOSEST), _STIFFEST)
        at_zero, moving = cls.springs
        kinked = factor.astype(coef.dtype) * at_zero * (moving / at_zero) ** jnp.sqrt(active)
        stiffness = (jnp.where(penalty.l1 > 0, kinked, _SMOOTH) + penalty.l2).astype(hessian.dtype)
        identity = jnp.eye(len(hessian), dtype=hessian.dtype)
        response = inverse(hessian + stiffness * identity) * stiffness[:, None]
        return cls(stiffness, _RELAXATION * (response - identity / 2))

    def start(self, shrink: _Shrinkage) -> Any:
        """The point that shrinks to no change."""
        return -shrink(jnp.zeros_like(shrink.scale)) / shrink.scale

    def advance(self, shrink: _Shrinkage, state: Any) -> Any:
        return (1 - _RELAXATION / 2) * state + (2 * shrink(state) - state) @ self.matrix

    def change(self, shrink: _Shrinkage, state: Any) -> jax.Array:
        return shrink(state)


class Accelerated(Splitting):
    """With Anderson's acceleration, which halves the steps of a long solve.

    It does not suit a likelihood: along the flat shift of all classes, it keeps a solve moving.
    """

    stride: ClassVar[int] = 2  # mixing after every step gains less
    springs: ClassVar[tuple[float, float]] = 1.0, 0.1

    def start(self, shrink: _Shrinkage) -> Any:
        point = super().start(shrink)
        return point, point, jnp.zeros_like(point)

    def advance(self, shrink: _Shrinkage, state: Any) -> Any:
        point, last_aim, last_move = state
        aim = point
        for _ in range(self.stride):
            aim = super().advance(shrink, aim)
        move = aim - point
        back = anderson(move, last_move, self.stiffness) * last_move.any()
        return aim - back * (aim - last_aim), aim, move

    def change(self, shrink: _Shrinkage, state: Any) -> jax.Array:
        return shrink(state[0])


class Momentum(Proximal):
    """Proximal gradient steps, with optax's Nesterov momentum, restarted where it points uphill.

    The optimizer takes the proximal step as its gradient, which is zero just at the optimum.
    """

    most_steps: ClassVar[int] = 5000

    @classmethod
    def of(cls, hessian: jax.Array, penalty: Penalty, coef: jax.Array) -> "Momentum":
        def step(_: int, vector: jax.Array) -> jax.Array:
            return hessian @ divide(vector, jnp.linalg.norm(vector))

        start = jnp.cos(jnp.arange(len(hessian), dtype=hessian.dtype) ** 2) + 0.5  # nothing special
        top = _MARGIN * jnp.maximum(jnp.linalg.norm(lax.fori_loop(0, _POWER_STEPS, step, start)), 1)
        return cls(top, hessian / top)

    def start(self, shrink: _Shrinkage) -> Any:
        zero = jnp.zeros_like(shrink.to_zero)
        return zero, zero, _optimizer().init(zero)

    def advance(self, shrink: _Shrinkage, state: Any) -> Any:
        change, ahead, momentum = state
        new = shrink(ahead - ahead @ self.matrix)
        uphill = row_dots(ahead - new, new - change) > 0
        momentum = jax.tree.map(lambda part: jnp.where(uphill, 0, part), momentum)
        update, momentum = _optimizer().update(ahead - new, momentum)
        return new, ahead + update, momentum

    def change(self, shrink: _Shrinkage, state: Any) -> jax.Array:
        return state[0]


def anderson(move: jax.Array, before: jax.Array, weight: Any = 1) -> jax.Array:
    """For each row, the earlier step's share in the mix of two whose own step would be shortest."""
    turn = weight * (move - before)
    return jnp.clip(divide(row_dots(turn, move), row_dots(turn, move - before)), *_MIX)


def _optimizer() -> Any:
    import optax  # slow to import, so only on use

    return optax.sgd(1.0, momentum=_MOMENTUM, nesterov=True)
