"""Kernel ridge regression. Its algebra is that of wide ridge, in `linear.ridge.kernel`."""

import numbers
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.parameter import LAM, Parameter
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Weights
from jaxcv.core.sizes import Size
from jaxcv.core.struct import static
from jaxcv.design.columns import pivot
from jaxcv.linalg.precision import epsilon
from jaxcv.linear.grids import SIZE
from jaxcv.linear.ridge.kernel import DualFit, Kernel
from jaxcv.linear.routing import Task, methods_for
from jaxcv.models.sweep import Sweep, Swept

_TOP, _DEPTH = 1e2, 1e-8  # the automatic grid's ends, times the mean of k(x, x)
_MOST_CANCELLATION = 100  # in the exponent, over the kernel's own rounding
_ASYMMETRY = 1e-5  # relative; a kernel matrix computed in float32 has this much


class KernelRidge(Model):
    """Least squares with the penalty lam/2·‖f‖² in a kernel's space.

    `kernel` is "rbf", exp(−gamma·‖x − z‖²) with gamma 1/p by default; "linear"; "precomputed", for
    which X holds each row's kernel with the n training rows; or a function from m×p and n×p rows to
    their m×n matrix. scikit-learn's alpha is lam·Σw.
    """

    tuning: ClassVar[tuple[Parameter, ...]] = LAM, Parameter("gamma", low=0, excludes_low=True)
    separable: ClassVar[bool] = True
    implicit: ClassVar[bool] = True
    race_block: ClassVar[int] = 2

    kernel: str | Callable[[jax.Array, jax.Array], jax.Array] = static(default="rbf")
    gamma: Any = None
    intercept: bool = static(default=True)

    def __post_init__(self) -> None:
        checks.require_flag("intercept", self.intercept)
        if not callable(self.kernel) and self.kernel not in ("rbf", "linear", "precomputed"):
            raise ValueError(
                'kernel must be "rbf", "linear", "precomputed" or a function; '
                f"got {self.kernel!r}. {self.takes_a_grid()}"
            )
        if self.gamma is not None and not checks.is_traced(self.gamma):
            self._check_gamma(np.ravel(self.gamma))

    def describe(self, grid: Grid) -> str:
        return f"KernelRidge ({getattr(self.kernel, '__name__', self.kernel)})"

    def ignores_shift(self, of: str) -> bool:
        if of == "y":
            return self.intercept
        return self.kernel == "rbf" or (self.kernel == "linear" and self.intercept)

    def methods(self, shape: Shape) -> list[Method]:
        def routed(gamma: Any, shape: Shape) -> list[Method]:
            return methods_for(Task(shape, None, self._kernel(gamma), "ridge", np.zeros(1)))

        if "gamma" not in shape.grid:
            return routed(self.gamma, shape)
        table, back = shape.paths(self.tuning)
        gammas = shape.grid["gamma"].reshape(-1, shape.L)[0, table[:, 0]]
        methods = routed(gammas, shape._replace(L=table.shape[1]))
        return [Sweep(method, table, back, name=method.name) for method in methods]

    def padded_axes(self, shape: Shape) -> tuple[str, ...]:
        return Size._fields if self.kernel in ("rbf", "linear") else ("m", "L", "B")

    def work(self, size: Size, shape: Shape) -> float:
        n, p, m, L, B = size
        solving = min(2 * n**2, L * m**2 if shape.layout.complement else np.inf)
        return n**2 * (10 + p + 0.2 * n) + 0.1 * B * n * (solving + L * shape.K * m)

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        X, w = data.X, data.weight / data.weight.sum(dtype=float)
        if self.kernel == "rbf":
            size = 1.0
        elif self.kernel == "linear":
            size = w @ np.sum((X - self.intercept * (w @ X)) ** 2, axis=1)
        elif self.kernel == "precomputed":
            size = w @ np.diagonal(X)
        else:
            own = jax.vmap(lambda row: self._kernel(None).between(row, row)[0, 0])
            size = w[w > 0] @ np.asarray(own(jnp.asarray(X[:, None], jnp.float32)))[w > 0]
        return (abs(size) or 1) * np.geomspace(_TOP, _DEPTH, SIZE // 2)

    def check(self, data: Data) -> None:
        X = data.X
        if self.kernel == "precomputed" and not (
            X.shape[0] == X.shape[1] and np.abs(X - X.T).max() <= _ASYMMETRY * np.abs(X).max()
        ):
            raise ValueError(
                f"A precomputed kernel must be symmetric and n×n; X, of shape {X.shape}, is not."
            )

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        if name == "gamma":
            self._check_gamma(values)
        return super().check_values(name, values, data)

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Any:
        """Solve (W·K + lam·I) a + w·level = W·y with Σ a = 0 directly, which JAX differentiates."""
        w, n = weights.train / weights.train.sum(), len(data.y)
        last = jnp.append(jnp.full_like(w, self.intercept), not self.intercept)
        right = jnp.vstack([w[:, None] * data.y, jnp.zeros_like(data.y[:1])])

        def path(kernel: _Function, lams: jax.Array) -> _Expansion:
            matrix = kernel.matrix(data)

            def one(lam: jax.Array) -> jax.Array:
                lam += epsilon(w) * (w @ jnp.diagonal(matrix))  # for copied rows at 0
                system = w[:, None] * matrix + lam * jnp.eye(n, dtype=w.dtype)
                return jnp.linalg.solve(jnp.vstack([jnp.column_stack([system, w]), last]), right)

            dual = jax.lax.map(jax.checkpoint(one), lams)
            return _Expansion(kernel, DualFit(dual[:, :n], dual[:, n]))

        if not isinstance(solution, Swept):
            return path(self._kernel(self.gamma), grid["lam"])
        table = jnp.zeros(solution.predictors.fit.level.shape[:2], int)
        table = (
            table.ravel().at[solution.back].set(jnp.arange(len(solution.back))).reshape(table.shape)
        )
        each = self._kernel(grid["gamma"][table[:, 0]]), grid["lam"][table]
        return solution.replace(predictors=jax.lax.map(lambda own: path(*own), each))

    def _kernel(self, gamma: Any) -> "_Function":
        return _Function(self.intercept, self.kernel, gamma)

    def _check_gamma(self, values: np.ndarray) -> None:
        if self.kernel != "rbf":
            raise ValueError('gamma belongs to kernel="rbf". Leave it out.')
        if not all(
            isinstance(value, numbers.Real) and 0 < float(value) < np.inf
            for value in values.tolist()
        ):
            raise ValueError(f"gamma must be positive and finite; got {values.tolist()}.")


class _Function(Kernel):
    kind: Any = static()
    gamma: Any

    def matrix(self, data: Data) -> jax.Array:
        return self.between(data.X, data.X, data.width)

    def predictor(self, data: Data, fit: DualFit) -> Predictor:
        return _Expansion(self, fit)

    def between(self, X: jax.Array, training: jax.Array, width: Any = None) -> jax.Array:
        if self.kind == "precomputed":
            return X
        if callable(self.kind):
            matrix = jnp.asarray(self.kind(X, training), X.dtype)
            if matrix.shape != (len(X), len(training)):
                raise ValueError(
                    f"kernel must map m×p and n×p rows to an m×n matrix; got shape {matrix.shape}."
                )
            return matrix
        # A shift changes neither distances nor a linear fit with an intercept, and saves digits.
        centre = jax.lax.stop_gradient(pivot(training)) * (self.intercept or self.kind == "rbf")
        a, b = X - centre, training - centre
        if self.kind == "linear":
            return a @ b.T
        width = X.shape[1] if width is None else width
        gamma = 1 / width if self.gamma is None else jnp.asarray(self.gamma, X.dtype)
        own, others = jnp.sum(a**2, axis=1), jnp.sum(b**2, axis=1)
        # A product is the quick way to distances, but rounds them as finely as it does the lengths.
        distance = jax.lax.cond(
            gamma * (own.max() + others.max()) <= _MOST_CANCELLATION,
            lambda: jnp.maximum(own[:, None] + others - 2 * a @ b.T, 0),
            lambda: jax.lax.map(jax.checkpoint(lambda x: jnp.sum((x - training) ** 2, axis=1)), X),
        )
        return jnp.exp(-gamma * distance)


class _Expansion(Predictor):
    kernel: _Function
    fit: DualFit

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return self.fit.combine(self.kernel.between(X, training.X, training.width))

    def trimmed(self, n: int, p: int | None, L: int | None) -> Predictor:
        dual, level = self.fit.dual[..., :L, :n, :], self.fit.level[..., :L, :]
        return self.replace(fit=DualFit(dual, level))
