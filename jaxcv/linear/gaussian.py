"""Ridge, lasso and elastic net."""

from typing import ClassVar

import numpy as np

from jaxcv.core import LAM, Data, Method, Parameter, Shape, Size, static
from jaxcv.design import host
from jaxcv.linear.families import SquaredLoss
from jaxcv.linear.grids import Extent, penalty_grid
from jaxcv.linear.loss import Loss
from jaxcv.linear.penalized import L1_RATIO, RELAX, Penalized
from jaxcv.linear.routing import Task, methods_for, shares_more_when_dense, sparse_density
from jaxcv.linear.work import group_work, least_squares_work

# Tall spectra have their optimum far down, while wide data is soon interpolated.
_EXTENT = Extent(margin=1 + 1e-10, l1_depth=(1e-3, 1e-6), ridge_depth=(1e-8, 1e-12))


class _Gaussian(Penalized):
    """Penalized least squares."""

    separable: ClassVar[bool] = True
    streams: ClassVar[bool] = True

    def loss_for(self, K: int) -> Loss:
        return SquaredLoss()

    def ignores_shift(self, of: str) -> bool:
        return self.intercept

    def sparse_is_faster_below(self, n: int, p: int) -> float:
        return sparse_density(self, n, p)

    def prefers_dense(self, shape: Shape) -> bool:
        return shares_more_when_dense(Task.of(self, shape))

    def methods(self, shape: Shape) -> list[Method]:
        return methods_for(Task.of(self, shape))

    def work(self, size: Size, shape: Shape) -> float:
        task = Task.of(self, shape)
        return least_squares_work(size, shape, task.kind != "net") + task.grouped * group_work(size)

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        w = data.weight / data.weight.sum(dtype=float)
        y, free = data.y.astype(float), host.some_columns(data.X, self.free).astype(float)
        if self.intercept:
            y, free = (v - v[w.argmax()] for v in (y, free))
            y, free = (v - w @ v for v in (y, free))
        if self.free:
            root = np.sqrt(w)[:, None]
            y = y - free @ np.linalg.lstsq(root * free, root * y)[0]
        return penalty_grid(self, others, data, -y, 1, _EXTENT)


class Ridge(_Gaussian):
    """Least squares with the penalty lam/2·‖b‖². scikit-learn's alpha is lam·Σw."""

    l1_ratio: ClassVar[float] = 0.0


class Lasso(_Gaussian):
    """Least squares with the penalty lam·‖b‖₁, as in scikit-learn and glmnet."""

    tuning: ClassVar[tuple[Parameter, ...]] = LAM, RELAX
    l1_ratio: ClassVar[float] = 1.0


class ElasticNet(_Gaussian):
    """Least squares with the penalty lam·(l1_ratio·‖b‖₁ + (1 − l1_ratio)/2·‖b‖²)."""

    tuning: ClassVar[tuple[Parameter, ...]] = LAM, L1_RATIO, RELAX

    l1_ratio: float = static(default=0.5)
