"""The relaxed lasso: a mix of each fit with the unpenalized refit on the columns that it uses.

See Hastie, Tibshirani and Tibshirani (2020), "Best subset, forward stepwise or lasso?". Among
dependent columns, the refit is the one of least norm.
"""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.design import Design
from jaxcv.linalg.loops import if_needed, map_over
from jaxcv.linalg.precision import negligible
from jaxcv.linalg.products import largest, least_pivot, solver_on
from jaxcv.linalg.shifted import eigen
from jaxcv.linear.likelihood import LikelihoodOnDesign
from jaxcv.linear.path.damped_newton import unpenalized
from jaxcv.linear.path.driver import flat_positions
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Formed, Gram, OnDesign, Rows, Squares
from jaxcv.linear.ridge.solvers import Shifted, Singular
from jaxcv.linear.solver import Solution, Start

_MOST_COLUMNS = 2000  # in a refit from the rows

Refit = Callable[[Array, Bool[Array, " p"]], Solution]  # from one fit and the columns that it uses


def relaxed_squares(problem: Squares, penalty: Penalty, fits: Solution, relax: Array) -> Solution:
    """For L×p×T fits."""
    p = len(penalty.w1)
    size = p if isinstance(problem, Gram) else _room(len(problem.y), p)

    def of_target(t: Array) -> Solution:
        own = problem.target(t)

        def refit(coef: Array, used: Array) -> Solution:
            chosen = largest(used, size)
            part: Any = own.part(chosen)
            new, verified = _least_squares(part, penalty.w2[chosen], used[chosen])
            return Solution(
                jnp.zeros_like(coef).at[chosen].set(new), verified & (used.sum() <= size)
            )

        coef = fits.coef[..., t]
        return _mixed(refit, penalty, Solution(coef, fits.verified), coef != 0, relax)

    coef, verified = map_over(of_target, jnp.arange(problem.targets))
    return Solution(jnp.moveaxis(coef, 0, -1), verified.all(axis=0))


def relaxed_likelihood(
    problem: LikelihoodOnDesign, penalty: Penalty, fits: Solution, relax: Array
) -> Solution:
    """Every class is refitted on the columns that any class uses."""
    K, q = problem.outputs, len(penalty.w1) // problem.outputs
    size = _room(len(problem.order), q)

    def refit(coef: Array, used: Array) -> Solution:
        chosen = largest(used, size)  # the intercept comes first
        place, kept, part = (
            flat_positions(chosen[None], q, K),
            used[chosen],
            problem.part(chosen[None]),
        )
        part = part.replace(x=part.x * kept[:, None])
        new, verified = unpenalized(part, penalty.part(place), coef[place])
        new, x = new.reshape(K, size), part.weighted_columns().x[:, 1:]

        def shortest(own: Array) -> Array:
            return _least_squares(Rows(x, x @ own), penalty.w2[chosen[1:]], kept[1:]).coef

        dependent = negligible(least_pivot(x.T @ x))
        new = new.at[:, 1:].set(if_needed(dependent, lambda v: map_over(shortest, v), new[:, 1:]))
        whole = jnp.zeros_like(coef).at[place].set(new.ravel())
        return Solution(whole, verified[0] & (used.sum() <= size))

    used = (fits.coef.reshape(-1, K, q) != 0).any(axis=1).at[:, 0].set(True)
    return _mixed(refit, penalty, fits, used, relax)


def _room(n: int, p: int) -> int:
    """A fit that uses more columns than this is left unverified."""
    return min(p, 3 * n // 2 + 16, _MOST_COLUMNS)


def _mixed(refit: Refit, penalty: Penalty, fits: Solution, used: Array, relax: Array) -> Solution:
    """Down a path, neighbours often use the same columns, and then share their refit."""

    def step(last: tuple[Solution, Array, Array], at: Array) -> Any:
        known, columns, blank = last
        due = (relax[at] > 0) & (blank | (used[at] != columns).any())
        new = if_needed(due, lambda _: refit(fits.coef[at], used[at]), known)
        return (new, jnp.where(due, used[at], columns), blank & ~due), new

    order, no = jnp.lexsort((-penalty.lam, penalty.ratio)), jnp.asarray(False)
    refits = lax.scan(step, (Solution(fits.coef[0], no), used[0], ~no), order)[1]
    coef, verified = (part[jnp.argsort(order)] for part in refits)
    mixed = fits.coef + jnp.where(relax[:, None] > 0, relax[:, None] * (coef - fits.coef), 0)
    return Solution(mixed, fits.verified & (verified | (relax == 0)))


def _least_squares(problem: Formed, norm: Float[Array, " p"], used: Array) -> Solution:
    """By Cholesky's method, or if that is not accurate, as a ridge with a penalty of 0."""
    gram, zero = problem.gram().scaled(used), jnp.zeros(1, norm.dtype)
    quick = solver_on(gram.xx, used, 0)(gram.xy)
    sure = ~negligible(least_pivot(gram.xx) / jnp.maximum(used.sum(), 1), gram.noise)

    def as_ridge(_: Solution) -> Solution:
        weight = jnp.where(used & (norm > 0), norm, 1)
        penalty, start = Penalty(zero, zero, weight, weight), Start.of(quick)
        if isinstance(problem, Gram):
            own = gram.replace(xy=gram.xy[:, None], yy=gram.yy[None])
            coef, verified = Shifted(eigen)(own, penalty, start)
        else:
            rows = OnDesign(Design.of(problem.x * used), problem.y[:, None])
            coef, verified = Singular()(rows, penalty, start)
        return Solution(coef[0, :, 0] * used, verified[0])

    return if_needed(~sure & used.any(), as_ridge, Solution(quick, sure))
