"""What penalized linear models share: options, the scaling of columns, and the fitted form."""

import dataclasses
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.model import Model
from jaxcv.core.names import by_name, is_labelled
from jaxcv.core.parameter import LAM, Parameter
from jaxcv.core.predictor import GRID, Predictor
from jaxcv.core.resamples import Weights
from jaxcv.core.struct import static
from jaxcv.linalg.precision import divide
from jaxcv.solvers.families import Family, Gaussian
from jaxcv.solvers.implicit import at_root
from jaxcv.solvers.moments import standardizing, varies
from jaxcv.solvers.problem import Penalty, Problem, Solution, Solver


class Linear(Predictor):
    """level + (x − centre)·coef. Keeping the centre stops a large offset from cancelling digits."""

    takes_numpy: ClassVar[bool] = True

    coef: Any  # (L, p, K)
    level: Any  # (L, K)
    centre: Any  # (p,)

    @property
    def intercept(self) -> Any:
        return self.level - self.centre @ self.coef

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return (
            X.__array_namespace__().tensordot(X - self.centre, self.coef, axes=(1, 1)) + self.level
        )

    def at(self, index: np.ndarray) -> "Linear":
        output = np.arange(len(index))
        return self.replace(
            coef=self.coef[index, :, output].T[None], level=self.level[index, output][None]
        )

    def join(self, other: Predictor, axis: int, size: int) -> Predictor:
        if not isinstance(other, Linear):
            return super().join(other, axis, size)
        place = 0 if axis == GRID else -1
        level = other.level + (self.centre - other.centre) @ other.coef
        return self.replace(
            coef=np.concatenate([self.coef, other.coef], place),
            level=np.concatenate([self.level, level], place),
        )

    @classmethod
    def average(cls, members: list[Any]) -> "Linear | None":
        centre = members[0].centre
        levels = [one.level + (centre - one.centre) @ one.coef for one in members]
        return Linear(
            np.mean([one.coef for one in members], axis=0), np.mean(levels, axis=0), centre
        )


class Penalized(Model):
    """Options of the models whose penalty is lam·(l1_ratio·‖b‖₁ + (1 − l1_ratio)/2·‖b‖²)."""

    implicit: ClassVar[bool] = True

    if TYPE_CHECKING:

        @property
        def l1_ratio(self) -> float: ...

    _: dataclasses.KW_ONLY
    standardize: bool = static(default=True)
    intercept: bool = static(default=True)
    penalty_factor: Any = None
    solver: str = static(default="auto")
    free: tuple[int, ...] = static(init=False, repr=False)  # the unpenalized columns

    def __post_init__(self) -> None:
        checks.require_flag("standardize", self.standardize)
        checks.require_flag("intercept", self.intercept)
        if self.solver not in ("auto", "exact", "optax"):
            raise ValueError(f'solver must be "auto", "exact" or "optax"; got {self.solver!r}.')
        factor, free = self.penalty_factor, tuple[int, ...]()
        if is_labelled(factor):  # `for_columns` puts these in order
            factor = dict(factor) if isinstance(factor, Mapping) else factor.copy()
        elif factor is not None and not checks.is_traced(factor):
            factor = _read_factors(factor)
            free = tuple(np.flatnonzero(factor == 0).tolist())
        vars(self).update(penalty_factor=factor, free=free)

    def for_columns(self, columns: list[Any] | None) -> Self:
        if not is_labelled(self.penalty_factor):
            return self
        ordered = by_name("penalty_factor", self.penalty_factor, "X", columns, default=1)
        return self.replace(penalty_factor=ordered)

    def ignores_shift(self, of: str) -> bool:
        return self.intercept and (of == "X" or isinstance(self.family(1), Gaussian))

    def widened(self, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        """At the top, the fit already has no coefficient to speak of."""
        return None if upward else super().widened(values, upward, n)

    def fixed_ratio(self, shape: Shape) -> float | None:
        """The l1_ratio of every fit, or None if the grid varies it."""
        return None if "l1_ratio" in shape.grid else self.l1_ratio

    def known_ratios(self, shape: Shape) -> np.ndarray:
        """The values of l1_ratio. Traced ones may be anything, and count as 1."""
        ratios = shape.grid.get("l1_ratio", np.array(self.l1_ratio))
        return ratios if isinstance(ratios, np.ndarray) else np.ones(1)

    def ratios(self, grid: Grid) -> jax.Array:
        return jnp.full_like(grid["lam"], grid.get("l1_ratio", self.l1_ratio))

    def family(self, K: int) -> Family:
        return Gaussian()

    def check(self, data: Data) -> None:
        p = data.X.shape[1]
        if self.penalty_factor is not None and len(self.penalty_factor) != p:
            raise ValueError(
                f"penalty_factor has {len(self.penalty_factor)} values, but X has {p} columns. "
                "Give one for each column."
            )

    def admissible(self, grid: Grid) -> jax.Array:
        allowed = super().admissible(grid) & (self.ratios(grid) >= 0) & (self.ratios(grid) <= 1)
        if self.penalty_factor is None:
            return allowed
        return allowed & (
            jnp.sum(self.penalty_factor > 0) + len(self.free) == len(self.penalty_factor)
        )

    def factors(self, like: jax.Array) -> jax.Array:
        """Each column's penalty factor, and 1 for a column that is left out."""
        if self.penalty_factor is None:
            return jnp.ones_like(like)
        return jnp.where(self.included(), jnp.asarray(self.penalty_factor, like.dtype), 1)

    def included(self) -> Any:
        """An infinite penalty factor leaves its column out."""
        return True if self.penalty_factor is None else self.penalty_factor < np.inf

    def spread(self, mean: jax.Array, variance: jax.Array) -> jax.Array:
        """The unit in which each column is penalized, and 0 for one that gets no coefficient."""
        return self.unit(mean, variance) * self.included()

    def unit(self, mean: jax.Array, variance: jax.Array) -> jax.Array:
        """Likewise for any columns, whatever their penalty factors."""
        live = varies(mean, variance)
        if self.standardize:
            return jnp.sqrt(jnp.where(live, variance, 1)) * live
        return (live | (not self.intercept)).astype(mean.dtype)

    def squares(self, mean: Any, variance: Any) -> Any:
        """Each column's mean square, as it enters the fit."""
        return variance if self.intercept else variance + mean**2

    def ridge_factor(self, mean: jax.Array, variance: jax.Array) -> jax.Array:
        """What to multiply each column by, so that a ridge penalty is the same for all."""
        return divide(1, self.spread(mean, variance) * jnp.sqrt(self.factors(mean)))

    def solve(
        self, solver: Solver, problem: Problem, mean: jax.Array, variance: jax.Array, grid: Grid
    ) -> Solution:
        """Coefficients in the data's units, by a solver that sees unit, penalized columns alone."""
        spread = self.spread(mean, variance)
        unit = jnp.where(spread > 0, divide(1, jnp.sqrt(self.squares(mean, variance))), 0)
        factor = self.factors(unit)
        penalized = (unit > 0) & (factor > 0)
        w1 = jnp.where(penalized, factor * spread * unit, 1)
        w2 = jnp.where(penalized, factor * (spread * unit) ** 2, 1)
        penalty = Penalty(grid["lam"], self.ratios(grid), w1, w2)

        problem, sure = problem.scaled(unit), jnp.asarray(True)
        if self.free:
            free = jnp.array(self.free)
            problem, on_x, on_y = problem.regressed_on(free)
            kept, sure = problem.distinct_from_zero(penalized)
            problem = problem.scaled(kept)
        coef, verified = solver(problem, penalty)
        if self.free:
            coef = coef.at[:, free].set(on_y - on_x @ coef)
        return jnp.where(
            unit[:, None] > 0, coef * unit[:, None], 0
        ), verified & sure & problem.reliable()

    def solution(self, predictor: Any) -> Any:
        coef = predictor.coef
        return coef, jnp.broadcast_to(predictor.level, coef.shape[::2]), predictor.centre

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Any:
        coefs, levels, centre = solution
        family, w = self.family(data.y.shape[1]), weights.train / weights.train.sum()
        _, mean, variance = standardizing(data.X, w)
        spread = jnp.append(self.intercept, self.spread(mean, variance))
        factor = jnp.append(0, self.factors(mean))
        x = jnp.column_stack([jnp.ones_like(w), data.X - centre])
        offset = jnp.zeros_like(w) if data.offset is None else data.offset

        def one(fit: Any) -> Any:
            lam, ratio, coef, level = fit
            theta = jnp.column_stack([level, coef.T])
            l1, l2, sign = (
                lam * ratio * factor * spread,
                lam * (1 - ratio) * factor * spread**2,
                jnp.sign(theta),
            )

            def gradient(flat: jax.Array) -> jax.Array:
                theta = flat.reshape(sign.shape)
                return (
                    l1 * sign
                    + l2 * theta
                    - (w * family.residual(data.y.T, theta @ x.T + offset)) @ x
                ).ravel()

            moves = (spread > 0) & ((theta != 0) | (l1 == 0))
            norm = jnp.broadcast_to(jnp.where(factor > 0, factor, 1) * spread**2, theta.shape)
            theta = at_root(gradient, theta.ravel(), moves.ravel(), norm.ravel())
            theta = theta.reshape(sign.shape)
            eta = theta @ weights.scored(x).T + weights.scored(offset)
            return family.mean(eta), family.log_mean(eta)

        each = jax.lax.map(one, (grid["lam"], self.ratios(grid), coefs, levels))
        return jax.tree.map(lambda part: part.transpose(2, 0, 1), each)


class Mixed(Penalized):
    """A model whose mix of the two penalties is the user's to choose."""

    tuning: ClassVar[tuple[Parameter, ...]] = (
        LAM,
        Parameter("l1_ratio", 0, 1, larger_is_simpler=True),
    )

    l1_ratio: float = static(default=0.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.l1_ratio, numbers.Real) and 0 <= float(self.l1_ratio) <= 1):
            raise ValueError(
                f"l1_ratio must be a number from 0 to 1; got {self.l1_ratio!r}. "
                + self.takes_a_grid()
            )

    def describe(self, grid: Grid) -> str:
        ratios = np.unique(grid.get("l1_ratio", self.l1_ratio)).tolist()
        penalty = {0: "ridge", 1: "lasso"}.get(ratios[0], f"l1_ratio {ratios[0]:g}")
        if len(ratios) > 1:
            penalty = f"l1_ratio {ratios[0]:g} to {ratios[-1]:g}"
        return f"{type(self).__name__} ({penalty})"

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        if name == "l1_ratio":
            good = (values >= 0) & (values <= 1)
            checks.require_all(good, "grid", values, ("position",), "l1_ratio is from 0 to 1.")
        return super().check_values(name, values, data)


def _read_factors(values: Any) -> np.ndarray:
    factor = checks.as_numbers("penalty_factor", values, ("column",)).astype(float)
    checks.as_non_negative("penalty_factor", np.where(factor == np.inf, 1, factor), ("column",))
    factor.flags.writeable = False
    return factor
