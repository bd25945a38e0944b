"""Among the optima of a lasso, the one of least norm.

All optima have the same fitted values and gradient. They differ by vectors in the null space of the
tied columns, whose gradient equals their penalty, and keep those gradients' signs (Tibshirani 2013,
"The lasso problem and uniqueness"). The one with the least L2 term is the limit of the elastic net.
It is also the net's own optimum where its L2 term is too weak for a solver to notice.

Coefficients are L×K×p here. K is 1, or counts classes, whose common shift changes no fit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve

from jaxcv.core.struct import static
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import unit_diagonal
from jaxcv.solvers.columns import Columns
from jaxcv.solvers.copies import Copies
from jaxcv.solvers.optimality import least_pivot, negligible, ties
from jaxcv.solvers.problem import Gram, Penalty, Problem, Rows, Solution, Solver
from jaxcv.solvers.ridge import NULL
from jaxcv.solvers.working_set import largest

NEARLY = 1e-3  # a gradient this close to its penalty may be tied; the null space then decides
_VERY_NEARLY = 1e-5  # likewise where there is no such step, and a false alarm costs a fallback
_NOISE = 0.1  # of `accuracy`: a slope or a coefficient below this, relatively, is rounding
ROWS_EACH = 3  # column: if the columns are independent, so many rows usually show it
_SWEEPS = 4  # of a damped projection, each of which gains up to half the digits
_SPARE_STEPS = 20  # beyond a few for each coefficient

T = TypeVar("T")


class SharedCopies(Solver):
    """Share a lasso's coefficients among copies, and vouch for no fit that has other ties.

    It compiles far sooner than `LeastNorm`, and standardized columns rarely have other ties. The
    solver must never use dependent columns together, as the exact path does not.
    """

    solver: Solver

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return self.solver.footprint(n, p, L, T)

    def __call__(self, problem: Gram, penalty: Penalty) -> Solution:
        coef, verified = self.solver(problem, penalty)
        coef = coef.transpose(2, 0, 1)
        pull = problem.xy.T[:, None] - coef @ problem.xx
        tied = ties(pull, coef, penalty)

        def share(_: Any) -> Solution:
            copies = Copies.of(problem, penalty)
            shared = copies.shared(copies.merged(coef))
            return shared, ~(tied & (shared == 0)).any(axis=(0, 2))

        coef, unique = _if_needed(tied.any(), share, (coef, jnp.ones_like(verified)))
        return coef.transpose(1, 2, 0), verified & unique


class StrictlyConvex(Solver):
    """Vouch for none of a net's fits whose L2 term is too weak to make the optimum unique.

    A path whose l1_ratio is 1 must have a solver that finds its own ties.
    """

    solver: Solver

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return self.solver.footprint(n, p, L, T)

    def __call__(self, problem: Problem | Columns, penalty: Penalty) -> Solution:
        coef, verified = self.solver(problem, penalty)
        return coef, verified & ~(may_tie(penalty, coef.swapaxes(1, 2)) & (penalty.ratio < 1))


class LeastNorm(Solver):
    """Move a least-squares solver's fits to the optimum of least norm."""

    solver: Solver
    capacity: int | None = static(default=None)  # tied columns, besides copies; None for all

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return self.solver.footprint(n, p, L, T) + 4 * min(self.capacity or p, p) ** 2

    def __call__(self, problem: Problem | Columns, penalty: Penalty) -> Solution:
        coef, verified = self.solver(problem, penalty)

        def of_target(own: tuple[jax.Array, jax.Array]) -> Solution:
            target, coef = own
            whole: Any = problem.whole() if isinstance(problem, Columns) else problem
            field = "xy" if isinstance(whole, Gram) else "y"
            one = whole.replace(**{field: getattr(whole, field)[:, target]})
            return least_norm(one, penalty, coef[:, None], one.pull, verified, self.capacity)

        targets = jnp.arange(coef.shape[2]), coef.transpose(2, 0, 1)
        coef, verified = lax.map(of_target, targets)
        return coef[:, :, 0].transpose(1, 2, 0), verified.all(axis=0)


def may_tie(penalty: Penalty, coef: jax.Array) -> jax.Array:
    """Which fits use a column whose L2 term is too weak to choose among optima."""
    return (_weak(penalty)[:, None] & (coef != 0)).any(axis=(1, 2))


def _weak(penalty: Penalty) -> jax.Array:
    return negligible(penalty.l2) & (penalty.l1 > 0)


def least_norm(
    problem: Problem,
    penalty: Penalty,
    coef: jax.Array,
    pull: Callable[[jax.Array], jax.Array],
    verified: jax.Array,
    capacity: int | None,
    present: jax.Array | None = None,
    settles: bool = True,
) -> Solution:
    """Move the `verified` fits, whose loss has the negative gradient `pull(coef)`.

    Only the columns of `problem` are read. `present` marks the classes that have rows.
    Unless it `settles` ties, it leaves a fit that may have any unverified, and compiles sooner.
    """
    (L, K, p), due = coef.shape, verified & may_tie(penalty, coef)
    present = jnp.ones(K, bool) if present is None else present
    lasso = (due & (penalty.ratio == 1))[:, None, None]

    def centred(coef: jax.Array) -> jax.Array:
        return coef if K == 1 else jnp.where(lasso, _least_shift(coef, present), coef)

    def tied(coef: jax.Array, own: Penalty, movable: Any, band: float) -> _Tied:
        nearly = jnp.abs(gradient := pull(coef)) >= (1 - band) * penalty.l1[:, None]
        moves = ((coef != 0) | nearly) & _weak(penalty)[:, None] & movable & due[:, None, None]
        signs = (moves * jnp.sign(jnp.where(coef != 0, coef, gradient))).reshape(L, -1)
        return _Tied(problem, own, signs, present, min(capacity or K * p, K * p), settles)

    def resolve(solution: Solution) -> Solution:
        copies = Copies.of(problem, penalty)
        merged = centred(copies.merged(coef))
        own, band = penalty.replace(w2=penalty.w2 * copies.share), max(NEARLY, 10 * accuracy(coef))
        moved, solved = tied(merged, own, copies.leads, band).resolved(merged.reshape(L, -1), due)
        shared = copies.shared(moved.reshape(coef.shape))
        return jnp.where(due[:, None, None], shared, coef), verified & solved

    def check(solution: Solution) -> Solution:
        coef, band = solution[0], max(_VERY_NEARLY, 10 * accuracy(solution[0]))
        unique = tied(coef, penalty, True, band).resolved(coef.reshape(L, -1), due)[1]
        return coef, verified & unique

    def unless_independent(solution: Solution) -> Solution:
        if isinstance(problem, Rows) and not is_tall(*problem.x.shape):
            return (resolve if settles else check)(solution)
        some = (
            Rows(problem.x[: ROWS_EACH * p], problem.y[: ROWS_EACH * p])
            if isinstance(problem, Rows)
            else problem
        )
        empty = (some.diagonal() == 0) & (problem.diagonal() > 0)
        dependent = empty.any() | ~_independent(some.gram().xx)
        if settles:
            return _if_needed(dependent, resolve, solution)
        return solution[0], verified & ~(dependent & due)

    return _if_needed(due.any(), unless_independent, (centred(coef), verified))


def is_tall(n: int, p: int) -> bool:
    """Whether a resample of n rows is likely to show that all p columns are independent."""
    return n >= 2 * p


def _least_shift(coef: jax.Array, present: jax.Array) -> jax.Array:
    """The L1 term lets a column shift between its classes' two medians: go nearest to the mean."""
    count, present = present.sum(), present[:, None]
    ranked = jnp.sort(jnp.where(present, coef, jnp.inf), axis=1)
    shift = jnp.clip(coef.sum(axis=1) / count, ranked[:, (count - 1) // 2], ranked[:, count // 2])
    return jnp.where(present, coef - shift[:, None], 0)


class _Tied(NamedTuple):
    """The coefficients that may move, with the K×p of each fit in one row."""

    problem: Problem
    penalty: Penalty
    signs: jax.Array  # (L, Kp), and 0 for a coefficient that stays
    present: jax.Array
    capacity: int
    settles: bool

    def resolved(self, coef: jax.Array, due: jax.Array) -> Solution:
        """A run of fits shares one null space, for as long as its columns could be independent."""
        (L, count), K, problem = coef.shape, len(self.present), self.problem
        number, most = jnp.arange(L), jnp.asarray(self.capacity - 1)
        if isinstance(problem, Rows):
            most = jnp.minimum(most, (problem.x.any(axis=1).sum() - 1) * max(K - 1, 1))

        def of_run(state: Any) -> Any:
            pending, coef, solved = state
            entry = jnp.where((self.signs != 0) & pending[:, None], number[:, None], L).min(axis=0)
            chosen = largest(-entry, self.capacity)
            end = (
                L
                if count == self.capacity
                else jnp.maximum(entry[chosen[most]], pending.argmax() + 1)
            )
            run, fits = pending & (number < end), jnp.sum(entry < end) <= self.capacity
            own, settled = self._on(chosen, entry[chosen] < end, coef[:, chosen], run & fits)
            return pending & ~run, coef.at[:, chosen].set(own), solved & (~run | (fits & settled))

        start = due, coef, jnp.ones(L, bool)
        return lax.while_loop(lambda state: state[0].any(), of_run, start)[1:]

    def _on(self, chosen: jax.Array, used: jax.Array, coef: jax.Array, due: jax.Array) -> Solution:
        """Move the `due` fits within the null space of the chosen coefficients that are `used`."""
        output, column = jnp.divmod(chosen, len(self.penalty.w1))
        part, penalty = self.problem.part(column).gram(), self.penalty.of(column)
        both, classes = used & used[:, None], self.present.sum()
        coupling = (output == output[:, None]) - (len(self.present) > 1) / classes
        gram, unit = unit_diagonal(jnp.where(both, part.xx * coupling, 0).astype(coef.dtype))
        same = both & (column == column[:, None]) & (len(self.present) > 1)
        shifts = same & (same.sum(axis=1) == classes)  # which `_least_shift` has settled

        def move(solution: Solution) -> Solution:
            root = jnp.sqrt(penalty.w2)
            seen, involved = _seen(gram, unit * root, part.noise)
            signs = self.signs[:, chosen] * involved

            def one(state: Any) -> Any:
                pending, coef, solved = state
                at = pending.argmax()
                start, cost = root * coef[at] * involved, signs[at] * penalty.w1 / root
                new, settled = _descend(seen, start, cost, penalty.ratio[at])
                coef = coef.at[at].set(jnp.where(involved, new / root, coef[at]))
                return pending.at[at].set(False), coef, solved.at[at].set(settled)

            return lax.while_loop(lambda state: state[0].any(), one, (due, *solution))[1:]

        dependent = due.any() & ~_independent(gram + shifts)
        if not self.settles:
            return coef, jnp.full_like(due, ~dependent)
        return _if_needed(dependent, move, (coef, jnp.ones_like(due)))


def _independent(gram: jax.Array) -> jax.Array:
    return least_pivot(unit_diagonal(gram)[0]) > epsilon(gram) / accuracy(gram)


def _seen(gram: jax.Array, scale: jax.Array, noise: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The projection on what the rows can see of scale·b, and which entries it changes."""
    values, vectors = jnp.linalg.eigh(gram + jnp.diag(scale == 0), symmetrize_input=False)
    null = values <= NULL * noise * values[-1]
    involved = jnp.sum((vectors * null) ** 2, axis=1) > epsilon(gram)
    basis = jnp.linalg.qr(vectors * null * (scale * involved)[:, None])[0] * null
    return jnp.eye(len(gram), dtype=gram.dtype) - basis @ basis.T, involved


def _descend(seen: jax.Array, start: jax.Array, cost: jax.Array, ratio: jax.Array) -> Solution:
    """Minimize ratio·cost'b + (1 − ratio)/2·‖b‖², keeping seen·b, and the signs of `cost`.

    By Rosen's gradient projection. Each term is projected alone, so that the rounding in a tied L1
    term can be dropped before it swamps the other.
    """
    sign, size, damping = jnp.sign(cost), jnp.abs(start).max(), epsilon(start) ** 0.5
    noise, steepest = _NOISE * accuracy(start), jnp.abs(cost).max()
    weight = ratio / jnp.maximum(1 - ratio, epsilon(start) * divide(steepest, size))

    def slope(coef: jax.Array, moving: jax.Array) -> jax.Array:
        """Along the face for the `moving` entries, and the others' Lagrange multipliers."""
        system = jnp.where(moving & moving[:, None], seen, 0) + jnp.diag(
            jnp.where(moving, damping, 1)
        )
        factor, terms = (
            lax.linalg.cholesky(system, symmetrize_input=False),
            jnp.stack([coef, cost], 1),
        )

        def sweep(_: Any, state: Any) -> Any:
            solved = cho_solve((factor, True), state[0])
            return damping * solved, state[1] + solved

        along, dual = lax.fori_loop(0, _SWEEPS, sweep, (terms * moving[:, None], 0 * terms))
        l2, l1 = jnp.where(moving[:, None], along, terms - seen @ dual).T
        return l2 + jnp.where(jnp.abs(l1) > noise * steepest, weight * l1, 0)

    def step(state: Any) -> Any:
        coef, moving, _, steps = state
        gradient = slope(coef, moving)
        move = -gradient * moving
        crosses = sign * (coef + move) < -noise * size
        reach = jnp.where(crosses, jnp.maximum(-coef / move, 0), 1)
        dropped = crosses & (reach <= reach.min())
        settled = ~crosses.any() & (jnp.abs(move).max() <= NEARLY * size)
        entering = settled & ~moving & (sign * gradient < -noise * size)
        coef = jnp.where(dropped, 0, coef + reach.min() * move)
        return coef, (moving & ~dropped) | entering, settled & ~entering.any(), steps + 1

    def unfinished(state: Any) -> jax.Array:
        return ~state[2] & (state[3] < 4 * len(start) + _SPARE_STEPS)

    still = sign == 0  # among them, those whose own L2 term holds them
    coef, _, done, _ = lax.while_loop(
        unfinished, step, (start, (start != 0) & ~still, size == 0, 0)
    )
    coef = jnp.where(still | (sign * coef > noise * size * (start == 0)), coef, 0)
    unseen = jnp.abs(seen @ (coef - start)).max() <= 10 * noise * size
    # The start was an optimum, so a real gain means that the columns only seemed dependent.
    return coef, done & unseen & (cost @ (start - coef) <= 10 * NEARLY * (cost @ start))


def _if_needed(needed: jax.Array, function: Callable[[T], T], value: T) -> T:
    """Unlike `lax.cond`, it is skipped under vmap too, unless some lane needs it."""

    def once(state: tuple[jax.Array, T]) -> tuple[jax.Array, T]:
        return jnp.zeros_like(needed), function(state[1])

    return lax.while_loop(lambda state: state[0], once, (needed, value))[1]
