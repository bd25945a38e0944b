"""The problem of any other loss: Σ w·loss(offset + x·coef, y).

Coefficients are flat, with the q of each of K outputs in turn. The first of each is its intercept.
Rows with no weight are copies of the others, since a held-out row could overflow in the link.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxcv.core import Struct
from jaxcv.design import Design
from jaxcv.linalg.blocks import Cut, sum_in_cache
from jaxcv.linalg.precision import divide, epsilon
from jaxcv.linalg.products import row_dots, take, unit_diagonal
from jaxcv.linear.loss import Loss
from jaxcv.linear.path.optimality import kkt_ratio
from jaxcv.linear.penalty import Coefficients, Penalty
from jaxcv.linear.problems import Rows

_GRADIENT_SLACK = 5e-9  # of the rows' gradients; it leaves curves about 1e-8 from exact
_PERFECT_FIT = 1e-4  # the rows' gradients count as at least this share of the curvature, or of 1
_ROUNDINGS = 8  # that a gradient may carry
_BLOCK_CELLS, _LEAST_BLOCK = 2**16, 256  # numbers in a block that stays in cache; its least rows
_HESSIAN_BLOCK, _ROWS_EACH = 512, 3  # least rows in a Hessian's block: in all, and a coefficient
_FEW_ROWS = 8  # with more on the left of a product, XLA is repaid for transposing x
_HESSIAN_CELLS = 2**14  # in a block with more rows than those


class Inspection(NamedTuple):
    """The loss at some fits."""

    gradient: Coefficients
    kkt_ratio: Float[Array, "*L"]  # at most 1 at the optimum; see `optimality.kkt_ratio`
    slack: Float[Array, "*L 1"]  # the error that this allows in the gradient
    curvature: Float[Array, "*L 1"]  # in eta, averaged over the rows


class Shifts(NamedTuple):
    """What has been taken from each column of a `Likelihood`, and is made up by the intercept."""

    amounts: Float[Array, "K q"]

    def coefficients(self, coef: Coefficients, undo: bool = False) -> Coefficients:
        """Those that give the same fit on the shifted columns, or the reverse."""
        each = coef.reshape(*coef.shape[:-1], *self.amounts.shape)
        level = row_dots(each, self.amounts) * (np.arange(each.shape[-1]) == 0)
        return (each - level if undo else each + level).reshape(coef.shape)


class Likelihood(Struct):
    """With its columns formed, each of weighted length at most 1."""

    x: Float[Array, "#K q n"]  # outputs share one matrix, or each has its own
    y: Float[Array, "K n"]
    w: Float[Array, " n"]  # with sum 1
    offset: Float[Array, "K n"]
    present: Bool[Array, " K"]  # the outputs that have a finite optimum
    loss: Loss

    @property
    def outputs(self) -> int:
        return len(self.y)

    def weighted_columns(self) -> Rows:
        return Rows((self.x[0] * jnp.sqrt(self.w)).T, self.y.T)

    def about_modes(self) -> tuple["Likelihood", Shifts]:
        """With each column less its entry nearest 0, so that a rare one is 0 in most rows.

        If its few rows are predicted with near certainty, its gradient is then not lost in the
        rounding of the others. A model with no intercept keeps its columns.
        """
        least, one = jnp.abs(self.x).min(axis=2, keepdims=True), self.x[:, :1, :1]
        mode = (
            jnp.where((self.x == least).any(axis=2, keepdims=True), least, -least).at[:, 0].set(0)
        )
        amounts = jnp.broadcast_to((mode * one)[..., 0], (self.outputs, self.x.shape[1]))
        return self.replace(x=self.x - mode * (one + self.loss.ignores_level)), Shifts(amounts)

    def reach(self) -> Float[Array, " P"]:
        """The most that a change of 1 in each coefficient moves any eta."""
        return jnp.broadcast_to(
            jnp.abs(self.x).max(axis=2), (self.outputs, self.x.shape[1])
        ).ravel()

    def eta(self, coef: Coefficients) -> Float[Array, "*L K n"]:
        return _products(coef.reshape(*coef.shape[:-1], self.outputs, -1), self.x, 1) + self.offset

    def gradient(self, coef: Coefficients) -> Coefficients:
        return self._sums(coef, sizes=False)[0]

    def inspect(
        self,
        coef: Array,
        penalty: Penalty,
        near: Inspection | None = None,
        eta: Array | None = None,
    ) -> Inspection:
        """Given an inspection `near` these fits, only the gradient is taken afresh."""
        gradient, *sizes = self._sums(coef, near is None, eta)
        slack, curvature = near[2:] if near else (_slack(coef, *sizes), sizes[1])
        ratio = kkt_ratio(gradient, coef, penalty, slack).max(axis=-1)
        return Inspection(gradient, ratio, slack, curvature)

    def hessian(self, coef: Float[Array, " P"], free: Bool[Array, " P"]) -> tuple[Array, Array]:
        """It is scaled to have a unit diagonal, and comes with that scale."""
        output, column = jnp.divmod(jnp.arange(len(coef)), self.x.shape[1])

        def of_block(part: Likelihood) -> Array:
            x = jnp.broadcast_to(part.x, (self.outputs, *part.x.shape[1:])).reshape(len(coef), -1)
            return self.loss.hessian(x, output, part.w, part.eta(coef), part.y)

        rows = max(_HESSIAN_BLOCK, _ROWS_EACH * len(coef), _HESSIAN_CELLS // len(coef))
        hessian = self._by_blocks(of_block, rows)
        if self.outputs > 1:  # a free coefficient can shift in all classes: make steps avoid that
            own, same = jnp.diagonal(hessian) * free, column == column[:, None]
            shift = divide(own, jnp.sqrt(same @ own))
            hessian += jnp.where(same, shift * shift[:, None], 0)
        return unit_diagonal(hessian)

    def _sums(self, coef: Coefficients, sizes: bool, known: Array | None = None) -> list[Array]:
        """The gradient, and with `sizes` the rows' mean squared gradient and mean curvature.

        Blocks of rows pay only for many fits, so one whose eta is `known` takes all rows at once.
        """

        def of_block(part: Likelihood) -> list[Array]:
            eta = part.eta(coef.astype(self.x.dtype)) if known is None else known
            slopes, curvature = self.loss.derivatives(eta, part.y)
            means = row_means(slopes, curvature, part.w) if sizes else []
            return [v.astype(coef.dtype) for v in (_products(slopes * part.w, part.x, 2), *means)]

        cells_a_row = self.x[..., 0].size + 2 * coef.size // self.x.shape[1]
        rows = max(_LEAST_BLOCK, _BLOCK_CELLS // cells_a_row) if known is None else len(self.w)
        each, *means = self._by_blocks(of_block, rows)
        if len(self.y) > len(self.x):  # a shift of all classes is flat, so drop its rounding
            each -= each.mean(axis=-2, keepdims=True)
        return [each.reshape(coef.shape), *means]

    def _by_blocks(self, function: Callable[["Likelihood"], PyTree], rows: int) -> PyTree:
        def of_block(cut: Cut, w: Array) -> PyTree:
            x, y, offset = (cut(part, part.ndim - 1) for part in (self.x, self.y, self.offset))
            return function(self.replace(x=x, y=y, w=w, offset=offset))

        if self.loss.couples_rows:
            return function(self)
        return sum_in_cache(of_block, self.w, rows, skips=True)


class LikelihoodOnDesign(Struct):
    """A `Likelihood` whose columns are formed on demand: the intercept's, then the design's."""

    design: Design
    order: Int[Array, " n"]  # the design's row for each of the likelihood's
    bare: Likelihood  # with the intercept's column alone, which is zeros if there is none

    @property
    def outputs(self) -> int:
        return self.bare.outputs

    def dense(self) -> Likelihood:
        columns = self.design.rows(self.order).dense().T
        return self.bare.replace(x=jnp.concatenate([self.bare.x, columns[None]], axis=1))

    def part(self, chosen: Int[Array, "#K q"]) -> Likelihood:
        columns = take(self.design.columns(jnp.maximum(chosen - 1, 0)), np.s_[..., self.order])
        return self.bare.replace(x=jnp.where(chosen[..., None] == 0, self.bare.x, columns))

    def screen(self, chosen: Int[Array, "K q"], coef: Coefficients) -> Coefficients:
        """As for `OnDesign`. The intercepts are always in the set, and get zeros here."""
        own = self.bare.loss.gradient(self.part(chosen).eta(coef), self.bare.y) * self.bare.w
        own = own.reshape(-1, len(self.order))
        gradient = self.design.transposed_times(jnp.zeros_like(own).at[:, self.order].add(own))
        return jnp.pad(gradient, ((0, 0), (1, 0))).reshape(len(coef), -1)


def row_means(slopes: Array, curvature: Array, w: Array) -> list[Float[Array, "*L 1"]]:
    """Of the squared slopes and of the curvature, each added up over the outputs."""
    return [(terms @ w).sum(axis=-1, keepdims=True) for terms in (slopes**2, curvature)]


def _slack(coef: Coefficients, squares: Array, curvature: Array) -> Float[Array, "*L 1"]:
    size = jnp.sqrt(squares) + _PERFECT_FIT * jnp.maximum(curvature, 1)
    noise = _ROUNDINGS * epsilon(coef)
    # Rounding in eta reaches the gradient through the curvature, which a diverged fit lacks.
    slack = max(_GRADIENT_SLACK, noise) * size
    slack += noise * curvature * jnp.abs(coef).sum(axis=-1, keepdims=True)
    return jnp.where(jnp.isfinite(slack), slack, 0)


def _products(rows: Float[Array, "... K _"], x: Float[Array, "#K q n"], axis: int) -> Array:
    """Each output's rows times its matrix, along one axis of x."""
    if len(x) == 1:
        each = rows.reshape(-1, rows.shape[-1])  # XLA is twice as fast with a vector as with a row
        each = each[0] if len(each) == 1 else each
        if axis == 2 and each.size <= _FEW_ROWS * x.shape[2]:
            flat = lax.optimization_barrier(x[0] @ each.T).T
        else:
            flat = jnp.tensordot(each, x[0], (-1, axis - 1))
    else:  # with the outputs first, it is a product that XLA runs fast
        each = lax.optimization_barrier(rows.reshape(-1, *rows.shape[-2:]).swapaxes(0, 1))
        flat = lax.dot_general(each, x, (((2,), (axis,)), ((0,), (0,)))).swapaxes(0, 1)
    return flat.reshape(*rows.shape[:-1], -1)
