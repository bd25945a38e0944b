"""The last step on a path: where a lasso has several optima, take the one of least norm.

All optima have the same fitted values and gradient. They differ by vectors in the null space of the
tied columns, whose gradient equals their penalty, and keep those gradients' signs (Tibshirani 2013,
"The lasso problem and uniqueness"). The one with the least L2 term is the limit of the elastic net.
It is also the net's own optimum where its L2 term is too weak for a solver to notice.

Coefficients are L×K×q here. K is 1, or counts classes, whose common shift changes no fit.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.design.host import ROWS_A_COLUMN, has_spare_rows
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, epsilon, negligible
from jaxcv.linalg.products import largest, least_pivot, take, unit_diagonal
from jaxcv.linear.likelihood import Likelihood
from jaxcv.linear.path.copies import Copies
from jaxcv.linear.path.least_norm import least_norm
from jaxcv.linear.penalty import Coefficients, Penalty, sides
from jaxcv.linear.problems import Formed, Rows
from jaxcv.linear.solver import Solution

NEARLY = 1e-3  # a gradient this close to its penalty may be tied; the null space then decides
_BANDS = {"check": 1e-5, "share": 1e-4, "settle": NEARLY}  # a false alarm may cost a fallback

Effort = Literal["none", "flag", "check", "share", "settle"]


class Ties(NamedTuple):
    """What to do about ties. Each `effort` takes longer to compile than the one before.

    none    nothing: there are no ties, or the solver deals with them
    flag    leave unverified any fit whose L2 term is weak
    check   leave unverified any fit whose tied columns are dependent
    share   likewise, after copies of a column have shared its coefficient
    settle  move each such fit to its optimum of least norm
    """

    effort: Effort = "none"
    capacity: int | None = None  # tied coefficients, besides copies; None for all
    free: int = 0  # unpenalized columns that the solver was given, if the user chose any

    @property
    def searches(self) -> bool:
        return self.effort not in ("none", "flag")

    def footprint(self, p: int) -> int:
        return 4 * min(self.capacity or p, p) ** 2 * self.searches

    def screened(self, penalty: Penalty, solution: Solution) -> Solution:
        if self.effort != "flag":
            return solution
        return solution._replace(verified=solution.verified & ~may_tie(penalty, solution.coef))

    def applied(
        self,
        problem: Formed | Likelihood,
        penalty: Penalty,
        fits: Solution,
        known: Array | None = None,
    ) -> Solution:
        """The penalized coefficients of least norm among the optima, and then the free ones.

        The loss's gradient at the fits may be `known`.
        """
        (L, K), present = (len(penalty.lam), problem.outputs), jnp.asarray(problem.present)
        coef, verified = fits.coef.reshape(L, K, -1), fits.verified
        own, columns = penalty.part(np.s_[: coef.shape[2]]), problem.weighted_columns()
        penalized, new = own.w1 > 0, coef
        if self.free:
            free = largest(~penalized, self.free)
            columns, on_free, _ = columns.regressed_on(free, penalized)
        if self.searches:

            def gradient() -> Array:
                slope = problem.gradient(fits.coef) if known is None else known
                return slope.reshape(coef.shape) * penalized

            own = own.replace(w1=own.w1 + ~penalized, w2=own.w2 + ~penalized)
            due = verified & may_tie(own, coef * penalized)
            capacity = min(self.capacity or coef[0].size, coef[0].size)
            tied = _Tied(columns, own, present, due, capacity, self.effort)
            new, solved = tied.least_norm(coef * penalized, gradient)
            new, verified = jnp.where(penalized, new, coef), verified & solved
        if self.free:
            fitted = (coef - new * penalized) @ on_free.T
            if K > 1:
                fitted -= (present / present.sum() @ fitted)[:, None] * present[:, None]
            new = new.at[..., free].set(fitted)
            allowed = own.allows(new).all(axis=1)[:, None, None]
            new = jnp.where(allowed, new, coef)  # bounds on free columns rule some optima out
        return Solution(new.reshape(L, -1), verified)


def may_tie(penalty: Penalty, coef: Float[Array, "L ... p"]) -> Bool[Array, " L"]:
    """Which fits use a column whose L2 term is too weak to choose among optima."""
    used = coef.reshape(len(coef), -1, coef.shape[-1]) != 0
    return (_weak(penalty) & used).any(axis=(1, 2))


def _weak(penalty: Penalty) -> Bool[Array, "L 1 p"]:
    return (negligible(penalty.l2) & (penalty.l1 > 0))[:, None]


class _Tied(NamedTuple):
    """The search for dependent tied columns."""

    columns: Formed
    penalty: Penalty
    present: Bool[Array, " K"]  # the classes that have rows
    due: Bool[Array, " L"]  # the fits that may have ties
    capacity: int
    effort: Effort

    @property
    def settles(self) -> bool:
        return self.effort == "settle"

    def least_norm(self, coef: Array, gradient: Callable[[], Array]) -> Solution:
        """Each step is skipped if a cheaper test shows that there is nothing to do."""
        columns, penalty, due = self.columns, self.penalty, self.due
        band = max(_BANDS[self.effort], 10 * accuracy(coef))

        def search(solution: Solution) -> Solution:
            start, own, movable = solution.coef, self, _weak(penalty) & due[:, None, None]
            shares = self.effort != "check" and penalty.is_symmetric
            if copies := shares and Copies.of(columns, penalty):
                start, movable = self._shifted(copies.merged(coef)), movable & copies.leads
                own = self._replace(penalty=penalty.replace(w2=penalty.w2 * copies.share))
            slope = gradient()
            nearly = penalty.entry(slope) >= (1 - band) * penalty.strength[:, None]
            signs = sides(start, slope * nearly) * movable
            examine = own._one_by_one if self.effort == "share" else own._in_runs
            moved, solved = examine(*(v.reshape(len(due), -1) for v in (start, signs)))
            moved = moved.reshape(coef.shape)
            moved = copies.shared(moved) if copies else moved
            return Solution(jnp.where(due[:, None, None], moved, coef), solved)

        def unless_independent(solution: Solution) -> Solution:
            some = columns
            if isinstance(columns, Rows):
                if not has_spare_rows(*columns.x.shape):
                    return search(solution)
                count = min(ROWS_A_COLUMN * coef.shape[2], len(columns.x))
                rows = largest(columns.x.any(axis=1), count)  # some that have weight
                some = Rows(take(columns.x, rows), take(columns.y, rows))
            missed = (some.diagonal() == 0) & (columns.diagonal() > 0)
            dependent = missed.any() | ~_independent(some.gram().xx)
            if self.settles:
                return if_needed(dependent, search, solution)
            return solution._replace(verified=~(dependent & due))

        shifted = Solution(self._shifted(coef), jnp.ones_like(due))
        return if_needed(
            due.any(), search if self.effort == "share" else unless_independent, shifted
        )

    def _shifted(self, coef: Array) -> Array:
        """The L1 term lets a column shift between its classes' two medians: go nearest the mean."""
        if len(self.present) == 1:
            return coef
        count, present = self.present.sum(), self.present[:, None]
        ranked = jnp.sort(jnp.where(present, coef, jnp.inf), axis=1)
        shift = (coef.sum(axis=1) / count).clip(ranked[:, (count - 1) // 2], ranked[:, count // 2])
        low, high = self.penalty.piece(jnp.zeros_like(shift))
        shift = jnp.clip(shift, ranked[:, count - 1] - high, ranked[:, 0] - low)
        lasso = (self.due & (self.penalty.ratio == 1))[:, None, None]
        return jnp.where(lasso, jnp.where(present, coef - shift[:, None], 0), coef)

    def _one_by_one(self, coef: Coefficients, signs: Coefficients) -> Solution:
        """A set of dummies is dependent as a whole, but seldom where one fit uses it."""
        own, every = self._replace(columns=self.columns.gram()), jnp.arange(coef.shape[1])

        def test(known: Array, used: Array) -> tuple[Array, Array]:
            """Up the path, most fits use a part of a set that is `known` to be independent."""
            new = (used & ~known).any()
            dependent = if_needed(new, lambda _: own._products(every, used)[-1], jnp.asarray(False))
            return jnp.where(new & ~dependent, used, known), dependent

        dependent = lax.scan(test, every < 0, signs != 0, reverse=True)[1]
        return Solution(coef, ~(dependent & self.due))

    def _in_runs(self, coef: Coefficients, signs: Coefficients) -> Solution:
        """A run of fits shares one null space, for as long as its columns could be independent.

        `signs` are 0 but for the coefficients that may move.
        """
        (L, count), K = coef.shape, len(self.present)
        number, most = jnp.arange(L), jnp.asarray(self.capacity - 1)
        if isinstance(self.columns, Rows):
            most = jnp.minimum(most, (self.columns.x.any(axis=1).sum() - 1) * max(K - 1, 1))

        def of_run(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            pending, coef, solved = state
            entry = jnp.where((signs != 0) & pending[:, None], number[:, None], L).min(axis=0)
            chosen = largest(-entry, self.capacity)
            end = jnp.maximum(entry[chosen[most]], pending.argmax() + 1)
            end = jnp.where(count == self.capacity, L, end)
            run, has_room = pending & (number < end), jnp.sum(entry < end) <= self.capacity
            used = entry[chosen] < end
            own, settled = self._on(chosen, used, coef[:, chosen], signs[:, chosen], run & has_room)
            return (
                pending & ~run,
                coef.at[:, chosen].set(own),
                solved & (~run | (has_room & settled)),
            )

        start = self.due, coef, jnp.ones(L, bool)
        return Solution(*lax.while_loop(lambda state: state[0].any(), of_run, start)[1:])

    def _products(self, chosen: Array, used: Array) -> tuple[Array, ...]:
        """x'x of the `used` coefficients, its scale, its rounding, and whether it is singular."""
        output, column = jnp.divmod(chosen, len(self.penalty.w1))
        part, both = self.columns.part(column).gram(), used & used[:, None]
        several, classes = len(self.present) > 1, self.present.sum()
        coupling = (output == output[:, None]) - several / classes
        gram, unit = unit_diagonal(jnp.where(both, part.xx * coupling, 0).astype(part.xx.dtype))
        same = both & (column == column[:, None]) & several
        shifts = same & (same.sum(axis=1) == classes)  # which `_shifted` has settled
        return gram, unit, part.noise, ~_independent(gram + shifts)

    def _on(self, chosen: Array, used: Array, coef: Array, signs: Array, due: Array) -> Solution:
        """Move the `due` fits within the null space of the chosen coefficients that are `used`."""
        gram, unit, noise, singular = self._products(chosen, used)
        dependent, penalty = due.any() & singular, self.penalty.part(chosen % len(self.penalty.w1))
        if not self.settles:
            return Solution(coef, jnp.full_like(due, ~dependent))

        def move(solution: Solution) -> Solution:
            return least_norm(gram, unit, noise, penalty, coef, signs, due)

        return if_needed(dependent, move, Solution(coef, jnp.ones_like(due)))


def _independent(gram: Float[Array, "p p"]) -> Array:
    return least_pivot(unit_diagonal(gram)[0]) > epsilon(gram) / accuracy(gram)
