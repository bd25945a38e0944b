"""`python -m benchmarks.inference`: a permutation test and an error interval, beside loops."""

import argparse
import itertools

import numpy as np
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import permutation_test_score

import jaxcv
from benchmarks.report import header, once, row, timed


def plain_interval(X: np.ndarray, y: np.ndarray, lam: float, repeats: int = 50) -> None:
    """The fits of Bates, Hastie and Tibshirani's loops: K outer and K·(K − 1) inner ones."""
    for repeat in range(repeats):
        folds = np.random.default_rng(repeat).permutation(len(y)) % 10
        for outer, inner in itertools.product(range(10), repeat=2):
            train = (folds != outer) & (folds != inner)
            Lasso(lam).fit(X[train], y[train]).predict(X[folds == inner])


def main(seed: int) -> None:
    rng, folds = np.random.default_rng(seed), jaxcv.KFold(10)
    X = rng.normal(size=(1000, 100))
    y = X[:, :10].sum(axis=1) + 3 * rng.normal(size=1000)
    few = np.ascontiguousarray(X[:500, :50]), y[:500]
    options = {"cv": folds, "n_permutations": 999, "scoring": "neg_mean_squared_error"}
    tested = once(lambda: permutation_test_score(Ridge(45), *few, **options))[1]
    looped = once(lambda: plain_interval(X, y, 0.1))[1]
    ridge, lasso = jaxcv.Ridge(standardize=False), jaxcv.Lasso(standardize=False)
    print(header("job", "first call, s", "jaxcv, s", "scikit-learn, s", "ratio"))
    for name, call, peer in [
        ("permutation test", lambda: jaxcv.permutation_test(ridge, *few, folds, [0.1]), tested),
        ("... tuning each", lambda: jaxcv.permutation_test(ridge, *few, folds), tested),
        ("error interval", lambda: jaxcv.error_interval(lasso, X, y, 0.1), looped),
        ("... tuning each fit", lambda: jaxcv.error_interval(lasso, X, y), looped),
    ]:
        own = timed(call)[1]
        times = own["first"], own["seconds"], peer
        print(row(name, *(f"{v:.3g}" for v in times), f"{peer / own['seconds']:.1f}×"), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    main(parser.parse_args().seed)
