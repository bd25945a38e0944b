"""Logistic and Poisson regression."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Data, Shape
from jaxcv.core.method import Method
from jaxcv.core.parameter import Parameter
from jaxcv.core.struct import static
from jaxcv.models.linear.dependence import may_be_dependent
from jaxcv.models.linear.grids import Depths, penalty_grid
from jaxcv.models.linear.maximum_likelihood import MaximumLikelihood
from jaxcv.models.linear.penalized import Mixed
from jaxcv.models.linear.separation import separating
from jaxcv.solvers import families
from jaxcv.solvers.damped_newton import Damped
from jaxcv.solvers.proximal import Momentum, Splitting
from jaxcv.solvers.screening import STRETCH, Screened
from jaxcv.solvers.shared_hessian import SharedHessian
from jaxcv.solvers.working_set import SAVING, capacities

# Shallower than for least squares: further down, separable classes send the fit towards infinity.
_DEPTHS = {True: Depths(l1=1e-4, ridge=1e-8), False: Depths(l1=1e-2, ridge=1e-6)}
_CLASS_SHARE = 0.7  # `usual_share`, for each of several classes that has coefficients of its own
_NET_GROWTH = 0.7  # of the columns that an L2 term adds, as a power of its size over the L1 term's
_SPARE_COLUMNS = 8
_MARGIN = 1 + 1e-6  # lifts the top of a grid clear of the solver's tolerance
_STEADY_BLOCK, _LEAST_BLOCK = 20, 3  # penalties that share a Hessian, at most and at least
_MANY_ROWS, _ROWS_EACH = 1000, 4  # in all and for each unknown; with fewer, Hessians change fast
_FEW_UNKNOWNS = 100  # for which damped steps cost less than compiling a second attempt
_NULL_STEPS = 50
_MOST_OFFSET = 80  # exp of more overflows float32, and is no exposure


class _Generalized(Mixed):
    usual_share: ClassVar[float]  # columns for each row, in a lasso's first working set

    l1_ratio: float = static(default=0.0)

    def methods(self, shape: Shape) -> list[Method]:
        ratio, (n, p) = self.fixed_ratio(shape), shape[:2]
        sizes = self._working_sets(shape)
        solvers = [] if self.solver == "exact" else self._fast_solvers(shape, ratio, sizes)
        solvers += [
            Screened(Damped(), size, sure=True, persists=size == sizes[-1]) if size else Damped()
            for size in sizes
        ]
        rotate = ratio == 0 and p > n  # which leaves at most n columns
        paths = shape.paths([Parameter("l1_ratio")])
        # Settling ties adds half to the time to compile, so the first method may leave it out.
        ties = self.known_ratios(shape).max() == 1 and may_be_dependent(shape.X)
        return [
            MaximumLikelihood(
                self, one, paths, ratio != 0, ties or i > 0 or one is solvers[-1], rotate
            )
            for i, one in enumerate(solvers)
        ]

    def _working_sets(self, shape: Shape) -> list[int | None]:
        """A lasso rarely uses as many columns as there are rows. An L2 term brings in more."""
        (n, p, K), least = shape[:3], self.known_ratios(shape).min()
        if least == 0:
            return [None]
        share = self.usual_share if K == 1 else _CLASS_SHARE * (K - 1) / K
        usual = int(min(p, n * share * (1 + (1 / least - 1) ** _NET_GROWTH))) + _SPARE_COLUMNS
        return capacities(usual, p, SAVING, growth=2)[: 2 if least == 1 else None]

    def _fast_solvers(
        self, shape: Shape, ratio: float | None, sizes: Sequence[int | None]
    ) -> list[Any]:
        """A second attempt has shorter blocks, and more room in any working set."""
        n, p, K = shape[:3]
        inner = Momentum if self.solver == "optax" else Splitting
        sparse = ratio != 0 and shape.platform == "cpu"
        steady = n >= max(_MANY_ROWS, _ROWS_EACH * p * K)
        attempts = [(_STEADY_BLOCK if steady else STRETCH, sizes[0])]
        if K * (min(n, p) if ratio in (0, 1) else p) > _FEW_UNKNOWNS:
            attempts.append((_LEAST_BLOCK, sizes[:2][-1]))
        steps = [(SharedHessian(inner, block, sparse), size) for block, size in attempts]
        return [Screened(one, size) if size else one for one, size in steps]

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        w = data.weight / data.weight.sum(dtype=float)
        mean, variance = self._null_fit(data, w)
        return penalty_grid(
            self.replace(**others),
            data,
            _MARGIN * (data.y - mean),
            _DEPTHS,
            float(w @ variance.mean(axis=1)),
        )

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        if not self.free:
            return None
        rows, free = data.weight > 0, np.array(self.free)
        x, y = data.X[np.ix_(rows, free)].astype(float), data.y[rows].astype(float)
        found = free[separating(x, y, not self.classifies, self.intercept)].tolist()
        names = " and ".join(f"column {columns[j] if columns else j!r}" for j in found)
        return names and (
            f"there is separation by the unpenalized {names}: it predicts some outcomes perfectly, "
            "so its coefficient has no finite optimum. Give it a positive penalty_factor."
        )

    def _mean_and_variance(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raise NotImplementedError

    def _null_fit(self, data: Data, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fit with no penalized column, by Newton steps for each output, in NumPy."""
        if self.classifies and self.intercept and not self.free:
            mean = np.broadcast_to(w @ data.y, data.y.shape)
            return mean, mean * (1 - mean)
        free = data.X[:, list(self.free)] - self.intercept * (w @ data.X[:, list(self.free)])
        x = np.column_stack([np.full(len(w), float(self.intercept)), free]) * (w > 0)[:, None]
        eta = np.zeros(data.y.shape) + (
            0 if data.offset is None else np.where(w > 0, data.offset, 0)[:, None]
        )
        damping = 1 if eta.shape[1] == 1 else 0.5  # the classes' separate steps add up
        for _ in range(_NULL_STEPS * eta.shape[1]):
            mean, variance = self._mean_and_variance(eta)
            hessians = np.stack([x.T @ (v[:, None] * x) for v in w * variance.T])
            move = (
                x @ (np.linalg.pinv(hessians) @ ((w * (data.y - mean).T) @ x)[..., None])[..., 0].T
            )
            if np.abs(move).max() < 1e-12:
                break
            eta += damping * move / max(1, np.abs(move).max() / 2)
        return mean, variance


class Logistic(_Generalized):
    """Binary or multinomial logistic regression, on any labels. scikit-learn's C is 1/(lam·Σw)."""

    metric: ClassVar[str] = "log_loss"
    classifies: ClassVar[bool] = True
    usual_share: ClassVar[float] = 0.84

    def family(self, K: int) -> families.Family:
        return families.Binomial() if K == 1 else families.Multinomial()

    def _mean_and_variance(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = (
            np.logaddexp(0, eta)
            if eta.shape[1] == 1
            else np.logaddexp.reduce(eta, 1, keepdims=True)
        )
        mean = np.exp(eta - total)
        return mean, mean * (1 - mean)


class Poisson(_Generalized):
    """Poisson regression with a log link. `offset` is the logarithm of each row's exposure."""

    metric: ClassVar[str] = "deviance"
    takes_offset: ClassVar[bool] = True
    usual_share: ClassVar[float] = 1.0

    def family(self, K: int) -> families.Family:
        return families.Poisson()

    def check(self, data: Data) -> None:
        super().check(data)
        if data.y.shape[1] > 1:
            raise ValueError("Poisson takes a y with one column. Fit each target in turn.")
        checks.require_all(data.y >= 0, "y", data.y, ("row",), "Poisson needs counts or rates.")
        if data.offset is not None:
            remedy = "It is the logarithm of the exposure: pass np.log(exposure)."
            checks.require_all(
                np.abs(data.offset) < _MOST_OFFSET, "offset", data.offset, ("row",), remedy
            )

    def _mean_and_variance(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.exp(eta), np.exp(eta)
