"""Generalized linear models: the built-in families, and any loss of the user's."""

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxcv.core import LAM, Data, Grid, Method, Parameter, Shape, Size, checks, static
from jaxcv.core.runtime import standard_settings
from jaxcv.core.sizes import power_of_two
from jaxcv.design import host
from jaxcv.linear.families import BinomialLoss, MultinomialLoss, TweedieLoss
from jaxcv.linear.grids import Extent, penalty_grid
from jaxcv.linear.loss import Loss
from jaxcv.linear.maximum_likelihood import null_derivatives
from jaxcv.linear.penalized import L1_RATIO, RELAX, Penalized
from jaxcv.linear.routing import Task, methods_for, sparse_density
from jaxcv.linear.separation import separating
from jaxcv.linear.work import likelihood_work
from jaxcv.metrics.deviance import deviance
from jaxcv.metrics.scorer import Scorer
from jaxcv.programs.cache import compiled

# Shallower than for least squares: further down, separable classes send the fit towards infinity.
_EXTENT = Extent(margin=1 + 1e-6, l1_depth=(1e-2, 1e-4), ridge_depth=(1e-6, 1e-8))
_LEAST_ROWS = 2**14  # so that most tables share one program for the null fit
_MOST_OFFSET = 80  # exp of more overflows float32, and is no exposure
_SLIGHT = 1e-3  # of the largest of the rows' derivatives: a smaller fault may be rounding


class Generalized(Penalized):
    """A penalized linear model of any loss but least squares."""

    tuning: ClassVar[tuple[Parameter, ...]] = LAM, L1_RATIO, RELAX

    def ignores_shift(self, of: str) -> bool:
        return self.intercept and of == "X"

    def sparse_is_faster_below(self, n: int, p: int) -> float:
        return sparse_density(self, n, p)

    def methods(self, shape: Shape) -> list[Method]:
        return methods_for(Task.of(self, shape))

    def work(self, size: Size, shape: Shape) -> float:
        return likelihood_work(size, shape)

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        slopes, curvature, *_ = self._at_null_fit(data, self.free)
        mean = float(np.average(curvature.mean(axis=1), weights=data.weight))
        return penalty_grid(self, others, data, slopes, mean, _EXTENT)

    def check(self, data: Data) -> None:
        super().check(data)
        if data.y.shape[1] > 1 and not self.classifies:
            name = type(self).__name__
            raise ValueError(f"{name} takes a y with one column. Fit each target in turn.")

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        if not self.free:
            return None
        rows, free = data.weight > 0, np.array(self.free)
        x, y = host.some_columns(data.X, self.free)[rows].astype(float), data.y[rows].astype(float)
        found = free[separating(x, y, not self.classifies, self.intercept)].tolist()
        names = " and ".join(f"column {columns[j] if columns else j!r}" for j in found)
        return names and (
            f"there is separation by the unpenalized {names}: it predicts some outcomes perfectly, "
            "so its coefficient has no finite optimum. Give it a positive penalty_factor."
        )

    @standard_settings()
    def _at_null_fit(self, data: Data, columns: Sequence[int] = ()) -> list[np.ndarray]:
        """See `null_derivatives`. It runs at once, even under a caller's `jit`."""
        X, w = host.some_columns(data.X, columns), data.weight.astype(data.dtype)
        plain = self.replace(penalty_factor=None, bounds=None, column_groups=None)
        own = data.replace(X=X, weight=w)
        rows = max(_LEAST_ROWS, power_of_two(len(X)))
        x64 = jax.enable_x64(data.dtype == np.float64)
        with x64, jax.core.eval_context(), jax.default_matmul_precision("highest"):
            own = jax.device_put(own.padded(rows, len(columns)))
            program = compiled(null_derivatives, (plain, own), devices=(own.y.device,), hasty=False)
            return [np.asarray(part, float)[: len(X)] for part in program(plain, own)]


class Logistic(Generalized):
    """Binary or multinomial logistic regression, on any labels. scikit-learn's C is 1/(lam·Σw)."""

    metric: ClassVar[str] = "log_loss"
    classifies: ClassVar[bool] = True

    l1_ratio: float = static(default=0.0)

    def loss_for(self, K: int) -> Loss:
        return BinomialLoss() if K == 1 else MultinomialLoss()


class Tweedie(Generalized):
    """Tweedie regression with a log link, for amounts that may be 0. scikit-learn's alpha is lam.

    The variance is the mean to some `power`, from 1 to 2. The metric is the model's own deviance.
    """

    takes_offset: ClassVar[bool] = True

    l1_ratio: float = static(default=0.0)
    power: float = static(default=1.5)

    def __post_init__(self) -> None:
        if type(self) is Tweedie and isinstance(self.l1_ratio, float) and self.l1_ratio > 1:
            raise ValueError(f"l1_ratio is from 0 to 1. Did you mean power={self.l1_ratio}?")
        super().__post_init__()
        if not (isinstance(self.power, numbers.Real) and 1 <= float(self.power) <= 2):
            raise ValueError(f"power must be a number from 1 to 2; got {self.power!r}.")
        vars(self).update(power=float(self.power))

    @property
    def metric(self) -> Any:
        return deviance(self.power)

    def loss_for(self, K: int) -> Loss:
        return TweedieLoss(self.power)

    def check(self, data: Data) -> None:
        super().check(data)
        good = data.y >= 0 if self.power < 2 else data.y > 0
        needs = "counts, rates or amounts" if self.power < 2 else "outcomes above 0"
        checks.require_all(good, "y", data.y, ("row",), f"{type(self).__name__} needs {needs}.")
        if (offset := data.offset) is not None:
            remedy = "It is the logarithm of the exposure: pass np.log(exposure)."
            checks.require_all(abs(offset) < _MOST_OFFSET, "offset", offset, ("row",), remedy)


class Poisson(Tweedie):
    """Poisson regression with a log link. `offset` is the logarithm of each row's exposure."""

    power: float = static(default=1, init=False, repr=False)


class Gamma(Tweedie):
    """Gamma regression with a log link, for positive outcomes. scikit-learn's alpha is lam."""

    power: float = static(default=2, init=False, repr=False)


class GLM(Generalized):
    """A linear model for any smooth convex `Loss`, whose mean over the test rows is its metric."""

    takes_offset: ClassVar[bool] = True

    loss: Loss = static()
    l1_ratio: float = static(default=0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.loss, Loss):
            raise ValueError(f"loss must be an instance of a jaxcv.Loss; got {self.loss!r}.")
        if not all(isinstance(option, Hashable) for option in vars(self.loss).values()):
            raise ValueError(f"A loss's options must be numbers, text or tuples: {self.loss!r}.")

    @property
    def metric(self) -> Any:
        of_mean, of_eta = _OwnLoss(self.loss, takes_eta=False), _OwnLoss(self.loss, takes_eta=True)
        return Scorer("loss", of_mean, loss_from_eta=of_eta, models_own=True)

    def describe(self, grid: Grid) -> str:
        return f"{super().describe(grid)} of {self.loss!r}"

    def loss_for(self, K: int) -> Loss:
        return self.loss

    def check(self, data: Data) -> None:
        super().check(data)
        name, rows = f"{type(self.loss).__name__}.value", jax.ShapeDtypeStruct((3,), jnp.float32)
        try:
            shape = jax.eval_shape(self.loss.value, rows, rows).shape
        except jax.errors.JAXTypeError as error:
            remedy = "Write it with jax.numpy, and jnp.where for branches."
            raise ValueError(f"{name} could not be traced. {remedy}") from error
        if shape != rows.shape:
            raise ValueError(f"{name} must give one number for each row; got shape {shape} for 3.")
        slope, curvature, value, derivative, rise = self._at_null_fit(data)
        if (rise < 0).any():
            raise ValueError(f"{type(self.loss).__name__}.mean must increase with eta.")
        for good, fault in [
            (
                np.isfinite(value + slope + curvature),
                "or a derivative overflows or is NaN.",
            ),
            (curvature >= -_SLIGHT * abs(curvature).max(), "is not convex in eta."),
            (~(abs(slope - derivative) > _SLIGHT * abs(slope).max()), "does not match `gradient`."),
        ]:
            checks.require_all(good, "y", data.y, ("row",), f"There, {name} {fault}")

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        remedy = "Widen its curved part, or scale y down."
        return f"the loss may have a kink, or be nearly straight at the scale of y. {remedy}"


@dataclass(frozen=True)
class _OwnLoss:
    """A loss as a metric. It is a class, so that equal ones compile once."""

    loss: Loss
    takes_eta: bool

    def __call__(self, y: Array, predicted: Array) -> Array:
        eta = predicted if self.takes_eta else self.loss.link(predicted)
        return self.loss.value(*jnp.broadcast_arrays(eta, y))
