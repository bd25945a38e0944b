"""The penalized least-squares problem, in two forms.

    minimize over b:  ½‖y − x b‖² + lam · Σ_j (ratio · w1_j · |b_j| + (1 − ratio)/2 · w2_j · b_j²)

`Rows` holds x and y. `Gram` holds only their products, which is smaller for tall data but squares
the condition number. Solvers expect columns of length at most 1, and positive w1 and w2.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.struct import Struct
from jaxcv.linalg.precision import accuracy, epsilon
from jaxcv.linalg.products import filled, row_products, take
from jaxcv.solvers.working_set import exact_pressure, pressure

_MOST_CANCELLATION = 1e3  # products that lost more than three digits are formed again, from rows


class Penalty(Struct):
    lam: jax.Array  # (L,)
    ratio: jax.Array  # (L,)
    w1: jax.Array  # (p,)
    w2: jax.Array  # (p,)

    @property
    def l1(self) -> jax.Array:
        return (self.lam * self.ratio)[..., None] * self.w1

    @property
    def l2(self) -> jax.Array:
        return (self.lam * (1 - self.ratio))[..., None] * self.w2

    def at(self, index: jax.Array | int) -> "Penalty":
        return self.replace(lam=self.lam[index], ratio=self.ratio[index])

    def of(self, columns: jax.Array | slice | None) -> "Penalty":
        if columns is None:
            return self
        return self.replace(w1=take(self.w1, columns), w2=take(self.w2, columns))

    def scaled(self, factor: jax.Array) -> "Penalty":
        """The same penalty, for columns that have been multiplied by `factor`."""
        return self.replace(w1=self.w1 * factor, w2=self.w2 * factor**2)

    def __call__(self, coef: jax.Array) -> jax.Array:
        return jnp.sum(self.l1 * jnp.abs(coef) + self.l2 * coef**2 / 2, axis=-1)


class Gram(Struct):
    xx: jax.Array  # (p, p)
    xy: jax.Array  # (p, T)
    yy: jax.Array  # (T,)
    noise: jax.Array  # the relative rounding error in these products

    def gram(self) -> "Gram":
        return self

    def diagonal(self) -> jax.Array:
        return jnp.diagonal(self.xx)

    def correlation(self) -> jax.Array:
        return self.xy

    def part(self, chosen: jax.Array) -> "Gram":
        return self.replace(xx=take(take(self.xx, chosen), np.s_[:, chosen]), xy=self.xy[chosen])

    def pressure(self, chosen: jax.Array, fit: jax.Array, strength: jax.Array) -> jax.Array:
        """On all columns, from each row of a `fit` on some. See `working_set.pressure`."""
        return exact_pressure(self.xy - fit @ take(self.xx, chosen), strength)

    def pull(self, coef: jax.Array) -> jax.Array:
        """x'(y − x b) for one target, and each row b of `coef`."""
        return self.xy - coef @ self.xx

    def scaled(self, factor: jax.Array) -> "Gram":
        """With each column of x multiplied by its factor."""
        return self.replace(xx=self.xx * factor * factor[:, None], xy=self.xy * factor[:, None])

    def regressed_on(self, free: jax.Array) -> tuple["Gram", jax.Array, jax.Array]:
        """The residuals of x and y on the `free` columns, and both sets of coefficients."""
        values, vectors = jnp.linalg.eigh(filled(self.xx[free][:, free]))
        inverse = (vectors / values) @ vectors.T
        on_x, on_y = inverse @ self.xx[free], inverse @ self.xy[free]
        residual = Gram(
            self.xx - self.xx[free].T @ on_x,
            self.xy - self.xx[free].T @ on_y,
            jnp.maximum(self.yy - jnp.sum(self.xy[free] * on_y, axis=0), 0),
            self.noise / jnp.abs(values[0]),
        )
        return residual, on_x, on_y

    def distinct_from_zero(self, columns: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Which `columns` are more than the rounding of a regression, and whether that is sure."""
        return columns, (~columns | (self.diagonal() > self.noise / accuracy(self.xx))).all()

    def reliable(self) -> jax.Array:
        return keeps_digits(self.noise, self.xx)


class Rows(Struct):
    x: jax.Array  # (n, p)
    y: jax.Array  # (n, T)

    @property
    def yy(self) -> jax.Array:
        return jnp.sum(self.y**2, axis=0)

    @property
    def noise(self) -> jax.Array:
        return jnp.asarray(epsilon(self.x), self.x.dtype)

    def gram(self) -> Gram:
        return Gram(row_products(self.x.T), self.x.T @ self.y, self.yy, self.noise)

    def diagonal(self) -> jax.Array:
        return jnp.sum(self.x**2, axis=0)

    def correlation(self) -> jax.Array:
        return self.y @ self.x

    def part(self, chosen: jax.Array) -> "Rows":
        return Rows(self.x[:, chosen], self.y)

    def pressure(self, chosen: jax.Array, fit: jax.Array, strength: jax.Array) -> jax.Array:
        return pressure(self.y - fit @ self.part(chosen).x.T, self.x, strength)

    def pull(self, coef: jax.Array) -> jax.Array:
        return (self.y - coef @ self.x.T) @ self.x

    def scaled(self, factor: jax.Array) -> "Rows":
        return Rows(self.x * factor, self.y)

    def by_target(self, solve: Callable[["Rows"], "Solution"]) -> "Solution":
        return each_target(lambda y: solve(Rows(self.x, y)), self.y.T)

    def regressed_on(self, free: jax.Array) -> tuple["Rows", jax.Array, jax.Array]:
        block = self.x[:, free]
        inverse = jnp.linalg.pinv(block, rtol=rank_tolerance(block))
        on_x, on_y = inverse @ self.x, inverse @ self.y
        return Rows(self.x - block @ on_x, self.y - block @ on_y), on_x, on_y

    def distinct_from_zero(self, columns: jax.Array) -> tuple[jax.Array, jax.Array]:
        return columns & (self.diagonal() > (8 * rank_tolerance(self.x)) ** 2), jnp.asarray(True)

    def reliable(self) -> jax.Array:
        return jnp.asarray(True)


Problem = Gram | Rows
Solution = tuple[jax.Array, jax.Array]  # coefficients (L, p, T), and which are verified (L,)
# For one target, whose coefficients are (L, p). It may read the rows, if there are any at hand.
PathSolver = Callable[[Gram, Penalty, Rows | None], Solution]


class Solver(Struct):
    def __call__(self, problem: Any, penalty: Penalty) -> Solution:
        raise NotImplementedError

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        """About how many numbers it holds at once."""
        return 3 * p * (p + L * T)


def keeps_digits(noise: jax.Array, like: jax.Array) -> jax.Array:
    """Whether cancellation has left digits to spare for an ill-conditioned solve."""
    return noise <= _MOST_CANCELLATION * epsilon(like)


def rank_tolerance(x: jax.Array) -> float:
    """Singular values below this share of the largest are rounding noise."""
    return 8 * epsilon(x) * max(x.shape) ** 0.5


def each_target(solve: Callable[..., Solution], *targets: jax.Array) -> Solution:
    if len(targets[0]) == 1:
        coef, verified = solve(*(target[0] for target in targets))
        return coef[..., None], verified
    coef, verified = jax.lax.map(lambda one: solve(*one), targets)
    return jnp.moveaxis(coef, 0, -1), verified.all(axis=0)
