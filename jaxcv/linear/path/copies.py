"""Columns that are copies of each other, up to their sign. Nothing in a fit tells them apart.

Equal columns have equal products with a few fixed vectors, so one sort finds them all.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxcv.core import Struct
from jaxcv.linalg.precision import accuracy
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Formed, Gram

_FREQUENCIES = 1.1, 2.3, 3.7, 5.9  # of the fixed vectors; with four, no columns agree by chance
_SAME = 1e-2  # of `accuracy`: copies may differ by the rounding of a change of units or offset


def probes(n: int, dtype: Any) -> Float[Array, "4 n"]:
    place = jnp.arange(1, n + 1, dtype=dtype)
    return jnp.sin(jnp.array(_FREQUENCIES, dtype)[:, None] * place * jnp.sqrt(place))


class Copies(Struct):
    """Sets of copies. The first of each set leads it. A column that has no copy leads itself."""

    leader: Int[Array, " p"]
    ratio: Float[Array, " p"]  # each column over its leader
    share: Float[Array, " p"]  # of its set's effect, at which the L2 term is least

    @staticmethod
    def of(problem: Formed, penalty: Penalty) -> "Copies":
        """Those that the L1 term cannot choose among either."""
        x = problem.xx if isinstance(problem, Gram) else problem.x
        return Copies.with_products(probes(len(x), x.dtype) @ x, penalty)

    @staticmethod
    def with_products(products: Float[Array, "4 p"], penalty: Penalty) -> "Copies":
        """From the columns' products with the `probes`."""
        products /= penalty.w1
        side = jnp.where(products[0] < 0, -1, 1)
        order = jnp.argsort(jnp.abs(products[0]))
        ranked, p = (side * products)[:, order], len(order)
        gap, size = (jnp.abs(v).max(axis=0) for v in (ranked - jnp.roll(ranked, 1, 1), ranked))
        starts = jnp.where(gap < _SAME * accuracy(gap) * size, 0, jnp.arange(p))
        leader = jnp.zeros_like(order).at[order].set(order[jax.lax.cummax(starts)])
        scale, ease = side * penalty.w1, penalty.w1**2 / penalty.w2
        total = jnp.zeros_like(ease).at[leader].add(ease)
        return Copies(leader, scale / scale[leader], ease / total[leader])

    @property
    def leads(self) -> Array:
        return self.leader == jnp.arange(len(self.leader))

    def merged(self, coef: Array) -> Array:
        """The same fits, with each set's effect on its leader. Columns are the last axis."""
        return jnp.zeros_like(coef).at[..., self.leader].add(coef * self.ratio)

    def shared(self, merged: Array) -> Array:
        return merged[..., self.leader] * (self.share / self.ratio)
