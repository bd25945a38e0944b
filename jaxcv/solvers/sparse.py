"""Apply a lasso or elastic-net solver to a whole problem, through a working set if it is wide."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.solvers.optimality import resolved, well_conditioned
from jaxcv.solvers.paths import Fits
from jaxcv.solvers.problem import (
    Gram,
    PathSolver,
    Penalty,
    Problem,
    Rows,
    Solution,
    Solver,
    each_target,
)
from jaxcv.solvers.ridge import Singular
from jaxcv.solvers.set_path import SetPath


class Sparse(Solver):
    solve: PathSolver = static()
    capacity: int | None = static(default=None)  # columns in the working set; None for all

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * (self.capacity or p) ** 2 + (4 + T) * p * L

    def __call__(self, problem: Problem, penalty: Penalty) -> Solution:
        if self.capacity is None or isinstance(problem, Gram):
            gram, rows = problem.gram(), problem if isinstance(problem, Rows) else None

            def of_target(xy: jax.Array, yy: jax.Array, y: jax.Array | None = None) -> Solution:
                return self._solve(gram.replace(xy=xy, yy=yy), penalty, rows and rows.replace(y=y))

            return each_target(of_target, gram.xy.T, gram.yy, *([rows.y.T] if rows else []))

        def on_set(part: Rows, own: Penalty, near: Fits) -> Solution:
            return self._solve(part.gram(), own, part)

        path = SetPath(((self.capacity, on_set),), len(penalty.lam), least_blocks=1)
        return problem.by_target(partial(path, penalty=penalty))

    def _solve(self, gram: Gram, penalty: Penalty, rows: Rows | None) -> Solution:
        coef, verified = self.solve(gram, penalty, rows)
        return coef, verified & resolved(gram, penalty, coef)


class Iterated(Struct):
    """A `PathSolver` by proximal steps, whose small gradient says little of a flat direction."""

    path: SetPath = static()

    def __call__(self, gram: Gram, penalty: Penalty, rows: Rows | None = None) -> Solution:
        coef, verified = self.path(gram, penalty)
        return coef, verified & well_conditioned(gram, penalty)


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
