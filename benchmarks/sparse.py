"""`python -m benchmarks.sparse [part ...]`: tables, sparse X and many classes, in warm calls."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegressionCV

import jaxcv
from benchmarks.report import header, once, row, timed
from benchmarks.tables import JOBS, dummies, load

tune = partial(jaxcv.resample, progress=False)


def tables(rng: np.random.Generator) -> Iterator[str]:
    """Each table beside arrays of its own encoded columns, and of pandas' dummies, in turn."""
    yield header("job", "table, s", "its columns, s", "pandas' dummies, s")
    for name in "ames", "ames-ridge", "credit", "churn":
        X, y = load(JOBS[name])
        call = partial(tune, JOBS[name].model, y=y, missing="impute")
        forms = X, call(X)._study.dataset.data.X, dummies(X)
        seconds = [[once(partial(call, form))[1] for form in forms] for _ in range(7)]
        yield row(name, *(f"{one:.3f}" for one in np.median(seconds, axis=0)))


def ridge(rng: np.random.Generator) -> Iterator[str]:
    """L2 logistic regression beside scikit-learn, at its default tolerance."""
    yield header("problem", "jaxcv, s", "scikit-learn, s", "ratio", "its error")
    for name, (X, y), folds, Cs in [
        ("reviews", load(JOBS["reviews"]), 10, np.geomspace(1e-2, 1e3, 20)),
        ("probe", _embeddings(rng), 5, np.geomspace(1e-4, 1, 10)),
    ]:
        splits = jaxcv.Splits.from_labels(rng.permutation(len(y)) % folds)
        model, grid = jaxcv.Logistic(standardize=False), 1 / (Cs * splits.train[0].sum())
        result, own = timed(partial(tune, model, X, y, splits, grid, memory="2GB"))
        options = {"l1_ratios": [0], "scoring": "neg_log_loss", "use_legacy_attributes": False}
        peer, seconds = once(partial(LogisticRegressionCV(Cs=Cs, cv=splits, **options).fit, X, y))
        gap = np.abs(-peer.scores_.mean(axis=0).ravel() / result.mean - 1).max()
        ratio = seconds / own["seconds"]
        yield row(name, f"{own['seconds']:.1f}", f"{seconds:.1f}", f"{ratio:.2f}×", f"{gap:.0e}")


def scale(rng: np.random.Generator) -> Iterator[str]:
    """Default calls with `memory="1GB"`, on 30 nonzeros a row. Compiling is included."""
    yield header("size", "nonzeros", "lasso, s", "L1 logistic, s")
    for n in 2_000, 20_000:
        X = sparse.random_array((n, 5 * n), density=6 / n, rng=rng, format="csr")
        y = X[:, : n // 10] @ rng.normal(0, 2, n // 10) + rng.normal(size=n)
        jobs = (jaxcv.Lasso(), X, y), (jaxcv.Logistic(1), X, y > 0)
        runs = [once(partial(tune, *job, memory="1GB")) for job in jobs]
        assert all(result.converged.all() for result, _ in runs)
        yield row(f"{n:,}×{5 * n:,}", f"{X.nnz:,}", *(f"{seconds:.0f}" for _, seconds in runs))


def _embeddings(rng: np.random.Generator, n: int = 5000, p: int = 512, K: int = 100) -> Any:
    """Classes that overlap, in standardized columns whose k-th component has variance 1/k."""
    labels = rng.integers(K, size=n)
    scores = rng.normal(0, 0.15, (K, p))[labels] + rng.normal(size=(n, p))
    X = scores * np.arange(1, p + 1) ** -0.5 @ np.linalg.qr(rng.normal(size=(p, p)))[0]
    return (X - X.mean(axis=0)) / X.std(axis=0), labels


def main() -> None:
    parts = {part.__name__: part for part in (tables, ridge, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="all of them by default")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.parts or parts:
        for line in parts[name](np.random.default_rng(options.seed)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
