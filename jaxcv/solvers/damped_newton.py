"""Sure proximal Newton steps along a path.

Each has the exact Hessian, an exact inner solve and a line search. A penalty starts where the last
two point to.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.core.struct import Struct
from jaxcv.linalg.precision import accuracy, divide, epsilon
from jaxcv.solvers.active_set import descend
from jaxcv.solvers.likelihood import Likelihood
from jaxcv.solvers.problem import Gram, Penalty, Solution

_MOST_STEPS, _MOST_HALVINGS = 60, 40
_MOST_PASSES = 6  # steps with a negligible gradient, in which a finite optimum settles


class Damped(Struct):
    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        # A longer last step in eta leaves an error above `accuracy`, or is a drift to infinity.
        settled = accuracy(start) ** 0.5

        falls = -jnp.diff(jnp.log(penalty.lam), prepend=jnp.full(2, jnp.nan, start.dtype))
        onwards = jnp.clip(jnp.nan_to_num(falls[1:] / falls[:-1], posinf=0), 0, 1)

        def solve_one(path: Any, index: jax.Array) -> tuple[Any, Any]:
            own, (before, last) = penalty.at(index), path
            previous = last + onwards[index] * (last - before)
            previous = jnp.where(previous * last > 0, previous, 0)
            # With no penalty, a start far out would hide a drift to infinity in the rounding.
            previous = jnp.where(own.lam > 0, previous, start)

            def step(state: Any) -> Any:
                steps, theta, eta, pull, _, passes = state
                theta, moved = self._step(problem, own, theta, eta, pull)
                pull, excess, *_ = problem.inspect(theta, own)
                change = moved - eta
                change -= change.mean(axis=0) * (len(change) > 1)  # a shift of all classes is none
                drift = jnp.where(problem.w > 0, jnp.abs(change), 0).max()
                return steps + 1, theta, moved, pull, drift, jnp.where(excess <= 1, passes + 1, 0)

            def unfinished(state: Any) -> jax.Array:
                steps, _, _, _, drift, passes = state
                finished = (passes > _MOST_PASSES) | ((passes > 0) & (drift < settled))
                return (steps < _MOST_STEPS) & ~finished

            eta = problem.eta(previous)
            pull = problem.pull(problem.family.residual(problem.y, eta))
            _, theta, _, _, drift, passes = lax.while_loop(
                unfinished, step, (0, previous, eta, pull, jnp.zeros_like(own.lam), 0)
            )
            return (last, theta), (theta, (passes > 0) & (drift < settled))

        return lax.scan(solve_one, (start, start), jnp.arange(len(penalty.lam)))[1]

    def _step(
        self,
        problem: Likelihood,
        penalty: Penalty,
        theta: jax.Array,
        eta: jax.Array,
        pull: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """The next theta and its eta."""
        hessian, unit = problem.hessian(theta, penalty.lam * penalty.w1 == 0)
        origin, none = divide(theta, unit), jnp.zeros_like(penalty.lam)
        goal = unit * descend(
            Gram(hessian, hessian @ origin + pull * unit, none, none),
            penalty.scaled(unit),
            origin,
            last_steps=1,  # in float32 its own tolerance is the looser one
        )
        goal_eta = problem.eta(goal)

        def part_way(halvings: Any) -> tuple[jax.Array, jax.Array]:
            back = (
                1 - jnp.asarray(0.5, theta.dtype) ** halvings
            )  # 0 for the whole step, which keeps exact zeros
            return goal + back * (theta - goal), goal_eta + back * (eta - goal_eta)

        def terms(eta: jax.Array) -> jax.Array:
            return problem.family.loss(problem.y, eta).sum(axis=0) * problem.w

        before = terms(eta)
        allowed = (
            before.sum()
            + penalty(theta)
            + _MOST_HALVINGS * epsilon(theta) * (jnp.abs(before).sum() + penalty(theta))
        )

        def too_far(halvings: Any) -> jax.Array:
            new, new_eta = part_way(halvings)
            return ~(terms(new_eta).sum() + penalty(new) <= allowed) & (halvings < _MOST_HALVINGS)

        halvings = lax.while_loop(too_far, lambda halvings: halvings + 1, 0)
        new, new_eta = jax.tree.map(
            lambda a, b: jnp.where(halvings < _MOST_HALVINGS, a, b),
            part_way(halvings),
            (theta, eta),
        )
        return new, new_eta
