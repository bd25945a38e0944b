"""Ridge, lasso and elastic net, and which method suits which problem."""

from typing import ClassVar

import numpy as np

from jaxcv.core.data import Data, Shape
from jaxcv.core.method import Method
from jaxcv.models.linear import nets
from jaxcv.models.linear.dual import LinearKernel, OwnKernel, dual_methods
from jaxcv.models.linear.grids import SIZE, Depths, null_residual, penalty_grid
from jaxcv.models.linear.least_squares import (
    FromColumns,
    FromFolds,
    FromRows,
    FromTotal,
    FromWeights,
    LeastSquares,
)
from jaxcv.models.linear.leave_one_out import RankOneRidge
from jaxcv.models.linear.penalized import Mixed, Penalized
from jaxcv.models.linear.spectral import Spectral
from jaxcv.solvers.active_set import Polished, active_set
from jaxcv.solvers.homotopy import homotopy
from jaxcv.solvers.least_norm import LeastNorm, SharedCopies
from jaxcv.solvers.moments import packing
from jaxcv.solvers.problem import Solver
from jaxcv.solvers.ridge import Dual, Primal, Singular, dual_solvers, eigen, shifted_solvers
from jaxcv.solvers.sparse import Sparse, Thorough
from jaxcv.solvers.wide_homotopy import WideHomotopy
from jaxcv.solvers.working_set import capacities

# Tall spectra have their optimum far down, while wide data is soon interpolated.
_DEPTHS = {True: Depths(l1=1e-6, ridge=1e-12), False: Depths(l1=1e-3, ridge=1e-8)}
_MANY_TARGETS = 3  # from which it pays to score without forming the coefficients
_LONG_GRID = 5  # penalties for each column, likewise; an accelerator forms them fast enough
_WIDE = 2  # the columns in all, over those in a lasso's working set, from which the set pays
_PACKING_PAYS = 24  # resamples from which sharing the rows' products beats one product each
_LOSS_COST = 40  # of storing a prediction and taking its loss, in a product's operations


class _Gaussian(Penalized):
    separable: ClassVar[bool] = True
    streams: ClassVar[bool] = True

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        return penalty_grid(self.replace(**others), data, null_residual(self, data), _DEPTHS)

    def methods(self, shape: Shape) -> list[Method]:
        ratio = self.fixed_ratio(shape)
        if shape.streamed:
            return [
                FromWeights(self, solver, packed=0) for solver in self._on_moments(shape, ratio)
            ]
        exact = self._ridge(shape) if ratio == 0 else self._sparse(shape, lasso=ratio == 1)
        if self.solver == "optax":
            return [self._from_moments(shape, nets.by_momentum(shape)), *exact]
        return exact

    def _ridge(self, shape: Shape) -> list[Method]:
        wide, layout = shape.p > shape.n, shape.layout
        same_columns = not (self.standardize or self.free)  # in every resample
        solvers = dual_solvers(shape.n, shape.K) if wide else shifted_solvers(shape.p, shape.K)
        long_grid = shape.platform == "cpu" and max(SIZE, _LONG_GRID * shape.p) < shape.L
        fast: list[Method]
        if not wide and same_columns and layout.complement and layout.width == 1:
            fast = [RankOneRidge(self, shape.equal_weights)]
        elif (shape.K >= _MANY_TARGETS or (long_grid and not wide)) and not self.free:
            source = (
                FromRows(self, Dual(eigen)) if wide else self._from_moments(shape, Primal(eigen))
            )
            fast = [Spectral(source, by_fractions) for by_fractions in (True, False)]
        elif not wide:
            fast = [self._from_moments(shape, Primal(solve)) for solve in solvers]
        elif same_columns:
            fast = dual_methods(LinearKernel(self.intercept, self), shape, ill_conditioned=False)
        elif not self.free:
            fast = [OwnKernel(LinearKernel(self.intercept, self), solve) for solve in solvers]
        else:
            fast = [FromRows(self, Dual(solve)) for solve in solvers]
        # Only Cholesky's method is indifferent to the columns' units, and it needs p×p.
        last = [] if wide else [FromRows(self, Thorough(Sparse(active_set)))]
        return [*fast, FromRows(self, Singular()), *last]

    def _sparse(self, shape: Shape, lasso: bool) -> list[Method]:
        n, p = shape[:2]
        sizes = capacities(2 * n + 48, p)  # a whole lasso path visits fewer than 2n columns
        first: Solver
        last: list[Solver]
        wide: list[Solver]
        if lasso:
            pays = p > _WIDE * WideHomotopy.capacity(n)
            sure = LeastNorm(WideHomotopy(True), WideHomotopy.capacity(n))
            wide, first = (
                [WideHomotopy(False), sure] if pays else [],
                SharedCopies(Sparse(homotopy)),
            )
            last = [LeastNorm(Thorough(Sparse(Polished(homotopy), q)), q) for q in sizes]
        else:
            wide, first = nets.on_columns(self, shape), nets.on_gram(self, shape)
            last = [nets.on_gram(self, shape, size, sure=True) for size in sizes]
        fast: list[Method] = [*map(self._from_columns, wide)]
        if not fast and (lasso or sizes[0] is None):
            fast = [self._from_moments(shape, first)]
        return fast + [FromRows(self, solver) for solver in last]

    def _from_columns(self, solver: Solver) -> LeastSquares:
        return (FromRows if self.free else FromColumns)(self, solver)

    def _from_moments(self, shape: Shape, solver: Solver) -> LeastSquares:
        layout = shape.layout
        if not layout.complement:
            if layout.B < _PACKING_PAYS:
                return FromWeights(self, solver, packed=0)
            n, p, K, L = shape[:4]
            by_rows, by_moments = (
                layout.width * L * K * (2 * p + _LOSS_COST),
                p**2 * (n + 2 * L * K),
            )
            pays = by_moments < by_rows and K < _MANY_TARGETS
            return FromWeights(self, solver, packing(p, shape.platform), scores_by_moments=pays)
        # Keeping every fold's moments must not take much more room than the data does.
        if layout.partition and layout.B * shape.p <= 4 * shape.n and shape.p + 10 >= layout.B:
            return FromFolds(self, solver)
        return FromTotal(self, solver)

    def _on_moments(self, shape: Shape, ratio: float | None) -> list[Solver]:
        """The solvers that never go back to the rows, fastest first."""
        if ratio == 0:
            return [*map(Primal, shifted_solvers(shape.p, shape.K)), Sparse(active_set)]
        if ratio == 1:
            return [SharedCopies(Sparse(homotopy)), LeastNorm(Sparse(Polished(homotopy)))]
        return [nets.on_gram(self, shape)]


class Ridge(_Gaussian):
    """Least squares with the penalty lam/2·‖b‖². scikit-learn's alpha is lam·Σw."""

    l1_ratio: ClassVar[float] = 0.0


class Lasso(_Gaussian):
    """Least squares with the penalty lam·‖b‖₁, as in scikit-learn and glmnet."""

    l1_ratio: ClassVar[float] = 1.0


class ElasticNet(Mixed, _Gaussian):
    """Least squares with the penalty lam·(l1_ratio·‖b‖₁ + (1 − l1_ratio)/2·‖b‖²)."""
