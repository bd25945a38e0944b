"""The options that penalized linear models share, and the objective that they make."""

import copy
import dataclasses
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxcv.core import Data, Grid, Model, Parameter, Shape, Size, Weights, checks, static
from jaxcv.core.names import by_name, column_labels, for_each_column, is_labelled, source_of
from jaxcv.design import ColumnMoments, Design, Scaling
from jaxcv.linear.bounds import Bounded, read_bounds
from jaxcv.linear.derivatives import differentiable_fits
from jaxcv.linear.fits import Linear
from jaxcv.linear.groups import Grouped, Groups
from jaxcv.linear.loss import Loss
from jaxcv.linear.penalty import Penalty

L1_RATIO = Parameter("l1_ratio", 0, 1, rule="l1_ratio is from 0 to 1.", larger_is_simpler=True)
RELAX = Parameter("relax", 0, 1, rule="relax is from 0 to 1.", has_path=True)


class Penalized(Model):
    """A loss, plus the penalty lam·(l1_ratio·‖b‖₁ + (1 − l1_ratio)/2·‖b‖²)."""

    implicit: ClassVar[bool] = True
    keeps_rows = property(lambda self: self.survival)
    reads_on_device = property(lambda self: not self.keeps_rows)
    takes_sparse = property(lambda self: self.column_groups is None)

    if TYPE_CHECKING:  # a field in some subclasses, and a constant in others

        @property
        def l1_ratio(self) -> float: ...

    _: dataclasses.KW_ONLY
    standardize: bool = static(default=True)
    intercept: bool = static(default=True)
    penalty_factor: Any = None
    bounds: Any = None
    column_groups: Any = None
    solver: str = static(default="auto")
    free: tuple[int, ...] = static(init=False, repr=False)  # the unpenalized columns

    def __post_init__(self) -> None:
        checks.require_flag("standardize", self.standardize)
        checks.require_flag("intercept", self.intercept)
        if self.solver not in ("auto", "exact", "optax"):
            raise ValueError(f'solver must be "auto", "exact" or "optax"; got {self.solver!r}.')
        if not (isinstance(self.l1_ratio, numbers.Real) and L1_RATIO.allows(self.l1_ratio)):
            rule = f"l1_ratio must be a number from 0 to 1; got {self.l1_ratio!r}."
            raise ValueError(f"{rule} {self.takes_a_grid()}")
        factor, free = self.penalty_factor, tuple[int, ...]()
        if is_labelled(factor):  # `for_columns` puts these in order
            factor = dict(factor) if isinstance(factor, Mapping) else factor.copy()
        elif factor is not None and not checks.is_traced(factor):
            factor = _read_factors(factor)
            free = tuple(np.flatnonzero(factor == 0).tolist())
        bounds = None if self.bounds is None else read_bounds(self.bounds)
        vars(self).update(penalty_factor=factor, bounds=bounds, free=free)
        if self.column_groups is not None and (bounds or self.solver == "optax"):
            raise ValueError('column_groups cannot be combined with bounds, or solver="optax".')
        if not isinstance(self.column_groups, Groups):
            vars(self).update(column_groups=copy.copy(self.column_groups))

    def for_columns(self, columns: list[Any] | None) -> Self:
        def ordered(name: str, values: Any, default: float) -> Any:
            own = by_name(name, values, "X", columns, default) if is_labelled(values) else values
            return for_each_column(own, columns)

        limits = zip(self.bounds or (), (-np.inf, np.inf), strict=False)
        bounds = [ordered("bounds", *limit) for limit in limits] or None
        factor = ordered("penalty_factor", self.penalty_factor, 1)
        groups = _group_numbers(self.column_groups, columns)
        return self.replace(penalty_factor=factor, bounds=bounds, column_groups=groups)

    def ignores_constants(self) -> bool:
        return self.intercept or self.standardize

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        """A penalty of 0 is fitted afresh each time, so it is too slow to repeat."""
        return Size._fields if shape.grid["lam"].all() else ("n", "p", "m", "B")

    def padded(self, p: int, padded_p: int) -> Self:
        def each(values: Any, default: float) -> Any:
            return np.append(values, [default] * (padded_p - p)) if np.ndim(values) else values

        bounds = self.bounds and (each(self.bounds[0], -np.inf), each(self.bounds[1], np.inf))
        if groups := self.column_groups:  # a column of zeros does not count in its group
            groups = Groups(each(groups.number, 0), min(padded_p, 1 << groups.count.bit_length()))
        factor = each(self.penalty_factor, 1)
        return self.replace(penalty_factor=factor, bounds=bounds, column_groups=groups)

    def describe(self, grid: Grid) -> str:
        kinds = ["relaxed"] * ("relax" in grid) + ["grouped"] * (self.column_groups is not None)
        name = " ".join([*kinds, type(self).__name__])
        if L1_RATIO not in self.tuning:
            return name
        ratios = np.unique(grid.get("l1_ratio", self.l1_ratio)).tolist()
        penalty = {0: "ridge", 1: "lasso"}.get(ratios[0], f"l1_ratio {ratios[0]:g}")
        if len(ratios) > 1:
            penalty = f"l1_ratio {ratios[0]:g} to {ratios[-1]:g}"
        return f"{name} ({penalty})"

    def widened(self, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        """At the top, the fit already has no coefficient to speak of."""
        return None if upward else super().widened(values, upward, n)

    def check(self, data: Data) -> None:
        p, limits = data.X.shape[1], [("bounds", v) for v in self.bounds or () if np.ndim(v)]
        groups = "column_groups", self.column_groups and self.column_groups.number
        for name, values in [("penalty_factor", self.penalty_factor), groups, *limits]:
            if values is not None and len(values) != p:
                fault = f"{name} has {len(values)} values, but X has {p} columns, with any dummies."
                raise ValueError(f"{fault} Give one for each column.")

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        if name == "relax" and self.bounds is not None:
            raise ValueError("relax cannot be combined with bounds. Leave one of them out.")
        return super().check_values(name, values, data)

    def admissible(self, grid: Grid) -> Array:
        allowed, factor = super().admissible(grid), self.penalty_factor
        if factor is not None:
            allowed &= jnp.sum(factor > 0) + len(self.free) == len(factor)
        if self.bounds is not None:
            allowed &= jnp.all(self.bounds[0] <= 0) & jnp.all(self.bounds[1] >= 0)
        return allowed

    def loss_for(self, K: int) -> Loss:
        """The loss, for K targets or classes."""
        raise NotImplementedError

    def scaling(self, columns: ColumnMoments) -> Scaling:
        """An infinite penalty factor leaves its column out."""
        included = True if self.penalty_factor is None else self.penalty_factor < np.inf
        return Scaling.of(columns, self.standardize, self.intercept, included)

    def penalty(self, grid: Grid, scaling: Scaling) -> Penalty:
        """On coefficients in the data's units, in JAX or NumPy."""
        live, xp = scaling.spread > 0, scaling.spread.__array_namespace__()

        def each(values: Any) -> Array:
            return xp.broadcast_to(xp.asarray(values, scaling.spread.dtype), live.shape)

        factor = each(1 if self.penalty_factor is None else self.penalty_factor)
        factor, spread = xp.where(factor < np.inf, factor, 1), xp.where(live, scaling.spread, 1)
        ratio = xp.full_like(grid["lam"], grid.get("l1_ratio", self.l1_ratio))
        terms = grid["lam"], ratio, factor * spread, factor * spread**2
        if groups := self.column_groups:
            size = xp.maximum(groups.sums(each(live & (factor > 0))), 1)
            return Grouped(*terms[:2], terms[2] * xp.sqrt(size), terms[3], groups)
        return Penalty(*terms) if self.bounds is None else Bounded(*terms, *map(each, self.bounds))

    def ridge_scale(self, columns: ColumnMoments) -> Float[Array, " p"]:
        """What to multiply each column by, so that a ridge penalty is the same for all."""
        scaling = self.scaling(columns)
        any_lam = {"lam": scaling.spread[:1]}
        return self.penalty(any_lam, scaling).w2 ** -0.5 * (scaling.spread > 0)

    def solution(self, predictor: Any) -> Linear:
        return Linear.of(predictor)

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Linear:
        if "relax" in grid:
            raise ValueError("A relaxed fit cannot be differentiated. Leave relax out of the grid.")
        w = weights.train / weights.train.sum()
        scaling = self.scaling(Design.of(data.X).column_moments(w))
        loss = self.loss_for(data.y.shape[1]).on_rows(data.y.T, w)
        penalty = self.penalty(grid, scaling)
        spread = jnp.append(self.intercept and not loss.ignores_level, scaling.spread)
        return differentiable_fits(loss, penalty, spread, data, w, solution)


def _group_numbers(labels: Any, columns: list[Any] | None) -> Groups | None:
    """A column with no label is in a group with the others that came from its source."""
    if labels is None or isinstance(labels, Groups):
        return labels
    if isinstance(labels, str) and labels == "auto":
        if columns is None:
            raise ValueError(
                'column_groups="auto" groups the dummies of a data frame. For an array, give each '
                "column a label."
            )
        labels = [None] * len(columns)
    own = column_labels("column_groups", labels, columns, lambda j: (None, source_of(columns, j)))
    number = {label: g for g, label in enumerate(dict.fromkeys(own))}
    return Groups(np.array([number[label] for label in own], np.int32), len(number))


def _read_factors(values: Any) -> np.ndarray:
    factor = checks.as_numbers("penalty_factor", values, ("column",)).astype(float)
    checks.as_non_negative("penalty_factor", np.where(factor == np.inf, 1, factor), ("column",))
    factor.flags.writeable = False
    return factor
