"""Fitted models, and ways to take them apart and put them together."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.data import Data
from jaxcv.core.struct import Struct, static

GRID, TARGETS = 1, 2  # axes of predictions


class Predictor(Struct):
    """Fits at L grid values. Those of a linear model also have an L×p×K `coef`."""

    takes_numpy: ClassVar[bool] = False  # whether `predict` runs on NumPy arrays, with no compiling

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        """The m×L×K predictions for m rows."""
        raise NotImplementedError

    def log_predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> Any:
        """Their logarithms, if a linear predictor gives those, or else it as `Eta`, or None."""
        return None

    def at(self, index: np.ndarray) -> "Predictor":
        """The fit at grid position `index[k]` for output k, as a predictor with L = 1."""
        return _Selected(self, index)

    def for_labels(self) -> "Predictor":
        """The predictor whose likeliest class is the one to report."""
        return self

    def join(self, other: "Predictor", axis: int, size: int) -> "Predictor":
        """These `size` grid values or targets, and then the other's."""
        return _Joined(self, other, axis, size)

    def trimmed(self, n: int, p: int | None, L: int | None) -> "Predictor":
        """For the first n training rows, p columns and L grid values, where None is all.

        Its arrays are NumPy's, and may have more axes in front.
        """
        raise NotImplementedError

    @classmethod
    def average(cls, members: list[Any]) -> "Predictor | None":
        """One predictor that gives the members' mean prediction, if their form allows it."""
        return None


class Parts(Predictor):
    """Fits to parts of a grid, which may differ in form."""

    parts: Any  # a list
    back: Any  # where each of the grid's positions stands, once they are put end to end
    sizes: tuple[int, ...] = static()

    @property
    def coef(self) -> np.ndarray:
        return np.concatenate([part.coef for part in self.parts])[self.back]

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        each = [part.predict(X, offset, training) for part in self.parts]
        return jnp.concatenate(each, GRID)[:, self.back]

    def at(self, index: np.ndarray) -> Predictor:
        starts = np.cumsum([0, *self.sizes])
        owner = starts.searchsorted(self.back[index], "right") - 1
        return picked(self.parts.__getitem__, owner, self.back[index] - starts[owner])


def picked(part: Callable[[int], Predictor], owner: np.ndarray, place: np.ndarray) -> Predictor:
    """For output k, the fit at position `place[k]` of `part(owner[k])`."""
    used, which = np.unique(owner, return_inverse=True)
    whole, *others = (part(g).at(place * (owner == g)) for g in used)
    for count, other in enumerate(others, 1):
        whole = whole.join(other, GRID, count)
    return whole.at(which) if others else whole


class _Selected(Predictor):
    whole: Predictor
    index: Any

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        return jnp.take_along_axis(
            self.whole.predict(X, offset, training), self.index[None, None], axis=1
        )


class _Joined(Predictor):
    first: Any
    second: Any
    axis: int = static()
    size: int = static()

    @property
    def coef(self) -> np.ndarray:
        return np.concatenate([self.first.coef, self.second.coef], 0 if self.axis == GRID else 2)

    def predict(self, X: jax.Array, offset: jax.Array | None, training: Data) -> jax.Array:
        ys = jnp.split(training.y, [self.size], 1) if self.axis == TARGETS else [training.y] * 2
        pairs = zip((self.first, self.second), ys, strict=True)
        return jnp.concatenate(
            [part.predict(X, offset, training.replace(y=y)) for part, y in pairs], self.axis
        )

    def at(self, index: np.ndarray) -> Predictor:
        if self.axis == TARGETS:
            first, second = self.first.at(index[: self.size]), self.second.at(index[self.size :])
            return first.join(second, TARGETS, self.size)
        later = index >= self.size
        first, second = self.first.at(index * ~later), self.second.at((index - self.size) * later)
        pair = first.join(second, GRID, 1)
        return _Selected(pair, 1 * later) if isinstance(pair, _Joined) else pair.at(1 * later)
