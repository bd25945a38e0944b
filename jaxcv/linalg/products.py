"""Products and sums in the form that XLA runs fastest.

On a CPU, a product that has to read an operand across its rows runs at about half speed.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxcv.core import Struct
from jaxcv.linalg.precision import divide

_PANEL, _VECTORS = 96, 32  # rows in a panel: at least, and a multiple of
_RUNS = 4  # of rows, at most; see `column_sums`
_WORTH_GATHERING = 96  # unknowns
_MOST_PANELS, _WORTH_CUTTING = 4, 2e7  # multiplications


def transposed(x: Array) -> Array:
    """x' as an array of its own, which the compiler cannot fold back into a product."""
    return x.mT if isinstance(x, np.ndarray) else lax.optimization_barrier(x.mT)


def take(values: Array, index: Any) -> Array:
    """With no checks on the index, which would cost more than the reading."""
    return values.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def running_sums(values: Array, reverse: bool = False) -> Array:
    """`cumsum` along the last axis. A CPU's plain loop is quicker, but too rough for float32."""

    def in_a_loop(values: Array) -> Array:
        zero = jnp.zeros_like(values.T[0])
        return lax.scan(lambda total, one: (total + one,) * 2, zero, values.T, reverse=reverse)[1].T

    in_a_tree = partial(lax.cumsum, axis=values.ndim - 1, reverse=reverse)
    if values.dtype != jnp.float64:
        return in_a_tree(values)
    return lax.platform_dependent(values, cpu=in_a_loop, default=in_a_tree)


def row(index: Array | int, values: Array) -> Array:
    """`values[index]` for an index that is not negative, which takes less to trace and compile."""
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)


def put(index: Array | int, values: Array, new: Array) -> Array:
    """Likewise for `values.at[index].set(new)`."""
    return lax.dynamic_update_index_in_dim(values, new, index, 0, allow_negative_indices=False)


def largest(values: Array, count: int) -> Int[Array, "... count"]:
    """The positions of the largest values. XLA selects quickly on a CPU in float32 alone."""
    return lax.top_k(values.astype(jnp.float32), count)[1]


def filled(A: Array) -> Array:
    """An empty row and column play no part, so give them a harmless eigenvalue."""
    top = jnp.diagonal(A).max()
    return A + jnp.diag(~A.any(axis=1) * jnp.where(top > 0, top, 1))


def unit_diagonal(A: Array) -> tuple[Array, Array]:
    """A scaled to have one, and the scale."""
    unit = divide(1, jnp.sqrt(jnp.diagonal(A)))
    return A * unit * unit[:, None], unit


def least_pivot(A: Float[Array, "p p"]) -> Array:
    """The least share of a column that the earlier ones leave unexplained, from a Gram matrix."""
    return jnp.nan_to_num(jnp.diagonal(jnp.linalg.cholesky(filled(A))).min()) ** 2


def solver_on(A: Array, chosen: Bool[Array, " p"], shift: ArrayLike) -> Callable[[Array], Array]:
    """Solves with A + shift·I among the `chosen` entries, and leaves the others as they are."""
    system = jnp.where(chosen & chosen[:, None], A, 0) + jnp.diag(jnp.where(chosen, shift, 1))
    return partial(cho_solve, (lax.linalg.cholesky(system.T, symmetrize_input=False), True))


def solution_on(A: Array, chosen: Bool[Array, " p"], shift: Array, right: Array) -> Array:
    """One such solve, with zeros elsewhere. A CPU gathers the chosen entries, if they are few."""
    p, right = len(chosen), jnp.where(chosen, right, 0)

    def whole() -> Array:
        return solver_on(A, chosen, shift)(right)

    def gathered(size: int) -> Array:
        at = jnp.argsort(~chosen)[:size]
        part, own, *vectors = (take(v, at) for v in (A, chosen, shift, right))
        found = solver_on(take(part, np.s_[:, at]), own, vectors[0])(vectors[1])
        return jnp.zeros_like(right).at[at].set(found)

    def least() -> Array:
        sizes = p // 3, 2 * p // 3
        ways = [partial(gathered, size) for size in sizes]
        return lax.switch(jnp.sum(chosen.sum() > np.array(sizes)), [*ways, whole])

    return lax.platform_dependent(cpu=least, default=whole) if p >= _WORTH_GATHERING else whole()


def combine_rows(weights: Array, x: Array) -> Array:
    """The L×p×T combinations of the n rows of x, with L×n×T weights."""
    L, n, T = weights.shape
    flat = lax.optimization_barrier(weights.swapaxes(1, 2).reshape(-1, n))
    return (flat @ x).reshape(L, T, -1).swapaxes(1, 2)


def column_sums(values: Float[Array, "n k"]) -> Float[Array, " k"]:
    """By a product, which XLA takes five times as fast as a sum down the columns.

    Adding a few runs of rows first, in the kernel that makes the values, spares storing them all.
    """
    size = len(values) // math.gcd(len(values), _RUNS)
    folded = sum(values[first : first + size] for first in range(0, len(values), size))
    return jnp.ones(size, values.dtype) @ folded


def row_dots(a: Array, b: Array) -> Array:
    """The dot product of each row of a with that of b, as a column."""
    return jnp.sum(a * b, axis=-1, keepdims=True)


class Triangle(Struct):
    """The blocks of a symmetric matrix, on and below its diagonal. XLA itself forms them all."""

    blocks: list[list[Array]]

    @staticmethod
    def of(panels: list[Array]) -> "Triangle":
        """aa', from `in_panels(a)`."""
        return Triangle([[a @ b.T for b in panels[: i + 1]] for i, a in enumerate(panels)])

    def whole(self) -> Array:
        low = self.blocks
        if len(low) == 1:
            return low[0][0]
        return jnp.block([own + [r[i].T for r in low[i + 1 :]] for i, own in enumerate(low)])


def in_panels(a: Array, width: int | None = None) -> list[Array]:
    """The rows of a in a few runs, each an array of its own. NumPy uses the symmetry itself.

    Matrices that are given the same `width` are cut alike, so that their triangles match.
    """
    if isinstance(a, np.ndarray):
        return [a]
    m = len(a)
    count = min(m // _PANEL, _MOST_PANELS) if m * m * (width or a.shape[1]) >= _WORTH_CUTTING else 1
    cuts = [_VECTORS * round(k * m / count / _VECTORS) for k in range(1, count)]
    return [lax.optimization_barrier(a[low:high]) for low, high in pairwise([0, *cuts, m])]


def row_products(a: Array) -> Array:
    """aa'."""
    return Triangle.of(in_panels(a)).whole()
