"""Among a lasso's optima, the one of least norm, from products with X alone; see `ties`.

A fit whose L2 term is too weak for the solver to heed is moved in the same way.

In continuous data only copies of a column tie, and they share their coefficient. Otherwise there
are two steps. Projecting a generic vector on the null space of the tied columns shows which of them
are dependent, as a rule a few rare ones. The method of multipliers then minimizes the norm of
those, with the fitted values held.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxcv.core import static
from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import MARGIN, accuracy, divide, single
from jaxcv.linear.matrix_free import MatrixFree, OnProducts, as_columns, as_rows, in_whole_vectors
from jaxcv.linear.path.copies import Copies, probes
from jaxcv.linear.path.driver import Driver
from jaxcv.linear.path.projected import minimum
from jaxcv.linear.path.quadratic import Columns, Quadratic
from jaxcv.linear.path.ties import may_tie
from jaxcv.linear.path.truncated_newton import is_weak
from jaxcv.linear.penalty import Penalty, sides
from jaxcv.linear.solver import Solution, Solver, Start, from_blocks, in_blocks

_PROJECTIONS, _SHARE = 3, 1e-3  # rounds that find the null space; the gradient that a round leaves
_IN_NULL_SPACE = 1e-6  # of a generic vector's entries; also about the chance of missing a column
# The norm's weight, against that of the fitted values: as a rule, and at least for any column.
_WEIGHT, _LEAST = 1e-4, 1e-6
_MOST_ROUNDS = 40


class LeastNorm(Solver):
    """A driver's fits, each moved to the optimum of least norm."""

    driver: Driver
    width: int = static()  # fits that are moved together
    general: bool = static()  # whether columns that are not copies may tie

    def __call__(self, problem: MatrixFree, penalty: Penalty, start: Start) -> Solution:
        fits, whole = self.driver(problem, penalty, start), problem.dense()
        L, K = len(penalty.lam), problem.outputs
        if self.general:
            blocks = in_blocks(L, self.width)
            m, of_block = blocks.shape[1], partial(_of_block, whole, penalty, fits)
            moved = lax.map(of_block, blocks[:, in_whole_vectors(m)])
            return from_blocks(jax.tree.map(lambda v: v[:, :m], moved), L)
        own = penalty.part(slice(len(penalty.w1) // K))
        penalized, rows = own.w1 > 0, probes(len(whole.w), whole.w.dtype) * whole.w
        products = whole.x.transposed_times(rows.T[:, None])[:, 0].T * penalized
        copies = Copies.with_products(products, own.by_column(lambda v: v + ~penalized))

        def shared(position: Array) -> Array:
            coef = fits.coef[position]
            due = may_tie(penalty.at(position[None]), coef[None])[0]
            return jnp.where(due, copies.shared(copies.merged(coef.reshape(K, -1))).ravel(), coef)

        return fits._replace(coef=lax.map(shared, jnp.arange(L)))


def _of_block(problem: OnProducts, penalty: Penalty, fits: Solution, index: Array) -> Solution:
    own, coef, verified = penalty.at(index), fits.coef[index], fits.verified[index]
    K = problem.outputs
    due = verified & (is_weak(own) & (coef != 0) & (own.w1 > 0)).any(axis=1)

    def settle(_: Solution) -> Solution:
        gradient = problem.gradient(coef)
        gap = jnp.abs(gradient + own.l2 * coef) - own.l1
        noise = MARGIN * jnp.where(own.off_kinks(coef), jnp.abs(gap), 0).max(axis=1, keepdims=True)
        tied = (jnp.abs(gap) <= noise + accuracy(coef) * own.l1) & due[:, None]
        tied &= ((coef != 0) | (gradient != 0)) & jnp.repeat(problem.present, len(own.w1) // K)
        change = _Change.of(problem, len(index))
        movable = as_rows(change.dependent(as_columns(tied, K)))

        sign = sides(coef, gradient)
        box = tuple(jnp.where(movable, end, coef) for end in own.piece(sign))
        weight = jnp.where(own.w2 > 0, own.w2, 1) * movable
        least = jnp.where(movable, weight, jnp.inf).min(axis=1, keepdims=True)
        weight *= jnp.maximum(divide(_WEIGHT, weight.max(axis=1, keepdims=True)), _LEAST / least)

        def move(_: Solution) -> Solution:
            new, solved = change.shortest(*as_columns((coef, box, weight), K))
            return Solution(as_rows(new), verified & solved)

        return if_needed(movable.any(), move, Solution(coef, verified))

    return if_needed(due.any(), settle, Solution(coef, verified))


class _Change(NamedTuple):
    """The weighted sum of squares by which a move changes the fitted values."""

    exact: Quadratic
    rough: Quadratic  # in float32

    @staticmethod
    def of(problem: OnProducts, m: int) -> "_Change":
        w, K = problem.w[:, None, None], problem.outputs
        share = jnp.broadcast_to(problem.present[:, None] / problem.present.sum(), (len(w), K, m))
        weights, shares = (w * share).astype(w.dtype), share.astype(w.dtype)
        terms = weights, shares if K > 1 else None, jnp.zeros((), w.dtype)
        return _Change(Quadratic(problem.x, *terms), Quadratic(problem.x.single(), *single(terms)))

    def gradient(self, move: Columns) -> Columns:
        return self.exact.hessian_times(move)

    def dependent(self, tied: Bool[Array, "q K m"]) -> Bool[Array, "q K m"]:
        room, diagonal = single(jnp.where(tied, jnp.inf, 0)), self.rough.diagonal()

        def project(_: int, vector: Columns) -> Columns:
            slope = single(self.gradient(vector))
            return vector + minimum(self.rough, slope, (-room, room), _SHARE, diagonal)

        place = jnp.arange(1, tied.size + 1, dtype=self.exact.weights.dtype).reshape(tied.shape)
        generic = tied * jnp.sin(place * jnp.sqrt(place))
        found = jnp.abs(lax.fori_loop(0, _PROJECTIONS, project, generic)) > _IN_NULL_SPACE
        return tied & found.any(axis=2, keepdims=True)  # one fit's vector may miss some by chance

    def shortest(
        self, coef: Columns, box: tuple[Columns, Columns], weight: Columns
    ) -> tuple[Columns, Bool[Array, " m"]]:
        """The point in the box with the least Σ weight·coef², among those that fit as `coef`."""
        model = self.rough._replace(l2=single(weight))
        diagonal = model.diagonal()
        allowed = accuracy(coef) / 10 * jnp.abs(coef).max(axis=(0, 1))

        def improve(last: _Round) -> _Round:
            slope = weight * last.point + last.multipliers + last.pull
            low, high = single((box[0] - last.point, box[1] - last.point))
            move = minimum(model, single(slope), (low, high), _SHARE, diagonal)
            point = jnp.where(
                move <= low, box[0], jnp.where(move >= high, box[1], last.point + move)
            )
            pull = self.gradient(point - coef) * (weight > 0)
            error = jnp.maximum(jnp.abs(move), jnp.abs(pull)).max(axis=(0, 1))
            return _Round(point, last.multipliers + pull, pull, error, last.number + 1)

        zero = jnp.zeros_like(coef)
        end = lax.while_loop(
            lambda last: (last.error > allowed).any() & (last.number < _MOST_ROUNDS),
            improve,
            _Round(coef, zero, zero, allowed + jnp.inf),
        )
        return end.point, end.error <= allowed


class _Round(NamedTuple):
    point: Columns
    multipliers: Columns  # times the transposed matrix
    pull: Columns  # the gradient of the change
    error: Float[Array, " m"]
    number: Array | int = 0
