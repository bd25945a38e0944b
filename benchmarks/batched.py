"""Peers that fit all resamples at once on a GPU, as an expert would write them in PyTorch.

They keep to the part of its interface that NumPy shares, so that they can be tested without it.
"""

from typing import Any

import numpy as np

from benchmarks.workloads import Workload

_TOLERANCE, _MOST_STEPS, _STEPS_PER_TEST = 1e-5, 5000, 25  # of the proximal solvers
_BATCH_CELLS = 2**29
_DEPTH = 256  # neighbours that are ordered


class Batched:
    """`xp` is torch or numpy, and `device` one of its devices."""

    def __init__(self, xp: Any, device: str) -> None:
        self.xp, self.device = xp, device

    @staticmethod
    def runs(work: Workload) -> bool:
        return work.spec.scheme != "loo" and work.spec.model not in ("multinomial", "poisson")

    def __call__(self, work: Workload) -> np.ndarray:
        """The mean curve."""
        xp, (n, p), model = self.xp, work.X.shape, work.spec.model
        X, Y, grid = (self.array(v) for v in (work.X, work.y.reshape(n, -1), work.grid))
        if model == "knn":
            errors = self.neighbours
        elif model == "kernel" or (model == "ridge" and p > n):
            errors = self.kernel_ridge if model == "kernel" else self.wide_ridge
        elif model == "ridge" or (model == "lasso" and p < n):
            errors = self.ridge if model == "ridge" else self.tall_lasso
        else:
            errors = getattr(self, model.replace("-", "_"))
        step = max(1, _BATCH_CELLS // (n * (max(p, _DEPTH) + Y.shape[1])))
        total = 0
        for start in range(0, len(work.train), step):
            counts = xp.asarray(
                xp.asarray(work.train[start : start + step], device=self.device), dtype=xp.float64
            )
            test = xp.asarray(counts == 0, dtype=xp.float64)
            w, test = (v / v.sum(axis=1, keepdims=True) for v in (counts, test))
            total += errors(X, Y, counts if model == "knn" else w, test, grid).sum(axis=0)
        return np.array((total / len(work.train)).tolist()).squeeze()

    def array(self, values: Any) -> Any:
        return self.xp.asarray(np.asarray(values, float), device=self.device)

    def moments(self, X: Any, Y: Any, w: Any, about: Any) -> tuple[Any, Any, Any]:
        """x'x, x'y and y'y under w, about the means under `about`."""
        x, y = (v - (about @ v)[:, None] for v in (X, Y))
        weighted = (x * w[..., None]).mT
        return weighted @ x, weighted @ y, w[:, None] @ y**2

    def errors(self, X: Any, Y: Any, w: Any, test: Any, coef: Any) -> Any:
        """Of B×p×L coefficients for one target, by a quadratic form."""
        xx, xy, yy = self.moments(X, Y, test, w)
        return yy[:, 0] + (coef * (xx @ coef - 2 * xy)).sum(axis=1)

    def ridge(self, X: Any, Y: Any, w: Any, test: Any, grid: Any) -> Any:
        xx, xy, _ = self.moments(X, Y, w, w)
        values, vectors = self.xp.linalg.eigh(xx)
        target = vectors.mT @ xy
        if Y.shape[1] == 1:
            return self.errors(X, Y, w, test, vectors @ (target / (values[..., None] + grid)))
        xx, xy, yy = self.moments(X, Y, test, w)
        xx, xy = vectors.mT @ xx @ vectors, vectors.mT @ xy
        paths = (target / (values[..., None] + lam) for lam in grid)
        return self.xp.stack([yy[:, 0] + (b * (xx @ b - 2 * xy)).sum(axis=1) for b in paths], 1)

    def wide_ridge(self, X: Any, Y: Any, w: Any, test: Any, grid: Any) -> Any:
        kernel = X @ X.T
        mean = w @ kernel
        centred = kernel - mean[:, None] - mean[..., None] + (mean * w).sum(axis=1)[:, None, None]
        return self.dual(centred, Y - (w @ Y)[:, None], w, test, grid)

    def kernel_ridge(self, X: Any, Y: Any, w: Any, test: Any, grid: Any) -> Any:
        return self.dual(self.xp.exp(-self.distances(X) / X.shape[1]), Y, w, test, grid)

    def dual(self, kernel: Any, Y: Any, w: Any, test: Any, grid: Any) -> Any:
        root = w[..., None] ** 0.5
        values, vectors = self.xp.linalg.eigh(root * kernel * root.mT)
        dual = root * (vectors @ (vectors.mT @ (root * Y) / (values[..., None] + grid)))
        return (test[:, None] @ (kernel @ dual - Y) ** 2)[:, 0]

    def tall_lasso(self, X: Any, Y: Any, w: Any, test: Any, grid: Any) -> Any:
        xx, xy, _ = self.moments(X, Y, w, w)
        coef = self.fista(lambda coef: xy - xx @ coef, 0 * xy * grid, self.rate(xx, xy), grid, 0)
        return self.errors(X, Y, w, test, coef)

    def lasso(self, X: Any, Y: Any, w: Any, test: Any, grid: Any, ratio: float = 1) -> Any:
        eta = self.glm(X, Y, w, lambda eta: eta, 1, ratio * grid, (1 - ratio) * grid)
        return (test[:, None] @ (eta - Y) ** 2)[:, 0]

    def enet(self, *problem: Any) -> Any:
        return self.lasso(*problem, ratio=0.5)

    def logistic_l1(self, X: Any, Y: Any, w: Any, test: Any, grid: Any, ratio: int = 1) -> Any:
        xp = self.xp
        eta = self.glm(
            X, Y, w, lambda eta: 0.5 + xp.tanh(eta / 2) / 2, 4, ratio * grid, (1 - ratio) * grid
        )
        return (test[:, None] @ xp.log1p(xp.exp((1 - 2 * Y) * eta)))[:, 0]

    def logistic_l2(self, *problem: Any) -> Any:
        return self.logistic_l1(*problem, ratio=0)

    def glm(self, X: Any, Y: Any, w: Any, mean: Any, flatness: int, l1: Any, l2: Any) -> Any:
        """The B×n×L linear predictors. The loss's curvature is at most 1/flatness."""
        x, w = self.xp.hstack([1 + 0 * Y, X]), w[..., None]
        penalized = self.array(np.arange(x.shape[1]) > 0)[:, None]
        root = w**0.5 * x
        small = root @ root.mT if x.shape[1] > len(x) else root.mT @ root
        coef = self.fista(
            lambda coef: x.T @ (w * (Y - mean(x @ coef))),
            0 * (x.T @ w) * l1,
            flatness * self.rate(small, 1 + 0 * small[..., :1]),
            penalized * l1,
            penalized * l2,
        )
        return x @ coef

    def rate(self, matrix: Any, vector: Any) -> Any:
        for _ in range(30):
            size = (vector**2).sum(axis=1, keepdims=True) ** 0.5
            vector = matrix @ (vector / size)
        return 0.95 / size

    def fista(self, descent: Any, coef: Any, rate: Any, l1: Any, l2: Any) -> Any:
        ahead, age, limit, shrink = coef, 0 * coef[:, :1], rate * l1, 1 + rate * l2
        for step in range(_MOST_STEPS):
            moved = ahead + rate * descent(ahead)
            new = (moved - self.xp.clip(moved, -limit, limit)) / shrink
            back, forth = ahead - new, new - coef
            if step % _STEPS_PER_TEST == 1 and abs(back / rate).max() < _TOLERANCE:
                break
            age = (age + 1) * ((back * forth).sum(axis=1, keepdims=True) <= 0)
            coef, ahead = new, new + age / (age + 3) * forth
        return new

    def neighbours(self, X: Any, Y: Any, counts: Any, test: Any, grid: Any) -> Any:
        xp = self.xp
        near = xp.argsort(self.distances(X))[:, :_DEPTH]
        weight, outcome = counts[:, near], Y[near, 0]
        before = weight.cumsum(2) - weight
        means = (
            (xp.clip(k - before, 0 * k, None).clip(max=weight) * outcome).sum(axis=2) / k
            for k in grid
        )
        return xp.stack([(test * (mean - Y.T) ** 2).sum(axis=1) for mean in means], 1)

    @staticmethod
    def distances(X: Any) -> Any:
        lengths = (X**2).sum(axis=1)
        return lengths + lengths[:, None] - 2 * X @ X.T
