"""`python -m benchmarks.searches`: a forest beside `GridSearchCV`, and what racing saves."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import joblib
import numpy as np
import optax
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV

import jaxcv
from benchmarks.report import header, once, row


def problem(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(n, 5))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.3 * rng.normal(size=n)


def forest(seed: int) -> Iterator[str]:
    (X, y), model = problem(np.random.default_rng(seed), 1000), RandomForestRegressor()
    grid, folds = {"max_depth": [4, None], "max_features": [1, 3]}, jaxcv.KFold(10).weights(len(y))
    search = GridSearchCV(model, grid, cv=folds, scoring="neg_mean_squared_error")
    yield header("workers", "jaxcv, s", "`GridSearchCV`, s", "time over the peer's")
    for workers in (1, 2):
        with joblib.parallel_config(n_jobs=workers):
            calls = lambda: jaxcv.resample(model, X, y, folds, grid), lambda: search.fit(X, y)
            own, peer = np.median([[once(call)[1] for call in calls] for _ in range(3)], axis=0)
        yield row(str(workers), f"{own:.2f}", f"{peer:.2f}", f"{own / peer:.2f}")


def init(units: int, key: jax.Array, X: jax.Array) -> Any:
    first, second = jax.random.split(key)
    return jax.random.normal(first, (6, units)) / 2, jax.random.normal(second, (units,)) / 10


def predict(params: Any, X: jax.Array) -> jax.Array:
    return jax.nn.relu(X @ params[0][1:] + params[0][0]) @ params[1]


def network(units: int, steps: int) -> tuple[Any, ...]:
    model = jaxcv.OptaxModel(partial(init, units), predict, optax.adam, steps=steps, batch_size=32)
    return model, jaxcv.MonteCarlo, {"lam": (1e-5, 1), "learning_rate": (1e-4, 1)}


RACES = {
    "network, 8 units": network(8, 1500),
    "network, 64 units": network(64, 400),
    "kernel ridge": (jaxcv.KernelRidge(), jaxcv.Bootstrap, {"lam": (1e-6, 1), "gamma": (1e-3, 10)}),
}


def race(name: str, seed: int) -> tuple[float, float, bool]:
    """The seconds of the full search and of the race, and whether the race chose well."""
    rng, (model, scheme, ranges) = np.random.default_rng(seed), RACES[name]
    drawn = {key: np.exp(rng.uniform(*np.log(ends), 100)) for key, ends in ranges.items()}
    grid = [{key: values[i] for key, values in drawn.items()} for i in range(100)]
    job = model, *problem(rng, 400), scheme(50, seed=seed), grid
    (full, slow), (raced, quick) = (
        once(lambda own=own: jaxcv.resample(*job, race=own, progress=False))
        for own in (False, True)
    )
    best, chosen = np.nanargmin(full.mean), np.nanargmin(raced.mean)
    return slow, quick, full.mean[chosen] <= full.mean[best] + full.se[best]


def races(seed: int, count: int) -> Iterator[str]:
    yield header("model", "full, s", "race, s", "share of the time", "first call's", "good choices")
    for name in RACES:
        slow, quick, good = np.array([race(name, seed + i) for i in range(count)]).T
        times = slow.mean(), quick.mean(), quick.sum() / slow.sum(), quick[0] / slow[0]
        yield row(name, *(f"{v:.2f}" for v in times), f"{good.sum():.0f} of {count}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--races", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # of candidates that diverge, or lie at an edge
    for lines in forest(arguments.seed), races(arguments.seed, arguments.races):
        print(*lines, "", sep="\n")
