"""The elastic-net penalty, as solvers see it (Zou and Hastie 2005).

    lam · Σ_j (ratio · w1_j · |b_j| + (1 − ratio)/2 · w2_j · b_j²)

It is a quadratic plus a function that is linear between kinks. Solvers learn of the kinks from
these methods alone, so a subclass with others, like `bounds.Bounded`, needs no solver of its own.
Coefficients have a row for each of the L penalties, or are one vector after `at`.
"""

from collections.abc import Callable
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxcv.core import Struct
from jaxcv.linalg.precision import accuracy, divide
from jaxcv.linalg.products import take

Coefficients = Float[Array, "*L p"]
Piece = tuple[Coefficients, Coefficients]  # the ends of an interval that has no kink inside it


class Shrinkage(Struct):
    """A proximal map: soft thresholding, written for changes to the coefficients."""

    slope: Coefficients  # of the map, away from kinks
    to_zero: Coefficients  # the change that takes a coefficient to 0
    if_positive: Coefficients  # the change at the point 0, if the coefficient ends up positive
    if_negative: Coefficients

    def __call__(self, point: Coefficients) -> Coefficients:
        low, high = point * self.slope + self.if_positive, point * self.slope + self.if_negative
        zero = self.to_zero
        return jnp.where(low > zero, low, jnp.where(high < zero, high, zero))

    def slope_at(self, point: Coefficients) -> Coefficients:
        return self.slope * (self(point) != self.to_zero)

    def measured(self, convert: Callable[[Array], Array]) -> Self:
        """The same map, with each change in another origin or unit."""
        return jax.tree.map(convert, self).replace(slope=self.slope)


class Penalty(Struct):
    """L penalties on p coefficients. Those with weights of 0 are called free."""

    is_symmetric: ClassVar[bool] = True  # so that copies of a column may share their coefficient

    lam: Float[Array, "*L"]
    ratio: Float[Array, "*L"]
    w1: Float[Array, " p"]
    w2: Float[Array, " p"]

    @property
    def strength(self) -> Float[Array, "*L 1"]:
        """Of the L1 term, before the weights."""
        return (self.lam * self.ratio)[..., None]

    @property
    def l1(self) -> Coefficients:
        return self.strength * self.w1

    @property
    def l2(self) -> Coefficients:
        return (self.lam * (1 - self.ratio))[..., None] * self.w2

    def at(self, index: Array | int) -> Self:
        return self.replace(lam=self.lam[index], ratio=self.ratio[index])

    def by_column(self, change: Callable[[Array], Array]) -> Self:
        """With a `change` made to each array that has an entry for each coefficient."""
        changed = jax.tree.map(change, self.replace(lam=None, ratio=None))
        return changed.replace(lam=self.lam, ratio=self.ratio)

    def part(self, columns: Array | slice) -> Self:
        return self.by_column(lambda values: take(values, columns))

    def with_intercepts(self, K: int) -> Self:
        """For K outputs in turn, each with a free intercept before its coefficients."""
        return self.by_column(lambda values: jnp.tile(jnp.pad(values, (1, 0)), K))

    def scaled(self, factor: Float[Array, " p"]) -> Self:
        """The same penalty, for columns that have been multiplied by `factor`."""
        return self.replace(w1=self.w1 * factor, w2=self.w2 * factor * factor)

    def value(self, coef: Coefficients) -> Float[Array, "*L"]:
        return jnp.sum(self.l1 * jnp.abs(coef) + self.l2 * coef**2 / 2, axis=-1)

    def slopes(self, coef: Coefficients) -> tuple[Coefficients, Coefficients]:
        """Its derivatives from the left and from the right, without the quadratic."""
        return jnp.where(coef > 0, self.l1, -self.l1), jnp.where(coef < 0, -self.l1, self.l1)

    def slope(self, coef: Coefficients, near: Coefficients) -> Coefficients:
        """Its derivative off the kinks, without the quadratic, on the piece that `near` is on."""
        return self.l1 * jnp.sign(near)

    def violation(self, gradient: Coefficients, coef: Coefficients) -> Coefficients:
        """How far the loss's `gradient` is from one at which `coef` is optimal, if positive."""
        (left, right), smooth = self.slopes(coef), gradient + self.l2 * coef
        return jnp.maximum(smooth + left, -smooth - right)

    def entry(self, gradient: Coefficients) -> Coefficients:
        """The `strength` below which a coefficient leaves 0, at this gradient.

        At the fit with no penalized column, the largest of these is the largest that is of use.
        """
        return divide(abs(gradient), self.w1)

    def has_kinks(self) -> Bool[Array, "*L p"]:
        return self.l1 > 0

    def off_kinks(self, coef: Coefficients) -> Bool[Array, "*L p"]:
        """Which coefficients a small change in the data would move."""
        return (coef != 0) | (self.l1 == 0)

    def piece(self, sign: Coefficients) -> Piece:
        """The one on this side of 0."""
        side = sign * self.l1
        return jnp.where(side > 0, 0 * side, -jnp.inf), jnp.where(side < 0, 0 * side, jnp.inf)

    def project(self, coef: Coefficients) -> Coefficients:
        """The nearest coefficients that it allows."""
        return coef

    def allows(self, coef: Coefficients) -> Bool[Array, "*L"]:
        return jnp.isclose(self.project(coef), coef, rtol=accuracy(coef), atol=0).all(axis=-1)

    def stiffness(self, wanted: Float[Array, " p"]) -> Float[Array, " p"]:
        """The nearest that `proximal` can take."""
        return wanted

    def proximal(self, gradient: Array, coef: Array, stiffness: Array | float) -> Shrinkage:
        """From v to the d that minimizes (gradient − v)·d + stiffness/2·d² + penalty(coef + d)."""
        slope, smooth = 1 / (stiffness + self.l2), gradient + self.l2 * coef
        return Shrinkage(slope, -coef, -slope * (smooth + self.l1), -slope * (smooth - self.l1))

    def moved(self, coef: Coefficients, change: Coefficients) -> Coefficients:
        """Their sum, which lands exactly on a kink even if the change is in float32."""
        return jnp.where(change == -coef.astype(change.dtype), 0, coef + change)


def sides(coef: Coefficients, gradient: Coefficients) -> Coefficients:
    """Each coefficient's sign, or for a zero, the side on which it would enter."""
    return jnp.sign(jnp.where(coef != 0, coef, -gradient))
