"""What the engine runs.

A `Model` offers `Method`s, fastest first. A method fits the whole grid under one resample's weights
and says which fits it has verified. The engine hands a resample with an unverified fit to the next
method, so a shortcut needs to know its limits, not to beat them.
"""

from typing import Any

import jax

from jaxcv.core.data import Data, Grid, Shape
from jaxcv.core.predictor import Predictor
from jaxcv.core.resamples import Resamples, Weights
from jaxcv.core.struct import Struct, static


class Method(Struct):
    """One way to fit a model. Every function here is traced, and may be vmapped."""

    name: str = static(default="fit", kw_only=True)  # as `Result.methods` reports it

    def footprint(self, shape: Shape) -> int:
        """About how many numbers `fit` holds at once for one resample."""
        return shape.n * (shape.p + shape.L * shape.K)

    def effort(self) -> int:
        """How many times longer than a usual method of its footprint it takes."""
        return 1

    def vectorizes_up_to(self) -> int:
        """The most numbers in a resample for which a CPU gains by fitting many side by side."""
        return 2**13

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        """What all resamples share. `folds` has them all if they partition the rows."""
        return None

    def host_footprint(self, shape: Shape) -> int | None:
        """About how many numbers `prepare` holds at once in NumPy, if it can run there.

        A CPU then prefers that: nothing compiles, and BLAS halves the work of a symmetric product.
        """
        return None

    def parts(self, shape: Shape, count: int) -> list["Method"]:
        """Up to `count` methods of one form, whose `prepare`s give this one's when put end to end.

        This lets all of a CPU's cores share work that XLA would do on one.
        """
        return [self]

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        """Work that pays to do for a whole chunk at once. `fit` finds it in `weights.summary`."""
        return None

    def fit(self, data: Data, shared: Any, weights: Weights, grid: Grid) -> tuple[Any, jax.Array]:
        """A pytree that stands for the L fits, and which of them are verified."""
        raise NotImplementedError

    def encoded(self, encoding: Any) -> "Method | None":
        """This method for a table with this `Encoding`, if its shared work can be recoded."""
        return None

    def alone(self, data: Data, weights: Weights, grid: Grid) -> tuple[Predictor, jax.Array]:
        """All the steps, for a resample whose columns are its own."""
        shared = self.prepare(data, None)
        weights = weights.replace(summary=self.summarize(data, shared, weights))
        fit, verified = self.fit(data, shared, weights, grid)
        return self.export(data, shared, fit), verified

    def export(self, data: Data, shared: Any, fit: Any) -> Predictor:
        """The fits in a form that predicts new rows."""
        return fit

    def held_out(self, data: Data, shared: Any, weights: Weights, fit: Any) -> jax.Array:
        """The m×L×K predictions for the scored rows."""
        offset = None if data.offset is None else weights.scored(data.offset)
        return self.export(data, shared, fit).predict(weights.scored(data.X), offset, data)

    def squared_error(
        self, data: Data, shared: Any, weights: Weights, fit: Any
    ) -> tuple[jax.Array, jax.Array] | None:
        """A shortcut to the L×K mean squared errors, if there is one, and which it vouches for."""
        return None
