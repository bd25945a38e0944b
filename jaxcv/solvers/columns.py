"""A wide least-squares problem whose matrix is formed only a few columns at a time.

Resamples differ in their rows' weights and in their columns' means and scales. Those are vectors,
so all of them can read one table, where centring a copy for each would cost more than its solve.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxcv.core.struct import Struct
from jaxcv.linalg.precision import divide, epsilon, single
from jaxcv.linalg.products import take
from jaxcv.solvers.problem import Rows, Solution, each_target, keeps_digits
from jaxcv.solvers.working_set import pressure


class Table(Struct):
    exact: jax.Array  # (p, n)
    rough: jax.Array  # (n, p) in float32, with columns of length at most 1
    length: jax.Array  # (p,) by which they were divided

    @staticmethod
    def of(x: jax.Array) -> "Table":
        exact = x.T
        length = jnp.sqrt(jnp.sum(exact**2, axis=1))
        return Table(exact, single(x * divide(1, length)), length)


class Columns(Struct):
    """Stands for `Rows` with x = root·(table − shift)·scale.

    A shift centres x, and y is then centred too, so products with a residual can leave it out.
    """

    table: Table
    root: jax.Array  # (n,)
    shift: jax.Array  # (p,)
    scale: jax.Array  # (p,)
    y: jax.Array  # (n, T)
    noise: jax.Array  # the relative rounding error in x

    @staticmethod
    def of(rows: "Rows | Columns") -> "Columns":
        if isinstance(rows, Columns):
            return rows
        ones, noise = jnp.ones_like(rows.x[0]), jnp.asarray(epsilon(rows.x))
        return Columns(Table.of(rows.x), jnp.ones_like(rows.x[:, 0]), 0 * ones, ones, rows.y, noise)

    def scaled(self, factor: jax.Array) -> "Columns":
        return self.replace(scale=self.scale * factor)

    def by_target(self, solve: Callable[["Columns"], Solution]) -> Solution:
        return each_target(lambda y: solve(self.replace(y=y)), self.y.T)

    def reliable(self) -> jax.Array:
        return keeps_digits(self.noise, self.y)

    def part(self, chosen: jax.Array) -> Rows:
        """A position past the end gives a column of zeros."""
        real, chosen = chosen < len(self.scale), jnp.minimum(chosen, len(self.scale) - 1)
        shift, scale = take(self.shift, chosen)[:, None], (take(self.scale, chosen) * real)[:, None]
        return Rows(((take(self.table.exact, chosen) - shift) * scale * self.root).T, self.y)

    def whole(self) -> Rows:
        return self.part(jnp.arange(len(self.scale)))

    def correlation(self) -> jax.Array:
        """x'y, for one target."""
        return self.scale * (self.table.exact @ (self.root * self.y))

    def pressure(
        self, chosen: jax.Array, fit: jax.Array, strength: jax.Array, exact: bool = False
    ) -> jax.Array:
        """On all columns, from each row of a `fit` on some. See `working_set.pressure`."""
        residual = self.y - fit @ self.part(chosen).x.T
        x, length = (self.table.exact.T, 1) if exact else (self.table.rough, self.table.length)
        return length * self.scale * pressure(residual * self.root, x, strength)
