"""Which solvers suit an elastic net of a given shape."""

from jaxcv.core.data import Shape
from jaxcv.core.parameter import Parameter
from jaxcv.models.linear.penalized import Penalized
from jaxcv.solvers.active_set import Polished, active_set
from jaxcv.solvers.conjugate import QUICK, SURE
from jaxcv.solvers.least_norm import LeastNorm, StrictlyConvex
from jaxcv.solvers.paths import AlongPaths
from jaxcv.solvers.problem import Solver
from jaxcv.solvers.proximal import Accelerated, Momentum
from jaxcv.solvers.refinement import Refinement
from jaxcv.solvers.set_path import SetPath, Sets, WideNet
from jaxcv.solvers.sparse import Iterated, Sparse, Thorough
from jaxcv.solvers.wide_homotopy import WideHomotopy
from jaxcv.solvers.working_set import SAVING, capacities, ladder

_FEW_COLUMNS = 40  # for which Cholesky solves beat proximal steps at any correlation
_LEAST_SET, _MOST_SETS = 96, 3  # columns in one, and sizes that are refined
_BLOCK = 20  # penalties, at most


def on_gram(model: Penalized, shape: Shape, size: int | None = None, sure: bool = False) -> Solver:
    """For all columns, or a working set of a `size`. One that is `sure` needs the rows."""
    cpu, exact = shape.platform == "cpu", model.solver == "exact" or shape.p <= _FEW_COLUMNS
    steps = Polished(Iterated(SetPath(_refined(size or shape.p, cpu and not sure), _BLOCK)))
    sparse = Sparse(active_set if exact else steps, size)
    solver: Solver = Thorough(sparse) if sure else sparse
    solver = solver if exact else AlongPaths(solver, shape.paths([Parameter("l1_ratio")]))
    return LeastNorm(solver, size) if sure else solver


def by_momentum(shape: Shape) -> Solver:
    path = SetPath(((shape.p, Refinement(Momentum)),), _BLOCK)
    return AlongPaths(Sparse(Iterated(path)), shape.paths([Parameter("l1_ratio")]))


def on_columns(model: Penalized, shape: Shape) -> list[Solver]:
    """For wide data alone. A set of many more columns than rows is solved through its residual."""
    n, p = shape[:2]
    top = capacities(3 * n // 2, p, SAVING)[0]
    if not top or model.solver == "exact":
        return []
    has_lasso = model.known_ratios(shape).max() == 1 and WideHomotopy.capacity(n) <= p

    def solver(sets: Sets, sure: bool = False) -> Solver:
        net = WideNet(SetPath(sets, 1 if sure else _BLOCK))
        lasso = WideHomotopy(sure) if has_lasso else None
        paths = AlongPaths(net, shape.paths([Parameter("l1_ratio")]), lasso)
        finds_ties = has_lasso or model.known_ratios(shape).max() < 1
        return StrictlyConvex(paths) if finds_ties and not sure else LeastNorm(paths, top)

    if shape.platform != "cpu":  # under vmap, every fit would pay for every size
        return [solver(_refined(top, False)), solver(((p, QUICK),)), solver(((p, SURE),), True)]
    small, large = _refined(top, True), [*filter(None, capacities(3 * top, p)[:1]), p]
    return [
        solver((*small, *((size, QUICK) for size in large))),
        solver(tuple((size, SURE) for size in (top, *large)), sure=True),
    ]


def _refined(top: int, smaller_too: bool) -> Sets:
    sizes = ladder(top, _LEAST_SET, _MOST_SETS if smaller_too else 1)
    return tuple((size, Refinement(Accelerated)) for size in sizes)
