"""The lasso path on many columns, through a working set that is renewed along the way.

The set holds the active columns and those that press hardest to enter. Follow the path on it for a
few events, check some points of that stretch against all columns, and start again from the last
point up to which all passed.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.columns import Columns
from jaxcv.solvers.homotopy import EVENTS_PER_COLUMN, Path, Segments, follow
from jaxcv.solvers.optimality import optimal, resolved
from jaxcv.solvers.problem import Gram, Penalty, Rows, Solution, Solver
from jaxcv.solvers.sweeps import sweep
from jaxcv.solvers.working_set import IN_USE, largest
from jaxcv.struct import static

_KNOTS = 4  # points of a stretch that are checked as if they were grid values
_LEAST_POINTS, _LEAST_STRETCHES = 20, 5  # grid values checked at a time: that many, or that share
_EVENTS, _COLUMNS = 64, 256  # a stretch has a block of events for each so many columns in the set
_MOST_SETBACKS = 4  # stretches in a row that get nowhere


class _Progress(NamedTuple):
    reached: jax.Array  # the penalty down to which the path is known
    sign: jax.Array  # (p,) of the coefficients there
    promise: jax.Array  # (p,) which ranks the columns
    coef: jax.Array
    verified: jax.Array
    stretches: Any = 0
    setbacks: Any = 0


class WideHomotopy(Solver):
    capacity: int = static()

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * self.capacity**2 + L * (1 + T) * p

    def __call__(self, problem: Columns | Rows, penalty: Penalty) -> Solution:
        columns = problem if isinstance(problem, Columns) else Columns.of(problem)
        return columns.by_target(partial(self._path, penalty=penalty))

    def _path(self, problem: Columns, penalty: Penalty) -> Solution:
        y, grid = problem.y, penalty.lam
        L, p = len(grid), len(penalty.w1)
        lowest = jnp.where(grid > 0, grid, jnp.inf).min()  # at 0, no column can be left out
        blocks = max(1, round(self.capacity / _COLUMNS))
        count = min(L, max(_LEAST_POINTS, L // _LEAST_STRETCHES)) + _KNOTS

        def stretch(known: _Progress) -> _Progress:
            chosen = largest(jnp.where(known.sign != 0, jnp.inf, known.promise), self.capacity)
            part, own = problem.part(chosen), penalty.of(chosen)
            gram = part.gram()
            segments = _resumed(gram, known.sign[chosen], own.w1, blocks)
            points = _checkpoints(segments, grid, known.reached, lowest)[:count]
            own = own.replace(lam=points, ratio=jnp.ones_like(points))
            fit = segments.at(points)
            pressures = problem.pressure(y - fit @ part.x.T, points) / penalty.w1
            outside = jnp.ones(p, bool).at[chosen].set(False)
            passes = optimal(gram, own, fit) & resolved(gram, own, fit)
            passes &= ~(outside & ~(pressures <= 1)).any(axis=1)
            passed = jnp.argmin(jnp.append(passes, False))

            reached = jnp.append(known.reached, points)[passed]
            sign = jnp.where(passed > 0, jnp.sign(fit[passed - 1]), known.sign[chosen])
            rows = jnp.where((grid >= reached) & (grid < known.reached), jnp.arange(L), L)
            row = jnp.argmax(points == grid[:, None], axis=1)
            ahead = (jnp.arange(count) >= jnp.minimum(passed, count - 1))[:, None]
            used = (ahead & (fit != 0)).any(axis=0)
            return _Progress(
                reached,
                known.sign.at[chosen].set(sign),
                jnp.where(ahead, pressures, 0).max(axis=0).at[chosen].max(IN_USE * used),
                known.coef.at[rows[:, None], chosen].set(fit[row], mode="drop"),
                known.verified | (rows < L),
                known.stretches + 1,
                jnp.where(reached < known.reached, 0, known.setbacks + 1),
            )

        def unfinished(known: _Progress) -> jax.Array:
            most = EVENTS_PER_COLUMN * self.capacity // _EVENTS + L
            hopeful = (known.stretches < most) & (known.setbacks < _MOST_SETBACKS)
            return hopeful & (known.reached > lowest)

        promise = jnp.abs(problem.correlation()) / penalty.w1
        top, zero = promise.max(), jnp.zeros((L, p), y.dtype)
        start = _Progress(top, zero[0], promise, zero, (grid >= top) & (grid > 0))
        end = lax.while_loop(unfinished, stretch, start)
        return end.coef, end.verified


def _resumed(gram: Gram, sign: jax.Array, w: jax.Array, blocks: int) -> Segments:
    """The path onwards from where the coefficients have these signs. Active columns come first."""
    swept = sweep(gram.xx, jnp.count_nonzero(sign))
    u = jnp.where(sign == 0, gram.xy, 0) - swept @ jnp.where(sign == 0, 0, gram.xy)
    path = Path(swept, u, -swept @ (sign * w), sign, jnp.diagonal(swept))
    _, parts = lax.scan(lambda path, _: follow(path, w, _EVENTS), path, length=blocks)
    return Segments(*(part.reshape(-1, *part.shape[2:]) for part in parts))


def _checkpoints(segments: Segments, grid: jax.Array, top: jax.Array, lowest: jax.Array) -> Any:
    """The grid values on a stretch, and a few other points in case it has none, downwards."""
    # Midway between events, no coefficient is in doubt about its sign.
    knots = segments.ends.reshape(_KNOTS, -1)[:, -2:].mean(axis=1)
    points = jnp.append(jnp.where(grid < top, grid, 0), knots)
    return -jnp.sort(-jnp.clip(points, jnp.maximum(knots[-1], lowest), top))
