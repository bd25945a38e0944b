"""Cox's proportional hazards model, with Breslow's rule for tied times.

An outcome is its time's rank, from 1, negated if it is censored. So the sums over risk sets are
running sums over ranks, and no row has to be sorted.
"""

from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxcv.core import Data, static
from jaxcv.linalg.precision import divide
from jaxcv.linalg.products import row_products, running_sums, take
from jaxcv.linear.glm import Generalized
from jaxcv.linear.loss import Loss


class _RiskSets(NamedTuple):
    risk: Float[Array, "... n"]  # exp(eta), in a unit that cannot overflow
    at_risk: Float[Array, "... ranks"]  # its weighted sum over the rows that last so long


class CoxLoss(Loss):
    """Minus the log partial likelihood. Each row's term depends on all rows and their weights."""

    on_link_scale: ClassVar[bool] = True
    couples_rows: ClassVar[bool] = True
    ignores_level: ClassVar[bool] = True

    w: Any = None
    rank: Any = None  # of each row, from 0; an unsigned index takes fewer checks
    events: Any = None  # the weight of the events at each rank

    def on_rows(self, y: Float[Array, "1 n"], w: Float[Array, " n"]) -> Self:
        rank = (jnp.abs(y[0]).astype(jnp.int32) - 1).astype(jnp.uint32)
        return self.replace(w=w, rank=rank, events=jnp.zeros_like(w).at[rank].add(w * (y[0] > 0)))

    def value(self, eta: Array, y: Array) -> Array:
        sets = self._risk_sets(eta)
        share = divide(sets.risk, take(sets.at_risk, (..., self.rank)))
        return -jnp.log(jnp.where((y > 0) & (self.w > 0), share, 1))

    def gradient(self, eta: Array, y: Array) -> Array:
        """Of the weighted sum of all terms, over the row's own weight."""
        return self.derivatives(eta, y)[0]

    def curvature(self, eta: Array, y: Array) -> Array:
        """An upper bound."""
        return self._expected(self._risk_sets(eta))

    def derivatives(self, eta: Array, y: Array) -> tuple[Array, Array]:
        return (expected := self.curvature(eta, y)) - (y > 0), expected

    def null_fit(self, y: Array, w: Array, offset: Array) -> Array:
        return jnp.zeros_like(y[:, 0])

    def hessian(self, x: Array, output: Array, w: Array, eta: Array, y: Array) -> Array:
        """The covariance of x in each event's risk set, added up."""
        sets = self._risk_sets(eta)
        sums = self._from_each_rank(x * w * sets.risk)
        means = sums * divide(jnp.sqrt(self.events), sets.at_risk)
        return row_products(x * jnp.sqrt(w * self._expected(sets))) - row_products(means)

    def _risk_sets(self, eta: Array) -> _RiskSets:
        eta = jnp.where(self.w > 0, eta, -jnp.inf)
        # XLA takes the maximum of a whole array several times as fast as that along one row.
        top = eta.max() if eta.size == len(self.w) else eta.max(axis=-1, keepdims=True)
        risk = jnp.exp(eta - lax.stop_gradient(top))
        return _RiskSets(risk, self._from_each_rank(self.w * risk))

    def _expected(self, sets: _RiskSets) -> Float[Array, "... n"]:
        """Each row's cumulative hazard."""
        return sets.risk * take(running_sums(divide(self.events, sets.at_risk)), (..., self.rank))

    def _from_each_rank(self, values: Float[Array, "... n"]) -> Float[Array, "... ranks"]:
        """The sums over the rows of that rank or more."""
        return running_sums(jnp.zeros_like(values).at[..., self.rank].add(values), reverse=True)


class Cox(Generalized):
    """Proportional hazards. y has each row's time and whether it ended in the event.

    It predicts the log hazard relative to the mean training row's.
    """

    metric: ClassVar[str] = "partial_likelihood"
    survival: ClassVar[bool] = True
    takes_offset: ClassVar[bool] = True

    l1_ratio: float = static(default=0.0)
    intercept: bool = static(default=True, init=False, repr=False)  # it only centres the columns

    def loss_for(self, K: int) -> Loss:
        return CoxLoss()

    def why_unconverged(self, data: Data, columns: list[Any] | None) -> str | None:
        cause = "unpenalized columns may order the events perfectly, and have no finite optimum."
        return f"{cause} Give them a positive penalty_factor." if self.free else None
