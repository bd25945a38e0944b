"""The one convention by which every solver is called."""

from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxcv.core import Struct
from jaxcv.linalg.loops import map_over
from jaxcv.linalg.precision import divide
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Squares

_FARTHEST = 2  # a line is followed for at most so many times the length on which it is known


class Solution(NamedTuple):
    """A row for each penalty. A fit is verified if it has passed a check of its optimality."""

    coef: Float[Array, "L p *T"]
    verified: Bool[Array, " L"]


class Start(NamedTuple):
    """A warm start: fits at some nearby penalties, in descending order."""

    lam: Float[Array, " m"]
    coef: Float[Array, "m p"]

    @staticmethod
    def of(coef: Float[Array, " p"]) -> "Start":
        """From the fit with no penalized column, which is the optimum at an infinite penalty."""
        return Start(jnp.full(1, jnp.inf, coef.dtype), coef[None])

    def before(self, penalty: Penalty) -> Float[Array, " p"]:
        """The fit that is nearest to the first of these penalties."""
        return self.coef[jnp.argmin(jnp.abs(self.lam - penalty.lam[0]))]


class Solver(Struct):
    """One algorithm. It minimizes a problem's loss plus each of L penalties."""

    takes_all_targets: ClassVar[bool] = False  # if not, it is given one target at a time

    def __call__(self, problem: Any, penalty: Penalty, start: Start) -> Solution:
        """The `problem` is from `problems` or `likelihood`. An exact method may ignore `start`."""
        raise NotImplementedError

    def with_gradient(self, problem: Any, penalty: Penalty, start: Start) -> tuple[Solution, Any]:
        """Also the loss's gradient at each fit, if that comes for free, or else None."""
        return self(problem, penalty, start), None

    def footprint(self, n: int, p: int, L: int, T: int) -> int:
        """About how many numbers it holds at once."""
        return 3 * p * (p + L * T)

    def on_targets(self, problem: Squares, penalty: Penalty) -> Solution:
        """The L×p×T solution of a least-squares problem that has T targets."""
        start = Start.of(jnp.zeros_like(penalty.w1))
        if self.takes_all_targets:
            return self(problem, penalty, start)
        targets = jnp.arange(problem.targets)
        coef, verified = map_over(lambda t: self(problem.target(t), penalty, start), targets)
        return Solution(jnp.moveaxis(coef, 0, -1), verified.all(axis=0))


def extrapolated(at: Array, rows: Float[Array, "m p"], to: Array) -> Float[Array, "m p"]:
    """Rows at other points, on the line through the first and last. One that is known stays."""
    way = jnp.clip(divide(to - at[-1], at[-1] - at[0]), 0, _FARTHEST)[:, None]
    return jnp.where((to == at)[:, None], rows, rows[-1] + way * (rows[-1] - rows[0]))


def from_blocks(fits: Solution, L: int) -> Solution:
    """The L fits, from rows that are laid out by `in_blocks`."""
    return Solution(*(part.reshape(-1, *part.shape[2:])[-L:] for part in fits))


def in_blocks(L: int, most: int) -> Int[Array, "blocks size"]:
    """The numbers up to L, in the fewest equal rows of at most `most`.

    The first may repeat, since a path is cheapest at its start.
    """
    count = -(-L // most)
    return jnp.maximum(jnp.arange(-(-L % count), L), 0).reshape(count, -1)
