"""Fitted linear models."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxcv.core import GRID, Data, Predictor, static
from jaxcv.core.sparse import Sparse
from jaxcv.linear.loss import IMPOSSIBLE, Loss
from jaxcv.metrics.scorer import Eta


class Linear(Predictor):
    """level + (x − centre)·coef. Keeping the centre stops a large offset from cancelling digits."""

    takes_numpy: ClassVar[bool] = True

    coef: Any  # (L, p, K), in JAX or NumPy
    level: Any  # (L, K)
    centre: Any  # (p,)

    @staticmethod
    def of(fits: Any) -> "Linear":
        """From linear fits in any form."""
        if isinstance(fits, Linear):
            return fits
        coef = fits.coef
        return Linear(
            coef, coef.__array_namespace__().broadcast_to(fits.level, coef.shape[::2]), fits.centre
        )

    @property
    def intercept(self) -> Any:
        return self.level - self.centre @ self.coef

    def predict(self, X: Array, offset: Array | None, training: Data) -> Array:
        if isinstance(X, Sparse):
            L, p, K = self.coef.shape
            return (X @ self.coef.swapaxes(0, 1).reshape(p, -1)).reshape(-1, L, K) + self.intercept
        xp = X.__array_namespace__()
        return xp.tensordot(X - self.centre, self.coef, axes=(1, 1)) + self.level

    def at(self, index: np.ndarray) -> "Linear":
        own = index, np.arange(len(index))
        return self.replace(coef=self.coef.swapaxes(1, 2)[own].T[None], level=self.level[own][None])

    def trimmed(self, n: int, p: int | None, L: int | None) -> "Linear":
        coef, level = self.coef[..., :L, :p, :], self.level[..., :L, :]
        return self.replace(coef=coef, level=level, centre=self.centre[..., :p])

    def join(self, other: Predictor, axis: int, size: int) -> Predictor:
        if not isinstance(other, Linear):
            return super().join(other, axis, size)
        place = 0 if axis == GRID else -1
        level = other.level + (self.centre - other.centre) @ other.coef
        coef = np.concatenate([self.coef, other.coef], place)
        return self.replace(coef=coef, level=np.concatenate([self.level, level], place))

    @classmethod
    def average(cls, members: list[Any]) -> "Linear | None":
        centre = members[0].centre
        levels = [one.level + (centre - one.centre) @ one.coef for one in members]
        return Linear(np.mean([one.coef for one in members], 0), np.mean(levels, 0), centre)


class Linked(Linear):
    """A linear predictor, plus any offset, through the inverse link."""

    takes_numpy: ClassVar[bool] = False

    loss: Loss = static()

    def predict(self, X: Array, offset: Array | None, training: Data) -> Array:
        return self.loss.mean(self._eta(X, offset, training))[..., 0]

    def log_predict(self, X: Array, offset: Array | None, training: Data) -> Array | Eta:
        if isinstance(logs := self.loss.log_mean(self._eta(X, offset, training)), Eta):
            return Eta(logs.values[..., 0])
        return jnp.where(self.level < -IMPOSSIBLE / 2, -jnp.inf, logs[..., 0])

    def _eta(self, X: Array, offset: Array | None, training: Data) -> Float[Array, "m L K 1"]:
        eta = super().predict(X, offset, training)
        return (eta if offset is None else eta + offset[:, None, None])[..., None]

    @classmethod
    def average(cls, members: list[Any]) -> None:
        return None
