"""How accurate an answer must be before a solver vouches for it."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PyTree

_MOST_CANCELLATION = 1e3  # products that have lost over three digits are formed again from the rows
MARGIN = 4  # the factor by which rounding errors have been seen to exceed their estimates


def epsilon(array: Array) -> float:
    """The relative size of one rounding error."""
    return float(jnp.finfo(array.dtype).eps)


def accuracy(array: Array) -> float:
    """The relative error that a check allows.

    In float64 it is a tenth of the 1e-6 promised for curves. In float32 it is the most that
    moderately correlated columns permit.
    """
    return 1e-7 if array.dtype == jnp.float64 else 1e-3


def keeps_digits(noise: Array) -> Array:
    """Whether values with this relative error leave enough digits for an ill-conditioned solve."""
    return noise <= _MOST_CANCELLATION * epsilon(noise)


def negligible(curvature: Array, noise: Array | None = None) -> Array:
    """Whether the rounding in x'x could move a fit too far along a direction this flat."""
    rounding = epsilon(curvature) if noise is None else noise
    return curvature * accuracy(curvature) < MARGIN * rounding


def rank_tolerance(x: Float[Array, "n p"]) -> Array:
    """Singular values below this share of the largest are rounding noise. Zeros add none."""
    size = jnp.maximum(x.any(axis=0).sum(), x.any(axis=1).sum())
    return 8 * epsilon(x) * jnp.sqrt(size.astype(x.dtype))


def single(tree: PyTree) -> PyTree:
    """In float32, for work that guides a search and verifies nothing. Indices are kept."""
    return jax.tree.map(lambda v: v if v.dtype.kind == "u" else v.astype(jnp.float32), tree)


def divide(top: Array | float, bottom: Array) -> Array:
    """top / bottom, and 0 where bottom is 0. NumPy arrays stay in NumPy."""
    where = bottom.__array_namespace__().where
    return where(bottom == 0, 0, top / where(bottom == 0, 1, bottom))
