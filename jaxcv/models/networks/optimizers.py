"""The optax optimizers that need more than a gradient, or whose iterates are not to be scored."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax


def require_supported(state: Any) -> None:
    if _parts(state, optax.LookaheadState):
        raise ValueError(
            "optax.lookahead keeps two sets of parameters, which OptaxModel cannot train. "
            "Pass its fast optimizer alone."
        )


def extra_arguments(
    state: Any, value: jax.Array, gradient: Any, objective: Callable[[Any], jax.Array]
) -> dict[str, Any]:
    """What line searches ask for. They refuse the name by which Sophia takes the objective."""
    extras = {"value": value, "grad": gradient, "value_fn": objective}
    return extras | ({"obj_fn": objective} if _parts(state, optax.contrib.SophiaState) else {})


def for_evaluation(state: Any, params: Any) -> Any:
    """Schedule-free methods train away from their average, and SAM away from its last real step."""
    for part in _parts(state, optax.contrib.SAMState):
        if part.cache is not None:
            in_step = part.steps_since_sync == 0
            params = jax.tree.map(partial(jnp.where, in_step), params, part.cache)
    for part in _parts(state, optax.contrib.ScheduleFreeState):
        if len(jax.tree.leaves(part.z)) < len(jax.tree.leaves(params)):
            raise ValueError("optax's schedule_free must train all the parameters, or none.")
        params = optax.contrib.schedule_free_eval_params(part, params)
    return params


def _parts(state: Any, kind: type) -> list[Any]:
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]
