"""Move a fit, within the null space of its columns, to where its penalty is least.

The fitted values stay as they are. This is the gradient projection method of Rosen (1960), "The
gradient projection method for nonlinear programming", in units in which the L2 term is ‖b‖².
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, PyTree

from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.linalg.products import solver_on
from jaxcv.linalg.shifted import NULL
from jaxcv.linear.path.active_set import up_to_a_kink
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.solver import Solution

_NOISE = 0.1  # of `accuracy`: a slope or a coefficient below this, relatively, is rounding
_SMALL = 1e-3  # a step of this relative length ends the search on one set of signs
_SWEEPS = 4  # of a damped projection, each of which gains up to half the digits
_SPARE_STEPS = 20  # beyond a few for each coefficient


def least_norm(
    gram: Array, unit: Array, noise: Array, penalty: Penalty, coef: Array, signs: Array, due: Array
) -> Solution:
    """Move the `due` fits. `gram` is x'x for columns times `unit`. A sign of 0 holds its entry."""
    root = jnp.sqrt(penalty.w2)
    values, vectors = jnp.linalg.eigh(gram + jnp.diag(unit == 0), symmetrize_input=False)
    null = values <= NULL * noise * values[-1]
    involved = jnp.sum((vectors * null) ** 2, axis=1) > epsilon(gram)
    basis = jnp.linalg.qr(vectors * null * (unit * root * involved)[:, None])[0] * null
    seen = jnp.eye(len(gram), dtype=gram.dtype) - basis @ basis.T  # projects on what rows can see

    def one(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        pending, coef, solved = state
        at = pending.argmax()
        own = penalty.at(at).scaled(1 / root)
        new, settled = _descend(seen, own, root * coef[at] * involved, signs[at] * involved)
        coef = coef.at[at].set(jnp.where(involved, new / root, coef[at]))
        return pending.at[at].set(False), coef, solved.at[at].set(settled)

    start = due, coef, jnp.ones_like(due)
    return Solution(*lax.while_loop(lambda state: state[0].any(), one, start)[1:])


def _descend(seen: Array, penalty: Penalty, start: Array, sign: Array) -> tuple[Array, Array]:
    """Minimize the penalty, keeping seen·b and the signs, and say whether that succeeded.

    Each of its terms is projected alone, so that the rounding in a tied L1 term can be dropped
    before it swamps the other.
    """
    cost, (low, high), held = sign * penalty.w1, penalty.piece(sign), sign == 0
    size, steepest = jnp.abs(start).max(), jnp.abs(cost).max()
    noise, damping = _NOISE * accuracy(start), epsilon(start) ** 0.5
    weight = penalty.ratio / jnp.maximum(1 - penalty.ratio, epsilon(start) * divide(steepest, size))

    def slope(coef: Array, moving: Array) -> Array:
        """The projected gradient of the `moving` entries, and the others' Lagrange multipliers."""
        solve, terms = solver_on(seen, moving, damping), jnp.stack([coef, cost], 1)

        def refine(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
            solved = solve(state[0])
            return damping * solved, state[1] + solved

        along, dual = lax.fori_loop(0, _SWEEPS, refine, (terms * moving[:, None], 0 * terms))
        l2, l1 = jnp.where(moving[:, None], along, terms - seen @ dual).T
        return l2 + jnp.where(jnp.abs(l1) > noise * steepest, weight * l1, 0)

    def step(state: PyTree) -> PyTree:
        coef, moving, _, steps = state
        gradient = slope(coef, moving)
        move = -gradient * moving
        new, stopped = up_to_a_kink(coef, move, (low, high), noise * size)
        settled = ~stopped.any() & (jnp.abs(move).max() <= _SMALL * size)
        has_room = jnp.where(gradient < 0, coef < high, coef > low)
        entering = settled & ~moving & ~held & has_room & (jnp.abs(gradient) > noise * size)
        return new, (moving & ~stopped) | entering, settled & ~entering.any(), steps + 1

    def unfinished(state: PyTree) -> Array:
        return ~state[2] & (state[3] < 4 * len(start) + _SPARE_STEPS)

    coef, _, done, _ = lax.while_loop(unfinished, step, (start, (start != 0) & ~held, size == 0, 0))
    coef = penalty.project(jnp.where(held | (sign * coef > noise * size * (start == 0)), coef, 0))
    unseen = jnp.abs(seen @ (coef - start)).max() <= 10 * noise * size
    # The start was an optimum, so a real gain means that the columns only seemed dependent.
    return coef, done & unseen & (cost @ (start - coef) <= 10 * _SMALL * (cost @ start))
