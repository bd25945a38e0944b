"""jaxcv on a workload, called as a user would."""

import resource
import sys
import time
from collections.abc import Callable

import numpy as np

import jaxcv
from benchmarks.workloads import Spec, Workload, build

MODELS = {
    "ridge": jaxcv.Ridge(standardize=False),
    "lasso": jaxcv.Lasso(standardize=False),
    "enet": jaxcv.ElasticNet(standardize=False),
    "logistic-l2": jaxcv.Logistic(standardize=False),
    "logistic-l1": jaxcv.Logistic(1, standardize=False),
    "multinomial": jaxcv.Logistic(1, standardize=False),
    "poisson": jaxcv.Poisson(1, standardize=False),
    "kernel": jaxcv.KernelRidge(intercept=False),
    "knn": jaxcv.KNNRegressor(),
}


def fit(work: Workload) -> Callable[[], jaxcv.Result]:
    """From NumPy inputs to a result, with the input checks and the refit."""
    splits = jaxcv.Splits(work.train, work.test)
    y = work.y.argmax(axis=1) if work.spec.model == "multinomial" else work.y
    return lambda: jaxcv.resample(MODELS[work.spec.model], work.X, y, splits, work.grid)


def job(work: Workload) -> Callable[[], np.ndarray]:
    call = fit(work)
    return lambda: call().mean


def first_call(spec: Spec, seed: int) -> tuple[float, float]:
    """In a fresh process: the seconds of the first call, and the process's peak memory in MB."""
    call = job(build(spec, seed))
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
