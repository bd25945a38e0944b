"""The driver, which takes any solver down each path of a grid, through a working set.

It gives the solver a block of penalties at a time, with the last block's fits as a warm start. On
wide data the solver sees only a set of columns: those in use, and those whose gradient is nearest
to bringing them in. One product then checks all the other columns, and a block on which any of them
breaks its KKT condition is solved again with a new set. See Tibshirani and others (2012), "Strong
rules for discarding predictors in lasso-type problems".

A column's score is the L1 term at which it would enter, over the L1 term that there is. A column
that is left out must score at most 1.

Besides its solver's needs, a problem offers `outputs`, `dense`, `part` and `screen`.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from jaxcv.core import Paths, static
from jaxcv.linalg.loops import map_over
from jaxcv.linalg.precision import accuracy, divide
from jaxcv.linalg.products import largest
from jaxcv.linear.path.ties import NEARLY, Ties, may_tie
from jaxcv.linear.penalty import Coefficients, Penalty
from jaxcv.linear.solver import Solution, Solver, Start, from_blocks, in_blocks

IN_USE = 1e30  # the rank of a column that must be in the set, which is above any score
_MOST_ROUNDS = 20  # for one block; one or two are usual, and a coarse grid takes a few
_LIKELY = 0.95  # the score from which a column may soon enter
# Few of many correlated columns with high scores will enter. So a set needs room for at most so
# many times the columns in use, and so many more in each round.
_GROWTH, _SPARE = 1.5, 48
_VISITED = 3  # the columns that a whole path uses are at most so many times those in a set

Sets = tuple[tuple[int | None, Solver], ...]
_Visit = tuple[Solution, Bool[Array, " p"]]  # a path, and the columns that it used or nearly did


class _Round(NamedTuple):
    """One solve of a block."""

    fits: Start
    rank: Float[Array, " p"]  # the columns' scores, or those expected in the next block
    visited: Bool[Array, " p"]  # the columns that have been in use, or nearly so
    verified: Bool[Array, " m"]
    again: Array | bool
    number: Array | int = 0


class Driver(Solver):
    """A solver of whole grids, made from solvers of blocks."""

    # Sizes of set, upwards, each with its solver. A block takes the least that is likely to do.
    # A size counts columns for each output. A lone size of None is all columns, with no set.
    sets: Sets = static()
    paths: Paths
    ties: Ties = static()
    block: int | None = static(default=None)  # the most penalties in one; None for a whole path
    lasso: Solver | None = static(default=None)  # takes over the paths whose l1_ratio is 1
    persists: bool = static(default=False)  # after a block fails, instead of leaving the rest

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        solvers = [*self.sets, (None, self.lasso)]
        most = max(one.footprint(n, size or p, self.block or L, 1) for size, one in solvers if one)
        return most + (4 + T) * L * p + self.ties.footprint(p)

    @jax.jit  # so that other resamples and metrics do not trace it again
    def __call__(self, problem: Any, penalty: Penalty, start: Start) -> Solution:
        dense = problem.dense()  # the compiler drops it if nothing reads it

        def along(path: Array) -> Solution:
            order = jnp.argsort(-penalty.lam[path])
            solution = self._path(problem, dense, penalty.at(path[order]), start)
            return jax.tree.map(lambda part: part[jnp.argsort(order)], solution)

        solutions = map_over(along, jnp.asarray(self.paths.table))
        return jax.tree.map(lambda v: v.reshape(-1, *v.shape[2:])[self.paths.back], solutions)

    def _path(self, problem: Any, dense: Any, penalty: Penalty, start: Start) -> Solution:
        """Solve one path, whose penalties descend, and then deal with any ties among optima."""
        everything = jnp.ones_like(penalty.w1, bool)

        def as_lasso() -> _Visit:
            assert self.lasso is not None
            return self.lasso(problem, penalty, start), everything

        def by_sets() -> _Visit:
            solution, visited = self._in_blocks(problem, dense, penalty, start)
            return self.ties.screened(penalty, solution), visited

        gradient = None
        if self.lasso and self.sets:
            solution, visited = lax.cond((penalty.ratio == 1).all(), as_lasso, by_sets)
        elif self.lasso or self.sets[0][0] or self.block:
            solution, visited = as_lasso() if self.lasso else by_sets()
        else:
            solution, gradient = self.sets[0][1].with_gradient(dense, penalty, start)
            solution, visited = self.ties.screened(penalty, solution), everything
        if not (self.ties.searches or self.ties.free):
            return solution
        if self.persists or self.lasso or not (size := self.sets[-1][0]):
            return self.ties.applied(dense, penalty, solution, gradient)
        return self._ties_in_part(problem, penalty, (solution, visited), size)

    def _in_blocks(self, problem: Any, dense: Any, penalty: Penalty, start: Start) -> _Visit:
        (L, P), K = penalty.l1.shape, problem.outputs
        blocks, sizes = in_blocks(L, self.block or L), [size or P for size, _ in self.sets]
        m = blocks.shape[1]

        def on_set(size: int | None, solver: Solver, own: Penalty, last: _Round) -> PyTree:
            """The fits, which are solved, all scores, and those of the columns left out."""
            if size is None:
                coef, solved = solver(dense, own, last.fits)
                return coef, solved, jnp.ones_like(coef), jnp.zeros_like(coef)
            chosen = largest(last.rank.reshape(K, -1), size)
            place = flat_positions(chosen, P // K, K)
            start = Start(last.fits.lam, last.fits.coef[:, place])
            coef, solved = solver(problem.part(chosen), own.part(place), start)
            scores = entry_scores(own, problem.screen(chosen, coef))
            solved &= (own.strength[:, 0] > 0) | (K * size == P)  # or no column can be left out
            coef = jnp.zeros_like(scores).at[:, place].set(coef)
            return coef, solved, scores, scores.at[:, place].set(0)

        def solve(own: Penalty, last: _Round) -> _Round:
            most = _GROWTH * jnp.sum(last.rank >= IN_USE) + _SPARE * (1 + last.number)
            wanted = jnp.minimum(jnp.sum(last.rank > _LIKELY), most)
            which_set = jnp.sum(wanted > K * jnp.array(sizes[:-1]))
            ways = [partial(on_set, *one) for one in self.sets]
            coef, solved, scores, left_out = lax.switch(which_set, ways, own, last)

            complete, used = (left_out <= 1).all(axis=1), (coef != 0).any(axis=0) | (own.w1 == 0)
            has_room = used.reshape(K, -1).sum(axis=1).max() < sizes[-1]
            again = (solved & ~complete).any() & has_room & (last.number + 1 < _MOST_ROUNDS)
            now, ahead = scores.max(axis=0), 2 * scores[-1] - scores.min(axis=0)
            rank = jnp.where(used, 2 * IN_USE, jnp.where(again, now, ahead))
            visited = last.visited | used | (now >= 1 - NEARLY) & ~again
            fits = Start(own.lam, coef)
            return _Round(fits, rank, visited, solved & complete, again, last.number + 1)

        def solve_block(last: _Round, index: Array) -> tuple[_Round, Solution]:
            end = lax.while_loop(lambda round: round.again, partial(solve, penalty.at(index)), last)
            going = end.verified.all() | self.persists  # if not, later blocks stay unverified
            following = end._replace(verified=jnp.zeros(m, bool), again=going, number=0)
            return following, Solution(end.fits.coef, end.verified)

        intercepts = jnp.zeros((K, 1), int)  # `start` has no other coefficients
        gradient = problem.screen(intercepts, start.coef[:, :: P // K])
        top = jnp.maximum(divide(penalty.entry(gradient).max(), penalty.ratio[0]), penalty.lam[0])
        rank = entry_scores(penalty.at(blocks[0, -1:]), gradient)[0]
        fits, free = Start(jnp.full(m, top), start.coef.repeat(m, axis=0)), penalty.w1 == 0
        first = _Round(fits, jnp.where(free, 2 * IN_USE, rank), free, jnp.zeros(m, bool), True)
        last, solution = lax.scan(solve_block, first, blocks)
        return from_blocks(solution, L), last.visited

    def _ties_in_part(self, problem: Any, penalty: Penalty, visit: _Visit, size: int) -> Solution:
        """Only the columns that a path has visited can be tied, so form those alone."""
        K, ((coef, verified), visited) = problem.outputs, visit
        visited = visited.reshape(K, -1).any(axis=0)
        count = min(len(visited), _VISITED * K * size)
        chosen = largest(visited, count)[None]
        place = flat_positions(chosen, len(visited), K)
        own, part = penalty.part(place), Solution(coef[:, place], verified)
        moved = self.ties.applied(problem.part(chosen), own, part)
        complete = (visited.sum() <= count) | ~may_tie(own, part.coef)
        return Solution(coef.at[:, place].set(moved.coef), moved.verified & complete)


def flat_positions(chosen: Int[Array, "#K size"], q: int, K: int) -> Array:
    """The positions of each output's chosen columns among all K·q coefficients."""
    return (chosen + q * jnp.arange(K)[:, None]).ravel()


def entry_scores(penalty: Penalty, gradient: Coefficients) -> Coefficients:
    """The scores of all columns at each penalty. With no L1 term in any, all are needed."""
    scores = penalty.entry(gradient) * divide(1, penalty.strength * (1 + accuracy(gradient)))
    return jnp.where(penalty.strength.any(), jnp.minimum(scores, IN_USE / 4), IN_USE)
