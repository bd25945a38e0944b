"""How a resample encodes a table, as a small change to one matrix that all resamples share.

That matrix has a dummy for every level in the data. A missing number holds a fixed filler there,
and the next column is its indicator. A resample's own columns then equal those of scikit-learn's
`OneHotEncoder(drop="if_binary", handle_unknown="ignore")` and `SimpleImputer(add_indicator=True)`,
with zeros for those that it lacks. Each is linear in a shared column and the next, so moments carry
over too. All of this works in JAX or NumPy.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxcv.core import Data, Predictor, Struct, static
from jaxcv.core.sparse import Sparse
from jaxcv.design.columns import ColumnMoments
from jaxcv.design.moments import Moments
from jaxcv.linalg.precision import divide, epsilon

_ROUNDINGS = 8  # that a mean may carry


class Role(IntEnum):
    """What a column of the shared matrix holds."""

    NUMBER = 0
    FILLED = 1  # a number with gaps
    INDICATOR = 2  # of the gaps in the column before
    BINARY = 3  # the dummy of the second of two levels
    LEVEL = 4  # one of a full set of dummies
    PADDING = 5


class Recoding(Struct):
    """One resample's columns: scale·x + gap·(the next column) + constant."""

    scale: Float[Array, " p"]
    gap: Any  # the training mean less the filler; None if the table has no gaps
    constant: Float[Array, " p"]
    width: Any  # how many columns the resample has

    def __call__(self, X: Any) -> Any:
        """A sparse X gets zeros for a constant column, which a model's intercept makes up for."""
        if isinstance(X, Sparse):
            a, b = self.scale * (self.constant == 0), self.gap
            return X.mapped(lambda x, j, gaps: x * a[j] + (0 if gaps is None else gaps * b[j]))
        return self.linear(X) + self.constant

    def linear(self, X: Float[Array, "... p"]) -> Float[Array, "... p"]:
        return X * self.scale if self.gap is None else X * self.scale + _next(X) * self.gap

    def data(self, data: Data) -> Data:
        return data.replace(X=self(data.X), width=self.width)

    def moments(self, own: Moments) -> Moments:
        """About the recoded pivot."""
        if self.gap is None:
            xx = self.linear(own.xx) * self.scale[:, None]
        else:
            xx = self.linear(self.linear(own.xx).T)
        return own.replace(x=self.linear(own.x), xx=xx, xy=self.linear(own.xy.T).T)

    def squares(self, values: Float[Array, " p"]) -> Float[Array, " p"]:
        """From the columns' sums of squares, the size of the terms that make up the new ones."""
        return jax.tree.map(lambda factor: factor**2, self).linear(values)


class Encoding(Struct):
    """What each column of the shared matrix is. Each array has p entries."""

    role: Any
    first: Any  # the first and last column that come from the same source
    last: Any
    filler: Any
    has_gaps: bool = static()
    ignores_constants: bool = static()  # see `Model.ignores_constants`

    def learned(self, mean: Float[Array, " p"]) -> Recoding:
        """From the shared columns' means under a resample's training weights."""
        role, seen, xp = self.role, mean > 0, mean.__array_namespace__()
        so_far = xp.cumsum(seen)
        before = so_far[self.first] - seen[self.first]
        first_of_two = (so_far[self.last] - before == 2) & (so_far - before == 1)
        dummy = (role == Role.LEVEL) | (role == Role.INDICATOR)
        dropped = dummy & ~seen | (role == Role.LEVEL) & first_of_two
        flipped = (role == Role.BINARY) & ~seen  # its one level is then the first

        filled, observed = role == Role.FILLED, 1 - _next(mean)
        dropped |= filled & (observed <= _ROUNDINGS * epsilon(mean))
        gap = divide(mean - self.filler, observed * (filled & ~dropped))
        scale = xp.where(flipped, -1, ~dropped).astype(mean.dtype)
        width = xp.sum(~dropped & (role != Role.PADDING)).astype(mean.dtype)
        return Recoding(scale, gap if self.has_gaps else None, flipped.astype(mean.dtype), width)

    def learned_from(self, X: Any, moments: Callable[[Any], ColumnMoments]) -> Recoding:
        """From the rows, whose weighted `moments` this function gives.

        If a column's observed values are all equal, the rounding in their mean must not pass for a
        spread, to be scaled up. A method that works from moments sees that as noise by itself.
        """
        mean = moments(X).mean
        own, xp = self.learned(mean), mean.__array_namespace__()
        if not (self.has_gaps and self.ignores_constants):
            return own
        rounding = _ROUNDINGS * epsilon(mean) * (abs(self.filler) + abs(own.gap))
        flat = (own.gap != 0) & (moments(own(X)).variance * (1 - _next(mean)) <= rounding**2)
        constant = xp.where(flat, self.filler + own.gap, own.constant)
        return Recoding(own.scale * ~flat, own.gap * ~flat, constant, own.width)

    def padded(self, p: int) -> "Encoding":
        more = 0, p - len(self.role)
        padded = jax.tree.map(lambda values: np.pad(values, more), self)
        return padded.replace(role=np.pad(self.role, more, constant_values=Role.PADDING))


class Recoded(Predictor):
    """Fits to a resample's own columns, which predict from the shared ones."""

    recoding: Recoding
    inner: Any

    takes_numpy = property(lambda self: self.inner.takes_numpy)
    coef = property(lambda self: self.inner.coef)
    intercept = property(lambda self: self.inner.intercept)

    @staticmethod
    def of(recoding: Recoding | None, inner: Predictor) -> Predictor:
        return Recoded(recoding, inner) if recoding else inner

    def predict(self, X: Array, offset: Array | None, training: Data) -> Array:
        training = training if self.takes_numpy else self.recoding.data(training)
        return self.inner.predict(self.recoding(X), offset, training)

    def log_predict(self, X: Array, offset: Array | None, training: Data) -> Any:
        return self.inner.log_predict(self.recoding(X), offset, self.recoding.data(training))

    def at(self, index: np.ndarray) -> Predictor:
        return self.replace(inner=self.inner.at(index))

    def join(self, other: Any, axis: int, size: int) -> Predictor:
        return self.replace(inner=self.inner.join(other.inner, axis, size))

    def trimmed(self, n: int, p: int | None, L: int | None) -> Predictor:
        own = self.recoding
        recoding = jax.tree.map(lambda values: values[..., :p], own.replace(width=None))
        recoding = recoding.replace(width=own.width)
        return Recoded(recoding, self.inner.trimmed(n, p, L))


def _next(values: Float[Array, "... p"]) -> Float[Array, "... p"]:
    return values.__array_namespace__().roll(values, -1, axis=-1)
