"""The quadratic model of a loss on which `SharedHessian` takes its steps.

Its cost grows with the cube of the coefficients, of which an L1 penalty leaves many at zero. So it
covers only those in use and those that press to enter, at the least of a few sizes that holds them.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxcv.core.struct import Struct, static
from jaxcv.linalg.precision import divide, single
from jaxcv.linalg.products import take
from jaxcv.solvers.likelihood import Inspection, Likelihood
from jaxcv.solvers.problem import Penalty
from jaxcv.solvers.proximal import Proximal
from jaxcv.solvers.working_set import ladder, largest, least_that_holds, pressing

_SIZES_PAY, _LEAST_SIZE, _MOST_SIZES = 288, 160, 4  # a small model does not repay compiling more


def model_sizes(count: int) -> tuple[int, ...]:
    """For `count` coefficients in all, upwards."""
    return ladder(count, _LEAST_SIZE, _MOST_SIZES if count >= _SIZES_PAY else 1)


class LocalModel(Struct):
    theta: jax.Array  # where it was taken
    overall: jax.Array  # the mean curvature there
    order: jax.Array | None  # of the coefficients, with those that it covers first
    level: jax.Array  # which of the sizes it has
    # These are in that order, and padded with zeros.
    unit: jax.Array  # the scale in which the Hessian has a unit diagonal
    inner: Proximal
    sizes: tuple[int, ...] = static()

    @staticmethod
    def of(
        problem: Likelihood,
        method: type[Proximal],
        sizes: tuple[int, ...],
        penalty: Penalty,
        theta: jax.Array,
        seen: Inspection,
        waiting: jax.Array,
        opening: jax.Array,
    ) -> "LocalModel":
        """For a block with a row for each penalty, at the middle of the rows that are `waiting`.

        The gradient of an `opening` block says little of its later rows, so its first one decides.
        """
        middle = jnp.argmax(2 * jnp.cumsum(waiting) >= waiting.sum())
        rows = single(jnp.where(waiting[:, None], theta, theta[middle]))
        order, level = None, jnp.asarray(0)
        if len(sizes) > 1:
            needed = (theta != 0) | (penalty.l1 == 0)
            l1 = jnp.where(opening, penalty.l1[:1], penalty.l1)
            pressure = jnp.where(needed, jnp.inf, jnp.abs(seen.pull) / l1).max(axis=0)
            order = largest(pressure, sizes[-1])
            level = least_that_holds(sizes, pressing(pressure))

        def at_size(size: int) -> Any:
            chosen = None if order is None else order[:size]
            own = penalty.at(middle).of(chosen)
            hessian, unit = problem.hessian(single(theta[middle]), own.w1 == 0, chosen)
            inner = method.of(hessian, own.scaled(unit), divide(_in_order(rows, chosen), unit))
            parts = unit.astype(theta.dtype), inner
            return jax.tree.map(lambda part: jnp.pad(part, (0, sizes[-1] - size)), parts)

        unit, inner = lax.switch(level, [partial(at_size, size) for size in sizes])
        return LocalModel(theta[middle], seen.overall[middle], order, level, unit, inner, sizes)

    def shuts_out(self, penalty: Penalty, seen: Inspection) -> jax.Array:
        """For each row, whether a coefficient has to enter that this does not cover."""
        if self.order is None:
            return jnp.asarray(False)
        covered = self._restored(jnp.arange(self.sizes[-1]) < jnp.array(self.sizes)[self.level])
        return (~covered & (jnp.abs(seen.pull) > penalty.l1 + seen.slack)).any(axis=1)

    def newton(
        self, penalty: Penalty, theta: jax.Array, seen: Inspection, share: float, done: jax.Array
    ) -> tuple[jax.Array, Any]:
        """Where a step from each row leads, and how many inner steps it took.

        As a fit grows, its curvature changes mostly as a whole, so match that.
        """
        whole = jnp.where(self.overall > 0, seen.overall / self.overall, 1)
        own = penalty.of(self.order).scaled(self.unit).replace(lam=penalty.lam / whole[:, 0])
        origin = divide(_in_order(theta, self.order), self.unit)
        pull = _in_order(seen.pull, self.order) * self.unit / whole

        def at_size(size: int) -> Any:
            inner = jax.tree.map(lambda part: part[(slice(size),) * part.ndim], self.inner)
            first = np.s_[:size]
            new, steps = inner.improve(pull[:, first], own.of(first), origin[:, first], share, done)
            return jnp.pad(new, ((0, 0), (0, self.sizes[-1] - size))), steps

        new, steps = lax.switch(self.level, [partial(at_size, size) for size in self.sizes])
        return self._restored(self.unit * new), steps

    def _restored(self, values: jax.Array) -> jax.Array:
        if self.order is None:
            return values
        back = jnp.zeros_like(self.order).at[self.order].set(jnp.arange(len(self.order), dtype="i"))
        return _in_order(values, back)


def _in_order(values: jax.Array, order: jax.Array | None) -> jax.Array:
    return values if order is None else take(values, np.s_[..., order])
