"""The exact lasso path, followed from the largest penalty down.

Between events the path is linear. With x'x swept on the active columns, two vectors u and v hold
all of it: u − lam·v is the coefficient of an active column, and the correlation of any other with
the residual. At an event one column enters or leaves, which is a rank-one change to the swept
matrix. Those changes are kept aside and applied in blocks, as one matrix product, so an event
costs O(p·block) however correlated the columns are. See Efron, Hastie, Johnstone and Tibshirani
(2004), "Least angle regression".
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PyTree

from jaxcv.linalg.loops import if_needed
from jaxcv.linalg.precision import accuracy, epsilon, negligible
from jaxcv.linalg.products import take, transposed
from jaxcv.linear.path.copies import Copies
from jaxcv.linear.path.optimality import optimal, resolved, tied_zeros
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Gram
from jaxcv.linear.solver import Solution, Solver, Start

EVENTS_PER_COLUMN = 20  # real paths have one to five; more means cycling on tied events


class Path(NamedTuple):
    """The state between two events."""

    u: Float[Array, " p"]
    v: Float[Array, " p"]
    sign: Float[Array, " p"]  # of each active coefficient, and 0 elsewhere
    diagonal: Float[Array, " p"]  # of the swept matrix, without the 2·I of `sweeps`


class Segments(NamedTuple):
    """The coefficients are u − lam·v, down to the event at each segment's end."""

    ends: Float[Array, " events"]
    u: Float[Array, "events p"]
    v: Float[Array, "events p"]
    sign: Float[Array, "events p"]
    changes: Float[Array, "events p"]  # each takes scale·change·change' from the swept matrix
    scales: Float[Array, " events"]

    def holding(self, lam: Array) -> Array:
        return jnp.argmax(self.ends <= lam[..., None], axis=-1)

    def at(self, lam: Array) -> Array:
        segment = self.holding(lam)
        return self.u[segment] - lam[:, None] * self.v[segment]

    def refined(self, swept: Array, lam: Array, gradient: Array) -> Array:
        """`at(lam)` after a Newton step on its `gradient`, which squares a small relative error.

        `swept` is the matrix before the first event.
        """
        segment = self.holding(lam)
        active, past = self.sign[segment] != 0, jnp.arange(len(self.ends)) < segment[:, None]
        gradient = jnp.where(active, gradient, 0)
        changes = jnp.where((self.scales != 0)[:, None], self.changes, 0)
        undone = jnp.where(past, gradient @ changes.T * self.scales, 0) @ changes
        return self.at(lam) - jnp.where(active, 2 * gradient - gradient @ swept + undone, 0)

    def trusted(self, noise: Array) -> Array:
        """The penalty below which the active columns are too nearly dependent for x'x's rounding.

        The size of an event's change is a lower bound on that of their inverse.
        """
        if self.ends.dtype != jnp.float64:
            return jnp.zeros_like(noise)  # see `optimality.resolved`
        size = jnp.abs(self.scales) * jnp.sum(self.changes**2, axis=1)
        return jnp.where(negligible(1 / size, noise), self.ends, 0).max()

    def change(self, count: Array | int, columns: Array | slice = slice(None)) -> Array:
        """What the first `count` events take from the swept matrix, among some columns."""
        due = (jnp.arange(len(self.ends)) < count)[:, None]
        changes = take(self.changes.T, columns).T
        left, right = (jnp.where(due, v, 0) for v in (changes * self.scales[:, None], changes))
        return transposed(left) @ right


class Homotopy(Solver):
    """The exact path on x'x. It needs no driver, and takes the penalties in any order."""

    def __call__(self, problem: Gram, penalty: Penalty, start: Start) -> Solution:
        p, grid, w = len(problem.xy), penalty.lam, penalty.w1
        size = min(p + 2, 8 * math.ceil(math.sqrt(p) / 3))  # balances the events and the update

        def advance(carry: PyTree) -> PyTree:
            events, reached, trusted, swept, path, coef = carry
            path, segments = follow(swept, path, w, size)
            coef = jnp.where((grid < reached)[:, None], segments.at(grid), coef)
            reached = jnp.minimum(reached, segments.ends.min())
            trusted = jnp.maximum(trusted, segments.trusted(problem.noise))
            return events + size, reached, trusted, swept - segments.change(size), path, coef

        def unfinished(carry: PyTree) -> Array:
            events, reached, *_ = carry
            return (reached > grid.min()) & (events < EVENTS_PER_COLUMN * p)

        zero, top = jnp.zeros_like(w), jnp.asarray(jnp.inf, w.dtype)
        path, coef = Path(problem.xy, zero, zero, problem.diagonal()), jnp.zeros_like(penalty.l1)
        first = 0, top, zero[0], problem.xx, path, coef
        _, _, trusted, *_, coef = lax.while_loop(unfinished, advance, first)
        unique = (grid > 0) | ((coef != 0) | (problem.diagonal() == 0)).all(axis=1)
        exact = optimal(problem, penalty, coef) & resolved(problem, penalty, coef)
        return Solution(coef, exact & unique & (grid >= trusted))


class SharingCopies(Homotopy):
    """Copies of a column share its coefficient, and a fit with any other tie is left unverified.

    The exact path never uses dependent columns together, so its ties are easy to see. This compiles
    far sooner than the driver's general step, and standardized columns rarely have other ties.
    """

    def __call__(self, problem: Gram, penalty: Penalty, start: Start) -> Solution:
        solution = super().__call__(problem, penalty, start)
        tied = tied_zeros(problem, penalty, solution.coef)

        def share(solution: Solution) -> Solution:
            copies = Copies.of(problem, penalty)
            shared = copies.shared(copies.merged(solution.coef))
            return Solution(shared, solution.verified & ~(tied & (shared == 0)).any(axis=1))

        return if_needed(tied.any(), share, solution)


def follow(swept: Array, path: Path, w: Array, size: int) -> tuple[Path, Segments]:
    """Through the next `size` events, for the penalty weights `w`."""
    p = len(w)
    column = jnp.arange(p, dtype=jnp.int32)
    smallest_pivot = epsilon(w) / accuracy(w) / 100  # of a column that the active ones do not span

    def event(carry: PyTree, t: Array) -> PyTree:
        (u, v, sign, diagonal), changes, scales = carry
        active, side = sign != 0, jnp.sign(u)
        slope = jnp.where(active, side * v, side * v + w)
        possible = jnp.where(active, sign * u < 0, diagonal > smallest_pivot) & (slope > 0)
        when = jnp.where(possible, jnp.abs(u) / slope, 0)
        lam = when.max()
        k = jnp.where(when == lam, column, p - 1).min()
        here = (column == k) & (lam > 0)

        pivot, leaves = diagonal[k], active[k]
        scale = jnp.where(lam > 0, 1 / pivot, 0)
        change = swept[k] - (changes[:, k] * scales) @ changes
        change = jnp.where(here, pivot + jnp.where(leaves, 1, -1), change)
        u_k, v_k = u[k], jnp.where(leaves, v[k], v[k] + side[k] * w[k])
        signed = jnp.where(leaves, -scale, scale)
        following = Path(
            jnp.where(here, signed * u_k, u - change * (scale * u_k)),
            jnp.where(here, signed * v_k - sign * w, v - change * (scale * v_k)),
            jnp.where(here, jnp.where(leaves, 0, side), sign),
            jnp.where(here, -scale, diagonal - change**2 * scale),
        )
        carry = following, changes.at[t].set(change), scales.at[t].set(scale)
        return carry, (lam, jnp.where(active, u, 0), jnp.where(active, v, 0), sign)

    empty = path, jnp.zeros((size, p), w.dtype), jnp.zeros(size, w.dtype)
    (path, changes, scales), (ends, u, v, sign) = lax.scan(event, empty, jnp.arange(size))
    return path, Segments(ends, u, v, sign, changes, scales)
