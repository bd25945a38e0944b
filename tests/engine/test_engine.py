"""The kernel under JAX's transformations, in chunks, and with a model that it has never seen."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcv
from jaxcv import Bootstrap, ElasticNet, KFold, Lasso, LeaveOneOut, Ridge, Splits
from jaxcv.engine import plan, preparation
from jaxcv.programs import cache
from tests import reference
from tests.examples import close, regression

X, Y = regression(60, 6)
GRID = np.array([0.3, 2, 0.001, 0.03])


@pytest.mark.parametrize("model", [Ridge(), Lasso(), ElasticNet()], ids=lambda m: type(m).__name__)
@pytest.mark.parametrize(
    "scheme", [lambda s: KFold(4, seed=s), lambda s: Bootstrap(25, s)], ids=["folds", "bootstrap"]
)
def test_new_data_seeds_and_grids_do_not_compile_again(model, scheme, compilations):
    cache.forget()
    jaxcv.resample(model, *regression(700, 6), scheme(0), GRID)
    assert compilations.count("jit(kernel)") == 1
    compilations.clear()
    for seed in range(1, 6):
        jaxcv.resample(model, *regression(700, 6, seed), scheme(seed), GRID * seed)
    assert compilations == []


@pytest.mark.parametrize("scheme", [KFold(4), Bootstrap(25), LeaveOneOut()], ids=repr)
def test_the_chunk_size_changes_nothing(scheme, monkeypatch):
    whole = jaxcv.resample(Lasso(), X, Y, scheme, GRID)
    monkeypatch.setattr(plan, "_CPU_CELLS", 3000)
    chunked = jaxcv.resample(Lasso(), X, Y, scheme, GRID)
    for field in ("scores", "se", "apparent", "coef_path"):
        close(getattr(chunked, field), getattr(whole, field), 1e-9)


def test_calls_from_several_threads():
    X, y = regression(150, 30)
    with ThreadPoolExecutor(4) as pool:
        means = list(
            pool.map(lambda _: jaxcv.resample(Ridge(), X, y, Bootstrap(200), GRID).mean, range(8))
        )
    close(means, np.tile(means[0], (8, 1)), 1e-12)


@pytest.mark.usefixtures("x64")
def test_curves_under_jit_and_vmap(compilations):
    splits = KFold(4).weights(60)
    sets = [regression(60, 6, seed) for seed in range(3)]
    sets[1][0][7, 2] = 1e9  # this one needs a later method
    run = jax.jit(jax.vmap(jaxcv.curves, (None, 0, 0, None, None)))
    tables = run(Lasso(), *map(np.stack, zip(*sets, strict=True)), splits, GRID)
    close(
        tables, [reference.scores(Lasso(), *one, splits.train, splits.test, GRID) for one in sets]
    )
    compilations.clear()
    run(Lasso(), *map(np.stack, zip(*sets, strict=True)), KFold(4, seed=1).weights(60), 2 * GRID)
    assert compilations == []


@pytest.mark.usefixtures("x64")
def test_vmap_over_a_value_that_a_kernel_closes_over():
    splits, gammas = KFold(3).weights(60), np.array([0.1, 0.5])

    def scores(gamma):
        model = jaxcv.KernelRidge(lambda a, b: jnp.exp(-gamma * ((a[:, None] - b) ** 2).sum(-1)))
        return jaxcv.curves(model, X, Y, splits, GRID)

    models = [jaxcv.KernelRidge(gamma=gamma) for gamma in gammas]
    expected = [reference.scores(one, X, Y, splits.train, splits.test, GRID) for one in models]
    close(jax.vmap(scores)(gammas), expected)


@pytest.mark.usefixtures("x64")
def test_curves_with_traced_weights_and_a_grid_for_each_resample():
    train, test = np.random.default_rng(0).uniform(size=(2, 3, 60))
    grids = GRID * [[1], [0], [3]]
    table = jax.jit(lambda a, b: jaxcv.curves(Ridge(), X, Y, Splits(a, b), grids))(train, test)
    close(
        table,
        [reference.scores(Ridge(), X, Y, train[[b]], test[[b]], grids[b])[0] for b in range(3)],
    )


def test_curves_follows_the_callers_precision():
    table = jaxcv.curves(Lasso(), X, Y, Bootstrap(25).weights(60), GRID)
    assert isinstance(table, jax.Array)
    assert table.dtype == jnp.float32
    close(table, jaxcv.resample(Lasso(), X, Y, Bootstrap(25), GRID).scores, 1e-3)


class ShrunkenMean(jaxcv.Model):
    def fit(self, X, y, weight, lam):
        return weight @ y / weight.sum() / lam

    def predict(self, params, X):
        return jnp.full(len(X), params)


def test_a_model_needs_only_fit_and_predict():
    splits = KFold(4).weights(60)
    result = jaxcv.resample(ShrunkenMean(), X, Y, splits, [0.5, 1, 2])
    means = (splits.train @ Y / 45)[:, None, None] / result.grid[:, None]
    close(result.scores, np.sum((Y - means) ** 2 * splits.test[:, None], axis=2) / 15)
    close(result.predict(X[:3], at=2), np.full(3, Y.mean() / 2))


def test_curves_is_nan_where_a_fit_failed():
    assert np.isnan(jaxcv.curves(ShrunkenMean(), X, Y, 4, [0, 1])).tolist() == [[True, False]] * 4


def test_a_study_of_many_shapes_lets_go_of_old_programs(monkeypatch):
    cache.forget()
    monkeypatch.setattr(cache, "_MOST_PROGRAMS", 3)
    jaxcv.resample(ShrunkenMean(), X[:20], Y[:20], 4, [1])
    first = [weakref.ref(traced) for _, traced in cache._programs]
    jaxcv.resample(ShrunkenMean(), X[:24], Y[:24], 4, [1])
    gc.collect()
    assert [link() for link in first] == [None] * 2


@pytest.mark.parametrize(
    ("shape", "scheme"),
    [((9000, 150), jaxcv.KFold(4)), ((9000, 150), jaxcv.Holdout()), ((20, 5000), jaxcv.KFold(2))],
    ids=["folds", "total", "kernel"],
)
def test_shared_work_in_numpy_equals_the_programs(shape, scheme, compilations, monkeypatch):
    """Each is large enough to be shared among threads."""
    (X, y), model = regression(*shape), jaxcv.Ridge(standardize=False)
    weight = np.arange(len(y)) % 3

    def scores():
        return jaxcv.resample(model, X + 1e4, y, scheme, [1, 0.1], sample_weight=weight).scores

    on_host = scores()
    assert "jit(prepare)" not in compilations
    monkeypatch.setattr(preparation, "_HOST_SHARE", 0)
    close(scores(), on_host, rtol=1e-9)
    assert "jit(prepare)" in compilations
