"""Ridge, lasso and elastic net, and which method suits which problem."""

from typing import ClassVar

import numpy as np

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
from jaxcv.models.linear.maximum_likelihood import UnitOutcome
from jaxcv.models.linear.penalized import Mixed, Penalized
from jaxcv.models.linear.spectral import Spectral
from jaxcv.models.protocol import Data, Method, Shape
from jaxcv.solvers.active_set import Polished, active_set
from jaxcv.solvers.elastic_net import Iterative
from jaxcv.solvers.homotopy import homotopy
from jaxcv.solvers.moments import packing
from jaxcv.solvers.problem import PathSolver, Solver
from jaxcv.solvers.proximal import Momentum
from jaxcv.solvers.ridge import Dual, Primal, Singular, dual_solvers, eigen, shifted_solvers
from jaxcv.solvers.screening import STRETCH, Screened
from jaxcv.solvers.shared_hessian import BLOCK, SharedHessian
from jaxcv.solvers.sparse import Sparse, Thorough
from jaxcv.solvers.wide_homotopy import WideHomotopy
from jaxcv.solvers.wide_net import WideNet
from jaxcv.solvers.working_set import SAVING, capacities

# Tall spectra have their optimum far down, while wide data is soon interpolated.
_DEPTHS = {True: Depths(l1=1e-6, ridge=1e-12), False: Depths(l1=1e-3, ridge=1e-8)}
_MANY_TARGETS = 3  # from which it pays to score without forming the coefficients
_LONG_GRID = 5  # penalties for each column, likewise; an accelerator forms them fast enough
_FEW_COLUMNS = 40  # for which Cholesky solves beat proximal steps at any correlation
_WIDE = 2  # the columns in all, over those in a lasso's working set, from which the set pays
_FEW_ROWS, _MOSTLY_LASSO = 300, 0.9  # up to which a wide net is best solved by its residual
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
            return [
                self._from_moments(shape, Sparse(Iterative(SharedHessian(Momentum, BLOCK)))),
                *exact,
            ]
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
        net = active_set if self.solver == "exact" or p <= _FEW_COLUMNS else self._net(shape)
        sizes = capacities(2 * n + 48, p)  # a whole lasso path visits fewer than 2n columns
        fast = self._wide_lasso(shape) if lasso else self._wide_net(shape)
        if not fast and (lasso or sizes[0] is None):
            fast = [self._from_moments(shape, Sparse(homotopy if lasso else net))]
        sure = Polished(homotopy) if lasso else net
        return fast + [FromRows(self, Thorough(Sparse(sure, size))) for size in sizes]

    def _wide_lasso(self, shape: Shape) -> list[Method]:
        if shape.p <= _WIDE * WideHomotopy.capacity(shape.n):
            return []
        return [self._from_columns(WideHomotopy(sure)) for sure in (False, True)]

    def _wide_net(self, shape: Shape) -> list[Method]:
        """Newton steps come first if there are many rows, or the L2 term has a small share."""
        n, p, K = shape[:3]
        sizes = [q for q in capacities(3 * n // 2, p, SAVING)[:2] if q]
        if not sizes or self.solver == "exact":
            return []
        ratios = shape.grid.get("l1_ratio", np.array(self.l1_ratio))
        most = ratios.max() if isinstance(ratios, np.ndarray) else 1  # which traced ones may be
        paths, sets = shape.paths("l1_ratio"), (*sizes, p) if shape.platform == "cpu" else (p,)

        def by_residual(sure: bool) -> Method:
            lasso = WideHomotopy(sure) if most == 1 and WideHomotopy.capacity(n) <= p else None
            return self._from_columns(WideNet(paths, sets, sure, lasso))

        steps = Screened(self.newton_steps(shape, STRETCH), sizes[0])
        newton = [UnitOutcome(self, steps, paths)] if K == 1 else []
        if n <= _FEW_ROWS and most <= _MOSTLY_LASSO:
            return [by_residual(sure=False), *newton, by_residual(sure=True)]
        return [*newton, by_residual(sure=False), by_residual(sure=True)]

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
            return [Sparse(homotopy), Sparse(Polished(homotopy))]
        return [Sparse(self._net(shape))]

    def _net(self, shape: Shape) -> PathSolver:
        return Polished(Iterative(self.newton_steps(shape, BLOCK)))


class Ridge(_Gaussian):
    """Least squares with the penalty lam/2·‖b‖². scikit-learn's alpha is lam·Σw."""

    l1_ratio: ClassVar[float] = 0.0


class Lasso(_Gaussian):
    """Least squares with the penalty lam·‖b‖₁, as in scikit-learn and glmnet."""

    l1_ratio: ClassVar[float] = 1.0


class ElasticNet(Mixed, _Gaussian):
    """Least squares with the penalty lam·(l1_ratio·‖b‖₁ + (1 − l1_ratio)/2·‖b‖²)."""
