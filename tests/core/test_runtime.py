"""The caller's process: its JAX settings, its limits, and requests that could never fit."""

import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import jax
import joblib
import numpy as np
import pytest

import jaxcv
from jaxcv import Bootstrap, KFold, Ridge
from jaxcv.core.cores import cores
from jaxcv.programs import cache, program
from tests import reference
from tests.examples import FOLDS_OF_FORTY, close, forty_rows, outcome_for

X, Y = forty_rows()
GRID = np.array([3.0, 2, 1])


@contextmanager
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


def expected(model, y):
    return reference.scores(model, X, y, FOLDS_OF_FORTY.train, FOLDS_OF_FORTY.test, GRID)


def test_the_callers_settings_change_no_result():
    """Each setting alone can break a call, so together they test all for one compilation."""

    def draw(key):
        values = jax.random.normal(key, (20, 3))
        return values[:, 1:], values.sum(axis=1)

    def results():
        model, y = jaxcv.Poisson(), outcome_for(jaxcv.Poisson(), Y)
        result = jaxcv.resample(model, X, y, Bootstrap(4), GRID)
        return [
            result.scores,
            result.predict(X),
            result.estimate(".632+"),
            jaxcv.curves(Ridge(), X, Y, 4, GRID),
            jaxcv.simulate(Ridge(), draw, GRID, n_datasets=2, n_fresh=20).truth,
        ]

    mesh = jax.make_mesh((1,), ("theirs",), devices=jax.devices()[:1])
    with strict(), jax.disable_jit(), jax.debug_nans(True), jax.set_mesh(mesh):
        found = results()
    for one, usual in zip(found, results(), strict=True):
        close(one, usual, 1e-5)


def test_a_gradient_under_strict_promotion():
    with strict():
        slopes = jax.jit(jax.grad(lambda grid: jaxcv.curves(Ridge(), X, Y, 4, grid).sum()))(GRID)
    low, high = (jaxcv.resample(Ridge(), X, Y, 4, GRID + step).scores for step in (-1e-4, 1e-4))
    close(slopes, (high - low).sum(axis=0) / 2e-4, 1e-3)


@pytest.mark.parametrize(
    ("model", "splits", "grid"),
    [
        (Ridge(), Bootstrap(10**9), None),
        (Ridge(), jaxcv.MonteCarlo(10**9), None),
        (Ridge(), KFold(10, repeats=10**8), None),
        (jaxcv.ElasticNet(), 4, dict.fromkeys(["lam", "l1_ratio"], np.linspace(0.1, 1, 10**4))),
    ],
    ids=["bootstrap", "random", "repeats", "grid"],
)
@pytest.mark.parametrize("workflow", ["resample", "outer", "inner"])
def test_absurd_sizes_are_refused_before_they_are_made(workflow, model, splits, grid):
    function = jaxcv.resample if workflow == "resample" else jaxcv.nested
    options = {"splits" if workflow == "resample" else workflow: splits}
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=r"the budget is 200\.0 MB"):
            function(model, X, Y, grid=grid, memory="200MB", **options)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("model", [jaxcv.Logistic(), jaxcv.KNNClassifier()], ids=["glm", "knn"])
def test_an_identifier_is_no_class_label(model):
    with pytest.raises(ValueError, match="not an identifier"):
        jaxcv.resample(model, X.repeat(2500, axis=0), np.arange(10**5), memory="200MB")


@pytest.mark.skipif(sys.platform == "win32", reason="it cannot fork")
def test_a_forked_child_is_told_to_spawn():
    script = """
import multiprocessing, jaxcv
def fit():
    jaxcv.resample(jaxcv.Ridge(), [[1], [2], [4], [3]], [1, 2, 3, 4], 2, [1])
fit()
multiprocessing.get_context("fork").Pool(1).apply_async(fit).get(60)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "RuntimeError: This process was forked" in run.stderr
    assert '"spawn"' in run.stderr


def test_a_limit_on_cores_is_respected(monkeypatch):
    """joblib reads this variable with the cgroup's quota, which a test cannot set."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert cores.__wrapped__() == joblib.cpu_count() == 1


def test_a_jax_that_drops_an_option_and_gives_no_memory_analysis(monkeypatch):
    cache.forget()
    monkeypatch.setitem(program._CPU_OPTIONS, "xla_cpu_option_that_is_gone", True)
    monkeypatch.setenv("JAXCV_CACHE", "off")
    monkeypatch.setattr(jax.stages.Compiled, "memory_analysis", lambda _: None)
    close(jaxcv.resample(Ridge(), X, Y, FOLDS_OF_FORTY, GRID).scores, expected(Ridge(), Y))


@pytest.mark.parametrize(
    ("slip", "error", "advice"),
    [
        (lambda: Ridge(0.1), TypeError, "go in grid"),
        (lambda: jaxcv.Lasso(alpha=0.1), TypeError, "go in grid"),
        (lambda: jaxcv.KNNRegressor(n_neighbors=3), TypeError, "go in grid"),
        (lambda: jaxcv.Logistic(10), ValueError, "go in grid"),
        (lambda: jaxcv.Lasso().fit(X, Y), NotImplementedError, "jaxcv.resample"),
    ],
)
def test_habits_from_other_libraries(slip, error, advice):
    with pytest.raises(error, match=advice):
        slip()
