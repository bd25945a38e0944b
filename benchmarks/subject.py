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
    "knn": jaxcv.KNNRegressor(),
}


def job(work: Workload) -> Callable[[], np.ndarray]:
    """From NumPy inputs to the mean curve, with the input checks and the refit."""
    splits = jaxcv.Splits(work.train, work.test)
    return lambda: jaxcv.resample(MODELS[work.spec.model], work.X, work.y, splits, work.grid).mean


def first_call(spec: Spec, seed: int) -> tuple[float, float]:
    """In a fresh process: the seconds of the first call, and the process's peak memory in MB."""
    call = job(build(spec, seed))
    start = time.perf_counter()
    call()
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)
