"""Large jobs inside a small memory budget, and how time grows with a job's size."""

import multiprocessing
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pytest

import jaxcv
from benchmarks import subject
from benchmarks.conftest import Measurements
from benchmarks.report import error, timed
from benchmarks.workloads import SPECS, Spec, build
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore")

BUDGET, MOST_MB = "512MB", 1500
JOBS = {
    "loo-100k": (jaxcv.Ridge(), 100_000, 50, jaxcv.LeaveOneOut(), None),
    "lasso-5000-boot": (jaxcv.Lasso(), 100_000, 50, jaxcv.Bootstrap(5_000), None),
    "ridge-on-disk": (jaxcv.Ridge(standardize=False), 5_000_000, 100, jaxcv.KFold(10), None),
    "knn-50k": (jaxcv.KNNRegressor(), 50_000, 10, jaxcv.KFold(10), None),
    "ridge-10m-fits": (
        jaxcv.Ridge(),
        2_000,
        100,
        jaxcv.Bootstrap(1_000),
        np.geomspace(1e2, 1e-4, 10_000),
    ),
}
_BLOCK = 100_000  # rows


@pytest.mark.parametrize("name", JOBS)
def test_budget(
    measured: Measurements, pytestconfig: pytest.Config, tmp_path: Path, name: str
) -> None:
    model, n, p, *_ = JOBS[name]
    rng = np.random.default_rng(pytestconfig.getoption("seed"))
    X, y = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, (n, p)), np.empty(n)
    for start in range(0, n, _BLOCK):
        X[start : start + _BLOCK] = block = rng.standard_normal((min(_BLOCK, n - start), p)) + 1
        y[start : start + _BLOCK] = block[:, :5].sum(axis=1) + rng.standard_normal(len(block))
    X.flush()
    with multiprocessing.get_context("forkserver").Pool(1) as fresh:
        figures, grid, scores, (train, test) = fresh.apply(_within_budget, (name, X.filename, y))

    some = np.linspace(0, len(grid) - 1, 4).astype(int)
    if name == "ridge-on-disk":
        exact = _ridge_by_blocks(X, y, train[0], grid[some])
    elif name == "knn-50k":
        exact = _neighbours(X, y, train[0] > 0, grid[some])
    else:
        exact = reference.scores(model, np.asarray(X), y, 1.0 * train, 1.0 * test, grid[some])[0]
    Path(X.filename).unlink()
    figures["error"] = error(scores[some], exact)
    measured[name]["jaxcv"] = figures
    assert figures["error"] < 1e-6
    assert figures["peak"] < MOST_MB


def _within_budget(name: str, path: str, y: np.ndarray) -> Any:
    """In a fresh process: the figures, and the last resample's scores and weights."""
    model, _, _, scheme, grid = JOBS[name]
    X, peak = np.load(path, mmap_mode="r" if name == "ridge-on-disk" else None), [0]

    def watch() -> None:
        while True:
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))  # less mapped files
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    result = jaxcv.resample(model, X, y, scheme, grid, memory=BUDGET, progress=False)
    figures = {"seconds": time.perf_counter() - start, "peak": peak[0] / 1e6}
    last = np.array([len(result.splits) - 1])
    return figures, result.grid, result.scores[-1], result.splits.matrices(last)


def _ridge_by_blocks(X: np.ndarray, y: np.ndarray, train: np.ndarray, grid: np.ndarray) -> Any:
    products = np.zeros((2, X.shape[1] + 2, X.shape[1] + 2))  # of the test and the training rows
    for start in range(0, len(X), _BLOCK):
        part = slice(start, start + _BLOCK)
        rows = np.column_stack([np.ones(_BLOCK), X[part], y[part]])
        products += [own.T @ own for own in (rows[train[part] == side] for side in (0, 1))]
    test, fit = products / products[:, :1, :1]
    penalty = np.diag(np.arange(len(fit) - 1) > 0)
    coefs = [
        np.append(np.linalg.solve(fit[:-1, :-1] + lam * penalty, fit[-1, :-1]), -1) for lam in grid
    ]
    return np.array([coef @ test @ coef for coef in coefs])


def _neighbours(X: np.ndarray, y: np.ndarray, train: np.ndarray, grid: np.ndarray) -> Any:
    from sklearn.neighbors import KNeighborsRegressor

    fits = (KNeighborsRegressor(k, algorithm="brute").fit(X[train], y[train]) for k in grid)
    return np.array([np.mean((fit.predict(X[~train]) - y[~train]) ** 2) for fit in fits])


@pytest.mark.parametrize("axis", ["n", "B", "L"])
@pytest.mark.parametrize("name", ["ridge-boot", "lasso-boot", "lasso-tall", "logistic-l1"])
def test_growth(measured: Measurements, pytestconfig: pytest.Config, name: str, axis: str) -> None:
    """The ratio in the table is the time at ten times the size over that at the usual size."""

    def seconds(spec: Spec) -> dict[str, float]:
        return {
            "seconds": timed(subject.job(build(spec, pytestconfig.getoption("seed"))))[1]["seconds"]
        }

    spec = SPECS[name]
    larger = spec._replace(**{axis: 10 * getattr(spec, axis)})
    measured[f"growth-{name}-{axis}"] = {"jaxcv": seconds(spec), f"10 × {axis}": seconds(larger)}
