"""`python -m benchmarks.first_call`: one default call on real tables, beside `cv.glmnet`'s."""

import multiprocessing
import os
import subprocess
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import jaxcv

DATA = Path(__file__).parents[1] / "tests/data"
JOBS = {  # the model, its table and its outcome
    "lasso on Ames": (jaxcv.Lasso(), "ames.csv.gz", "Sale_Price"),
    "elastic net on Ames": (jaxcv.ElasticNet(), "ames.csv.gz", "Sale_Price"),
    "ridge on Ames": (jaxcv.Ridge(), "ames.csv.gz", "Sale_Price"),
    "lasso on concrete": (jaxcv.Lasso(), "concrete.csv", "compressive_strength"),
    "L1 logistic on breast cancer": (jaxcv.Logistic(1), "brca.csv", "diagnosis"),
}
GLMNET = """suppressMessages(library(glmnet)); a <- commandArgs(TRUE); set.seed(1)
d <- as.matrix(read.table(a[1])); X <- d[, -1]; y <- d[, 1]
cat(system.time(cv.glmnet(X, y, family = a[2], alpha = as.numeric(a[3])))[["elapsed"]])"""


def load(name: str) -> tuple[np.ndarray, np.ndarray]:
    """With dummies, and the logarithm of a price."""
    model, file, outcome = JOBS[name]
    table = pd.read_csv(DATA / file, keep_default_na=False)
    y = table.pop(outcome)
    y = y == y[0] if model.classifies else np.log(y) if outcome == "Sale_Price" else y
    return pd.get_dummies(table).to_numpy(float), y.to_numpy(float)


def two_calls(name: str, folder: str) -> list[float]:
    os.environ["JAXCV_CACHE"] = folder
    (X, y), seconds = load(name), []
    for _ in range(2):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            jaxcv.resample(JOBS[name][0], X, y, progress=False)
        seconds.append(time.perf_counter() - start)
    return seconds


def in_a_fresh_process(name: str, folder: str) -> list[float]:
    with multiprocessing.get_context("spawn").Pool(1) as fresh:
        return fresh.apply(two_calls, (name, folder))


def glmnet(name: str, folder: str) -> float:
    model, (X, y), file = JOBS[name][0], load(name), f"{folder}/table.txt"
    np.savetxt(file, np.column_stack([y, X]))
    options = "binomial" if model.classifies else "gaussian", str(model.l1_ratio)
    script = GLMNET.replace("\n", "; ")
    return float(subprocess.check_output(["Rscript", "-e", script, file, *options]))


def main() -> None:
    print("| job | size | cold, s | cached, s | warm, s | `cv.glmnet`, s |\n" + "|---" * 6 + "|")
    for name in JOBS:
        with TemporaryDirectory() as folder:
            cold, _ = in_a_fresh_process(name, folder)
            seconds = cold, *in_a_fresh_process(name, folder), glmnet(name, folder)
        size = "{:,}×{:,}".format(*load(name)[0].shape)
        print(f"| {name} | {size} | " + " | ".join(f"{s:.2f}" for s in seconds) + " |", flush=True)


if __name__ == "__main__":
    main()
