"""Inner solvers: minimize a quadratic plus the penalty, for a block of penalties at once.

The rows of a matrix stand for the penalties, so a step is one product. Steps run in float32, on the
change in the coefficients. That needs few digits, because the gradient at the start, in which the
digits cancel, is given in full precision.
"""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxcv.core import Struct
from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import row_dots
from jaxcv.linalg.sweeps import inverse
from jaxcv.linear.penalty import Coefficients, Penalty, Shrinkage

_BLOCK = 4  # steps between convergence tests
_SMOOTH = 1e-4  # the stiffness of a coefficient that has no kink
_LOOSEST, _STIFFEST = 0.02, 0.7  # the range of a common factor on the others'
_MIX = -3, 0.7  # the least and the greatest share of the step before, in a mixed step
_RELAXATION = 1.65  # the length of a step of splitting, over the plain method's
_POWER_STEPS, _MARGIN = 20, 1.05  # the power method approaches the largest eigenvalue from below
_MOMENTUM = 0.95


class Proximal(Struct):
    """A method that has been set up for one Hessian, which has a unit diagonal."""

    most_steps: ClassVar[int]  # in one call of `improve`
    stride: ClassVar[int] = 1  # steps in one call of `advance`

    stiffness: Float[Array, "#p"]  # the reciprocal of each coefficient's step size
    matrix: Float[Array, "p p"]

    @classmethod
    def of(cls, hessian: Array, penalty: Penalty, coef: Coefficients) -> "Proximal":
        """For penalties near this one, whose coefficients are about the rows of `coef`."""
        raise NotImplementedError

    def start(self, shrink: Shrinkage) -> PyTree:
        raise NotImplementedError

    def advance(self, shrink: Shrinkage, state: PyTree) -> PyTree:
        raise NotImplementedError

    def change(self, shrink: Shrinkage, state: PyTree) -> Coefficients:
        """The change in the coefficients that a `state` stands for."""
        raise NotImplementedError

    def improve(
        self, gradient: Array, penalty: Penalty, coef: Coefficients, share: float, done: Array
    ) -> tuple[Coefficients, Array]:
        """Step from `coef`, where the quadratic has this `gradient`, and count the steps.

        Stop once a few add less than a `share` to the change, in each row that is not `done`.
        """
        shrink, calls = penalty.proximal(gradient, coef, self.stiffness), _BLOCK // self.stride
        shrink = single(shrink.replace(slope=shrink.slope * self.stiffness))

        def block(carry: PyTree) -> PyTree:
            steps, state, before, _ = carry
            state = lax.fori_loop(0, calls, lambda _, state: self.advance(shrink, state), state)
            change = self.change(shrink, state)
            squares = (change - before) ** 2 - (share * change) ** 2
            return steps + _BLOCK, state, change, (done | ~(squares.sum(axis=1) > 0)).all()

        first = 0, self.start(shrink), jnp.zeros_like(shrink.to_zero), done.all()
        end = lax.while_loop(lambda c: (c[0] < self.most_steps) & ~c[3], block, first)
        return penalty.moved(coef, end[2]), jnp.asarray(end[0])


class Splitting(Proximal):
    """Douglas-Rachford splitting (Lions and Mercier 1979), which is also known as ADMM.

    It takes turns to minimize the penalty and the quadratic, each plus a distance to the other's
    answer. Long steps for the moving coefficients and short ones for those at a kink make it nearly
    Newton's method, so correlated columns slow it little.
    """

    most_steps: ClassVar[int] = 200
    stiffnesses: ClassVar[tuple[float, float]] = 2.2, 0.15  # at a kink, and off one

    @classmethod
    def of(cls, hessian: Array, penalty: Penalty, coef: Coefficients) -> "Splitting":
        # Where the penalty is small beside the coefficients, the quadratic is flat: lengthen all.
        moving = jnp.mean(penalty.off_kinks(coef), axis=0, dtype=coef.dtype)
        strength = (moving @ penalty.l1) / (jnp.abs(coef).mean(axis=0) @ (penalty.l1 > 0))
        factor = jnp.fmin(jnp.maximum(jnp.sqrt(strength), _LOOSEST), _STIFFEST).astype(coef.dtype)
        at_kink, off_kink = cls.stiffnesses
        kinked = factor * at_kink * (off_kink / at_kink) ** jnp.sqrt(moving)
        stiffness = jnp.where(penalty.has_kinks(), penalty.stiffness(kinked), _SMOOTH)
        stiffness = single(stiffness + penalty.l2)
        identity = jnp.eye(len(hessian), dtype=hessian.dtype)
        response = inverse(hessian + stiffness * identity) * stiffness[:, None]
        return cls(stiffness, _RELAXATION * (response - identity / 2))

    def start(self, shrink: Shrinkage) -> Coefficients:
        """The point that shrinks to no change."""
        return -shrink(jnp.zeros_like(shrink.slope)) / shrink.slope

    def advance(self, shrink: Shrinkage, state: Coefficients) -> Coefficients:
        return (1 - _RELAXATION / 2) * state + (2 * shrink(state) - state) @ self.matrix

    def change(self, shrink: Shrinkage, state: Coefficients) -> Coefficients:
        return shrink(state)


class GroupSplitting(Splitting):
    """A group in use has a curved penalty, so it takes short steps. They need a firm loss."""

    stiffnesses: ClassVar[tuple[float, float]] = 1.5, 0.7


class Accelerated(Splitting):
    """With Anderson's acceleration. It does not suit classes, whose common shift is flat."""

    stride: ClassVar[int] = 2
    stiffnesses: ClassVar[tuple[float, float]] = 1.0, 0.1

    def start(self, shrink: Shrinkage) -> PyTree:
        point = super().start(shrink)
        return point, point, jnp.zeros_like(point)

    def advance(self, shrink: Shrinkage, state: PyTree) -> PyTree:
        point, last_goal, last_move = state
        goal = super().advance(shrink, super().advance(shrink, point))
        back = anderson(goal - point, last_move, self.stiffness) * last_move.any()
        return goal - back * (goal - last_goal), goal, goal - point

    def change(self, shrink: Shrinkage, state: PyTree) -> Coefficients:
        return shrink(state[0])


class Momentum(Proximal):
    """Proximal gradient steps with optax's Nesterov momentum, for `solver="optax"`.

    The optimizer takes the proximal step as its gradient, which is zero just at the optimum. The
    momentum restarts where it points uphill (O'Donoghue and Candès 2015).
    """

    most_steps: ClassVar[int] = 5000

    @classmethod
    def of(cls, hessian: Array, penalty: Penalty, coef: Coefficients) -> "Momentum":
        def step(_: int, vector: Array) -> Array:
            return hessian @ divide(vector, jnp.linalg.norm(vector))

        start = jnp.cos(jnp.arange(len(hessian), dtype=hessian.dtype) ** 2) + 0.5  # nothing special
        top = _MARGIN * jnp.maximum(jnp.linalg.norm(lax.fori_loop(0, _POWER_STEPS, step, start)), 1)
        return cls(top, hessian / top)

    def start(self, shrink: Shrinkage) -> PyTree:
        zero = jnp.zeros_like(shrink.to_zero)
        return zero, zero, _optimizer().init(zero)

    def advance(self, shrink: Shrinkage, state: PyTree) -> PyTree:
        change, ahead, momentum = state
        new = shrink(ahead - ahead @ self.matrix)
        uphill = row_dots(ahead - new, new - change) > 0
        momentum = jax.tree.map(lambda part: jnp.where(uphill, 0, part), momentum)
        update, momentum = _optimizer().update(ahead - new, momentum)
        return new, ahead + update, momentum

    def change(self, shrink: Shrinkage, state: PyTree) -> Coefficients:
        return state[0]


def anderson(move: Coefficients, before: Coefficients, weight: Array | float = 1) -> Array:
    """Anderson (1965): the earlier step's share in the mix whose own step would be shortest."""
    turn = weight * (move - before)
    return jnp.clip(divide(row_dots(turn, move), row_dots(turn, move - before)), *_MIX)


def _optimizer() -> Any:
    import optax  # slow to import, so only on use

    return optax.sgd(1.0, momentum=_MOMENTUM, nesterov=True)
