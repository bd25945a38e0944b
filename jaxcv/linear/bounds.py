"""Bounds on the coefficients, as a penalty that is infinite outside them."""

import copy
from math import inf
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxcv.core import checks
from jaxcv.core.names import is_labelled
from jaxcv.linalg.precision import divide, epsilon
from jaxcv.linear.penalty import Coefficients, Penalty, Piece, Shrinkage

_ROUNDINGS = 16  # a coefficient this close to a bound is on it, but for changes of unit
_FORM = "must be (low, high), each a number or one for each column, or a dict of such pairs"


class _Clipped(Shrinkage):
    """In one dimension, the proximal map under bounds is the usual one, clipped to them."""

    to_low: Coefficients
    to_high: Coefficients

    def __call__(self, point: Coefficients) -> Coefficients:
        return jnp.clip(super().__call__(point), self.to_low, self.to_high)

    def slope_at(self, point: Coefficients) -> Coefficients:
        return super().slope_at(point) * (self.to_low < self(point)) * (self(point) < self.to_high)


class Bounded(Penalty):
    """Keeps each coefficient between limits, which have 0 between them."""

    is_symmetric: ClassVar[bool] = False

    low: Float[Array, " p"]
    high: Float[Array, " p"]

    def with_intercepts(self, K: int) -> Self:
        own, first = super().with_intercepts(K), np.s_[:: len(self.low) + 1]
        return own.replace(low=own.low.at[first].set(-inf), high=own.high.at[first].set(inf))

    def scaled(self, factor: Float[Array, " p"]) -> Self:
        low, high = divide(self.low, factor), divide(self.high, factor)
        return super().scaled(factor).replace(low=low, high=high)

    def slopes(self, coef: Coefficients) -> tuple[Coefficients, Coefficients]:
        (left, right), (at_low, at_high) = super().slopes(coef), self._reaches(coef)
        return jnp.where(at_low, -inf, left), jnp.where(at_high, inf, right)

    def entry(self, gradient: Coefficients) -> Coefficients:
        has_room = ((gradient < 0) & (self.high > 0)) | ((gradient > 0) & (self.low < 0))
        return super().entry(gradient) * has_room

    def has_kinks(self) -> Bool[Array, "*L p"]:
        return super().has_kinks() | jnp.isfinite(self.low) | jnp.isfinite(self.high)

    def off_kinks(self, coef: Coefficients) -> Bool[Array, "*L p"]:
        return super().off_kinks(coef) & ~jnp.logical_or(*self._reaches(coef))

    def piece(self, sign: Coefficients) -> Piece:
        low, high = super().piece(sign)
        return jnp.maximum(low, self.low), jnp.minimum(high, self.high)

    def project(self, coef: Coefficients) -> Coefficients:
        at_low, at_high = self._reaches(coef)
        return jnp.where(at_low, self.low, jnp.where(at_high, self.high, coef))

    def proximal(self, gradient: Array, coef: Array, stiffness: Array | float) -> Shrinkage:
        plain = super().proximal(gradient, coef, stiffness)
        return _Clipped(**vars(plain), to_low=self.low - coef, to_high=self.high - coef)

    def moved(self, coef: Coefficients, change: Coefficients) -> Coefficients:
        new = super().moved(coef, change)
        for limit in self.low, self.high:
            new = jnp.where(change == (limit - coef).astype(change.dtype), limit, new)
        return self.project(new)

    def _reaches(self, coef: Coefficients) -> tuple[Array, Array]:
        nearly = 1 - _ROUNDINGS * epsilon(coef)
        return coef <= nearly * self.low, coef >= nearly * self.high


def read_bounds(bounds: Any) -> tuple[Any, Any]:
    """Checked copies of both limits. Those that name their columns are checked once in order."""
    if is_labelled(bounds):  # a pair for each column that it names
        pairs = {name: _pair(f"bounds[{name!r}]", pair) for name, pair in bounds.items()}
        bounds = [{name: pair[side] for name, pair in pairs.items()} for side in (0, 1)]
    low, high = _pair("bounds", bounds)
    two_columns = all(isinstance(side, list | tuple) and len(side) == 2 for side in (low, high))
    if two_columns and (low[1] is None) != (high[0] is None):  # as in [(0, None), (0, None)]
        raise ValueError(f"bounds {_FORM}; got {bounds!r}, which looks like a list of pairs.")
    return _limit(low, -1), _limit(high, 1)


def _pair(name: str, bounds: Any) -> Any:
    if not hasattr(bounds, "__len__") or isinstance(bounds, str) or len(bounds) != 2:
        raise ValueError(f"{name} {_FORM}; got {bounds!r}.")
    return bounds


def _limit(values: Any, side: int) -> Any:
    if is_labelled(values):
        return copy.copy(values)
    if checks.is_traced(values):
        return jnp.asarray(values)
    given = checks.as_array("bounds", values)
    if given.ndim > 1:
        raise ValueError(f"bounds {_FORM}; got a limit of shape {given.shape}.")
    each = [side * inf if one is None else one for one in given.ravel().tolist()]
    limit = checks.as_numbers("bounds", each, ("column",)).astype(float)
    rule = "As in glmnet, the limits must have 0 between them. For no limit, give ±np.inf."
    checks.require_all(side * limit >= 0, "bounds", limit, ("column",), rule)
    limit.flags.writeable = False
    return limit.reshape(given.shape)
