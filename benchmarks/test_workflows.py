"""The other workflows and the metrics, each beside a plain loop that gives the same answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from sklearn import linear_model, metrics, model_selection, neighbors

import jaxcv
from benchmarks import peers
from benchmarks.conftest import Measurements
from benchmarks.workloads import Spec, Workload, build

pytestmark = pytest.mark.filterwarnings("ignore")

Pair = tuple[Callable[[], Any], Callable[[], Any]]  # jaxcv's call, and the loop's
RIDGE, LASSO = jaxcv.Ridge(standardize=False), jaxcv.Lasso(standardize=False)


def nested_lasso(seed: int) -> Pair:
    work = build(Spec("lasso", 1_000, 100, "kfold", 10), seed)
    folds, tuned = jaxcv.KFold(10, shuffle=False), linear_model.LassoCV(alphas=work.grid, cv=10)
    score = partial(model_selection.cross_val_score, cv=10, scoring="neg_mean_squared_error")
    return (
        lambda: jaxcv.nested(LASSO, work.X, work.y, folds, folds, work.grid).scores,
        lambda: -score(tuned, work.X, work.y),
    )


def bagged(model: jaxcv.Model, plain: Callable[[], Any], at: float, seed: int) -> Pair:
    work = build(Spec("lasso", 1_000, 50, "bootstrap", 100), seed)
    splits, new = jaxcv.Splits(work.train, work.test), work.X[:200] + 0.1

    def loop() -> np.ndarray:
        each = np.full(work.train.shape, np.nan)
        fits = [plain().fit(work.X[train], work.y[train]) for train, _ in work.pairs()]
        for row, fit, test in zip(each, fits, work.test > 0, strict=True):
            row[test] = fit.predict(work.X[test])
        return (
            np.append(np.nanmean(each, axis=0), np.mean([fit.predict(new) for fit in fits], axis=0))
            + 10
        )

    def own() -> np.ndarray:
        bag = jaxcv.bag(model, work.X, work.y, splits, at)
        return np.append(bag.oob_predictions, bag.predict(new)) + 10  # away from 0, for the ratio

    return own, loop


def simulation(seed: int) -> Pair:
    """200 data sets of 100×20: the 10-fold curve and the true one, at 30 penalties."""
    grid, spec = np.geomspace(10, 0.01, 30), Spec("ridge", 100, 20, "kfold", 10)
    folds = jaxcv.KFold(10, shuffle=False)
    train, first = folds.weights(100).train, (np.arange(1100) < 100)[None] * 1.0

    @jax.jit
    def draw(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = jax.random.normal(key, (100, 21))
        return values[:, 1:], values[:, :6].sum(axis=1)

    def loop() -> np.ndarray:
        curves = []
        for keys in jax.random.split(jax.random.key(seed), (200, 11)):
            X, y = (np.concatenate(np.asarray(part, float)) for part in jax.vmap(draw)(keys))
            own, whole = (
                Workload(spec, X[:100], y[:100], train, grid),
                Workload(spec, X, y, first, grid),
            )
            curves.append([peers.numpy_ridge(own), peers.numpy_ridge(whole)])
        return np.mean(curves, axis=0)

    def own() -> np.ndarray:
        result = jaxcv.simulate(RIDGE, draw, grid, n_datasets=200, splits={"cv": folds}, seed=seed)
        return np.array([result.estimates["cv"].mean(axis=0), result.truth])

    return own, loop


def network(whole_run: bool, seed: int) -> Pair:
    """10 folds × 16 penalties of a 5-8-1 network on 200 rows, by 300 Adam steps in float32."""
    work, grid = (
        build(Spec("ridge", 200, 5, "kfold", 10, signals=5), seed),
        np.geomspace(1, 1e-4, 16),
    )
    splits, optimizer, steps = jaxcv.Splits(work.train, work.test), optax.adam(0.01), 300
    rng = np.random.default_rng(seed)
    start = [jnp.asarray(rng.normal(size=shape) / 3) for shape in ((5, 8), (8,), (8,), ())]

    def predict(params: Any, X: jax.Array) -> jax.Array:
        return jnp.tanh(X @ params[0] + params[1]) @ params[2] + params[3]

    def objective(params: Any, X: jax.Array, y: jax.Array, lam: jax.Array) -> jax.Array:
        return (
            jnp.mean((predict(params, X) - y) ** 2) + lam * sum(jnp.sum(p**2) for p in params)
        ) / 2

    @jax.jit
    def step(carry: Any, *problem: jax.Array) -> Any:
        updates, state = optimizer.update(jax.grad(objective)(carry[0], *problem), carry[1])
        return optax.apply_updates(carry[0], updates), state

    def train(carry: Any, *problem: jax.Array) -> Any:
        for _ in range(steps):
            carry = step(carry, *problem)
        return carry

    scanned = jax.jit(
        lambda carry, *problem: jax.lax.scan(
            lambda c, _: (step(c, *problem), None), carry, length=steps
        )[0]
    )
    error, first = (
        jax.jit(lambda params, X, y: jnp.mean((predict(params, X) - y) ** 2)),
        (start, optimizer.init(start)),
    )

    def loop() -> np.ndarray:
        errors = []
        for fit, test in work.pairs():
            rows, held_out = (
                [jnp.asarray(v[part]) for v in (work.X, work.y)] for part in (fit, test)
            )
            runs = (
                (scanned if whole_run else train)(first, *rows, jnp.float32(lam)) for lam in grid
            )
            errors.append([error(params, *held_out) for params, _ in runs])
        return np.mean(errors, axis=0)

    model = jaxcv.OptaxModel(lambda key, X: start, predict, optimizer, steps=steps)
    return lambda: jaxcv.resample(model, work.X, work.y, splits, grid, dtype="float32").mean, loop


def _clipped_log_loss(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(np.where(y > 0, p, 1 - p), 1e-15, 1)).mean(axis=0)


def _correlation(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return (y - y.mean())[:, 0] @ (p - p.mean(axis=0)) / (len(y) * y.std() * p.std(axis=0))


# Each takes m×1 outcomes and m×L predictions.
METRICS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "mse": lambda y, p: np.mean((y - p) ** 2, axis=0),
    "rmse": lambda y, p: np.sqrt(np.mean((y - p) ** 2, axis=0)),
    "mae": lambda y, p: np.abs(y - p).mean(axis=0),
    "r2": lambda y, p: 1 - np.mean((y - p) ** 2, axis=0) / y.var(),
    "correlation": _correlation,
    "deviance": lambda y, p: 2 * np.mean(y * np.log(y / p) - y + p, axis=0),
    "log_loss": _clipped_log_loss,
    "brier": lambda y, p: np.mean((y - p) ** 2, axis=0),
    "error": lambda y, p: np.mean(y != (p > 0.5), axis=0),
    "accuracy": lambda y, p: np.mean(y == (p > 0.5), axis=0),
    "auc": lambda y, p: [metrics.roc_auc_score(y[:, 0], column) for column in p.T],
}


def metric(name: str, seed: int) -> Pair:
    """Ridge on 2,000×50, with 50 bootstrap resamples and 100 penalties."""
    work = build(Spec("ridge", 2_000, 50, "bootstrap", 50), seed)
    X, y = work.X, (work.y > 0) + 1.0 * (name == "deviance")
    splits = jaxcv.Splits(work.train, work.test)

    def loop() -> np.ndarray:
        scores = []
        for train, test in work.pairs():
            mean, rows = X[train].mean(axis=0), X[train] - X[train].mean(axis=0)
            values, vectors = np.linalg.eigh(rows.T @ rows / len(train))
            target = y[train] @ rows @ vectors / len(train)
            path = vectors @ (target[:, None] / (values[:, None] + work.grid))
            scores.append(METRICS[name](y[test, None], (X[test] - mean) @ path + y[train].mean()))
        return np.mean(scores, axis=0)

    return lambda: jaxcv.resample(RIDGE, X, y, splits, work.grid, metric=name).mean, loop


JOBS: dict[str, Callable[[int], Pair]] = {
    "nested-lasso": nested_lasso,
    "bag-lasso": partial(bagged, LASSO, partial(linear_model.Lasso, 0.01), 0.01),
    "bag-knn": partial(
        bagged, jaxcv.KNNRegressor(), partial(neighbors.KNeighborsRegressor, 10), 10
    ),
    "simulate-ridge": simulation,
    "optax-steps": partial(network, False),
    "optax-scan": partial(network, True),
    **{f"metric-{name}": partial(metric, name) for name in METRICS},
}


@pytest.mark.benchmark(min_rounds=3, max_time=1)
@pytest.mark.parametrize("contender", ["jaxcv", "plain loop"])
@pytest.mark.parametrize("name", JOBS)
def test_workflow(
    benchmark: Any, measured: Measurements, pytestconfig: pytest.Config, name: str, contender: str
) -> None:
    own, loop = JOBS[name](pytestconfig.getoption("seed"))
    benchmark.group, answer = name, own()
    result = benchmark(own if contender == "jaxcv" else loop)
    figures = measured[name][contender] = {"seconds": benchmark.stats["min"]}
    if contender != "jaxcv":  # how far the loop, at its default tolerance, is from jaxcv
        figures["error"] = float(np.max(np.abs(result / answer - 1)))
        assert figures["error"] < 1e-2
