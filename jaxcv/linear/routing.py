"""Which solvers run, and in what order. Every threshold on which that depends is here.

A job takes each route in `routes` that applies to it, from the top. A route is one algorithm. Where
it has a working set, it is tried again with more room before the next route has its turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from jaxcv.core.data import Paths, Shape
from jaxcv.core.method import Method
from jaxcv.design import host
from jaxcv.design.moments import diagonals_at_once
from jaxcv.linalg.lanczos import lanczos
from jaxcv.linalg.shifted import ShiftedSolver, eigen, eigen_of_used_rows
from jaxcv.linear.families import SquaredLoss
from jaxcv.linear.least_squares import FromDesign, FromFolds, FromTotal, FromWeights, LeastSquares
from jaxcv.linear.maximum_likelihood import MaximumLikelihood
from jaxcv.linear.path.active_set import ActiveSet
from jaxcv.linear.path.conjugate import ConjugateGradients
from jaxcv.linear.path.damped_newton import DampedNewton
from jaxcv.linear.path.driver import Driver
from jaxcv.linear.path.homotopy import Homotopy, SharingCopies
from jaxcv.linear.path.proximal import Momentum, Splitting
from jaxcv.linear.path.refinement import Refinement
from jaxcv.linear.path.shared_hessian import SharedHessian
from jaxcv.linear.path.ties import Ties
from jaxcv.linear.path.wide_homotopy import WideHomotopy
from jaxcv.linear.penalized import Penalized
from jaxcv.linear.ridge.fractions import PartialFractions
from jaxcv.linear.ridge.kernel import EachSystem, Kernel, LinearKernel, OneDecomposition
from jaxcv.linear.ridge.leave_one_out import RankOneRidge
from jaxcv.linear.ridge.solvers import Shifted, Singular, SingularFirst
from jaxcv.linear.solver import Solver

MANY_TARGETS = 3  # from which it pays to score without forming the coefficients
LANCZOS_SIZE, LANCZOS_WORK = (
    40,
    3e5,
)  # the least size, and resamples × size², that repay compiling it
MANY_ROWS = 200  # from which it pays to leave rows of weight 0 out of an eigendecomposition
PACKED_RESAMPLES, PACKED_COLUMNS = (
    24,
    300,
)  # at least, and on a CPU at most, to share rows' products
FEW_COLUMNS = 40  # for which Cholesky solves beat proximal steps at any correlation
SET_SAVING, EXACT_SAVING = (
    1.3,
    2,
)  # all columns over those in a set, for it to pay; likewise if exact
BLOCKS, LONGEST_BLOCK = 10, 20  # a path's blocks, at least; the penalties in one, at most
STEADY_ROWS, ROWS_AN_UNKNOWN = (
    1000,
    4,
)  # with fewer, Hessians change fast, and blocks are half as long
FEW_UNKNOWNS = 100  # for which damped steps cost less than compiling shared ones in shorter blocks
LASSO_SHARE, CLASS_SHARE = (
    0.84,
    0.7,
)  # columns that a lasso of two classes, or more, uses for each row
NET_GROWTH = (
    0.7  # the columns that an L2 term adds grow as this power of its size over the L1 term's
)

Kind = Literal["ridge", "lasso", "net", "likelihood"]


@dataclass(frozen=True)
class Task:
    """The facts about a model and a job on which routes depend."""

    shape: Shape
    model: Any  # a `Penalized`, or None for kernel ridge
    kernel: Kernel | None  # if a ridge is solved through one
    kind: Kind  # bounds make any least squares a net
    ratios: np.ndarray  # the values of l1_ratio; traced ones count as a net and a lasso

    @staticmethod
    def of(model: Penalized, shape: Shape) -> "Task":
        ratios = shape.grid.get("l1_ratio", np.array(model.l1_ratio))
        ratios = ratios if isinstance(ratios, np.ndarray) else np.array([0.5, 1])
        plain = model.bounds is None and "l1_ratio" not in shape.grid
        kind: Any = {0: "ridge", 1: "lasso"}.get(model.l1_ratio, "net") if plain else "net"
        kind = kind if isinstance(model.loss_for(shape.K), SquaredLoss) else "likelihood"
        dual = kind == "ridge" and shape.p > shape.n and not model.free
        return Task(
            shape, model, LinearKernel(model.intercept, model) if dual else None, kind, ratios
        )

    @property
    def wide(self) -> bool:
        return self.model is None or self.shape.p > self.shape.n

    @property
    def many_targets(self) -> bool:
        shape, model = self.shape, self.model
        ridge = self.kind == "ridge" and model and not (model.free or shape.streamed)
        return bool(ridge) and shape.K >= MANY_TARGETS and (self.wide or not self.one_decomposition)

    @property
    def one_decomposition(self) -> bool:
        """Each resample must be all rows less those that it scores, with the same columns."""
        shape, model, m = self.shape, self.model, self.shape.layout.width
        if self.kind != "ridge" or shape.streamed or not shape.layout.complement:
            return False
        if model and (model.standardize or model.free):
            return False
        # A resample then costs L·m²·n, and about five n³ by a decomposition of its own.
        return (
            shape.equal_weights and (m == 1 or shape.L * m**2 < 2 * shape.n**2)
            if self.wide
            else m == 1
        )

    @property
    def lanczos(self) -> bool:
        """It needs a flat spectrum, which a kernel lacks, and tall dummies too."""
        shape, size = self.shape, self.shape.n if self.wide else self.shape.p
        pays = shape.K == 1 and size >= LANCZOS_SIZE and shape.layout.B * size**2 >= LANCZOS_WORK
        if self.one_decomposition and (self.model is None or shape.layout.width == 1):
            return False
        return (
            self.kind == "ridge"
            and pays
            and (self.wide or shape.X is None or not host.has_discrete_column(shape.X))
        )

    @property
    def wide_lasso(self) -> bool:
        return self.kind == "lasso" and self.shape.p > EXACT_SAVING * WideHomotopy.capacity(
            self.shape.n
        )

    @property
    def net_set(self) -> int | None:
        """The size of a wide net's first working set."""
        wanted = self.kind == "net" and self.model.solver != "exact"
        return _sizes(3 * self.shape.n // 2, self.shape.p, SET_SAVING)[0] if wanted else None

    @property
    def proximal(self) -> bool:
        if self.model is None or self.kind == "likelihood" or self.model.solver == "exact":
            return False
        many = bool(self.net_set) or self.shape.p > FEW_COLUMNS
        return self.model.solver == "optax" or (self.kind == "net" and many)


def routes(task: Task) -> list[tuple[str, Any, Callable[[Task], Sequence[Method]]]]:
    """The routing table: each route's name, whether it applies, and what makes its methods."""
    ridge, lasso, net, likelihood = (task.kind == kind for kind in get_args(Kind))
    model, many = task.model, task.many_targets
    return [
        ("proximal", task.proximal, _proximal),
        ("partial-fractions", many, _partial_fractions),
        ("lanczos", task.lanczos, partial(_shifted, lanczos)),
        ("one-decomposition", task.one_decomposition and not many, _one_decomposition),
        ("eigen", ridge and not many, partial(_shifted, eigen)),
        ("svd", ridge and model and not task.shape.streamed, _svd),
        ("homotopy", lasso, _homotopy),
        ("refined-homotopy", task.wide_lasso, _refined_homotopy),
        ("conjugate-gradients", task.net_set and task.ratios.min() < 1, _conjugate_gradients),
        ("active-set", lasso or net or (ridge and not task.wide), _active_set),
        ("shared-hessian", likelihood and model.solver != "exact", _shared_hessian),
        ("damped-newton", likelihood, _damped_newton),
    ]


def methods_for(task: Task) -> list[Method]:
    chosen = [(name, make(task)) for name, applies, make in routes(task) if applies]
    return [method.replace(name=name) for name, methods in chosen for method in methods]


def _partial_fractions(task: Task) -> list[Method]:
    source = (
        FromDesign(task.model, Shifted(eigen)) if task.wide else _from_moments(task, Shifted(eigen))
    )
    return [PartialFractions(source)]


def _shifted(solve: ShiftedSolver, task: Task) -> list[Method]:
    if not task.wide:
        return [_from_moments(task, Shifted(solve))]
    solve = eigen_of_used_rows if solve is eigen and task.shape.n >= MANY_ROWS else solve
    return [
        EachSystem(task.kernel, solve) if task.kernel else FromDesign(task.model, Shifted(solve))
    ]


def _one_decomposition(task: Task) -> list[Method]:
    return [
        OneDecomposition(task.kernel)
        if task.kernel
        else RankOneRidge(task.model, task.shape.equal_weights)
    ]


def _svd(task: Task) -> list[Method]:
    return [FromDesign(task.model, Singular())]


def _homotopy(task: Task) -> list[Method]:
    if task.wide_lasso:
        return [FromDesign(task.model, WideHomotopy(refines=False), by_column=True)]
    return [_from_moments(task, SharingCopies())]


def _refined_homotopy(task: Task) -> list[Method]:
    ties = _ties(task, "settle", WideHomotopy.capacity(task.shape.n))
    return [
        FromDesign(task.model, Driver((), _paths(task), ties, lasso=WideHomotopy(refines=True)))
    ]


def _proximal(task: Task) -> list[Method]:
    """A wide net may use many more columns than rows, and those sets go through its residual."""
    optax, top, p = task.model.solver == "optax", task.net_set, task.shape.p
    driver = partial(Driver, paths=_paths(task), block=_block(task))
    if optax or not top:
        solver = Refinement(Momentum) if optax else ActiveSet(first=Refinement(Splitting))
        return [_from_moments(task, driver(((None, solver),), ties=Ties("none")))]
    lasso = _wide_lasso_path(task, refines=False)
    ties = _ties(task, "flag" if lasso or task.ratios.max() < 1 else _search(task), top)
    rough = ConjugateGradients(rough=True, steps=40, runs=12, trials=0)
    small = (top, Refinement(Splitting))
    large = [(size, rough) for size in _larger_sets(top, p) if task.ratios.min() < 1]
    # Under vmap every fit would pay for every size, so an accelerator has a method for each.
    ladders: list[Any] = (
        [[small, *large]] if task.shape.platform == "cpu" else [[small], large[-1:]]
    )
    return [
        FromDesign(task.model, driver(tuple(sets), ties=ties, lasso=lasso), by_column=True)
        for sets in ladders
        if sets
    ]


def _conjugate_gradients(task: Task) -> list[Method]:
    top, p = task.net_set or 0, task.shape.p
    exact = ConjugateGradients(rough=False, steps=4, runs=50, trials=7)
    sets = tuple(
        (size, exact)
        for size in ([top, *_larger_sets(top, p)] if task.shape.platform == "cpu" else [p])
    )
    lasso = _wide_lasso_path(task, refines=True)
    return [
        FromDesign(task.model, Driver(sets, _paths(task), _ties(task, "settle", top), 1, lasso))
    ]


def _active_set(task: Task) -> list[Method]:
    """From the rows, it is the last resort: only Cholesky's method is indifferent to units."""
    model, shape, quick = task.model, task.shape, task.proximal and task.kind == "net"
    first = Homotopy() if task.kind == "lasso" else Refinement(Splitting) if quick else None

    def driver(size: int | None, effort: Any) -> Driver:
        ties, block = _ties(task, effort, size), _block(task) if quick else None
        return Driver(((size, ActiveSet(first)),), _paths(task), ties, block, persists=True)

    effort = "none" if task.kind == "ridge" else "settle"
    if shape.streamed:
        return [_from_moments(task, driver(None, effort))]
    sizes = _sizes(2 * shape.n + 48, shape.p, EXACT_SAVING)  # a lasso path visits under 2n columns
    leads = task.kind == "net" and not quick and sizes[0] is None
    solvers = [driver(size, effort) for size in sizes]
    on_rows = [
        FromDesign(model, SingularFirst(one) if model.bounds is None else one) for one in solvers
    ]
    return [_from_moments(task, driver(None, "none")), *on_rows] if leads else [*on_rows]


def _shared_hessian(task: Task) -> list[Method]:
    """A second attempt has much shorter blocks, and more room in any working set."""
    (n, p, K), sizes = task.shape[:3], _likelihood_sets(task)
    inner = Momentum if task.model.solver == "optax" else Splitting
    steady = n >= max(STEADY_ROWS, ROWS_AN_UNKNOWN * p * K)
    attempts = [(LONGEST_BLOCK if steady else LONGEST_BLOCK // 2, sizes[0], _search(task))]
    if K * min(n, p) > FEW_UNKNOWNS or K * (sizes[0] or 0) > FEW_UNKNOWNS:
        attempts.append((3, sizes[:2][-1], "settle"))
    return [
        _likelihood(task, SharedHessian(inner, block), size, effort)
        for block, size, effort in attempts
    ]


def _damped_newton(task: Task) -> list[Method]:
    return [_likelihood(task, DampedNewton(), size, "settle") for size in _likelihood_sets(task)]


def _likelihood(task: Task, solver: Solver, size: int | None, effort: Any) -> Method:
    ridge, last = task.ratios.max() == 0, isinstance(solver, DampedNewton)
    ties = _ties(task, "none" if ridge else effort, size and size * task.shape.K)
    driver = Driver(
        ((size, solver),), _paths(task), ties, size and LONGEST_BLOCK // 2, persists=last
    )
    rotates = ridge and task.wide and task.model.bounds is None
    return MaximumLikelihood(
        task.model, driver, "rotated" if rotates else "by_column" if size and not last else "plain"
    )


def _likelihood_sets(task: Task) -> list[int | None]:
    """A lasso rarely uses as many columns as there are rows. An L2 term brings in more."""
    (n, p, K), least = task.shape[:3], task.ratios.min()
    if least == 0:
        return [None]
    share = CLASS_SHARE * (K - 1) / K if K > 1 else LASSO_SHARE if task.model.classifies else 1
    usual = int(min(p, n * share * (1 + (1 / least - 1) ** NET_GROWTH))) + 8
    return _sizes(usual, p, SET_SAVING, growth=2)[: 2 if least == 1 else None]


def _from_moments(task: Task, solver: Solver) -> LeastSquares:
    model, shape, (B, _, complement, partition) = task.model, task.shape, task.shape.layout
    if shape.streamed or not complement:
        many = B >= PACKED_RESAMPLES and (shape.p <= PACKED_COLUMNS or shape.platform != "cpu")
        return FromWeights(
            model,
            solver,
            diagonals_at_once(shape.p, shape.platform) * (many and not shape.streamed),
        )
    # Keeping every fold's moments must not take much more room than the data does.
    if partition and B * shape.p <= 4 * shape.n and shape.p + 10 >= B:
        return FromFolds(model, solver)
    return FromTotal(model, solver, B)


def _wide_lasso_path(task: Task, refines: bool) -> Solver | None:
    """For a net whose grid has an l1_ratio of 1."""
    fits = task.model.bounds is None and WideHomotopy.capacity(task.shape.n) <= task.shape.p
    return WideHomotopy(refines) if fits and task.ratios.max() == 1 else None


def _search(task: Task) -> Any:
    """Settling ties is slow to compile, so a first route does it only where some are likely."""
    X = task.shape.X
    return (
        "settle" if task.ratios.max() == 1 and (X is None or host.may_be_dependent(X)) else "check"
    )


def _ties(task: Task, effort: Any, capacity: int | None) -> Ties:
    """Least squares has taken its free columns out by now, unless they have bounds."""
    count, likelihood = len(task.model.free), task.kind == "likelihood"
    searched = task.model.bounds is not None and effort in ("check", "settle")
    return Ties(effort, capacity, count and (count + 1 if likelihood else count * searched))


def _paths(task: Task) -> Paths:
    return task.shape.paths(task.model.tuning)


def _block(task: Task) -> int:
    return min(-(-_paths(task).table.shape[1] // BLOCKS), LONGEST_BLOCK)


def _larger_sets(size: int, p: int) -> list[int]:
    return [*filter(None, _sizes(3 * size, p, EXACT_SAVING)[:1]), p]


def _sizes(size: int, p: int, saving: float, growth: int = 3) -> list[int | None]:
    """Sizes of working set to try in turn, in whole vectors, up to None for all p columns."""
    size += -size % 16
    return [size, *_sizes(growth * size, p, saving, growth)] if saving * size < p else [None]
