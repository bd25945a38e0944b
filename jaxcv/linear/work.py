"""About how many nanoseconds a job's first route takes on two cores; see `Model.work`."""

from jaxcv.core import Shape, Size
from jaxcv.linear.routing import FEW_IN_GROUPS

_TILE = 8  # columns, with the intercept's. XLA takes a part of a tile no faster than a whole one


def least_squares_work(size: Size, shape: Shape, direct: bool) -> float:
    """Ridge and the lasso are `direct`, and a net has to iterate."""
    (n, p, m, L, B), K, rank = size, shape.K, min(size.n, size.p)
    if shape.sparse and shape.p > shape.n:
        return _sparse_work(size, shape)
    shared = p <= n and shape.layout.complement
    moments = (n if shared else B * n) * p * (2 + 0.03 * (rank + K))
    solving = 0.05 * rank * (rank**2 + 2 * L * K * p) * (1 if direct else 5)
    return moments + B * (solving + m * L * K * (2 + 0.1 * p))


def group_work(size: Size) -> float:
    """What groups add: a few Cholesky solves for each fit, until proximal steps take over."""
    return 20 * size.B * size.L * min(size.p, FEW_IN_GROUPS) ** 2


def _sparse_work(size: Size, shape: Shape) -> float:
    """Each fit takes about a hundred products. Padding adds no nonzeros."""
    n, p, _, L, B = size
    product = 3 * n + min(3 * p, p + 2 * n) + 0.02 * shape.sparse
    return 100 * B * L * shape.K * product


def likelihood_work(size: Size, shape: Shape) -> float:
    """Each fit takes a few gradients and Cholesky solves. Wide data has its columns screened."""
    if shape.sparse:
        return _sparse_work(size, shape)
    (n, p, m, L, B), K = size, shape.K
    p += -(p + 1) % _TILE
    unknowns = K * min(n, p)
    steps = n * (30 * K + 0.6 * unknowns) + unknowns**2 * (3 + unknowns / 50)
    return B * (n * p * (5 + 0.05 * L * K * (p > n)) + L * (steps + m * K * (15 + 0.1 * p)))
