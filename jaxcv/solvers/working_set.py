"""What the solvers share that work on a few of many columns."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import row_dots

IN_USE = 1e30  # ranks a column above any pressure
_PRESSING = 0.95  # the pressure from which a coefficient may soon enter
SAVING = 1.3  # the columns in all, over those in a set that is renewed, from which the set pays
_RUNG = 1.55  # a size over the one below it
_ROUNDINGS = 16  # in a product with a column, each the size of the residual


def capacities(size: int, p: int, saving: float = 2, growth: int = 3) -> list[int | None]:
    """Working-set sizes to try in turn, from about `size` up to None, which is all p columns.

    A set pays if there are `saving` times as many columns. Sizes are whole vectors.
    """
    size += -size % 16
    return [size, *capacities(growth * size, p, saving, growth)] if saving * size < p else [None]


def ladder(top: int, least: int, count: int) -> tuple[int, ...]:
    """Up to `count` sizes for a kernel to choose among, upwards. Each takes a second to compile."""
    smaller = (16 * round(top / _RUNG**k / 16) for k in range(count - 1, 0, -1))
    return *(size for size in smaller if size >= least), top


def least_that_holds(sizes: Sequence[int], count: jax.Array) -> jax.Array:
    """Its position among them, or the last."""
    return jnp.sum(count > jnp.array(sizes[:-1]))


def pressing(pressures: jax.Array) -> jax.Array:
    """How many coefficients may soon be in use."""
    return jnp.sum(pressures > _PRESSING)


def largest(values: jax.Array, count: int) -> jax.Array:
    """The positions of the largest values. XLA selects quickly on CPU in float32 alone."""
    return lax.top_k(values.astype(jnp.float32), count)[1]


def exact_pressure(pull: jax.Array, strength: jax.Array) -> jax.Array:
    """|pull| over each row's L1 `strength`: up to its weight, a column may stay at zero."""
    return jnp.abs(pull) * divide(1, strength * (1 + accuracy(pull)))[:, None]


def pressure(residual: jax.Array, x: jax.Array, strength: jax.Array) -> jax.Array:
    """That of residual·x, or an upper bound if x is the rougher, with columns of length up to 1."""
    if x.dtype == residual.dtype:
        return exact_pressure(residual @ x, strength)
    scaled = residual * divide(1, strength)[:, None]
    size = jnp.sqrt(row_dots(scaled, scaled))
    return size * (jnp.abs(divide(scaled, size).astype(x.dtype) @ x) + _ROUNDINGS * epsilon(x))
