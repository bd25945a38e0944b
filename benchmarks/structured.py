"""`python -m benchmarks.structured`: the group lasso and banded ridge, warm, beside their peers."""

import argparse
import sys

import numpy as np
from himalaya.ridge import solve_group_ridge_random_search

import jaxcv
from benchmarks.fresh import printed_by
from benchmarks.report import error, header, once, row, timed


def groups(rng: np.random.Generator, python: str) -> str:
    X = rng.normal(size=(2000, 500)) + 0.5 * rng.normal(size=(2000, 100)).repeat(5, axis=1)
    y, folds = X[:, :50] @ rng.normal(size=50) + 5 * rng.normal(size=2000), np.arange(2000) % 10
    top = np.linalg.norm(((y - y.mean()) @ X).reshape(-1, 5), axis=1).max() / 2000 / 5**0.5
    grid, splits = np.geomspace(top, top / 100, 100), jaxcv.Splits.from_labels(folds)
    model = jaxcv.Lasso(column_groups=np.arange(500) // 5, standardize=False)
    result, own = timed(lambda: jaxcv.resample(model, X, y, splits, grid))
    seconds, *curve = printed_by(python, "by_adelie.py", X=X, y=y, folds=folds, grid=grid)
    return _row("group lasso", own, seconds, error(result.mean, np.array(curve)))


def bands(rng: np.random.Generator) -> str:
    X, labels = rng.normal(size=(1200, 300)), np.arange(300) // 100
    coef = rng.normal(size=(300, 2000)) * rng.exponential(size=(3, 2000))[labels] / 10
    Y, grid = X @ coef + rng.normal(size=(1200, 2000)), np.geomspace(100, 1e-3, 10)
    model, splits = jaxcv.BandedRidge(labels, 10, standardize=False), jaxcv.KFold(5).weights(1200)
    result, own = timed(lambda: jaxcv.resample(model, X, Y, splits, grid))
    options = {"alphas": grid * 960, "cv": splits, "fit_intercept": True, "progress_bar": False}
    weights, parts = np.array([*model.weightings.values()]).T, np.split(X, 3, axis=1)
    (*_, scores, _), seconds = once(
        lambda: solve_group_ridge_random_search(parts, Y, weights, return_weights=True, **options)
    )
    return _row("banded ridge", own, seconds, error(result.mean.min(0), -scores.max(0)))


def _row(name: str, own: dict[str, float], peer: float, difference: float) -> str:
    times = own["first"], own["seconds"], peer
    return row(
        name, *(f"{v:.3g}" for v in times), f"{peer / own['seconds']:.1f}×", f"{difference:.0e}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--adelie", default=sys.executable, help="a Python that has adelie")
    arguments = parser.parse_args()
    print(header("job", "first call, s", "jaxcv, s", "peer, s", "ratio", "difference"))
    print(groups(np.random.default_rng(arguments.seed), arguments.adelie), flush=True)
    print(bands(np.random.default_rng(arguments.seed)))
