"""Apply a lasso or elastic-net solver to a whole problem, through a working set if it is wide.

Few of many columns are ever active. Solve on the `capacity` most promising, then check the
optimality conditions on all of them in one product. Columns that break theirs replace those that
stayed at zero, until none is left.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.active_set import active_set
from jaxcv.solvers.optimality import violated
from jaxcv.solvers.problem import Gram, Penalty, Problem, Rows, Solution, Solver
from jaxcv.solvers.ridge import Singular
from jaxcv.struct import static

_MOST_ROUNDS = 12  # two to five are usual

PathSolver = Callable[[Gram, Penalty, jax.Array | None], Solution]


def capacities(n: int, p: int) -> list[int | None]:
    """Working-set sizes to try in turn. A lasso path visits fewer than 2n columns; a net, more."""
    size, sizes = 2 * n + 48, []
    while 2 * size < p:
        size, sizes = 3 * size, [*sizes, size]
    return [*sizes, None]


class Sparse(Solver):
    solve: PathSolver = static()
    capacity: int | None = static(default=None)  # columns in the working set; None for all

    @property
    def uses_lapack(self) -> bool:
        return self.solve is active_set

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * (self.capacity or p) ** 2 + (4 + T) * p * L

    def __call__(self, problem: Problem, penalty: Penalty) -> Solution:
        if self.capacity is None:
            return problem.gram().by_target(lambda one: self.solve(one, penalty, None))
        assert isinstance(problem, Rows)
        return problem.by_target(lambda one: self._by_working_set(one, penalty, self.capacity))

    def _by_working_set(self, problem: Rows, penalty: Penalty, capacity: int) -> Solution:
        x, y = problem.x, problem.y
        (L, p), yy = penalty.l1.shape, y @ y
        checked = penalty.lam * penalty.ratio > 0  # with no L1 term, every column is active

        def solve_round(carry: Any) -> Any:
            rounds, promise, coef, _, _ = carry
            chosen = _largest(promise, capacity)
            part = Rows(x[:, chosen], y)
            weights = penalty.replace(w1=penalty.w1[chosen], w2=penalty.w2[chosen])
            fit, solved = self.solve(part.gram(), weights, coef[:, chosen])
            correlation = (y - fit @ part.x.T) @ x
            place = jnp.full(p, capacity).at[chosen].set(jnp.arange(capacity))
            coef = jnp.take(fit, place, axis=1, mode="fill", fill_value=0)
            missed = (violated(correlation, coef, penalty, yy) & (place == capacity)).any(axis=1)
            used = (checked[:, None] & (coef != 0)).any(axis=0)
            pressure = jnp.where(checked[:, None], jnp.abs(correlation) / penalty.l1, 0).max(axis=0)
            again = (missed & solved & checked).any() & (used.sum() < capacity)
            return rounds + 1, jnp.where(used, jnp.inf, pressure), coef, solved & ~missed, again

        start = 0, jnp.abs(y @ x) / penalty.w1, jnp.zeros((L, p), x.dtype), jnp.zeros(L, bool), True
        _, _, coef, verified, _ = lax.while_loop(
            lambda c: c[-1] & (c[0] < _MOST_ROUNDS), solve_round, start
        )
        return coef, verified & checked


class Thorough(Solver):
    """Take the singular-value solution where there is no L1 term, and `sparse`'s elsewhere."""

    sparse: Sparse

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return Singular().footprint(n, p, L, T) + self.sparse.footprint(n, p, L, T)

    def __call__(self, problem: Rows, penalty: Penalty) -> Solution:
        smooth = penalty.lam * penalty.ratio == 0
        nothing = (
            jnp.zeros((*penalty.l1.shape, problem.y.shape[1]), problem.x.dtype),
            jnp.zeros_like(smooth),
        )
        ridge, solved = lax.cond(smooth.any(), Singular(), lambda *_: nothing, problem, penalty)
        solved &= smooth
        # An overwhelming penalty makes the values that are solved already cost nothing more.
        rest = Penalty(
            jnp.where(solved, jnp.finfo(ridge.dtype).max ** 0.5, penalty.lam),
            jnp.where(solved, 1, penalty.ratio),
            penalty.w1,
            penalty.w2,
        )
        coef, verified = self.sparse(problem, rest)
        return jnp.where(solved[:, None, None], ridge, coef), solved | verified


def _largest(values: jax.Array, count: int) -> jax.Array:
    """The positions of the largest values. XLA selects quickly on CPU in float32 alone."""
    return lax.top_k(values.astype(jnp.float32), count)[1]
