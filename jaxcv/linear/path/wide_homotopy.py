"""The exact lasso path on many columns, through a working set that is renewed along the way.

It does not use the driver's set, because its swept matrix has to carry over from one set to the
next. The set keeps n columns, which is as many as can be active, and takes in a few more that are
nearest to entering. Follow the path on it for as many events, and check some points of that stretch
against all columns. Then go on from the last point up to which all passed, with the n best.
`homotopy` has the algorithm and its source.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxcv.core import static
from jaxcv.linalg.precision import accuracy
from jaxcv.linalg.products import largest, take, transposed
from jaxcv.linalg.sweeps import sweep, swept_rows
from jaxcv.linear.path.driver import IN_USE, entry_scores
from jaxcv.linear.path.homotopy import EVENTS_PER_COLUMN, Path, Segments, follow
from jaxcv.linear.path.optimality import optimal, resolved, tied_zeros
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import OnDesign, Rows
from jaxcv.linear.solver import Solution, Solver, Start

_KNOTS = 1 / 32, 1 / 8, 3 / 8, 2 / 3, 1  # shares of a stretch that are checked as if on the grid
_LEAST_POINTS, _LEAST_STRETCHES = 20, 5  # a stretch checks so many values, or L over the second
_INTAKE, _ROWS = 32, 200  # columns that come in for each so many rows, and at least twice that
_CLEAR = 1 - 1e-6  # the highest score of a column that is surely not tied
_MOST_SETBACKS = 8  # stretches in a row that get nowhere


class _Kept(NamedTuple):
    """The columns that stay in the set, on one segment of the path."""

    chosen: Int[Array, " n"]  # p stands for none, until the set has filled
    swept: Float[Array, "n n"]
    u: Float[Array, " n"]  # these three are 0 but in active columns
    v: Float[Array, " n"]
    sign: Float[Array, " n"]

    @staticmethod
    def of(chosen: Array, swept: Array, on: Segments, count: Array, rank: Array, n: int) -> "_Kept":
        """The n best of a set, after `count` events from where it had this swept matrix."""
        stay = largest(jnp.where(on.sign[count] != 0, jnp.inf, rank), n)
        before = take(swept, (stay[:, None], stay))
        line = (each[count, stay] for each in (on.u, on.v, on.sign))
        return _Kept(chosen[stay], before - on.change(count, stay), *line)

    def resumed(self, part: Rows, w: Array, afresh: bool) -> tuple[Array, Path]:
        """The swept matrix and the path onwards, for these columns and those after them in `part`.

        u and v are corrected by their residuals, so that their rounding does not build up.
        """
        n, x = len(self.sign), part.x.T
        u, v, sign = (jnp.pad(each, (0, len(x) - n)) for each in (self.u, self.v, self.sign))
        residuals = jnp.stack([part.y, 0 * part.y]) - jnp.stack([u, v]) @ x
        products = (residuals if afresh else jnp.vstack([x[n:], residuals])) @ x.T
        products = products.at[-1].add(sign * w)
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
    """The path, down to the penalty that has been `reached`."""

    reached: Float[Array, ""]
    kept: _Kept
    outlook: Float[Array, " p"]  # the columns' scores just below that penalty
    coef: Float[Array, "L p"]
    verified: Bool[Array, " L"]
    stretches: Array | int = 0
    setbacks: Array | int = 0


class WideHomotopy(Solver):
    """The exact path on a `Design`."""

    # Whether to sweep each stretch afresh and refine its fits, as nearly dependent columns need.
    # It then also lets tied columns pass, for the driver to settle.
    refines: bool = static()

    @staticmethod
    def capacity(n: int) -> int:
        """The columns in the set, for n rows. There must be that many."""
        return n + _INTAKE * max(2, n // _ROWS)

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 5 * self.capacity(n) ** 2 + L * (1 + T) * p

    def __call__(self, problem: OnDesign, penalty: Penalty, start: Start) -> Solution:
        y, grid = problem.y, penalty.lam
        L, n, p = len(grid), len(y), len(penalty.w1)
        lowest = jnp.where(grid > 0, grid, jnp.inf).min()  # at 0, no column can be left out
        intake = self.capacity(n) - n
        count = min(L, max(_LEAST_POINTS, L // _LEAST_STRETCHES)) + len(_KNOTS)

        def stretch(known: _Progress) -> _Progress:
            new = largest(known.outlook.at[known.kept.chosen].set(-1, mode="drop"), intake)
            chosen = jnp.append(known.kept.chosen, new)
            part, own = problem.part(chosen), penalty.part(jnp.minimum(chosen, p - 1))
            swept, path = known.kept.resumed(part, own.w1, self.refines)
            _, segments = follow(swept, path, own.w1, intake)
            points = _checkpoints(segments, grid, known.reached, lowest)[:count]
            own = own.replace(lam=points, ratio=jnp.ones_like(points))
            fit, noise = segments.at(points), part.noise
            if self.refines:
                fit = segments.refined(swept, points, part.gradient(fit) + own.l1 * jnp.sign(fit))
                noise *= accuracy(fit) ** 0.5
            everywhere = penalty.replace(lam=points, ratio=own.ratio)
            scores = entry_scores(everywhere, problem.screen(chosen, fit))
            outside = jnp.ones(p, bool).at[chosen].set(False, mode="drop")
            passes = optimal(part, own, fit) & resolved(part, own, fit)
            passes &= points >= segments.trusted(noise)
            if not self.refines:
                passes &= ~tied_zeros(part, own, fit).any(axis=1)
            passes &= ~(outside & ~(scores <= (1 if self.refines else _CLEAR))).any(axis=1)
            passed = jnp.argmin(jnp.append(passes, False))

            reached = jnp.append(known.reached, points)[passed]
            events = jnp.where(passed > 0, segments.holding(reached), 0)
            rows = jnp.where((grid >= reached) & (grid < known.reached), jnp.arange(L), L)
            row = jnp.argmax(points == grid[:, None], axis=1)
            ahead = (jnp.arange(count) >= jnp.minimum(passed, count - 1))[:, None]
            used = (ahead & (fit != 0)).any(axis=0)
            outlook = jnp.where(ahead, scores, 0).max(axis=0)
            rank = outlook.at[chosen].get(mode="fill", fill_value=-1) + IN_USE * used
            return _Progress(
                reached,
                _Kept.of(chosen, swept, segments, events, rank, n),
                outlook.at[chosen].set(rank, mode="drop"),
                known.coef.at[rows[:, None], chosen].set(fit[row], mode="drop"),
                known.verified | (rows < L),
                known.stretches + 1,
                jnp.where(reached < known.reached, 0, known.setbacks + 1),
            )

        def unfinished(known: _Progress) -> Array:
            most = EVENTS_PER_COLUMN * (n + intake) // intake + L
            hopeful = (known.stretches < most) & (known.setbacks < _MOST_SETBACKS)
            return hopeful & (known.reached > lowest)

        outlook = penalty.entry(problem.screen(jnp.zeros(1, int), jnp.zeros((1, 1), y.dtype)))[0]
        top, zeros = outlook.max(), partial(jnp.zeros, dtype=y.dtype)
        nothing = _Kept(jnp.full(n, p, jnp.int32), zeros((n, n)), zeros(n), zeros(n), zeros(n))
        first = _Progress(top, nothing, outlook, zeros((L, p)), (grid >= top) & (grid > 0))
        end = lax.while_loop(unfinished, stretch, first)
        return Solution(end.coef, end.verified)


def _checkpoints(segments: Segments, grid: Array, top: Array, lowest: Array) -> Array:
    """The grid values on a stretch, and a few other points in case it has none, downwards."""
    # Midway between events, no coefficient is in doubt about its sign.
    last = np.int32(np.multiply(_KNOTS, len(segments.ends))) - 1
    knots = (segments.ends[last - 1] + segments.ends[last]) / 2
    points = jnp.append(jnp.where(grid < top, grid, 0), knots)
    return -jnp.sort(-jnp.clip(points, jnp.maximum(knots[-1], lowest), top))
