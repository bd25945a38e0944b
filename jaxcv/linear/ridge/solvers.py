"""Ridge solvers. One factorization of x serves the whole grid, and all targets.

    b = (x'x + lam·I)⁻¹ x'y = x' (xx' + lam·I)⁻¹ y = V diag(s / (s² + lam)) U'y

The first two forms are shifted systems, which hold while they are well conditioned. The third, from
the singular values of x, holds down to lam = 0. See Hastie and Tibshirani (2004), "Efficient
quadratic regularization for expression arrays".
"""

from typing import ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcv.core import static
from jaxcv.design import Design
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, divide, epsilon, rank_tolerance
from jaxcv.linalg.products import combine_rows, transposed
from jaxcv.linalg.shifted import ShiftedSolver
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Gram, OnDesign, Squares
from jaxcv.linear.solver import Solution, Solver, Start

_BLOCK = 1000  # columns at a time, so that no centred copy of X is made


class Shifted(Solver):
    """Solve the p×p system of a `Gram`, or the n×n system of a wide design."""

    takes_all_targets: ClassVar[bool] = True

    solve: ShiftedSolver = static()

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * min(n, p) ** 2 + 3 * p * L * T

    def __call__(self, problem: Squares, penalty: Penalty, start: Start) -> Solution:
        factor = lax.rsqrt(penalty.w2)
        own = problem.scaled(factor)
        if isinstance(own, Gram):
            coef, verified = self.solve(own.xx, own.xy, penalty.lam, own.yy, own.noise)
        else:
            kernel, no_energy = own.design.row_products(), jnp.zeros_like(own.y[0])
            dual, verified = self.solve(kernel, own.y, penalty.lam, no_energy, own.noise)
            coef = from_dual(own.design, dual)
        return Solution(coef * factor[:, None], verified)


def from_dual(design: Design, dual: Float[Array, "L n T"]) -> Float[Array, "L p T"]:
    rows, columns = transposed(dual), jnp.arange(len(design.scale))
    return lax.map(lambda j: rows @ design.columns(j), columns, batch_size=_BLOCK).swapaxes(0, 1)


class Singular(Solver):
    """Solve by singular values. At lam = 0 this is the fit of least norm."""

    takes_all_targets: ClassVar[bool] = True

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return 3 * n * p + 3 * p * L * T

    def __call__(self, problem: OnDesign, penalty: Penalty, start: Start) -> Solution:
        rows, factor = problem.dense(), lax.rsqrt(penalty.w2)
        x = rows.x * factor
        left, values, right = jnp.linalg.svd(x, full_matrices=False)
        values = jnp.where(values > rank_tolerance(x) * values[0], values, 0)
        shrink = divide(values, values**2 + penalty.lam[:, None])
        coef = combine_rows(shrink[..., None] * (left.T @ rows.y), right)
        # Rounding is relative to the largest column, and must swamp no column and no direction.
        smallest = jnp.where(rows.diagonal() > epsilon(x), jnp.sum(x**2, axis=0), jnp.inf).min()
        smallest = jnp.minimum(smallest, jnp.where(values > 0, values**2, jnp.inf).min())
        verified = epsilon(x) * values[0] <= accuracy(x) * jnp.sqrt(smallest + penalty.lam)
        return Solution(coef * factor[:, None], verified)


class SingularFirst(Singular):
    """Take `Singular`'s fits where there is no L1 term, and another solver's for the `rest`."""

    rest: Solver

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        return super().footprint(n, p, L, T) + self.rest.footprint(n, p, L, T)

    def __call__(self, problem: OnDesign, penalty: Penalty, start: Start) -> Solution:
        smooth, zeros = penalty.strength[:, 0] == 0, jnp.zeros_like(penalty.l1)[..., None]
        nothing = Solution(zeros.repeat(problem.targets, axis=2), jnp.zeros_like(smooth))
        ridge = if_needed(smooth.any(), lambda _: Singular()(problem, penalty, start), nothing)
        solved, huge = ridge.verified & smooth, jnp.finfo(zeros.dtype).max ** 0.5
        # An overwhelming penalty makes the values that are solved already cost nothing more.
        lam, ratio = jnp.where(solved, huge, penalty.lam), jnp.where(solved, 1, penalty.ratio)
        coef, verified = self.rest.on_targets(problem, penalty.replace(lam=lam, ratio=ratio))
        return Solution(jnp.where(solved[:, None, None], ridge.coef, coef), solved | verified)
