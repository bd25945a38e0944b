"""The method that turns a resample into a `Likelihood`, and hands it to a solver."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PyTree

from jaxcv.core import Data, Grid, Method, Shape, Weights, static
from jaxcv.design import Design, Scaling
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, divide, rank_tolerance
from jaxcv.linalg.products import take
from jaxcv.linear.fits import Linked
from jaxcv.linear.likelihood import Likelihood, LikelihoodOnDesign
from jaxcv.linear.loss import Loss, Rescaled, derivative
from jaxcv.linear.path.damped_newton import unpenalized
from jaxcv.linear.path.driver import flat_positions
from jaxcv.linear.penalized import Penalized
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.relaxed import relaxed_likelihood
from jaxcv.linear.solver import Solution, Start

_NEWTON_STEPS = 4  # for each penalty, as a rule


class MaximumLikelihood(Method):
    """It scales the columns and the loss, so that no solver has to."""

    model: Penalized
    solver: Any  # a `Driver`, or a solver around one
    rotates: bool = static()  # wide data, to at most n columns, which a ridge penalty allows
    reaches_zero: bool = static(default=False)  # whether the grid may have a penalty of 0
    sorts_rows: bool = static(default=False)  # puts training rows first; not for a sparse X

    def footprint(self, shape: Shape) -> int:
        n, p, K, L = shape[:4]
        q = min(n, p) if self.rotates else self.solver.sets[-1][0] or p
        return 4 * (n * (p + (q + 10) * K) + (q * K) ** 2 + L * p * K)

    def effort(self) -> int:
        return _NEWTON_STEPS

    def vectorizes_up_to(self) -> int:
        return 0

    def posed(self, design: Design, rows: Array, bare: Likelihood) -> Any:
        """The problem, as the solver takes it."""
        return LikelihoodOnDesign(design, rows, bare)

    def fit(self, data: Data, shared: PyTree, weights: Weights, grid: Grid) -> tuple[Linked, Array]:
        model, w, K = self.model, weights.train / weights.train.sum(), data.y.shape[1]
        design, free = Design.of(data.X), np.array(model.free, int)
        scaling = model.scaling(design.column_moments(w))
        design, penalty = design.standardized(scaling), model.penalty(grid, scaling)
        scaled = penalty.scaled(scaling.nonzero_unit)
        if self.rotates:
            design, scaled, basis = _rotated(design, w, scaled, free)
            free = np.arange(len(scaled.w1) - len(free), len(scaled.w1))

        rows, weight = _training_rows(w, first=self.sorts_rows)
        null = _Null.of(model, data, rows, weight)
        problem, start = LikelihoodOnDesign(design, rows, null.problem), null.start(len(scaled.w1))
        each = scaled.replace(lam=scaled.lam / null.size).with_intercepts(K).scaled(null.unit)
        coef, verified = self.solver(
            self.posed(design, rows, null.problem), each, Start.of(start.ravel())
        )
        if "relax" in grid:
            fits = Solution(coef, verified)
            coef, verified = relaxed_likelihood(problem, each, fits, grid["relax"])
        if model.free:  # there is an optimum at every penalty, or at none, as for these alone
            own = jnp.append(0, 1 + free)[None]
            place = flat_positions(own, start.shape[1], K)
            verified &= unpenalized(problem.part(own), each.part(place), start[:, own]).verified

        coef = null.unit * coef.reshape(len(coef), K, -1)
        level, coef = coef[..., 0], coef[..., 1:]
        if self.reaches_zero:
            shortest = partial(_in_row_space, design.weighted(w), scaled)
            coef, verified = if_needed((scaled.lam == 0).any(), shortest, Solution(coef, verified))
        coef = penalty.project((coef @ basis.T if self.rotates else coef) * scaling.unit)
        level -= level.mean(axis=1, keepdims=True) * (K > 1)  # a shift of all classes is no change
        return Linked(coef.mT, level + null.limit, scaling.centre, model.loss_for(K)), verified


def _training_rows(w: Float[Array, " n"], first: bool) -> tuple[Array, Array]:
    """n rows and their weights. Any of weight 0 is a copy of a training row, and may come last."""
    if not first:
        return jnp.where(w > 0, jnp.arange(len(w)), jnp.argmax(w)), w
    rows = jnp.flatnonzero(w, size=len(w), fill_value=jnp.argmax(w))
    return rows, w[rows] * (jnp.arange(len(w)) < jnp.count_nonzero(w))


class _Null(NamedTuple):
    """The problem of the intercepts alone, for a loss that has been rescaled if it needs to be."""

    problem: Likelihood
    level: Float[Array, " K"]  # its solution
    limit: Float[Array, " K"]  # see `Loss.limit`
    unit: Array  # these two are as in `Rescaled`
    size: Array

    @staticmethod
    def of(model: Penalized, data: Data, rows: Int[Array, " n"], w: Float[Array, " n"]) -> "_Null":
        y, one = take(data.y, rows).T, jnp.ones_like(w[0])
        loss = model.loss_for(len(y)).on_rows(y, w)
        offset = jnp.zeros_like(w) if data.offset is None else take(data.offset, rows)
        limit, unit, size = loss.limit(y, w), one, one
        level = jnp.where(limit == 0, loss.null_fit(y, w, offset), 0)
        if not loss.on_link_scale:
            loss = Rescaled.of(loss, level[:, None] + offset, y, w)
            unit, size = loss.unit, loss.size
        x = jnp.full_like(w, model.intercept and not loss.ignores_level)[None, None]
        problem = Likelihood(x, y, w, (offset + limit[:, None]) / unit, limit == 0, loss)
        return _Null(problem, level * model.intercept / unit, limit, unit, size)

    def start(self, p: int) -> Float[Array, "K q"]:
        """With p coefficients of 0 after each intercept."""
        return jnp.pad(self.level[:, None], ((0, 0), (0, p)))


@jax.jit
def null_derivatives(model: Penalized, data: Data) -> list[Float[Array, "n K"]]:
    """Each row's gradient and curvature, at the unpenalized fit to the few columns of X.

    A user's loss also gives its value, and the derivatives of that and its mean, to be checked.
    """
    rows, w = _training_rows(data.weight / data.weight.sum(), first=False)
    p, K = data.X.shape[1], data.y.shape[1]
    null = _Null.of(model, data, rows, w)
    problem, coef = null.problem, null.start(p).ravel()
    if p:
        design, zeros = Design.of(data.X), jnp.zeros_like(coef)
        scaling = Scaling.of(design.column_moments(w), False, model.intercept, True)
        problem = LikelihoodOnDesign(design.standardized(scaling), rows, problem).dense()
        coef = unpenalized(problem, Penalty(zeros, zeros, zeros, zeros), coef).coef[0]
    eta, y = null.unit * problem.eta(coef), problem.y
    loss = model.loss_for(K).on_rows(y, w)
    found = [loss.gradient(eta, y), loss.curvature(eta, y)]
    if hasattr(model, "loss"):
        found += [loss.value(eta, y), Loss.gradient(loss, eta, y), derivative(loss.mean, eta)]
    return [part.T for part in found]


def _rotated(design: Design, w: Array, penalty: Penalty, free: np.ndarray) -> PyTree:
    """At most n principal components and then the free columns, their penalty, and the basis."""
    scale = divide(1, jnp.sqrt(penalty.w2))
    x = design.weighted(w).scaled(scale).dense()
    span, triangle = (
        jnp.linalg.qr(x.T) if len(x) < len(scale) else (jnp.eye(len(scale), dtype=x.dtype), x.T)
    )
    turn = jnp.linalg.eigh(triangle @ triangle.T)[1]
    # Drop the components that are rounding, unless a column is as small as they are.
    lengths, columns = (jnp.linalg.norm(v, axis=0) for v in (triangle.T @ turn, x))
    least = accuracy(x) * jnp.where(columns > 0, columns, jnp.inf).min()
    unit = divide(lengths > jnp.minimum(rank_tolerance(x) * lengths.max(), least), lengths)
    kept = jax.nn.one_hot(free, len(scale), dtype=x.dtype).T
    basis = jnp.hstack([span @ (turn * unit) * (scale * (columns > 0))[:, None], kept])
    weight = jnp.pad(unit + (unit == 0), (0, len(free)))
    return Design.of(design.times(basis)), penalty.replace(w1=weight, w2=weight**2), basis


def _in_row_space(design: Design, penalty: Penalty, solution: Solution) -> Solution:
    """Where there is no penalty, drop any part of the coefficients that the rows cannot see."""
    (coef, verified), x = solution, design.dense()
    scale = lax.rsqrt(jnp.where(penalty.w2 > 0, penalty.w2, 1))
    _, values, right = jnp.linalg.svd(x * scale, full_matrices=False)
    seen = right * (values > rank_tolerance(x) * values[0])[:, None]
    dependent = jnp.count_nonzero(seen.any(axis=1)) < jnp.count_nonzero(x.any(axis=0))
    due = ((penalty.lam == 0) & dependent)[:, None, None]
    coef = jnp.where(due, coef / scale @ seen.T @ seen * scale, coef)
    return Solution(coef, verified & penalty.allows(coef).all(axis=1))
