"""Ridge, lasso and elastic net, and which method suits which problem."""

from typing import ClassVar

import numpy as np

from jaxcv.models.linear.dual import LinearKernel
from jaxcv.models.linear.grids import penalty_grid
from jaxcv.models.linear.least_squares import FromFolds, FromRows, FromTotal, FromWeights
from jaxcv.models.linear.leave_one_out import RankOneRidge
from jaxcv.models.linear.penalized import Mixed, Penalized
from jaxcv.models.protocol import Data, Method, Shape
from jaxcv.solvers.active_set import active_set
from jaxcv.solvers.homotopy import homotopy
from jaxcv.solvers.problem import Solver
from jaxcv.solvers.proximal import proximal
from jaxcv.solvers.ridge import Dual, Primal, Singular, shifted_solvers
from jaxcv.solvers.sparse import Sparse, Thorough, capacities

_PACKING_PAYS = 24  # resamples from which sharing the rows' products beats one product each


class _Gaussian(Penalized):
    def auto_grid(self, data: Data) -> np.ndarray:
        return penalty_grid(self, data)

    def methods(self, shape: Shape) -> list[Method]:
        ratio = self.fixed_ratio(shape)
        return self._ridge(shape) if ratio == 0 else self._sparse(shape, lasso=ratio == 1)

    def _ridge(self, shape: Shape) -> list[Method]:
        n, p, layout = shape.n, shape.p, shape.layout
        same_columns = not (self.standardize or self.free)  # in every resample
        solvers = shifted_solvers(min(n, p), shape.K)
        fast: list[Method]
        if p > n:
            fast = [
                LinearKernel(self, solve) if same_columns else FromRows(self, Dual(solve))
                for solve in solvers
            ]
            return [*fast, FromRows(self, Singular())]
        if same_columns and layout.complement and layout.width == 1:
            fast = [RankOneRidge(self, shape.equal_weights)]
        else:
            fast = [self._from_moments(shape, Primal(solve)) for solve in solvers]
        return [*fast, FromRows(self, Singular()), FromRows(self, Thorough(Sparse(active_set)))]

    def _sparse(self, shape: Shape, lasso: bool) -> list[Method]:
        first, *larger = capacities(shape.n, shape.p)
        path = Sparse(homotopy if lasso else proximal, first)
        fast: list[Method] = [] if first else [self._from_moments(shape, path)]
        if lasso:
            fast.append(FromRows(self, path))
        return fast + [
            FromRows(self, Thorough(Sparse(active_set, size))) for size in (first, *larger)
        ]

    def _from_moments(self, shape: Shape, solver: Solver) -> Method:
        layout = shape.layout
        if not layout.complement:
            return FromWeights(self, solver, packed=layout.B >= _PACKING_PAYS)
        # Keeping every fold's moments must not take much more room than the data does.
        if layout.partition and layout.B * shape.p <= 4 * shape.n and layout.B <= shape.p + 10:
            return FromFolds(self, solver)
        return FromTotal(self, solver)


class Ridge(_Gaussian):
    """Least squares with the penalty lam/2·‖b‖². scikit-learn's alpha is lam·Σw."""

    l1_ratio: ClassVar[float] = 0.0


class Lasso(_Gaussian):
    """Least squares with the penalty lam·‖b‖₁, as in scikit-learn and glmnet."""

    l1_ratio: ClassVar[float] = 1.0


class ElasticNet(Mixed, _Gaussian):
    """Least squares with the penalty lam·(l1_ratio·‖b‖₁ + (1 − l1_ratio)/2·‖b‖²)."""
