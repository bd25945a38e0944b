"""The benchmark problems, in NumPy, so that jaxcv and every peer get the same ones."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

FOLDS = 10


class Spec(NamedTuple):
    model: str  # a key of `subject.MODELS`
    n: int
    p: int
    scheme: str  # kfold, bootstrap or loo
    B: int
    rho: float = 0.5  # the correlation of neighbouring columns
    signals: int = 20  # columns that affect the outcome
    T: int = 1  # targets, or classes
    depth: float = 1e-3  # the lowest L1 penalty over the highest
    L: int = 100  # penalties


SPECS = {
    "ridge-tall": Spec("ridge", 50_000, 200, "kfold", 10),
    "ridge-boot": Spec("ridge", 2_000, 100, "bootstrap", 500),
    "ridge-wide": Spec("ridge", 400, 10_000, "kfold", 10),
    "ridge-loo": Spec("ridge", 5_000, 500, "loo", 5_000),
    "ridge-targets": Spec("ridge", 3_000, 500, "kfold", 10, T=1_000),
    "lasso-tall": Spec("lasso", 20_000, 200, "kfold", 10),
    "lasso-boot": Spec("lasso", 1_000, 100, "bootstrap", 200),
    "lasso-corr": Spec("lasso", 1_000, 100, "kfold", 50, rho=0.98),
    "lasso-wide": Spec("lasso", 200, 5_000, "kfold", 10, depth=1e-2),
    "lasso-mid": Spec("lasso", 3_000, 1_000, "kfold", 10, signals=50),
    "net-wide": Spec("enet", 200, 5_000, "kfold", 10, depth=1e-2),
    "logistic-l2": Spec("logistic-l2", 5_000, 100, "kfold", 10),
    "logistic-l1": Spec("logistic-l1", 5_000, 100, "kfold", 10),
    "logistic-wide": Spec("logistic-l1", 200, 5_000, "kfold", 10, depth=1e-2),
    "multinomial": Spec("multinomial", 2_000, 40, "kfold", 10, T=4),
    "poisson": Spec("poisson", 5_000, 100, "kfold", 10),
    "kernel-ridge": Spec("kernel", 1_500, 10, "kfold", 10, signals=5),
    "knn-boot": Spec("knn", 2_000, 10, "bootstrap", 100, signals=5),
}


@dataclass(frozen=True)
class Workload:
    spec: Spec
    X: np.ndarray
    y: np.ndarray
    train: np.ndarray  # B×n counts; a resample scores the rows whose count is 0
    grid: np.ndarray

    @property
    def test(self) -> np.ndarray:
        return (self.train == 0).astype(np.uint8)

    def pairs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each resample's training rows, with repeats, and its test rows."""
        rows = np.arange(len(self.X))
        return [(rows.repeat(counts), rows[counts == 0]) for counts in self.train]


def build(spec: Spec, seed: int = 0) -> Workload:
    rng, (n, p) = np.random.default_rng(seed), (spec.n, spec.p)
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = spec.rho * columns[j - 1] + np.sqrt(1 - spec.rho**2) * columns[j]
    X = np.ascontiguousarray(columns.T)

    effects = np.zeros((p, spec.T))
    affecting = rng.choice(p, spec.signals, replace=False)
    effects[affecting] = rng.standard_normal((spec.signals, spec.T))
    signal = X @ effects
    signal /= signal.std(axis=0)
    if spec.model.startswith("logistic"):
        y = (rng.random(signal.shape) < 1 / (1 + np.exp(-2 * signal))).astype(float)
    elif spec.model == "multinomial":
        y = np.eye(spec.T)[np.argmax(2 * signal + rng.gumbel(size=signal.shape), axis=1)]
    elif spec.model == "poisson":
        y = rng.poisson(np.exp(signal / 2)).astype(float)
    elif spec.model == "kernel":
        y = np.sin(2 * signal) + rng.standard_normal(signal.shape) / 3
    else:
        y = signal + rng.standard_normal(signal.shape) / np.sqrt(3)
    y = y[:, 0] if spec.T == 1 else y
    return for_data(spec, X, y, rng)


def for_data(spec: Spec, X: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Workload:
    return Workload(spec, X, y, _counts(spec, rng).astype(np.uint8), _grid(spec, X, y))


def _counts(spec: Spec, rng: np.random.Generator) -> np.ndarray:
    if spec.scheme == "bootstrap":
        return rng.multinomial(spec.n, np.full(spec.n, 1 / spec.n), spec.B)
    if spec.scheme == "loo":
        return ~np.eye(spec.n, dtype=bool)
    deals = [rng.permutation(spec.n) % FOLDS for _ in range(spec.B // FOLDS)]
    return np.concatenate([deal != np.arange(FOLDS)[:, None] for deal in deals])


def _grid(spec: Spec, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    if spec.model == "knn":
        return np.arange(1, min(101, spec.n // 2), 2)
    if spec.model in ("ridge", "logistic-l2"):
        return np.geomspace(1e2, 1e-4, spec.L)
    if spec.model == "kernel":
        return np.geomspace(1, 1e-6, 30)
    top = np.abs((y - y.mean(axis=0)).T @ X).max() / len(y) * (2 if spec.model == "enet" else 1)
    return np.geomspace(top, top * spec.depth, spec.L)
