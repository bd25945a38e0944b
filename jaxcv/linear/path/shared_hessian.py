"""Fast proximal Newton steps on a likelihood, for a block of penalties at once.

A step minimizes the penalty plus a quadratic model of the loss (Lee, Sun and Saunders 2014,
"Proximal Newton-type methods for minimizing composite functions"). Neighbouring penalties step
together, as the rows of a matrix, so that their gradients are one product. They share one Hessian,
in float32, which changes how fast they converge but not to what. Gradients are in float32 too, till
the end is near. There is no line search: a block that fails is left unverified, as are later ones.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.core import static
from jaxcv.linalg.precision import accuracy, divide, epsilon, single
from jaxcv.linear.likelihood import Inspection, Likelihood
from jaxcv.linear.path.proximal import Proximal, anderson
from jaxcv.linear.penalty import Coefficients, Penalty
from jaxcv.linear.solver import Solution, Solver, Start, from_blocks, in_blocks

_MOST_STEPS = 60  # in a block; if it needs more, one Hessian does not describe it
# A block's limit on inner solves of full length, beyond which exact solves are quicker. Tall data
# makes those dearer, so the limit is multiplied by the rows for each unknown.
_MOST_INNER_SOLVES = 12
_MOST_ROUGH_STEPS, _FINE = 12, 1e-6  # float32 gradients serve for so many, down to this length
_LEAST_AGE = 3  # steps on a Hessian before it may be judged too slow
_HESSIANS_WORTH = 5  # a new Hessian costs about as much as this many steps
_SHARE = 0.05  # how closely it pays to minimize a quadratic model; see `Proximal.improve`
# An inner solve that takes _STALLED_STEPS may end _STALLED_SHORTFALL times short of its goal.
_STALLED_STEPS, _STALLED_SHORTFALL = 60, 20
_FARTHEST = 3  # the most that one coefficient moves any eta in a step, plus a quarter of its own
# Many rows keep a Hessian steady, so a step is trusted to multiply the gradient by as little as
# max(_STEADINESS · unknowns / rows, _BEST_RATE).
_STEADINESS, _BEST_RATE = 2.5, 0.05
_BLURRED = 1e-4  # the length of step that a gradient in float32 may blur
_FASTEST = 0.02  # steps are never assumed to shrink by a smaller factor than this
_LEAST_LEFT, _MOST_LEFT = 0.25, 1e4  # the range of the distance left, over the last step's length
_USUAL_REACH = 4  # a column's largest entry, over its root mean square
_LOOSEST, _ROUNDINGS = 3e-4, 2500  # the most error in a coefficient, or this many roundings if more


class _Pace(NamedTuple):
    """What the steps so far show about each fit's distance from the optimum.

    A small gradient does not show it where the loss is nearly flat. Nor does a short step: one on
    a Hessian that overstates the curvature c times is c times too short, though it shrinks slowly.
    """

    rate: Float[Array, ""]  # the factor by which the longest step shrinks
    overstated: Float[Array, " L"]  # how many times the Hessian overstates the curvature

    def after(self, move: Array, before: Array, shift: Array, same: Array, exact: Array) -> "_Pace":
        """From two steps in a row, whose starts are `shift` apart. Both are 0 for a finished fit.

        They may be on the `same` Hessian, and may both be from `exact` gradients.
        """
        floor = jnp.where(exact, 1e3 * epsilon(move), _BLURRED)  # a shorter step is rounding
        length, previous, apart, change = map(_longest, (move, before, shift, move - before))
        rate = jnp.clip(length.max() / previous.max(), _FASTEST, 1)
        # A secant estimate, which one step may lower to its square root at most.
        overstated = jnp.clip(apart / change, jnp.sqrt(self.overstated), _MOST_LEFT)
        overstated = jnp.where(same & (apart > 10 * floor), overstated, self.overstated)
        return _Pace(jnp.where(previous.max() > floor, rate, self.rate), overstated)

    def error(self, coef: Array, move: Array, distance: Array, reach: Array) -> Float[Array, " L"]:
        """The distance left after `move`, over what is allowed.

        `distance` is from where the Hessian was taken, and `reach` is each column's largest entry.
        A column with a long reach acts on a few rows. It moves their predictions far, and their
        curvature can have fallen exponentially without showing in the other columns' steps.
        """
        unusual = jnp.maximum(reach - _USUAL_REACH, 0)
        fallen = jnp.minimum(jnp.exp(unusual * jnp.abs(distance)), _MOST_LEFT)
        left = jnp.maximum(self.overstated[:, None] - 1, _LEAST_LEFT * fallen)
        rounding = _ROUNDINGS * epsilon(coef) * _longest(coef)
        allowed = jnp.maximum(min(accuracy(coef), _LOOSEST), rounding)
        return _longest(move * left * (1 + unusual / _USUAL_REACH)) / allowed


class _Setting(NamedTuple):
    """What stays the same through a block."""

    problem: Likelihood
    rough: Likelihood  # the same, in float32
    reach: Float[Array, " p"]  # each column's largest entry
    penalty: Penalty

    def inspect(self, coef: Coefficients, near: Inspection, roughly: Array) -> Inspection:
        """A gradient in float32 never verifies a fit."""
        exact = partial(self.problem.inspect, near=near)
        seen = lax.cond(roughly, self.rough.inspect, exact, coef, self.penalty)
        return seen._replace(kkt_ratio=jnp.where(roughly, jnp.inf, seen.kkt_ratio))


class _Hessian(NamedTuple):
    """The quadratic model that a block shares."""

    coef: Float[Array, " p"]  # where it was taken
    curvature: Float[Array, " 1"]  # the loss's mean curvature there
    unit: Float[Array, " p"]  # the scale in which it has a unit diagonal
    inner: Proximal


class _Block(NamedTuple):
    """The fits in hand, with a row for each penalty."""

    coef: Coefficients
    seen: Inspection  # at `coef`
    goal: Coefficients  # where the last step led, before it was mixed with the one before
    move: Coefficients  # that step
    done: Bool[Array, " L"]
    pace: _Pace
    steps: Array | int = 0
    inner_steps: Array | int = 0
    exact_gradients: Array | int = 0

    @staticmethod
    def opening(coef: Float[Array, " p"], seen: Inspection, size: int) -> "_Block":
        coef, seen = jax.tree.map(lambda v: jnp.broadcast_to(v, (size, *v.shape)), (coef, seen))
        ones = jnp.ones_like(coef[:, 0])
        return _Block(coef, seen, coef, coef, jnp.zeros(size, bool), _Pace(ones[0], ones))


class _Path(NamedTuple):
    """All blocks, of which `number` is in hand."""

    number: Array | int
    block: _Block
    coef: Float[Array, "blocks size p"]
    verified: Bool[Array, "blocks size"]
    going: Array
    age: Array | int = 0  # steps on the current Hessian
    stale: Array | bool = False


class SharedHessian(Solver):
    """One loop takes Hessians, and one inside it takes steps, across the ends of blocks."""

    inner: type[Proximal] = static()
    size: int = static()  # penalties in a block

    def __call__(self, problem: Likelihood, penalty: Penalty, start: Start) -> Solution:
        L, blocks = len(penalty.lam), in_blocks(len(penalty.lam), self.size)
        rough, origin = single(problem), start.before(penalty)
        reach, tallness = rough.reach(), max(1, len(problem.w) // len(origin))

        def advance(hessian: _Hessian, path: _Path) -> _Path:
            own, same = penalty.at(blocks[path.number]), jnp.minimum(path.age, path.block.steps) > 0
            block, slow = _step(_Setting(problem, rough, reach, own), hessian, path.block, same)
            hopeful = (block.steps < _MOST_STEPS) & jnp.isfinite(block.coef).all()
            hopeful &= block.inner_steps < _MOST_INNER_SOLVES * tallness * self.inner.most_steps
            solved, last = block.done.all(), jax.tree.map(lambda v: v[-1], (block.coef, block.seen))
            following = _Block.opening(last[0], last[1], blocks.shape[1])
            return _Path(
                number=path.number + solved,
                block=jax.tree.map(partial(jnp.where, solved), following, block),
                coef=path.coef.at[path.number].set(block.coef),
                verified=path.verified.at[path.number].set(block.done),
                going=jnp.where(solved, path.number + 1 < len(blocks), hopeful),
                age=path.age + 1,
                # A block's first step, on the last block's Hessian, finds the place for its own.
                stale=(block.steps == 1) | (slow & (path.age + 1 >= _LEAST_AGE)),
            )

        def on_a_new_hessian(path: _Path) -> _Path:
            hessian = self._hessian(rough, penalty.at(blocks[path.number]), path.block)
            path = path._replace(age=0, stale=False)
            return lax.while_loop(lambda p: p.going & ~p.stale, partial(advance, hessian), path)

        seen = problem.inspect(origin, penalty.at(blocks[0, 0]))
        block, none = _Block.opening(origin, seen, blocks.shape[1]), jnp.zeros(blocks.shape, bool)
        coef = jnp.zeros((*blocks.shape, len(origin)), origin.dtype)
        path = _Path(0, block, coef, none, going=penalty.lam[-1] > 0)  # 0 may have no optimum
        path = lax.while_loop(lambda path: path.going, on_a_new_hessian, path)
        return from_blocks(Solution(path.coef, path.verified), L)

    def _hessian(self, rough: Likelihood, penalty: Penalty, block: _Block) -> _Hessian:
        """At the middle one of the fits that are not done."""
        middle = jnp.argmax(2 * jnp.cumsum(~block.done) >= jnp.sum(~block.done))
        coef, own = block.coef[middle], penalty.at(middle)
        matrix, unit = rough.hessian(single(coef), free=own.w1 == 0)
        near = single(jnp.where(block.done[:, None], coef, block.coef))
        inner = self.inner.of(matrix, own.scaled(unit), divide(near, unit))
        return _Hessian(coef, block.seen.curvature[middle], unit.astype(coef.dtype), inner)


def _step(setting: _Setting, hessian: _Hessian, block: _Block, same: Array) -> tuple[_Block, Array]:
    """One step, perhaps on the `same` Hessian as the last, and whether a new Hessian would pay."""
    (problem, _, reach, penalty), unfinished = setting, ~block.done[:, None]
    # As a fit grows, its curvature changes mostly as a whole, so scale the Hessian to match.
    factor = jnp.where(hessian.curvature > 0, block.seen.curvature / hessian.curvature, 1)
    scaled = penalty.scaled(hessian.unit).replace(lam=penalty.lam / factor[:, 0])
    gradient, origin = block.seen.gradient * hessian.unit / factor, divide(block.coef, hessian.unit)
    goal, inner_steps = hessian.inner.improve(gradient, scaled, origin, _SHARE, block.done)
    goal = jnp.where(unfinished, _within_reach(block.coef, goal * hessian.unit, reach), block.coef)

    move, stalled = goal - block.coef, inner_steps >= _STALLED_STEPS
    before, last_start = block.move * unfinished, block.goal - block.move
    both_exact = jnp.asarray(block.exact_gradients > 1)
    pace = block.pace.after(move, before, (block.coef - last_start) * unfinished, same, both_exact)
    error = pace.error(goal, move, goal - hessian.coef, reach)
    error *= jnp.where(stalled, _STALLED_SHORTFALL, 1)
    error *= jnp.sqrt(jnp.maximum(block.seen.curvature[:, 0], 1))  # deviances grow with curvature
    # The gradient was seen before this step, which has shrunk it as the earlier steps did.
    trusted = min(max(_STEADINESS * goal.shape[1] / len(problem.w), _BEST_RATE), 1)
    ratio = block.seen.kkt_ratio * jnp.maximum(jnp.where(stalled, 1, pace.rate), trusted)
    done = block.done | ((ratio <= 1) & (error <= 1) & (block.steps > 0))

    coef = jnp.where((same & ~done)[:, None], _mixed(goal, move, block, penalty), goal)
    far = _is_far(block, _longest(move).max(), _longest(before).max(), pace.rate)
    seen = lax.cond(done.all(), lambda: block.seen, lambda: setting.inspect(coef, block.seen, far))
    slow = (~done & (error * pace.rate**_HESSIANS_WORTH > 1)).any()
    counts = block.steps + 1, block.inner_steps + inner_steps, block.exact_gradients + ~far
    return _Block(coef, seen, goal, move, done, pace, *counts), slow


def _is_far(block: _Block, length: Array, previous: Array, rate: Array) -> Array:
    """Whether the next gradient may be in float32, after steps of these lengths."""
    early = (block.steps < _MOST_ROUGH_STEPS) & (block.exact_gradients == 0)
    return early & (length * rate > _FINE) & ((length >= _BLURRED) | (2 * length <= previous))


def _mixed(goal: Coefficients, move: Coefficients, block: _Block, penalty: Penalty) -> Coefficients:
    """The mix of this goal and the last, for the coefficients that it takes across no kink."""
    mixed = goal - anderson(move, block.move) * (goal - block.goal)
    low, high = penalty.piece(jnp.sign(goal))
    return jnp.where(penalty.off_kinks(goal) & (low < mixed) & (mixed < high), mixed, goal)


def _within_reach(coef: Coefficients, goal: Coefficients, reach: Array) -> Coefficients:
    """A quadratic model says nothing of rows whose eta moves far, so shorten such a step."""
    share = ((_FARTHEST + _longest(coef * reach) / 4) / _longest((goal - coef) * reach))[:, None]
    return jnp.where(share < 1, coef + share * (goal - coef), goal)


def _longest(rows: Coefficients) -> Float[Array, " L"]:
    return jnp.abs(rows).max(axis=1)
