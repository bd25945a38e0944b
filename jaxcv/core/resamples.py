"""The form in which resamples enter the kernel."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxcv.core.sparse import Sparse
from jaxcv.core.struct import Struct, static


class Layout(NamedTuple):
    """Facts about a set of B resamples, from which a model chooses how to fit them."""

    B: int
    width: int  # m, the padded number of rows that a resample scores
    complement: bool = False  # each resample trains, with weight 1, on the rows it does not score
    partition: bool = False  # ... and every row is scored exactly once


class Weights(Struct):
    """One resample as a model sees it, with the sample weights multiplied in."""

    index: jax.Array  # its position among the B resamples; B is the refit on all rows
    train: jax.Array  # (n,)
    rows: Any  # (m,) the scored rows; None for all n, in order
    test: jax.Array  # (m,) their weights, 0 on padding
    summary: Any = None  # what `Method.summarize` made of this resample
    refit: bool = static(default=False)  # it trains on all rows, and scores them too
    places: Any = None  # if it is a `part`, where its rows stand among all the scored ones

    def scored(self, array: Any) -> Any:
        """The scored rows of an array with n rows."""
        if isinstance(array, Sparse):
            return array.replace(scored=self.rows)
        return array if self.rows is None else array.at[self.rows].get(mode="clip")

    def part(self, places: jax.Array) -> "Weights":
        """The same resample, scoring only some of its rows. Places past the end are padding."""
        rows = places if self.rows is None else self.rows.at[places].get(mode="clip")
        test = self.test.at[places].get(mode="fill", fill_value=0)
        return self.replace(rows=rows, test=test, places=places)


class Resamples(Struct):
    """Resamples along a leading axis, as compact as their layout allows. Counts are bytes."""

    index: Any
    train: Any  # (n,); None in a complement layout
    rows: Any  # (m,), padded with n
    test: Any  # (m,)

    def weighted(self, weight: jax.Array) -> Weights:
        """One resample's weights. The compiler drops `train` where a model does not read it."""
        if self.train is None:
            train = weight.at[self.rows].set(0, mode="drop")
        else:
            train = weight * self.train.astype(weight.dtype)
        return Weights(self.index, train, self.rows, self.test_weights(weight))

    def test_weights(self, weight: jax.Array) -> jax.Array:
        """Those of the scored rows, in JAX or NumPy."""
        return self.test.astype(weight.dtype) * weight.take(self.rows, mode="clip")

    def trains(self, weight: jax.Array) -> jax.Array:
        """Whether one resample has any row to train on."""
        weights = self.weighted(weight)
        if self.train is None:
            return jnp.count_nonzero(weight) > jnp.count_nonzero(weights.test)
        return jnp.any(weights.train > 0)
