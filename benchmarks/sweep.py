"""`python -m benchmarks.sweep`: random problems and real data, each beside its fastest peer."""

import argparse
import dataclasses
import multiprocessing
import subprocess
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn import linear_model, neighbors
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import jaxcv
from benchmarks import peers
from benchmarks.exact import exact_first
from benchmarks.features import Feature, features
from benchmarks.first_call import cv_glmnet
from benchmarks.report import Figures, error, table, timed
from benchmarks.subject import MODELS
from benchmarks.tables import dummies
from benchmarks.workloads import FOLDS, Spec, Workload, build, for_data
from jaxcv import sklearn as drop_ins
from tests.examples import real

_MOST_CELLS = {"ridge": 1e7, "lasso": 4e6, "knn": 2e5}  # n·p·B/10, so that a peer takes seconds
_OTHER_CELLS, _FEATURE_CELLS = 5e5, 2e5
_FEATURES = "table", "sparse", "gamma", "cox", "bounds", "relaxed", "pls"
_MOST_ROWS = {"knn": 5_000, "kernel": 1_500}
_NOTICEABLE = 0.05  # seconds
_PEER_LIMIT, _REPEATS = 30, 0.5  # seconds
_REAL = [
    *(("concrete.csv", "compressive_strength", model) for model in ("ridge", "lasso", "knn")),
    *(("meats.csv", "fat", model) for model in ("ridge", "lasso", "enet")),
    *(("brca.csv", "diagnosis", model) for model in ("logistic-l2", "logistic-l1")),
]


class Problem(NamedTuple):
    name: str
    work: Workload
    interface: str = "resample"
    metric: str | None = None


def problems(count: int, seed: int) -> Iterator[Problem]:
    rng = np.random.default_rng(seed)
    for _ in range(count):
        model = str(rng.choice([*MODELS, "ridge", "lasso"]))
        interfaces = ["resample"] * 3 + ["nested"] + ["bag"] * (model in ("ridge", "lasso", "knn"))
        interface = str(rng.choice(interfaces + ["drop-in"] * 2 * (model in peers.ESTIMATORS)))
        schemes = [("kfold", FOLDS)] * 3 + [("kfold", 3 * FOLDS), ("bootstrap", 50)]
        scheme, B = {"nested": schemes[0], "bag": schemes[-1]}.get(
            interface, schemes[rng.integers(5)]
        )
        cells = (
            _MOST_CELLS.get(model, _OTHER_CELLS) * FOLDS / B / (5 if interface == "nested" else 1)
        )
        n, p = _shape(rng, cells, (200_000, 10_000), _MOST_ROWS.get(model, np.inf))
        rho, signals = float(rng.choice([0, 0.5, 0.9, 0.99])), int(rng.choice([min(p, 5), p]))
        spec = Spec(
            model,
            n,
            p,
            scheme,
            B,
            rho,
            signals,
            3 if model == "multinomial" else 1,
            1e-3 if n > p else 1e-2,
        )
        metrics = (
            ["log_loss", "brier", "error"] if MODELS[model].classifies else [None, "mae", "r2"]
        )
        name = f"{model} {n}×{p}, {scheme} {B}, ρ {rho}, {signals} signals, {interface}"
        yield Problem(name, build(spec, int(rng.integers(2**31))), interface, rng.choice(metrics))
    for file, target, model in _REAL:
        frame = real(file)
        X, y = scale(frame.drop(columns=target).iloc[:, :100]), frame[target].to_numpy()
        y = 1.0 * (y == y[0]) if MODELS[model].classifies else y
        yield Problem(
            f"{model} on {file}", for_data(Spec(model, *X.shape, "kfold", FOLDS), X, y, rng)
        )


def contest(problem: Problem) -> dict[str, Figures]:
    work, model = problem.work, MODELS[problem.work.spec.model]
    y = work.y.argmax(axis=1) if work.y.ndim == 2 else work.y
    given, options = (
        (model, work.X, y, jaxcv.Splits(work.train, work.test)),
        {"metric": problem.metric, "progress": False},
    )
    call: Callable[[], Any] = {
        "resample": partial(jaxcv.resample, *given, work.grid, **options),
        "nested": partial(jaxcv.nested, *given, FOLDS, work.grid, **options),
        "bag": partial(jaxcv.bag, *given, np.median(work.grid[1:]), **options),
        "drop-in": partial(peers.estimator, work, drop_ins),
    }[problem.interface]
    _, own = timed(call, _REPEATS)
    if problem.interface == "resample" and problem.metric in (None, "log_loss"):
        some = dataclasses.replace(work, grid=work.grid[::11])
        own["error"] = error(call().scores[0, ::11], exact_first(some))
    return {"jaxcv": own} | _fastest(problem)


def feature_contests(rounds: int, seed: int) -> Iterator[tuple[str, dict[str, Figures]]]:
    """A default call of each special model that has a peer here, on a new shape in each round."""
    rng = np.random.default_rng(seed)
    for name in _FEATURES * rounds:
        n, p = _shape(rng, _FEATURE_CELLS, (20_000, 2_000))
        feature = features(n, p, int(rng.integers(2**31)))[name]
        _, own = timed(partial(jaxcv.resample, *feature[:3], **feature.options), _REPEATS)
        yield f"{name} {n}×{feature.X.shape[1]}", {"jaxcv": own} | _peer_of(feature)


def _peer_of(feature: Feature) -> dict[str, Figures]:
    X, y = feature[1:3]
    if feature.family is None:  # one fit of the deepest PLS has the shallower ones in it
        deepest = PLSRegression(min(30, X.shape[1], len(X) // 2))
        return {"scikit-learn": timed(partial(cross_val_predict, deepest, X, y, cv=FOLDS), 0)[1]}
    matrix = X if isinstance(X, np.ndarray) else dummies(X)
    try:
        return {
            "glmnet": {"seconds": cv_glmnet(feature, matrix, y, feature.in_glmnet, _PEER_LIMIT)}
        }
    except subprocess.TimeoutExpired:
        return {"glmnet, over": {"seconds": _PEER_LIMIT}}


def _shape(
    rng: np.random.Generator, cells: float, most: tuple[int, int], rows: float = np.inf
) -> list[int]:
    """Log-uniform rows and columns, up to the `most`, with few enough cells and rows."""
    while True:
        n, p = shape = np.exp(rng.uniform(np.log([50, 2]), np.log(most))).astype(int).tolist()
        if n * p <= cells and n <= rows:
            return shape


def _fastest(problem: Problem) -> dict[str, Figures]:
    """Each peer runs in a process of its own, which ends once an earlier one has beaten it."""
    work, runs = problem.work, dict(peers.peers_for(problem.work.spec))
    runs.pop("himalaya", None)  # the NumPy loop is several times faster
    if peers.glmnet_runs(work.spec) and work.spec.model != "ridge":  # likewise
        runs = {"glmnet": peers.glmnet} | runs
    if problem.interface == "drop-in":
        runs = {"scikit-learn": peers.estimator}
    elif problem.interface == "bag":
        runs = {"scikit-learn": _bagged}
    runs = {peer: run for peer, run in runs.items() if peers.installed(peer)}
    best, name, failures = _PEER_LIMIT, "every peer, over", 0
    for peer, run in runs.items():
        with multiprocessing.get_context("forkserver").Pool(1) as pool:
            try:
                seconds = pool.apply_async(_seconds, (run, problem)).get(2 * best + 3)
            except multiprocessing.TimeoutError:
                continue
            except subprocess.CalledProcessError:  # glmnet gave up before the end of the grid
                failures += 1
                continue
        best, name = min((best, name), (seconds, peer))
    return (
        {"no peer finished,": {"seconds": np.nan}}
        if failures == len(runs)
        else {name: {"seconds": best}}
    )


def _seconds(run: Callable[[Workload], Any], problem: Problem) -> float:
    """A nested peer tunes on each outer training set and on all rows: time one, and multiply."""
    warnings.simplefilter("ignore")
    work, times = problem.work, 1
    if problem.interface == "nested":
        rows = work.train[0] > 0
        inner = for_data(
            work.spec._replace(n=rows.sum()), work.X[rows], work.y[rows], np.random.default_rng(0)
        )
        work, times = dataclasses.replace(inner, grid=work.grid), FOLDS + 1
    return times * (
        peers.glmnet(work, 0)[1]
        if run is peers.glmnet
        else timed(partial(run, work), 0)[1]["seconds"]
    )


def _bagged(work: Workload) -> None:
    at = np.median(work.grid[1:])
    make = {
        "ridge": partial(linear_model.Ridge, at * len(work.X)),
        "lasso": partial(linear_model.Lasso, at),
        "knn": partial(neighbors.KNeighborsRegressor, int(at)),
    }[work.spec.model]
    for train, test in work.pairs():
        make().fit(work.X[train], work.y[train]).predict(work.X[test])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--rounds", type=int, default=2, help="of the special models")
    parser.add_argument("--seed", type=int, default=0)
    options, times = parser.parse_args(), []
    warnings.simplefilter("ignore")
    multiprocessing.set_forkserver_preload(["benchmarks.peers", "jaxcv.sklearn", "tests.examples"])

    def recorded() -> Iterator[tuple[str, dict[str, Figures]]]:
        usual = ((one.name, contest(one)) for one in problems(options.count, options.seed))
        for name, figures in chain(usual, feature_contests(options.rounds, options.seed)):
            times.append([one["seconds"] for one in figures.values()])
            yield name, figures

    for line in table(recorded()):
        print(line, flush=True)
    own, peer = np.transpose(times)
    ratios = (peer / own)[peer > _NOTICEABLE]
    mean, slower = np.exp(np.log(ratios).mean()), sum(ratios < 1)
    print(f"\nOf {len(own)} problems, the peer takes over 50 ms on {len(ratios)}.")
    print(f"There the geometric mean ratio is {mean:.1f}×, and jaxcv is slower on {slower}.")


if __name__ == "__main__":
    main()
