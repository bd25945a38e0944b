"""Fast proximal Newton steps along a path.

Neighbouring penalties step together, as the rows of a matrix, so that their gradients are one
product. They share one approximate Hessian, which changes how fast they converge but not to what.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import single
from jaxcv.solvers.likelihood import Inspection, Likelihood
from jaxcv.solvers.local_model import LocalModel, model_sizes
from jaxcv.solvers.paths import in_blocks
from jaxcv.solvers.problem import Penalty, Solution
from jaxcv.solvers.proximal import Proximal, anderson
from jaxcv.solvers.stopping import BLURRED, Pace, longest

_MOST_STEPS = 30  # in a block; if it needs more, one Hessian does not describe it
_MOST_INNER_SOLVES = 12  # of the longest kind, in a block; beyond that, exact solves are quicker
_LEAST_AGE, _HESSIANS_WORTH = 3, 5  # steps: before a model is judged, and that a new one must save
_MOST_ROUGH_STEPS = 12  # in a block: where the Hessian is singular, rounding makes long steps
_FINE = 1e-6  # a step that gradients in float32 cannot resolve
_SHARE = 0.05  # how well it pays to solve a quadratic model; see `Proximal.improve`
_CRAWL = 3  # over the share: an inner solve this long was still moving as fast as at first
_CRAWLED = 20  # times too short, which its step is then taken to be
_FARTHEST = 3  # that one coefficient moves any eta in a step, from a small fit


class _Block(NamedTuple):
    theta: jax.Array
    seen: Inspection  # at theta
    aim: jax.Array  # where the last step led, before it was mixed with the one before
    move: jax.Array  # that step
    done: jax.Array
    pace: Pace
    steps: Any = 0
    inner_steps: Any = 0
    exact_gradients: Any = 0

    @staticmethod
    def opening(theta: jax.Array, seen: Inspection, size: int) -> "_Block":
        theta, seen = jax.tree.map(lambda v: jnp.broadcast_to(v, (size, *v.shape)), (theta, seen))
        ones = jnp.ones_like(theta[:, 0])
        return _Block(theta, seen, theta, theta, jnp.zeros(size, bool), Pace(ones[0], ones))


class _Path(NamedTuple):
    number: Any  # of the block in hand
    block: _Block
    theta: jax.Array  # (blocks, size, Kq)
    verified: jax.Array
    going: Any
    age: Any = 0  # steps on the current model
    stale: Any = False


class SharedHessian(Struct):
    inner: type[Proximal] = static()
    size: int = static()  # penalties in a block
    # Whether a model may leave out coefficients at zero, which gains nothing under vmap.
    sparse: bool = static(default=False)

    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        """The L×Kq solutions, for penalties in descending order."""
        L, blocks = len(penalty.lam), in_blocks(len(penalty.lam), self.size)
        rough = single(problem)  # for what only guides: Hessians, and gradients far from the end
        sizes = model_sizes(len(start)) if self.sparse else (len(start),)
        step = partial(_step, problem, rough, rough.reach())

        def advance(model: LocalModel, path: _Path) -> _Path:
            own = penalty.at(blocks[path.number])
            block, slow = step(model, own, path.block, (path.age > 0) & (path.block.steps > 0))
            hopeful = (
                (block.steps < _MOST_STEPS)
                & (block.inner_steps < _MOST_INNER_SOLVES * self.inner.most_steps)
                & jnp.isfinite(block.theta).all()
            )
            solved = block.done.all()
            theta, seen = jax.tree.map(lambda part: part[-1], (block.theta, block.seen))
            following = _Block.opening(theta, seen, blocks.shape[1])
            return _Path(
                path.number + solved,
                jax.tree.map(partial(jnp.where, solved), following, block),
                path.theta.at[path.number].set(block.theta),
                path.verified.at[path.number].set(block.done),
                jnp.where(solved, path.number + 1 < len(blocks), hopeful),
                path.age + 1,
                # A block's first step, on the last block's model, finds the place for its own.
                (block.steps == 1)
                | (slow & (path.age + 1 >= _LEAST_AGE))
                | (~block.done & model.shuts_out(own, block.seen)).any(),
            )

        def on_a_new_model(path: _Path) -> _Path:
            own, block = penalty.at(blocks[path.number]), path.block
            state = block.theta, block.seen, ~block.done, block.steps == 0
            model = LocalModel.of(rough, self.inner, sizes, own, *state)
            path = path._replace(age=0, stale=False)
            return lax.while_loop(lambda p: p.going & ~p.stale, partial(advance, model), path)

        seen = problem.inspect(start, penalty.at(blocks[0, 0]))
        path = _Path(
            0,
            _Block.opening(start, seen, blocks.shape[1]),
            jnp.zeros((*blocks.shape, len(start)), start.dtype),
            jnp.zeros(blocks.shape, bool),
            penalty.lam[-1] > 0,
        )
        path = lax.while_loop(lambda path: path.going, on_a_new_model, path)
        return path.theta.reshape(-1, len(start))[:L], path.verified.ravel()[:L]


def _step(
    problem: Likelihood,
    rough: Likelihood,
    reach: jax.Array,
    model: LocalModel,
    penalty: Penalty,
    block: _Block,
    same: Any,
) -> tuple[_Block, jax.Array]:
    """One step, perhaps on the `same` model as the last, and whether a new model would pay."""
    aim, inner_steps = model.newton(penalty, block.theta, block.seen, _SHARE, block.done)
    aim = _within_reach(block.theta, aim, reach)
    move, before, shift = (
        jnp.where(block.done[:, None], 0, v)
        for v in (aim - block.theta, block.move, block.theta - (block.aim - block.move))
    )
    pace = block.pace.after(move, before, shift, same, block.exact_gradients > 1)
    crawled = inner_steps >= _CRAWL / _SHARE
    error = pace.error(aim, move, aim - model.theta, reach) * jnp.where(crawled, _CRAWLED, 1)
    error *= jnp.sqrt(jnp.maximum(block.seen.overall[:, 0], 1))  # large counts magnify it
    # The gradient was seen before this step, which has shrunk it as the earlier ones did.
    excess = block.seen.excess * jnp.maximum(jnp.where(crawled, 1, pace.rate), problem.assured_rate)
    settled = (excess <= 1) & (error <= 1) & ~model.shuts_out(penalty, block.seen)
    done = block.done | (settled & (block.steps > 0))
    theta = jnp.where(
        block.done[:, None], block.theta, _mixed(aim, move, block, penalty, same & ~done)
    )

    def roughly() -> Inspection:
        seen = jax.tree.map(
            lambda v: v.astype(theta.dtype), rough.inspect(*single((theta, penalty)))
        )
        return seen._replace(excess=jnp.full_like(error, jnp.inf))

    ways: list[Any] = [
        lambda: block.seen,
        partial(problem.inspect, theta, penalty, block.seen),
        roughly,
    ]
    far = _is_far(block, longest(move).max(), longest(before).max(), pace.rate)
    seen = lax.switch(jnp.where(done.all(), 0, jnp.where(far, 2, 1)), ways)
    counts = block.steps + 1, block.inner_steps + inner_steps, block.exact_gradients + ~far
    slow = (~done & (error * pace.rate**_HESSIANS_WORTH > 1)).any()
    return _Block(theta, seen, aim, move, done, pace, *counts), slow


def _is_far(block: _Block, length: jax.Array, previous: jax.Array, rate: jax.Array) -> jax.Array:
    """Whether float32 will do for the next gradient, after steps of these lengths."""
    stalled = (length < BLURRED) & (2 * length > previous)
    early = (block.steps < _MOST_ROUGH_STEPS) & (block.exact_gradients == 0)
    return early & (length * rate > _FINE) & ~stalled


def _within_reach(theta: jax.Array, aim: jax.Array, reach: jax.Array) -> jax.Array:
    """A quadratic model says nothing of rows whose eta moves far, so shorten such a step."""
    share = ((_FARTHEST + longest(theta * reach) / 4) / longest((aim - theta) * reach))[:, None]
    return jnp.where(share < 1, theta + share * (aim - theta), aim)


def _mixed(
    aim: jax.Array, move: jax.Array, block: _Block, penalty: Penalty, comparable: jax.Array
) -> jax.Array:
    """With the last step, by Anderson's acceleration."""
    mixed = aim - comparable[:, None] * anderson(move, block.move) * (aim - block.aim)
    return jnp.where((mixed * aim > 0) | (penalty.l1 == 0), mixed, aim)  # zeros are not its to set
