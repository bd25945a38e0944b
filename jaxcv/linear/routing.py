"""Which solvers run, and in what order. Every threshold on which that depends is here.

A job takes the first route in `routes` that applies to it. Later ones that apply are fallbacks, for
resamples with an unverified fit. A route with a working set may first try again with more room.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np

from jaxcv.core import Method, Model, Paths, Shape
from jaxcv.design import diagonals_at_once, host
from jaxcv.linalg.lanczos import lanczos
from jaxcv.linalg.shifted import ShiftedSolver, eigen, eigen_of_used_rows
from jaxcv.linear.by_products import ByProducts, EachTarget
from jaxcv.linear.families import SquaredLoss
from jaxcv.linear.least_squares import FromDesign, FromFolds, FromTotal, FromWeights, LeastSquares
from jaxcv.linear.maximum_likelihood import MaximumLikelihood
from jaxcv.linear.path.active_set import ActiveSet, Descent, descend
from jaxcv.linear.path.conjugate import ConjugateGradients
from jaxcv.linear.path.damped_newton import CHOLESKY_ROWS, DampedNewton
from jaxcv.linear.path.driver import Driver, Sets
from jaxcv.linear.path.group_newton import descend_groups
from jaxcv.linear.path.homotopy import Homotopy, SharingCopies
from jaxcv.linear.path.null_space import LeastNorm
from jaxcv.linear.path.proximal import Accelerated, GroupSplitting, Momentum, Splitting
from jaxcv.linear.path.refinement import Refinement
from jaxcv.linear.path.shared_hessian import SharedHessian
from jaxcv.linear.path.ties import Effort, Ties
from jaxcv.linear.path.truncated_newton import TruncatedNewton
from jaxcv.linear.path.wide_homotopy import WideHomotopy
from jaxcv.linear.penalized import Penalized
from jaxcv.linear.ridge.fractions import PartialFractions
from jaxcv.linear.ridge.kernel import EachSystem, Kernel, LinearKernel, OneDecomposition
from jaxcv.linear.ridge.leave_one_out import RankOneRidge
from jaxcv.linear.ridge.solvers import Shifted, Singular, SingularFirst
from jaxcv.linear.solver import Solver

MANY_TARGETS = 3  # from which it pays to score without forming the coefficients
LANCZOS_SIZE, LANCZOS_WORK = 40, 3e5  # the least size, and resamples × size², to repay compiling
QUICK_TO_TEST = 150  # columns whose dependence takes too little time to test to slow a ridge
MANY_ROWS = 200  # from which it pays to leave rows of weight 0 out of an eigendecomposition
PACKED_RESAMPLES, PACKED_COLUMNS = 24, 300  # the least, and a CPU's most, to share rows' products
FEW_COLUMNS = 40  # for which Cholesky solves beat proximal steps at any correlation
FEW_IN_GROUPS = 120  # ... and for which they do under a group penalty, with compiling counted
MANY_COLUMNS = 500  # up to which they beat them on dependent columns, where those steps stall
PROXIMAL_WORK = 1e9  # the fits × columns³ that repay compiling proximal steps
MANY_UNKNOWNS = 160  # above which a likelihood starts with shared steps, as a rule
SHARED_WORK = 2e8  # with fewer, the fits × rows × unknowns that repay compiling those steps
RISKY_WORK = 1e9  # ... and that also repay compiling a fallback, which dependent columns may need
SET_SAVING, EXACT_SAVING = 1.3, 2  # all columns over a set's, for it to pay; and for exact solvers
BLOCKS, LONGEST_BLOCK = 10, 20  # a path's blocks, at least; the penalties in one, at most
MANY_IN_GROUPS, GROUP_BLOCKS = 450, (4, 25)  # columns whose inverse calls for these two instead
STEADY_ROWS, ROWS_AN_UNKNOWN = 1000, 4  # with fewer, Hessians change fast, so blocks are halved
SEPARATING_ROWS = 8  # with fewer for each unknown, a lasso on dummies is likely to separate classes
RARE_LEVEL = 10  # rows; a dummy with no more is likely to separate its own
MOST_FOR_DAMPED, MOST_FOR_DAMPED_RIDGE = 1000, 500  # unknowns for which damped steps then win
FEW_UNKNOWNS = 100  # for which damped steps cost less than compiling shared ones in shorter blocks
LASSO_SHARE, CLASS_SHARE = 0.84, 0.7  # the columns a row that a lasso of two classes, or more, uses
GROUP_GROWTH = 2.5  # groups bring in so many times the columns
NET_GROWTH = 0.7  # an L2 term adds columns as this power of its size over the L1 term's
MOST_FOR_HESSIANS, LARGEST_HESSIAN = 1500, 5000  # unknowns: see `_suits_products`; and at most
PRODUCT_FITS, FEW_CLASSES = 8, 8  # in one product; more classes fill a CPU's vectors themselves
SPARSE_SQUARES, SPARSE_LIKELIHOOD = 1500, 500  # the rows and columns from which sparse X is faster
SPARSE_DENSITY = 0.05  # ... if at most this share of it is nonzero
KERNEL_WIDTH, KERNEL_ROWS = 3, 500  # the least columns a row, and most rows, for PLS by a kernel

Kind = Literal["ridge", "lasso", "net", "likelihood"]


@dataclass(frozen=True)
class Task:
    """The facts about a model and a job on which routes depend."""

    shape: Shape
    model: Any  # a `Penalized`, or None for kernel ridge
    kernel: Kernel | None  # if a ridge is solved through one
    kind: Kind  # bounds or groups make any least squares a net
    ratios: np.ndarray  # the values of l1_ratio; traced ones count as a net and a lasso

    @staticmethod
    def of(model: Penalized, shape: Shape) -> "Task":
        ratios = shape.grid.get("l1_ratio", np.array(model.l1_ratio))
        ratios = ratios if isinstance(ratios, np.ndarray) else np.array([0.5, 1])
        if model.column_groups and ratios.max() == 0:
            raise ValueError("column_groups needs an L1 term, but l1_ratio is 0. Set it to 1.")
        plain = not (model.bounds or model.column_groups or "l1_ratio" in shape.grid)
        plain &= model.l1_ratio > 0 or "relax" not in shape.grid
        kind: Any = {0.0: "ridge", 1.0: "lasso"}.get(model.l1_ratio, "net") if plain else "net"
        kind = kind if isinstance(model.loss_for(shape.K), SquaredLoss) else "likelihood"
        dual = kind == "ridge" and shape.p > shape.n and not model.free
        kernel = LinearKernel(model.intercept, model) if dual else None
        return Task(shape, model, kernel, kind, ratios)

    @property
    def wide(self) -> bool:
        return self.model is None or self.shape.p > self.shape.n

    @property
    def grouped(self) -> bool:
        return bool(self.model and self.model.column_groups)

    @property
    def smooth(self) -> bool:
        """Whether the penalty has no kinks or bounds."""
        return bool(self.ratios.max() == 0 and self.model.bounds is None)

    @property
    def descent(self) -> Descent:
        """The sure way to the optimum of a quadratic."""
        return descend_groups if self.grouped else descend

    @property
    def reaches_zero(self) -> bool:
        """Whether a penalty may be 0. The code for that is left out of programs that have none."""
        lam = self.shape.grid["lam"]
        return not (isinstance(lam, np.ndarray) and lam.min() > np.finfo(np.float32).tiny)

    @cached_property
    def dependent(self) -> bool:
        """Whether X is known, and some of its columns are likely to be dependent."""
        return self.shape.X is not None and host.may_be_dependent(self.shape.X)

    @cached_property
    def has_rare_level(self) -> bool:
        return self.dependent and host.fewest_nonzeros(self.shape.X) <= RARE_LEVEL

    @cached_property
    def paths(self) -> Paths:
        return self.shape.paths(self.model.tuning)

    @property
    def block(self) -> int:
        """The penalties that proximal steps take at once."""
        long = self.grouped and self.shape.p >= MANY_IN_GROUPS
        blocks, longest = GROUP_BLOCKS if long else (BLOCKS, LONGEST_BLOCK)
        return min(-(-self.paths.table.shape[1] // blocks), longest)

    @property
    def net_set(self) -> int | None:
        """The size of a wide net's first working set."""
        wanted = self.kind == "net" and self.model.solver != "exact" and not self.grouped
        return _sizes(3 * self.shape.n // 2, self.shape.p, SET_SAVING)[0] if wanted else None


def routes(task: Task) -> list[tuple[str, Any, Callable[[Task], Sequence[Method]]]]:
    """The routing table: each route's name, whether it applies, and what makes its methods."""
    model, shared, sparse = task.model, _shares_a_decomposition(task), bool(task.shape.sparse)
    formed = not sparse or _has_a_small_gram(task)
    ridge, lasso, net, likelihood = (task.kind == kind and formed for kind in get_args(Kind))
    newton = likelihood and _unknowns(task) <= LARGEST_HESSIAN
    newton |= likelihood and task.grouped
    proximal = formed and _suits_proximal_steps(task) and not _groups_need_rows(task)
    has_X = ridge and model is not None and task.shape.has_rows  # kernel ridge has only its matrix
    many = has_X and task.shape.K >= MANY_TARGETS and not model.free and (task.wide or not shared)
    return [
        ("proximal", proximal, _proximal),
        ("partial-fractions", many, _partial_fractions),
        ("lanczos", ridge and _suits_lanczos(task), partial(_shifted, lanczos)),
        ("one-decomposition", shared and not many, _one_decomposition),
        ("eigen", ridge and not many, partial(_shifted, eigen)),
        ("svd", has_X, lambda _: [FromDesign(model, Singular())]),
        ("homotopy", lasso, _homotopy),
        ("active-set", lasso or net or (ridge and _may_outdo_svd(task)), _active_set),
        ("truncated-newton", sparse or (likelihood and _suits_products(task)), _truncated_newton),
        ("shared-hessian", newton and _suits_shared_steps(task), _shared_hessian),
        ("damped-newton", newton, _damped_newton),
    ]


def methods_for(task: Task) -> list[Method]:
    chosen = [(name, make(task)) for name, applies, make in routes(task) if applies]
    return [method.replace(name=name) for name, methods in chosen for method in methods]


def methods_for_many_ridges(model: Penalized, shape: Shape) -> list[Method]:
    """For ridges that differ in their penalty factors. What these share does not depend on them."""
    [first], last = _partial_fractions(Task.of(model, shape)), FromDesign(model, Singular())
    return [first.replace(name="partial-fractions"), last.replace(name="svd")]


def sparse_density(model: Penalized, n: int, p: int) -> float:
    """See `Model.sparse_is_faster_below`."""
    least = SPARSE_SQUARES if isinstance(model.loss_for(1), SquaredLoss) else SPARSE_LIKELIHOOD
    return SPARSE_DENSITY if min(n, p) >= least and model.solver == "auto" else 0


def shares_more_when_dense(task: Task) -> bool:
    """See `Model.prefers_dense`. A dense ridge shares work between resamples, or targets."""
    task = replace(task, shape=task.shape._replace(sparse=0))
    many = task.kind == "ridge" and task.shape.K >= MANY_TARGETS
    return _shares_a_decomposition(task) or (many and not _has_a_small_gram(task))


def _has_a_small_gram(task: Task) -> bool:
    return task.kind != "likelihood" and not task.wide and task.shape.p < SPARSE_SQUARES


def _suits_products(task: Task) -> bool:
    """Classes make a Hessian large sooner than a product, and a ridge takes few steps.

    A lasso takes more, so it needs more unknowns than rows. Dependent columns slow it, and so does
    an even number of classes, for which a shift of them all leaves the L1 term flat.
    """
    if task.grouped:
        return False
    (n, _, K), unknowns = task.shape[:3], _unknowns(task)
    if K > 1 and task.model.solver == "auto" and MOST_FOR_HESSIANS < unknowns <= LARGEST_HESSIAN:
        return _rotates(task) or bool(K % 2 and unknowns > n and not task.dependent)
    return unknowns > LARGEST_HESSIAN


def _unknowns(task: Task) -> int:
    """The size of a likelihood's first Hessian."""
    (n, p, K), size = task.shape[:3], _likelihood_sets(task)[0]
    return K * (min(n, p) if _rotates(task) else size or p)


def _rotates(task: Task) -> bool:
    return task.smooth and not task.shape.sparse


def _suits_proximal_steps(task: Task) -> bool:
    if task.model is None or task.kind == "likelihood" or task.model.solver == "exact":
        return False
    shape = task.shape
    if task.model.solver == "optax" or task.net_set:
        return True
    if task.grouped:
        return shape.p > FEW_IN_GROUPS
    large = shape.p > FEW_COLUMNS and shape.layout.B * shape.L * shape.p**3 > PROXIMAL_WORK
    return task.kind == "net" and large and (shape.p > MANY_COLUMNS or not task.dependent)


def _groups_need_rows(task: Task) -> bool:
    """A Gram matrix would be too large, or cannot show that a fit is accurate."""
    return task.grouped and task.shape.has_rows and (task.wide or task.dependent)


def _suits_shared_steps(task: Task) -> bool:
    """They are quicker, but slow to compile, and often fail among dependent columns."""
    shape, unknowns = task.shape, task.shape.K * task.shape.p
    if task.model.solver != "auto":
        return task.model.solver == "optax"
    saturates = task.model.survival and task.wide and task.ratios.max() > 0  # and then they fail
    if task.grouped or saturates:
        return False
    rows = shape.n + unknowns**2 / CHOLESKY_ROWS * (task.ratios.max() == 0)
    work = shape.layout.B * shape.L * rows * unknowns
    pays = unknowns > MANY_UNKNOWNS or work > RISKY_WORK
    return (pays or (work > SHARED_WORK and not task.dependent)) and not _is_unsteady(task)


def _is_unsteady(task: Task) -> bool:
    """Whether rare levels, or classes that come apart, make damped steps the quicker ones."""
    shape, lasso, unknowns = task.shape, task.ratios.max() > 0, task.shape.K * task.shape.p
    if task.wide or unknowns > (MOST_FOR_DAMPED if lasso else MOST_FOR_DAMPED_RIDGE):
        return False
    separates = lasso and shape.n < SEPARATING_ROWS * unknowns
    return (separates and task.dependent) or task.has_rare_level


def _suits_lanczos(task: Task) -> bool:
    """It needs a flat spectrum, which a kernel lacks, and tall dummies or spectra too."""
    shape, size = task.shape, task.shape.n if task.wide else task.shape.p
    if _shares_a_decomposition(task) and (task.model is None or shape.layout.width == 1):
        return False
    pays = shape.K == 1 and size >= LANCZOS_SIZE and shape.layout.B * size**2 >= LANCZOS_WORK
    if task.wide or shape.X is None or not pays:
        return pays
    return not (task.dependent if size <= QUICK_TO_TEST else host.has_discrete_column(shape.X))


def _shares_a_decomposition(task: Task) -> bool:
    """Each resample must be all rows less the m that it scores, with the same columns."""
    shape, model, m = task.shape, task.model, task.shape.layout.width
    same_columns = model is None or not (model.standardize or model.free)
    if task.kind != "ridge" or not (shape.has_rows and shape.layout.complement and same_columns):
        return False
    # A resample then costs L·m²·n, and about five n³ by a decomposition of its own.
    pays = m == 1 or shape.L * m**2 < 2 * shape.n**2
    return shape.equal_weights and pays if task.wide else m == 1


def _may_outdo_svd(task: Task) -> bool:
    """Cholesky's method needs no rows, and is indifferent to the scale of each column's penalty."""
    model = task.model
    even = model and model.standardize and model.intercept and model.penalty_factor is None
    return not (task.wide or (even and task.shape.has_rows))


def _needs_a_set(task: Task) -> bool:
    return task.shape.p > EXACT_SAVING * WideHomotopy.capacity(task.shape.n)


def _partial_fractions(task: Task) -> list[Method]:
    source = partial(FromDesign, task.model) if task.wide else partial(_from_moments, task)
    return [PartialFractions(source(Shifted(eigen)))]


def _shifted(solve: ShiftedSolver, task: Task) -> list[Method]:
    if not task.wide:
        return [_from_moments(task, Shifted(solve))]
    solve = eigen_of_used_rows if solve is eigen and task.shape.n >= MANY_ROWS else solve
    kernel = task.kernel
    return [EachSystem(kernel, solve) if kernel else FromDesign(task.model, Shifted(solve))]


def _one_decomposition(task: Task) -> list[Method]:
    kernel, equal_weights = task.kernel, task.shape.equal_weights
    return [OneDecomposition(kernel) if kernel else RankOneRidge(task.model, equal_weights)]


def _homotopy(task: Task) -> list[Method]:
    """On a working set, a second attempt refines the fits and settles ties."""
    if not _needs_a_set(task):
        return [_from_moments(task, SharingCopies())]
    ties = _ties(task, "settle", WideHomotopy.capacity(task.shape.n))
    refined = Driver((), task.paths, ties, lasso=WideHomotopy(refines=True))
    return [FromDesign(task.model, solver) for solver in (WideHomotopy(refines=False), refined)]


def _proximal(task: Task) -> list[Method]:
    """A wide net may use many more columns than rows, and those sets go through its residual."""
    optax, top = task.model.solver == "optax", task.net_set
    if task.grouped:  # the top of a path uses few columns, so it gets a smaller inverse
        sizes = task.shape.p // 4, task.shape.p
        sets = tuple((size, Refinement(GroupSplitting)) for size in sizes)
        return [_from_moments(task, Driver(sets, task.paths, Ties(), task.block))]
    if optax or not top:
        solver = Refinement(Momentum) if optax else ActiveSet(quick=Refinement(Splitting))
        return [_from_moments(task, Driver(((None, solver),), task.paths, Ties(), task.block))]
    lasso = _wide_lasso_path(task)
    ties = _ties(task, "flag" if lasso or task.ratios.max() < 1 else _first_effort(task), top)
    small = ((top, Refinement(Accelerated)),)
    larger = [*filter(None, _sizes(3 * top, task.shape.p, EXACT_SAVING)[:1]), task.shape.p]
    large = tuple((size, ConjugateGradients()) for size in larger if task.ratios.min() < 1)
    # Under vmap every fit would pay for every size, so an accelerator has a method for each.
    ladders: list[Sets] = [small + large] if task.shape.platform == "cpu" else [small, large[-1:]]
    drivers = [Driver(sets, task.paths, ties, task.block, lasso) for sets in ladders if sets]
    return [FromDesign(task.model, driver) for driver in drivers]


def _active_set(task: Task) -> list[Method]:
    """From the rows, it is the last resort: only Cholesky's method is indifferent to units."""
    model, shape, quick = task.model, task.shape, task.kind == "net" and _suits_proximal_steps(task)
    follows = task.kind == "lasso" and shape.p > FEW_COLUMNS
    first = Homotopy() if follows else Refinement(Splitting) if quick else None

    def driver(size: int | None, effort: Effort = "settle") -> Driver:
        ties, block = _ties(task, effort, size), task.block if quick else None
        return Driver(
            ((size, ActiveSet(first, task.descent)),), task.paths, ties, block, persists=True
        )

    if not shape.has_rows:
        return [_from_moments(task, driver(None))]
    sizes = _sizes(2 * shape.n + 48, shape.p, EXACT_SAVING)  # a lasso path visits under 2n columns
    smooth = model.bounds is None and (task.ratios.min() == 0 or task.reaches_zero)
    solvers = [SingularFirst(driver(size)) if smooth else driver(size) for size in sizes]
    leads = task.kind == "net" and not quick and sizes[0] is None and not _groups_need_rows(task)
    lead: list[Method] = [_from_moments(task, driver(None, "none"))] if leads else []
    return lead + [FromDesign(model, solver) for solver in solvers]


def _shared_hessian(task: Task) -> list[Method]:
    """A second attempt has much shorter blocks, and more room in any working set.

    Shorter blocks alone seldom help among dependent columns.
    """
    (n, p, K), sizes = task.shape[:3], _likelihood_sets(task)
    solver = partial(SharedHessian, Momentum if task.model.solver == "optax" else Splitting)
    block = LONGEST_BLOCK if n >= max(STEADY_ROWS, ROWS_AN_UNKNOWN * p * K) else LONGEST_BLOCK // 2
    first = _likelihood(task, solver(block), sizes[0], _first_effort(task))
    if K * max(min(n, p), sizes[0] or 0) <= FEW_UNKNOWNS or (not sizes[0] and task.dependent):
        return [first]
    return [first, _likelihood(task, solver(3), sizes[min(1, len(sizes) - 1)], "settle")]


def _damped_newton(task: Task) -> list[Method]:
    sizes, effort = _likelihood_sets(task), _first_effort(task)
    leads = not _suits_shared_steps(task) and effort != "settle" and _may_tie(task)
    tries = [(sizes[0], effort)] * bool(leads) + [(size, "settle") for size in sizes]
    return [_likelihood(task, DampedNewton(task.descent), *one) for one in tries]


def _likelihood(task: Task, solver: Solver, size: int | None, effort: Effort) -> Method:
    damped = isinstance(solver, DampedNewton)
    ties, block = _ties(task, effort, size and size * task.shape.K), size and LONGEST_BLOCK // 2
    driver = Driver(((size, solver),), task.paths, ties, block, persists=damped)
    rotates, reaches_zero = _rotates(task) and task.wide, damped and task.reaches_zero
    return MaximumLikelihood(task.model, driver, rotates, reaches_zero, sorts_rows=not damped)


def _truncated_newton(task: Task) -> list[Method]:
    shape, model, squares = task.shape, task.model, task.kind != "likelihood"
    K = 1 if squares else shape.K
    width = PRODUCT_FITS if K <= FEW_CLASSES else 1
    newton = TruncatedNewton(width, task.smooth)
    discrete = shape.X is None or host.has_repeated_values(shape.X)
    only_copies = task.ratios.min() == 1 and model.bounds is None and not task.reaches_zero
    general = not (only_copies and K % 2) or discrete

    def method(size: int | None) -> Method:
        driver = Driver(((size, newton),), task.paths, Ties(), size and width, persists=True)
        solver = LeastNorm(driver, width, general)
        own = ByProducts(model, solver, _rotates(task), sorts_rows=not shape.sparse)
        return EachTarget(own) if squares else own

    return [method(size) for size in (_likelihood_sets(task) if K == 1 else [None])]


def _likelihood_sets(task: Task) -> list[int | None]:
    """A lasso rarely uses as many columns as there are rows. An L2 term brings in more."""
    (n, p, K), least = task.shape[:3], task.ratios.min()
    K = K if task.kind == "likelihood" else 1
    if least == 0:
        return [None]
    share = CLASS_SHARE * (K - 1) / K if K > 1 else LASSO_SHARE if task.model.classifies else 1
    share *= GROUP_GROWTH if task.grouped else 1
    usual = int(min(p, n * share * (1 + (1 / least - 1) ** NET_GROWTH))) + 8
    return _sizes(usual, p, SET_SAVING, growth=2)[: 2 if least == 1 else None]


def _from_moments(task: Task, solver: Solver) -> LeastSquares:
    return from_moments(task.model, task.shape, solver)


def from_moments(model: Model, shape: Shape, solver: Solver | None) -> LeastSquares:
    B, _, complement, partition = shape.layout
    if shape.streamed or not complement:
        many = B >= PACKED_RESAMPLES and (shape.p <= PACKED_COLUMNS or shape.platform != "cpu")
        packed = diagonals_at_once(shape.p, shape.platform) if many and shape.has_rows else 0
        return FromWeights(model, solver, packed)
    # Keeping every fold's moments must not take much more room than the data does.
    if partition and B * shape.p <= 4 * shape.n and shape.p + 10 >= B:
        return FromFolds(model, solver)
    return FromTotal(model, solver)


def _wide_lasso_path(task: Task) -> Solver | None:
    """For a net whose grid has an l1_ratio of 1."""
    has_room = task.model.bounds is None and WideHomotopy.capacity(task.shape.n) <= task.shape.p
    return WideHomotopy(refines=False) if has_room and task.ratios.max() == 1 else None


def _first_effort(task: Task) -> Effort:
    """Settling ties is slow to compile, so a first route does it only where some are likely."""
    X, K = task.shape.X, task.shape.K
    if task.ratios.max() < 1 or not (X is None or task.dependent):
        return "check"
    # Besides copies, wide columns often tie, and so do dummies with an even number of classes.
    # Sharing tests each fit, which is slow if it is large.
    only_copies = X is not None and host.has_spare_rows(X.shape[0], K * X.shape[1]) and K % 2
    return "share" if only_copies and K * task.shape.p <= MANY_UNKNOWNS else "settle"


def _may_tie(task: Task) -> bool:
    """A ridge has one optimum, and the solvers of groups treat copies alike."""
    return task.ratios.max() > 0 and not task.grouped


def _ties(task: Task, effort: Effort, capacity: int | None) -> Ties:
    """Least squares has taken its free columns out, unless they have bounds."""
    ties, count = Ties(effort if _may_tie(task) else "none", capacity), len(task.model.free)
    if count and task.kind == "likelihood":
        return ties._replace(free=count + 1)  # with the intercept
    return ties._replace(free=count) if task.model.bounds is not None and ties.searches else ties


def _sizes(size: int, p: int, saving: float, growth: int = 3) -> list[int | None]:
    """Sizes of working set to try in turn, in whole vectors, up to None for all p columns."""
    size += -size % 16
    return [size, *_sizes(growth * size, p, saving, growth)] if saving * size < p else [None]
