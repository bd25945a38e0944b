"""Penalized maximum likelihood along a path, by proximal Newton steps.

    minimize over theta:  Σ w·loss(y, offset + x·theta) + penalty(theta)

Each step minimizes the penalty plus a quadratic model of the loss, which is an elastic net.
`SharedHessian` is fast: neighbouring penalties step together, as rows of a matrix, on one
approximate Hessian. `Damped` is sure: exact Hessians, an exact inner solve and a line search.
theta is flat, with the q coefficients of each of K outputs in turn.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxcv.solvers.active_set import descend
from jaxcv.solvers.families import Family
from jaxcv.solvers.optimality import violated
from jaxcv.solvers.precision import accuracy, divide, epsilon
from jaxcv.solvers.problem import Gram, Penalty, Solution
from jaxcv.solvers.proximal import Descent, safe_rate
from jaxcv.solvers.sparse import largest
from jaxcv.struct import Struct, static

_GRADIENT_SLACK = 0.05  # of `accuracy`, in units of the residuals' size
_PERFECT_FIT = 1e-4  # of the variance: the least size that residuals are taken to have
_WIDEST_BLOCK = 17
_STEPS_PER_HESSIAN, _MOST_HESSIANS = 8, 5
_GLANCES = 3  # at most, in a block: where the Hessian is singular, rounding itself makes long steps
_FAR = 3e-5  # after a longer step, the error is still far above float32's rounding
_LEAST_RADIUS = 1e-3  # a smaller theta has no direction to speak of
_INNER_SHARE = 0.03  # the inner solve stops when it changes the step by less than this
_MOST_STEPS, _MOST_HALVINGS = 60, 40
_SETTLED = 1e-2  # a last step in eta above this is a drift to infinity, as under separation


class Inspection(NamedTuple):
    pull: jax.Array  # the negative gradient of the loss
    optimal: jax.Array
    overall: jax.Array  # the loss's mean curvature in eta
    radial: jax.Array  # its curvature along theta: theta'·Hessian·theta


class Likelihood(Struct):
    x: jax.Array  # (n, q), with columns of weighted length at most 1
    y: jax.Array  # (K, n)
    w: jax.Array  # (n,), with sum 1
    offset: jax.Array  # (K, n)
    family: Family = static()

    def eta(self, theta: jax.Array) -> jax.Array:
        products = theta.reshape(-1, self.x.shape[1]) @ self.x.T
        return products.reshape(*theta.shape[:-1], *self.y.shape) + self.offset

    def inspect(self, eta: jax.Array, theta: jax.Array, penalty: Penalty) -> "Inspection":
        residual = self.family.residual(self.y, eta)
        variance = self.family.variance(self.y - residual)
        pull = ((residual * self.w).reshape(-1, len(self.w)) @ self.x).reshape(theta.shape)

        def total(values: jax.Array) -> jax.Array:
            sums = values.reshape(-1, len(self.w)) @ self.w
            return sums.reshape(*theta.shape[:-1], -1).sum(axis=-1, keepdims=True)

        size, overall = jnp.sqrt(total(residual**2)), total(variance)
        slack = _GRADIENT_SLACK * accuracy(theta) * (size + _PERFECT_FIT * overall)
        optimal = ~violated(pull, theta, penalty, 0.0, slack).any(axis=-1) & jnp.isfinite(
            size[..., 0]
        )
        return Inspection(
            pull,
            optimal,
            overall,
            total(self.family.curvature(self.y - residual, eta - self.offset)),
        )

    def hessian(self, eta: jax.Array, free: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The Hessian scaled to a unit diagonal, and the scale. `free` marks unpenalized theta."""
        hessian, (K, q) = self.family.hessian(self.x, self.w, eta), (len(self.y), self.x.shape[1])
        if K > 1:  # a free coefficient can shift in all classes at no cost: make steps avoid that
            own = (jnp.diagonal(hessian) * free).reshape(K, q)
            shift, column = divide(own, jnp.sqrt(own.sum(axis=0))).ravel(), jnp.arange(K * q) % q
            hessian += jnp.where(column == column[:, None], shift * shift[:, None], 0)
        unit = divide(1, jnp.sqrt(jnp.diagonal(hessian)))
        return hessian * unit * unit[:, None], unit


class _Model(NamedTuple):
    hessian: jax.Array
    unit: jax.Array
    rate: jax.Array
    overall: jax.Array  # the mean curvature where it was taken


class SharedHessian(Struct):
    descent: Descent = static()
    blocks: int = static()  # that a path is cut into

    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        """The L×Kq solutions, for penalties in descending order."""
        L = len(penalty.lam)
        size = min(-(-L // self.blocks), _WIDEST_BLOCK)
        blocks = jnp.minimum(jnp.arange(L + -L % size), L - 1).reshape(-1, size)

        rough = _cast(problem)  # for all that only guides: Hessians, and gradients far from the end

        def look(theta: jax.Array, own: Penalty) -> Inspection:
            return problem.inspect(problem.eta(theta), theta, own)

        def glance(theta: jax.Array, own: Penalty) -> Inspection:
            seen = _cast(rough.inspect(rough.eta(_cast(theta)), *_cast((theta, own))), theta.dtype)
            return seen._replace(optimal=jnp.zeros(size, bool))

        def quadratic_model(theta: jax.Array, overall: jax.Array) -> _Model:
            hessian, unit = _cast(
                rough.hessian(rough.eta(_cast(theta)), penalty.w1 == 0), theta.dtype
            )
            return _Model(hessian, unit, safe_rate(hessian), overall)

        def solve_block(carry: Any, index: jax.Array) -> tuple[Any, Any]:
            last, model, alive = carry
            own = penalty.at(index)

            def step(state: Any) -> Any:
                steps, theta, seen, model = state
                # The first step, on the last block's model, is what starts this block well.
                stale = (steps % _STEPS_PER_HESSIAN == 1) | (model.rate == 0)
                left = jnp.cumsum(~seen.optimal)
                middle = jnp.argmax(2 * left >= left[-1])
                model = lax.cond(
                    stale, quadratic_model, lambda *_: model, theta[middle], seen.overall[middle]
                )
                new = self._step(model, own, theta, seen)
                far = (jnp.abs(new - theta).max() > _FAR) & (steps < _GLANCES)
                return steps + 1, new, lax.cond(far, glance, look, new, own), model

            def unfinished(state: Any) -> jax.Array:
                steps, theta, seen, _ = state
                hopeful = (
                    alive
                    & (steps < _STEPS_PER_HESSIAN * _MOST_HESSIANS)
                    & jnp.isfinite(theta).all()
                )
                return hopeful & ~seen.optimal.all()

            theta, seen = jax.tree.map(
                lambda part: jnp.broadcast_to(part, (size, *part.shape)), last
            )
            seen = seen._replace(optimal=jnp.zeros(size, bool))
            _, theta, seen, model = lax.while_loop(unfinished, step, (0, theta, seen, model))
            return (
                jax.tree.map(lambda part: part[-1], (theta, seen)),
                model,
                seen.optimal.all(),
            ), (theta, seen.optimal)

        seen = look(start, penalty.at(blocks[0, 0]))
        no_model = jax.tree.map(
            jnp.zeros_like, jax.eval_shape(quadratic_model, start, seen.overall)
        )
        _, (theta, verified) = lax.scan(
            solve_block, ((start, seen), no_model, penalty.lam[-1] > 0), blocks
        )
        return theta.reshape(-1, len(start))[:L], verified.ravel()[:L]

    def _step(
        self, model: "_Model", penalty: Penalty, theta: jax.Array, seen: Inspection
    ) -> jax.Array:
        """As a fit grows, its curvature changes mostly as a whole and along theta: match both."""
        origin = divide(theta, model.unit)
        radius = origin @ model.hessian
        shared = jnp.sum(origin * radius, axis=1, keepdims=True)
        whole = jnp.where(model.overall > 0, seen.overall / model.overall, 1)
        radial = jnp.where(
            shared > _LEAST_RADIUS * model.overall,
            jnp.clip(seen.radial / shared, whole / 2, whole * 1.2),
            whole,
        )
        bend = divide(radial - whole, shared) * radius

        def descent(coef: jax.Array) -> jax.Array:
            image = (coef - origin) @ model.hessian
            return (
                seen.pull * model.unit
                - whole * image
                - bend * jnp.sum(image * origin, axis=1, keepdims=True)
            )

        def done(new: jax.Array, before: jax.Array) -> jax.Array:
            change, move = (jnp.abs(new - v).max(axis=1) for v in (before, origin))
            return (change <= _INNER_SHARE * move) | seen.optimal

        rate = model.rate / jnp.maximum(whole, radial)
        return (
            model.unit
            * self.descent.minimize(descent, penalty.scaled(model.unit), origin, rate, done)[0]
        )


class Damped(Struct):
    capacity: int | None = static(default=None)  # columns that a step may move; None for all

    def __call__(self, problem: Likelihood, penalty: Penalty, start: jax.Array) -> Solution:
        def solve_one(previous: jax.Array, index: jax.Array) -> tuple[jax.Array, Any]:
            own = penalty.at(index)

            def step(state: Any) -> Any:
                steps, theta, eta, pull, _, passes = state
                theta, moved = self._step(problem, own, theta, eta, pull)
                pull, optimal, *_ = problem.inspect(moved, theta, own)
                change = moved - eta
                change -= change.mean(axis=0) * (len(change) > 1)  # a shift of all classes is none
                drift = jnp.where(problem.w > 0, jnp.abs(change), 0).max()
                return steps + 1, theta, moved, pull, drift, jnp.where(optimal, passes + 1, 0)

            def unfinished(state: Any) -> jax.Array:
                steps, theta, _, _, drift, passes = state
                finished = (passes > 1) | ((passes > 0) & (drift < _SETTLED))
                return (steps < _MOST_STEPS) & ~finished & self._has_room(problem, own, theta)

            eta = problem.eta(previous)
            pull = problem.inspect(eta, previous, own).pull
            _, theta, _, _, drift, passes = lax.while_loop(
                unfinished, step, (0, previous, eta, pull, jnp.zeros_like(own.lam), 0)
            )
            return theta, (theta, (passes > 0) & (drift < _SETTLED))

        return lax.scan(solve_one, start, jnp.arange(len(penalty.lam)))[1]

    def _has_room(self, problem: Likelihood, penalty: Penalty, theta: jax.Array) -> Any:
        if self.capacity is None:
            return True
        used = (theta != 0).reshape(len(problem.y), -1).any(axis=0).sum()
        return (used < self.capacity) & (penalty.lam * penalty.ratio > 0)

    def _step(
        self,
        problem: Likelihood,
        penalty: Penalty,
        theta: jax.Array,
        eta: jax.Array,
        pull: jax.Array,
    ) -> tuple[jax.Array, jax.Array]:
        """The next theta and its eta."""
        K, q, place = len(problem.y), problem.x.shape[1], jnp.arange(len(theta))
        if self.capacity is not None:
            promise = jnp.where(
                (theta != 0) | (penalty.w1 == 0), jnp.inf, jnp.abs(pull) / penalty.w1
            )
            chosen = largest(promise.reshape(K, q).max(axis=0), self.capacity)
            place = (jnp.arange(K)[:, None] * q + chosen).ravel()
            problem = problem.replace(x=problem.x[:, chosen])
        penalty, old = penalty.replace(w1=penalty.w1[place], w2=penalty.w2[place]), theta[place]

        hessian, unit = problem.hessian(eta, penalty.lam * penalty.w1 == 0)
        origin, none = divide(old, unit), jnp.zeros_like(penalty.lam)
        goal = unit * descend(
            Gram(hessian, hessian @ origin + pull[place] * unit, none, none),
            penalty.scaled(unit),
            origin,
        )
        goal_eta = problem.eta(goal)

        def part_way(halvings: Any) -> tuple[jax.Array, jax.Array]:
            back = (
                1 - jnp.asarray(0.5, theta.dtype) ** halvings
            )  # 0 for the whole step, which keeps exact zeros
            return goal + back * (old - goal), goal_eta + back * (eta - goal_eta)

        def terms(eta: jax.Array) -> jax.Array:
            return problem.family.loss(problem.y, eta).sum(axis=0) * problem.w

        before = terms(eta)
        allowed = (
            before.sum()
            + penalty(old)
            + _MOST_HALVINGS * epsilon(theta) * (jnp.abs(before).sum() + penalty(old))
        )

        def too_far(halvings: Any) -> jax.Array:
            new, new_eta = part_way(halvings)
            return ~(terms(new_eta).sum() + penalty(new) <= allowed) & (halvings < _MOST_HALVINGS)

        halvings = lax.while_loop(too_far, lambda halvings: halvings + 1, 0)
        new, new_eta = jax.tree.map(
            lambda a, b: jnp.where(halvings < _MOST_HALVINGS, a, b), part_way(halvings), (old, eta)
        )
        return theta.at[place].set(new), new_eta


def _cast(tree: Any, dtype: Any = jnp.float32) -> Any:
    return jax.tree.map(lambda part: part if part.dtype == bool else part.astype(dtype), tree)
