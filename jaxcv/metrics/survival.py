"""Scores of log relative hazards. An outcome is its time's rank, from 1, negated if censored."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxcv.linalg.precision import epsilon
from jaxcv.linalg.products import running_sums
from jaxcv.metrics.scorer import TIE, Scorer, total


def _partial_likelihood(y: Array, predicted: Array, weight: Array) -> Array:
    """Minus Breslow's log partial likelihood of these rows alone, for each event."""
    rank = jnp.abs(y[:, 0, 0])
    order, events = jnp.argsort(-rank), weight * (y[:, 0, 0] > 0)
    last = jnp.searchsorted(-rank[order], -rank, side="right") - 1  # of the rows that are at risk
    # A row of weight 0 gets a finite term, so that derivatives stay finite too.
    scored, never = weight[:, None, None] > 0, jnp.finfo(weight.dtype).min / 2
    terms = jnp.where(
        scored, predicted + jnp.log(jnp.where(scored, weight[:, None, None], 1)), never
    )
    top = lax.stop_gradient(terms.max(axis=0))

    def plainly(own: Array) -> Array:
        sums = jnp.moveaxis(running_sums(jnp.exp(jnp.moveaxis(own - top, 0, -1))), -1, 0)
        return jnp.log(jnp.where(sums > 0, sums, 1)) + top

    # Sums of logarithms take many times as long, and are needed only where a term would underflow.
    narrow = jnp.where(scored, terms - top, 0).min() > np.log(jnp.finfo(weight.dtype).tiny) / 2
    at_risk = lax.cond(narrow, plainly, lax.cumlogsumexp, terms[order])
    return total(at_risk[last] - predicted, events) / events.sum()


def _concordance(y: Array, predicted: Array, weight: Array) -> Array:
    """Harrell's C. An event is compared with later times, and with censoring at the same time."""
    y, predicted = (
        y[:, 0, 0],
        lax.stop_gradient(jnp.where(weight[:, None] > 0, predicted[..., 0], 0)),
    )
    key = (2 * jnp.abs(y) + (y < 0)).astype(jnp.int32)

    def concordant(eta: Array) -> Array:
        order = jnp.argsort(eta)
        steps = jnp.diff(eta[order], prepend=-jnp.inf) > TIE * epsilon(eta) * jnp.abs(eta).max()
        # Tied predictions count half: in one of these orders they all count, and in the other none.
        ways = (order[jnp.lexsort((sign * key[order], steps.cumsum()))] for sign in (1, -1))
        both = jnp.stack([*ways])
        return jax.vmap(_inversions)(key[both], weight[both]).mean()

    rising = jnp.argsort(key)
    through = weight[rising].cumsum()
    later = through[-1] - through[jnp.searchsorted(key[rising], key, side="right") - 1]
    pairs = (weight * (y > 0)) @ later
    return jnp.where(pairs > 0, jax.vmap(concordant, 1)(predicted) / pairs, jnp.nan)[:, None]


def _inversions(key: Int[Array, " m"], weight: Float[Array, " m"]) -> Array:
    """The weight of the pairs in which an even key comes after a larger one, in m log m time.

    Each pair is counted at the highest bit in which it differs. A stable partition by each bit in
    turn keeps the keys that agree in all higher bits together, and in their first order.
    """
    bits, place = 32 - lax.clz(key.max()), jnp.arange(len(key), dtype=jnp.int32)

    def count(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (key, weight, so_far), bit = state, (bits - 1 - step).astype(jnp.int32)
        high, prefix = key >> bit & 1, key >> bit + 1
        before = jnp.cumsum(weight * high) - weight * high
        before -= lax.cummax(jnp.where(prefix != jnp.roll(prefix, 1), before, 0))
        so_far += (weight * (1 - high) * (1 - key % 2)) @ before
        ones = jnp.cumsum(high)
        new = jnp.where(high == 1, len(key) - ones[-1] + ones - 1, place - ones)
        return key.at[new].set(key), weight.at[new].set(weight), so_far

    return lax.fori_loop(0, bits, count, (key, weight, jnp.zeros_like(weight[0])))[2]


SURVIVAL = [
    Scorer(
        name, statistic=function, greater_is_better=up, needs_several_rows=True, needs_times=True
    )
    for name, function, up in [
        ("partial_likelihood", _partial_likelihood, False),
        ("concordance", _concordance, True),
    ]
]
