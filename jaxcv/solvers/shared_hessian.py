"""Fast proximal Newton steps along a path.

Neighbouring penalties step together, as the rows of a matrix, so that their gradients are one
product. They share one approximate Hessian, which changes how fast they converge but not to what.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.likelihood import Inspection, Likelihood
from jaxcv.solvers.precision import accuracy, divide
from jaxcv.solvers.problem import Penalty, Solution
from jaxcv.solvers.products import row_dots
from jaxcv.solvers.proximal import Descent, safe_rate
from jaxcv.struct import Struct, static

_WIDEST_BLOCK = 20
_STEPS_PER_HESSIAN, _MOST_HESSIANS = 8, 5
_GLANCES = 3  # at most, in a block: where the Hessian is singular, rounding itself makes long steps
_FAR = 3e-5  # after a longer step, the error is still far above float32's rounding
_SETTLED = 5  # times `accuracy`: the longest last step, of which the error left is a fraction
_LEAST_RADIUS = 1e-3  # a smaller theta has no direction to speak of
_FEW_ROWS, _CHEAP_NEWTON = 600, 1e7
_NEWTONS_WORTH = 10  # for each penalty: three are usual, and giving up wastes the work so far
_INNER_SHARE = 0.03  # the inner solve stops when it changes the step by less than this


class _Model(NamedTuple):
    hessian: jax.Array
    unit: jax.Array
    rate: jax.Array
    overall: jax.Array  # the mean curvature where it was taken


class SharedHessian(Struct):
    descent: Descent = static()
    blocks: int = static()  # that a path is cut into

    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        """The L×Kq solutions, for penalties in descending order."""
        L = len(penalty.lam)
        size = min(-(-L // self.blocks), _WIDEST_BLOCK)
        blocks = jnp.minimum(jnp.arange(L + -L % size), L - 1).reshape(-1, size)

        budget = _budget(len(problem.w), len(start), size)
        rough = _cast(problem)  # for all that only guides: Hessians, and gradients far from the end

        def look(theta: jax.Array, own: Penalty) -> Inspection:
            return problem.inspect(theta, own)

        def glance(theta: jax.Array, own: Penalty) -> Inspection:
            seen = _cast(rough.inspect(*_cast((theta, own))), theta.dtype)
            return seen._replace(optimal=jnp.zeros(size, bool))

        def quadratic_model(theta: jax.Array, overall: jax.Array) -> _Model:
            hessian, unit = rough.hessian(rough.eta(_cast(theta)), penalty.w1 == 0)
            return _Model(hessian, unit.astype(theta.dtype), safe_rate(hessian), overall)

        def solve_block(carry: Any, index: jax.Array) -> tuple[Any, Any]:
            last, model, alive = carry
            own = penalty.at(index)

            def step(state: Any) -> Any:
                steps, spent, theta, seen, model = state
                # The first step, on the last block's model, is what starts this block well.
                stale = (steps % _STEPS_PER_HESSIAN == 1) | (model.rate == 0)
                left = jnp.cumsum(~seen.optimal)
                middle = jnp.argmax(2 * left >= left[-1])
                model = lax.cond(
                    stale, quadratic_model, lambda *_: model, theta[middle], seen.overall[middle]
                )
                new, inner = self._step(model, own, theta, seen)
                move = jnp.abs(new - theta).max(axis=1)
                seen = lax.cond((move.max() > _FAR) & (steps < _GLANCES), glance, look, new, own)
                # Where the loss is nearly flat, a small gradient can still be far from the optimum.
                settled = move <= _SETTLED * accuracy(new) * jnp.maximum(
                    jnp.abs(new).max(axis=1), 1
                )
                return (
                    steps + 1,
                    spent + inner,
                    new,
                    seen._replace(optimal=seen.optimal & settled),
                    model,
                )

            def unfinished(state: Any) -> jax.Array:
                steps, spent, theta, seen, _ = state
                hopeful = (
                    alive
                    & (steps < _STEPS_PER_HESSIAN * _MOST_HESSIANS)
                    & ((spent < budget) | self.descent.patient)
                    & jnp.isfinite(theta).all()
                )
                return hopeful & ~seen.optimal.all()

            theta, seen = jax.tree.map(
                lambda part: jnp.broadcast_to(part, (size, *part.shape)), last
            )
            seen = seen._replace(optimal=jnp.zeros(size, bool))
            *_, theta, seen, model = lax.while_loop(unfinished, step, (0, 0, theta, seen, model))
            return (
                jax.tree.map(lambda part: part[-1], (theta, seen)),
                model,
                seen.optimal.all(),
            ), (theta, seen.optimal)

        seen = look(start, penalty.at(blocks[0, 0]))
        no_model = jax.tree.map(
            jnp.zeros_like, jax.eval_shape(quadratic_model, start, seen.overall)
        )
        _, (theta, verified) = lax.scan(
            solve_block, ((start, seen), no_model, penalty.lam[-1] > 0), blocks
        )
        return theta.reshape(-1, len(start))[:L], verified.ravel()[:L]

    def _step(
        self, model: "_Model", penalty: Penalty, theta: jax.Array, seen: Inspection
    ) -> tuple[jax.Array, jax.Array]:
        """As a fit grows, its curvature changes mostly as a whole and along theta: match both."""
        origin = divide(theta, model.unit)
        along, (before, overall, radial) = (
            _cast(origin),
            _cast((model.overall, seen.overall, seen.radial)),
        )
        radius = along @ model.hessian
        shared = row_dots(along, radius)
        whole = jnp.where(before > 0, overall / before, 1)
        radial = jnp.where(
            shared > _LEAST_RADIUS * before,
            jnp.clip(radial / shared, whole / 2, whole * 1.2),
            whole,
        )
        bend = divide(radial - whole, shared) * radius

        def curve(change: jax.Array) -> jax.Array:
            return whole * (change @ model.hessian) + bend * row_dots(change, radius)

        rate, own = model.rate / jnp.maximum(whole, radial), penalty.scaled(model.unit)
        pull = seen.pull * model.unit
        new, steps = self.descent.improve(
            curve, pull, own, origin, rate, _INNER_SHARE, seen.optimal
        )
        return model.unit * new, steps


def pays(n: int, q: int) -> bool:
    """Whether it is likely to beat `Damped`, whose Hessians are cheap on few rows and unknowns."""
    return n > _FEW_ROWS or _newton_cost(n, q) > (_CHEAP_NEWTON if n > q else 3 * _CHEAP_NEWTON)


def _newton_cost(n: int, q: int) -> float:
    """Of one damped step, in a product's operations, with a part for starting small kernels."""
    return 1.2e6 + 2 * n * (1e3 + q**2) + q**3


def _budget(n: int, q: int, size: int) -> float:
    """The proximal steps, for a block of penalties, beyond which damped steps would be quicker."""
    return size * _NEWTONS_WORTH * _newton_cost(n, q) / (4e5 + size * q**2)


def _cast(tree: Any, dtype: Any = jnp.float32) -> Any:
    return jax.tree.map(lambda part: part if part.dtype == bool else part.astype(dtype), tree)
