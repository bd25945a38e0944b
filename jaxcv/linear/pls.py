"""Partial least squares. The fit with k components is step k of conjugate gradients on x'x.

Each direction is made conjugate to all the earlier ones, since rounding would soon undo the short
recurrence. See Björck and Indahl (2017), "Fast and stable partial least squares modelling".
"""

import dataclasses
from functools import partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxcv.core import Data, Grid, Method, Model, Parameter, Shape, Size, Weights, checks, static
from jaxcv.design import Scaling
from jaxcv.linalg.precision import accuracy, divide, epsilon, keeps_digits
from jaxcv.linalg.shifted import NULL
from jaxcv.linear.fits import Linear
from jaxcv.linear.least_squares import Fit, FromDesign, OnSource
from jaxcv.linear.problems import Formed, Gram, OnDesign, Rows
from jaxcv.linear.ridge.solvers import from_dual
from jaxcv.linear.routing import KERNEL_ROWS, KERNEL_WIDTH, from_moments
from jaxcv.linear.solver import Solution
from jaxcv.linear.work import least_squares_work

_K = Parameter("k", low=1, integer=True, has_path=True)
_GRID_SIZE, _WIDENING = 30, 3
_DEPTH_STEP = 10  # components are computed in multiples of this, so that grids share programs


class PLS(Model):
    """Partial least squares regression with k components. Each target is fitted alone."""

    tuning: ClassVar[tuple[Parameter, ...]] = (_K,)
    separable: ClassVar[bool] = True
    intercept: ClassVar[bool] = True
    keeps_rows = property(lambda self: False)

    standardize: bool = static(default=True)

    def __post_init__(self) -> None:
        checks.require_flag("standardize", self.standardize, self.takes_a_grid())

    def ignores_shift(self, of: str) -> bool:
        return True

    def ignores_constants(self) -> bool:
        return True

    def methods(self, shape: Shape) -> list[Method]:
        k = shape.grid["k"]
        most = int(k.max()) if isinstance(k, np.ndarray) else min(shape.n, shape.p)
        depth = most + -most % _DEPTH_STEP
        rows = _Components(FromDesign(self, None), depth, name="rows")
        moments = _Components(from_moments(self, shape, None), depth, name="moments")
        if shape.p > KERNEL_WIDTH * shape.n and shape.n <= KERNEL_ROWS:
            return [_ByKernel(FromDesign(self, None), depth, name="kernel"), rows]
        return [rows] if shape.p > shape.n else [moments, rows]

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        return Size._fields

    def work(self, size: Size, shape: Shape) -> float:
        return least_squares_work(size, shape, direct=True)

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        most = min(_GRID_SIZE, data.X.shape[1], np.count_nonzero(data.weight) // 2)
        return np.arange(1, max(1, most) + 1)

    def widened(self, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        most = min(_WIDENING * values[-1], n // 2)
        full = len(values) >= _GRID_SIZE  # or it has reached the number of columns
        return np.arange(1, most + 1) if upward and full and most > values[-1] else None

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        rule = f"k must be a whole number from 1 to the number of columns, {data.X.shape[1]}."
        return dataclasses.replace(_K, high=data.X.shape[1], rule=rule).checked(values)


class _Components(OnSource):
    depth: int = static()

    def footprint(self, shape: Shape) -> int:
        return self.source.footprint(shape) + (4 * self.depth + shape.L) * shape.p * shape.K

    def fit(self, data: Data, shared: PyTree, weights: Weights, grid: Grid) -> tuple[Fit, Array]:
        own = self.source.centred(data, shared, weights)
        scaling = Scaling.of(own.columns, self.source.model.standardize, True, True)
        factor = divide(1, scaling.spread)
        problem = own.problem.scaled(factor)
        coef, verified = self.solved(problem, grid["k"].astype(jnp.int32) - 1)
        coef *= factor[:, None]
        fits = Linear(coef, jnp.broadcast_to(own.mean_y, coef.shape[::2]), scaling.centre)
        return Fit(fits, own.recoding), verified & keeps_digits(problem.noise)

    def solved(self, problem: Any, at: Array) -> Solution:
        """The fits `at` these positions of each target's path."""
        each = jax.vmap(partial(_path, problem.dense(), self.depth), out_axes=-1)
        path, verified = each(jnp.arange(problem.targets))
        return Solution(path[at], verified[at].all(axis=1))


class _ByKernel(_Components):
    """Wide data has the same components in the eigenbasis of xx', where x'x is diagonal."""

    def solved(self, problem: OnDesign, at: Array) -> Solution:
        values, vectors = jnp.linalg.eigh(problem.design.row_products())
        values *= values > NULL * problem.noise * values[-1]
        root, yy = jnp.sqrt(values)[:, None], jnp.sum(problem.y**2, axis=0)
        small = Gram(jnp.diag(values), root * (vectors.T @ problem.y), yy, problem.noise)
        coef, verified = super().solved(small, at)
        # Once those directions are used up, any that rounding has hidden would be next.
        verified &= at < jnp.count_nonzero(values)
        return Solution(from_dual(problem.design, vectors @ divide(coef, root)), verified)


class _Steps(NamedTuple):
    """Arrays with a row for each component have zeros for those still to come."""

    coef: Float[Array, " p"]
    gradient: Float[Array, " p"]  # there, by a recurrence that saves a product
    gradients: Float[Array, "k p"]  # of length 1
    directions: Float[Array, "k p"]  # each of which gives fitted values of length 1
    images: Float[Array, "k p"]  # x'x times those
    verified: Array


def _path(whole: Formed, depth: int, target: Array) -> tuple[Float[Array, "k p"], Array]:
    """One target's fits with 1 to `depth` components, and which of them rounding has spared."""
    problem = whole.target(target) if isinstance(whole, Gram) else Rows(whole.x, whole.y[:, target])
    zero, trace = jnp.zeros_like(problem.diagonal()), problem.diagonal().sum()
    least = epsilon(zero) ** 1.5 * trace * problem.yy  # of a squared gradient that is not rounding

    def step(last: _Steps, k: Array) -> tuple[_Steps, tuple[Array, Array]]:
        gradient = last.gradient if isinstance(problem, Gram) else problem.gradient(last.coef)
        new = gradient - (last.gradients @ gradient) @ last.gradients
        live = new @ new > least
        direction = new = new * live * lax.rsqrt(jnp.where(live, new @ new, 1))
        for _ in range(2):
            direction -= (last.images @ direction) @ last.directions
        image, size = _times_gram(problem, direction)
        unit = (size > 0) * lax.rsqrt(jnp.where(size > 0, size, 1))
        direction, image = direction * unit, image * unit
        coef = last.coef - (gradient @ direction) * direction
        # The Gram matrix's rounding hides a direction that is nearly flat.
        flat = problem.noise * trace * (direction @ direction) > accuracy(coef)
        verified = last.verified & ~(isinstance(problem, Gram) & (flat | live & (size <= 0)))
        gradients, images = last.gradients.at[k].set(new), last.images.at[k].set(image)
        gradient -= (gradient @ direction) * image
        steps = _Steps(
            coef, gradient, gradients, last.directions.at[k].set(direction), images, verified
        )
        return steps, (coef, verified)

    empty = jnp.zeros((depth, len(zero)), zero.dtype)
    first = _Steps(zero, problem.gradient(zero), empty, empty, empty, jnp.asarray(True))
    return lax.scan(step, first, jnp.arange(depth))[1]


def _times_gram(problem: Formed, vector: Float[Array, " p"]) -> tuple[Array, Array]:
    """x'x times the vector, and the squared length of x times it."""
    if isinstance(problem, Gram):
        return (image := problem.xx @ vector), image @ vector
    return (fitted := problem.x @ vector) @ problem.x, fitted @ fitted
