"""The group lasso (Yuan and Lin 2006), whose L1 term is Σ_g ‖w1_g · b_g‖₂.

The root of a group's size is part of its weights, so that a working set may hold part of a group.
"""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxcv.core import Struct, static
from jaxcv.linalg.precision import divide
from jaxcv.linear.penalty import Coefficients, Penalty, Shrinkage


class Groups(Struct):
    """Each coefficient's group, in JAX or NumPy."""

    number: Any  # of any type, so that it can be cast along with the arrays beside it
    count: int = static()

    def sums(self, values: Coefficients) -> Coefficients:
        """For each coefficient, the sum over its group."""
        place, shape = (..., self.number.astype(np.int32)), (*values.shape[:-1], self.count)
        if isinstance(values, np.ndarray):
            np.add.at(total := np.zeros(shape), place, values)
            return total[place]
        total = jnp.zeros(shape, values.dtype).at[place].add(values, mode="promise_in_bounds")
        return total.at[place].get(mode="promise_in_bounds")

    def norms(self, values: Coefficients) -> Coefficients:
        """Likewise, with a finite derivative at 0."""
        squares = self.sums(values**2)
        return squares.__array_namespace__().sqrt(squares + (squares == 0)) * (squares > 0)


class _GroupShrinkage(Shrinkage):
    """It shortens each group of z = origin + step by the `threshold`, in the weighted norm.

    The origin is what would shrink to the present coefficients, so their digits never cancel.
    `if_positive` is the step at the point 0.
    """

    origin: Coefficients
    length: Coefficients  # of the origin
    threshold: Coefficients
    weight: Float[Array, " p"]
    groups: Groups

    def __call__(self, point: Coefficients) -> Coefficients:
        step = point * self.slope + self.if_positive
        growth = self.groups.sums(self.weight**2 * step * (2 * self.origin + step))
        length = jnp.sqrt(jnp.maximum(self.length**2 + growth, 0))
        turn = step - self.origin * divide(growth, (length + self.length) * self.length)
        change = step - divide(self.threshold, length) * turn
        return jnp.where(length < self.threshold, self.to_zero, change)


class Grouped(Penalty):
    """A group is at a kink only while all its coefficients are 0."""

    is_symmetric: ClassVar[bool] = False

    groups: Groups

    def with_intercepts(self, K: int) -> Self:
        """Each output has groups of its own."""
        own, count = super().with_intercepts(K), self.groups.count
        number = own.groups.number + count * (jnp.arange(len(own.w1)) // (len(self.w1) + 1))
        return own.replace(groups=Groups(number, K * count))

    def value(self, coef: Coefficients) -> Float[Array, "*L"]:
        return jnp.sum(coef * (self.slope(coef, coef) + self.l2 * coef / 2), axis=-1)

    def slope(self, coef: Coefficients, near: Coefficients) -> Coefficients:
        return self.l1 * divide(self.w1 * coef, self._lengths(coef))

    def violation(self, gradient: Coefficients, coef: Coefficients) -> Coefficients:
        smooth = gradient + self.l2 * coef
        at_zero = jnp.abs(smooth) * (1 - divide(self.strength, self.entry(smooth)))
        return jnp.where(self.off_kinks(coef), jnp.abs(smooth + self.slope(coef, coef)), at_zero)

    def entry(self, gradient: Coefficients) -> Coefficients:
        return self.groups.norms(super().entry(gradient)) * (self.w1 > 0)

    def off_kinks(self, coef: Coefficients) -> Bool[Array, "*L p"]:
        return super().off_kinks(self._lengths(coef))

    def stiffness(self, wanted: Float[Array, " p"]) -> Float[Array, " p"]:
        """The proximal map has a closed form if, within a group, it goes as the squared weight."""
        return wanted * jnp.where(self.w1 > 0, self._relative_weights() ** 2, 1)

    def proximal(self, gradient: Array, coef: Array, stiffness: Array | float) -> Shrinkage:
        slope, weight = 1 / (stiffness + self.l2), self._relative_weights()
        step = -slope * (gradient + self.l2 * coef + self.slope(coef, coef))
        threshold, length = slope * self.l1 * weight, self.groups.norms(weight * coef)
        origin, length = coef * (1 + divide(threshold, length)), length + threshold * (length > 0)
        parts = origin, length, threshold, weight, self.groups
        return _GroupShrinkage(slope, -coef, step, step, *parts)

    def _lengths(self, coef: Coefficients) -> Coefficients:
        return self.groups.norms(self.w1 * coef)

    def _relative_weights(self) -> Float[Array, " p"]:
        """With a mean of 1 in each group."""
        members = self.groups.sums(jnp.sign(self.w1))
        return divide(self.w1 * members, self.groups.sums(self.w1))
