"""`python -m benchmarks.survival`: default Cox lassos, warm, beside glmnet and scikit-survival."""

import argparse
import sys
from functools import partial
from typing import Any

import numpy as np

import jaxcv
from benchmarks.first_call import cv_glmnet
from benchmarks.fresh import printed_by
from benchmarks.report import header, row, timed
from benchmarks.tables import JOBS, dummies, load


def wide(rng: np.random.Generator, n: int = 200, p: int = 5000) -> tuple[Any, np.ndarray]:
    X = rng.normal(size=(n, p))
    event, censoring = rng.exponential(np.exp(X[:, :10].sum(axis=1) / 2)), rng.exponential(3, n)
    return X, np.c_[np.minimum(event, censoring), event <= censoring]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sksurv", default=sys.executable, help="a Python that has it")
    options = parser.parse_args()
    tables = {name: load(JOBS[name]) for name in ("rotterdam", "flchain")}
    print(header("job", "jaxcv, s", "`cv.glmnet`, s", "scikit-survival, s", "its penalties"))
    for name, (X, y) in (tables | {"wide": wide(np.random.default_rng(options.seed))}).items():
        call = partial(jaxcv.resample, jaxcv.Cox(1), X, y, missing="impute", progress=False)
        own, matrix = timed(call)[1]["seconds"], dummies(X) if name in tables else X
        peer, length = printed_by(options.sksurv, "by_sksurv.py", X=matrix, y=y)
        seconds = own, cv_glmnet(JOBS["rotterdam"], matrix, y), peer
        print(row(name, *(f"{one:.3f}" for one in seconds), f"{length:.0f}"), flush=True)


if __name__ == "__main__":
    main()
