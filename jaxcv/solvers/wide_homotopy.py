"""The lasso path on many columns, through a working set that is renewed along the way.

The set keeps n columns, which is as many as can be active, and takes in a few more that press
hardest to enter. Follow the path on it for as many events, and check some points of that stretch
against all columns. Then go on from the last point up to which all passed, with the n best.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxcv.core.struct import static
from jaxcv.linalg.precision import accuracy
from jaxcv.linalg.products import take, transposed
from jaxcv.linalg.sweeps import sweep, swept_rows
from jaxcv.solvers.columns import Columns
from jaxcv.solvers.homotopy import EVENTS_PER_COLUMN, Path, Segments, follow
from jaxcv.solvers.optimality import optimal, resolved, ties
from jaxcv.solvers.problem import Penalty, Rows, Solution, Solver
from jaxcv.solvers.working_set import IN_USE, largest

_KNOTS = 1 / 32, 1 / 8, 3 / 8, 2 / 3, 1  # shares of a stretch that are checked as if on the grid
_LEAST_POINTS, _LEAST_STRETCHES = 20, 5  # grid values checked at a time: that many, or that share
_INTAKE, _ROWS = 32, 200  # columns that come in for each so many rows, and at least twice that
_MOST_SETBACKS = 8  # stretches in a row that get nowhere


class _Kept(NamedTuple):
    """The columns that stay in the set, on one segment of the path."""

    chosen: jax.Array  # p stands for none, until the set has filled
    swept: jax.Array
    u: jax.Array  # these three are 0 but in active columns
    v: jax.Array
    sign: jax.Array

    @staticmethod
    def of(
        chosen: jax.Array,
        swept: jax.Array,
        segments: Segments,
        events: Any,
        rank: jax.Array,
        n: int,
    ) -> "_Kept":
        """The n best of a set, after some `events` from where it had this swept matrix."""
        stay = largest(jnp.where(segments.sign[events] != 0, jnp.inf, rank), n)
        before = take(swept, (stay[:, None], stay))
        line = (each[events, stay] for each in (segments.u, segments.v, segments.sign))
        return _Kept(chosen[stay], before - segments.change(events, stay), *line)

    def resumed(self, part: Rows, w: jax.Array, afresh: bool) -> tuple[jax.Array, Path]:
        """The swept matrix and the path onwards, for these columns and those after them in `part`.

        u and v are corrected by their residuals, so that their rounding does not build up.
        """
        n, x = len(self.sign), part.x.T
        u, v, sign = (jnp.pad(each, (0, len(x) - n)) for each in (self.u, self.v, self.sign))
        residuals = jnp.stack([part.y, 0 * part.y]) - jnp.stack([u, v]) @ x
        products = (
            ((residuals if afresh else jnp.vstack([x[n:], residuals])) @ x.T).at[-1].add(sign * w)
        )
        if afresh:
            swept = sweep(part.gram().xx, jnp.count_nonzero(sign))
            rows = swept_rows(products, swept, sign != 0)
        else:
            kept = swept_rows(products[:, :n], self.swept, self.sign != 0)
            new = products[:, n:] - (products[:, :n] * self.sign**2) @ kept[:-2].T
            rows = jnp.hstack([kept, new])
            swept = jnp.vstack([jnp.hstack([self.swept, transposed(kept[:-2])]), rows[:-2]])
        return swept, Path(u + rows[-2], v + rows[-1], sign, jnp.diagonal(swept) - 2 * sign**2)


class _Progress(NamedTuple):
    reached: jax.Array  # the penalty down to which the path is known
    kept: _Kept  # there
    promise: jax.Array  # (p,) which ranks the columns
    coef: jax.Array
    verified: jax.Array
    stretches: Any = 0
    setbacks: Any = 0


class WideHomotopy(Solver):
    # Whether to sweep each stretch afresh and refine its fits, as nearly dependent columns need,
    # and to check it in full precision, which lets tied ones pass, for `LeastNorm` to settle.
    sure: bool = static()

    @staticmethod
    def capacity(n: int) -> int:
        """The columns in the set, for n rows. There must be that many."""
        return n + _INTAKE * max(2, n // _ROWS)

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 5 * self.capacity(n) ** 2 + L * (1 + T) * p

    def __call__(self, problem: Columns | Rows, penalty: Penalty) -> Solution:
        return Columns.of(problem).by_target(partial(self.path, penalty=penalty))

    def path(self, problem: Columns, penalty: Penalty) -> Solution:
        """For one target."""
        y, grid = problem.y, penalty.lam
        L, n, p = len(grid), len(y), len(penalty.w1)
        lowest = jnp.where(grid > 0, grid, jnp.inf).min()  # at 0, no column can be left out
        intake = self.capacity(n) - n
        count = min(L, max(_LEAST_POINTS, L // _LEAST_STRETCHES)) + len(_KNOTS)

        def stretch(known: _Progress) -> _Progress:
            new = largest(known.promise.at[known.kept.chosen].set(-1, mode="drop"), intake)
            chosen = jnp.append(known.kept.chosen, new)
            part, own = problem.part(chosen), penalty.of(jnp.minimum(chosen, p - 1))
            swept, path = known.kept.resumed(part, own.w1, self.sure)
            _, segments = follow(swept, path, own.w1, intake)
            points = _checkpoints(segments, grid, known.reached, lowest)[:count]
            own = own.replace(lam=points, ratio=jnp.ones_like(points))
            fit, noise = segments.at(points), part.noise
            if self.sure:
                fit = segments.refined(swept, points, part.pull(fit) - own.l1 * jnp.sign(fit))
                noise *= accuracy(fit) ** 0.5
            pressures = problem.pressure(chosen, fit, points, self.sure) / penalty.w1
            outside = jnp.ones(p, bool).at[chosen].set(False, mode="drop")
            passes = optimal(part, own, fit) & resolved(part, own, fit)
            passes &= points >= segments.trusted(noise)
            if not self.sure:  # a tied column outside the set fails the rough check below
                passes &= ~ties(part.pull(fit), fit, own).any(axis=1)
            passes &= ~(outside & ~(pressures <= 1)).any(axis=1)
            passed = jnp.argmin(jnp.append(passes, False))

            reached = jnp.append(known.reached, points)[passed]
            events = jnp.where(passed > 0, segments.holding(reached), 0)
            rows = jnp.where((grid >= reached) & (grid < known.reached), jnp.arange(L), L)
            row = jnp.argmax(points == grid[:, None], axis=1)
            ahead = (jnp.arange(count) >= jnp.minimum(passed, count - 1))[:, None]
            used = (ahead & (fit != 0)).any(axis=0)
            promise = jnp.where(ahead, pressures, 0).max(axis=0)
            rank = promise.at[chosen].get(mode="fill", fill_value=-1) + IN_USE * used
            return _Progress(
                reached,
                _Kept.of(chosen, swept, segments, events, rank, n),
                promise.at[chosen].set(rank, mode="drop"),
                known.coef.at[rows[:, None], chosen].set(fit[row], mode="drop"),
                known.verified | (rows < L),
                known.stretches + 1,
                jnp.where(reached < known.reached, 0, known.setbacks + 1),
            )

        def unfinished(known: _Progress) -> jax.Array:
            most = EVENTS_PER_COLUMN * (n + intake) // intake + L
            hopeful = (known.stretches < most) & (known.setbacks < _MOST_SETBACKS)
            return hopeful & (known.reached > lowest)

        promise = jnp.abs(problem.correlation()) / penalty.w1
        top, zeros = promise.max(), partial(jnp.zeros, dtype=y.dtype)
        nothing = _Kept(jnp.full(n, p, jnp.int32), zeros((n, n)), zeros(n), zeros(n), zeros(n))
        start = _Progress(top, nothing, promise, zeros((L, p)), (grid >= top) & (grid > 0))
        end = lax.while_loop(unfinished, stretch, start)
        return end.coef, end.verified


def _checkpoints(segments: Segments, grid: jax.Array, top: jax.Array, lowest: jax.Array) -> Any:
    """The grid values on a stretch, and a few other points in case it has none, downwards."""
    # Midway between events, no coefficient is in doubt about its sign.
    last = np.int32(np.multiply(_KNOTS, len(segments.ends))) - 1
    knots = (segments.ends[last - 1] + segments.ends[last]) / 2
    points = jnp.append(jnp.where(grid < top, grid, 0), knots)
    return -jnp.sort(-jnp.clip(points, jnp.maximum(knots[-1], lowest), top))
