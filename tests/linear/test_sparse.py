"""The route that forms no Hessian, on sparse X and on many classes. It has no fallback here."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import jaxcv
import jaxcv.sklearn
from jaxcv import Lasso, Logistic, Ridge
from jaxcv.core.sparse import Sparse, for_scipy, new_places
from jaxcv.design import Design, host
from jaxcv.engine import runner
from jaxcv.engine.resources import Resources
from jaxcv.inputs import storage
from jaxcv.linear import routing
from tests import reference
from tests.examples import PseudoHuber, close, outcome_for
from tests.inputs import test_tables as tables

GRID = np.array([0.1, 0.02, 0.01])
W = np.random.default_rng(0).uniform(0.2, 3, 60)
W /= W.mean()


@pytest.fixture(autouse=True)
def _small_matrices_too(monkeypatch):
    monkeypatch.setattr(runner, "_DENSE_SHARE", 0)
    for name, value in ("SPARSE_SQUARES", 0), ("SPARSE_LIKELIHOOD", 0), ("SPARSE_DENSITY", 1):
        monkeypatch.setattr(routing, name, value)


def problem(p=80, binary=False, seed=0):
    """Many columns have one nonzero, and so copies. The first is full, and far from zero."""
    rng = np.random.default_rng(seed)
    X = (rng.random((60, p)) < 0.04) * (1.0 if binary else rng.uniform(0.5, 2, (60, p)))
    X[:, 0] = 1e4 + rng.normal(size=60)
    return X, X[:, 0] - 1e4 + X[:, 1:20].sum(axis=1) + rng.normal(size=60)


def check(model, X, y, splits=3, grid=GRID, rtol=1e-6):
    result = jaxcv.resample(model, sparse.csc_array(X), y, splits, grid, sample_weight=W)
    assert set(result.methods) == {"truncated-newton"}
    assert result.converged.all()
    train, test = (np.vstack([v * W, W]) for v in (result.splits.train, result.splits.test))
    expected = reference.scores(model, X, y, train, test, grid)
    close(np.vstack([result.scores, result.apparent]), expected, rtol)
    return result


MODELS = {
    "lasso": Lasso(),
    "ridge": Ridge(),
    "bounds": jaxcv.ElasticNet(bounds=(-0.2, 0.5), standardize=False),
    "free": jaxcv.ElasticNet(penalty_factor=np.arange(80) % 40),
    "logistic": Logistic(0.5),
    "poisson": jaxcv.Poisson(0.5),
    "own loss": jaxcv.GLM(PseudoHuber()),
}


@pytest.mark.parametrize("name", MODELS)
def test_equals_plain_refits(name):
    model, (X, y) = MODELS[name], problem()
    y = outcome_for(model, y)
    result = check(model, X, y)
    predict = (lambda X: result.predict_proba(X)[:, 1]) if model.classifies else result.predict
    expected = reference.predictions(model, X, y, W, [result.best], X[:9])[:, 0]
    for rows in sparse.coo_matrix(X[:9]), X[:9]:
        close(predict(rows), expected, atol=1e-5)


@pytest.mark.parametrize("standardize", [True, False])
def test_among_several_optima_it_takes_that_of_least_norm(standardize):
    for seed in range(4):
        X, y = problem(150, binary=True, seed=seed)
        check(Lasso(standardize=standardize), X, y, jaxcv.Bootstrap(3), GRID / 3)


@pytest.mark.parametrize("unit", [1e2, 1e3])
def test_a_weak_l2_term_still_decides_among_dependent_columns(unit):
    for seed in 0, 11, 16:
        X, y = problem(seed=seed)
        model, X = Ridge(standardize=False), unit * X[:, 1:]
        result = jaxcv.resample(model, X, y, 3, GRID)
        assert result.converged.all()
        close(result.scores, dense(model, X, y, 3, GRID).scores)


@pytest.mark.filterwarnings("ignore:Some fits did not")
@pytest.mark.parametrize("unit", [1e5, np.geomspace(1e-3, 1e5, 79)], ids=["large", "mixed"])
def test_where_there_is_room_the_dense_routes_take_over(unit, monkeypatch):
    X, y = problem()
    model, X = Ridge(standardize=False), X[:, 1:] * unit
    alone, expected = jaxcv.resample(model, X, y, 3, [1e9, 0.1]), dense(model, X, y, 3, [1e9, 0.1])
    close(alone.scores[alone.converged], expected.scores[alone.converged])
    monkeypatch.setattr(runner, "_DENSE_SHARE", 0.1)
    close(jaxcv.resample(model, X, y, 3, [1e9, 0.1]).scores, expected.scores)
    result = jaxcv.resample(model, problem()[0][:, 1:], y, jaxcv.LeaveOneOut(), GRID)
    assert result.methods == {"one-decomposition": 60}


def test_an_accelerator_maps_over_resamples(monkeypatch):
    monkeypatch.setattr(Resources, "platform", "gpu")
    check(Lasso(), *problem(150, binary=True))


def test_no_intercept_and_several_targets():
    X, y = problem()
    model, X = Ridge(intercept=False), X[:, 1:]
    both = jaxcv.resample(model, X, np.c_[y, y**2], 3, GRID, sample_weight=W)
    close(both.scores[..., 1], check(model, X, y**2).scores)


@pytest.mark.filterwarnings("ignore:Found unknown")
@pytest.mark.parametrize("scheme", [jaxcv.KFold(3), jaxcv.MonteCarlo(3), jaxcv.Bootstrap(3)])
def test_few_columns_share_their_moments(scheme, monkeypatch):
    monkeypatch.setattr(routing, "SPARSE_SQUARES", 1500)
    monkeypatch.setattr(storage, "_DENSE_SHARE", 0)
    monkeypatch.setattr(storage, "_MOST_DENSITY", 1)
    result = tables.tune(splits=scheme)
    assert "sparse columns" in str(result)
    assert "eigen" in result.methods
    close(result.scores, tables.refitted(Ridge(), tables.X, tables.Y, result.splits, tables.GRID))


def dense(model, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(routing, "SPARSE_DENSITY", 0)
        result = jaxcv.resample(model, *arguments, **options)
    assert "truncated-newton" not in result.methods
    return result


@pytest.mark.parametrize(
    ("model", "K"), [(Logistic(1), 4), (Logistic(), 3)], ids=["lasso", "ridge"]
)
def test_classes_on_the_automatic_grid(model, K, monkeypatch):
    X, y = problem(30)
    y = np.searchsorted(np.quantile(y, np.arange(1, K) / K), y)
    expected = dense(model, X, y, 3)
    grid = expected.grid[:50:5]
    results = [jaxcv.resample(model, X, y, 3, grid)]
    monkeypatch.setattr(routing, "SPARSE_DENSITY", 0)
    monkeypatch.setattr(routing, "MOST_FOR_HESSIANS", 0)
    monkeypatch.setattr(routing, "LARGEST_HESSIAN", 0)
    results.append(jaxcv.resample(model, X, y, 3, grid))
    for result in results:
        assert result.methods == {"truncated-newton": 3}
        close(result.scores, expected.scores[:, :50:5])
        close(result.coef_path, expected.coef_path[:50:5], atol=1e-4)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_many_classes_on_dense_rows_in_several_blocks(platform, monkeypatch):
    monkeypatch.setattr(routing, "SPARSE_DENSITY", 0)
    monkeypatch.setattr(Resources, "platform", platform)
    rng, grid = np.random.default_rng(0), np.geomspace(0.1, 1e-4, 4)
    y = np.arange(600) % 32
    X = rng.normal(size=(32, 50))[y] / 2 + rng.normal(size=(600, 50))
    result = jaxcv.resample(Logistic(standardize=False), X, y, 2, grid)
    assert result.methods == {"truncated-newton": 2}
    train, test = result.splits.train[0] > 0, result.splits.test[0] > 0
    for lam, score in zip(grid, result.scores[0], strict=True):
        peer = LogisticRegression(C=1 / (lam * train.sum()), solver="newton-cg", tol=1e-12)
        close(score, log_loss(y[test], peer.fit(X[train], y[train]).predict_proba(X[test])))


def test_the_automatic_grid_and_the_path_plot():
    X, y = problem()
    result = jaxcv.resample(Ridge(), X, y, 3)
    close(result.grid[0], dense(Ridge(), X, y, 3).grid[0])
    expected = dense(Ridge(), X, y, 3, result.grid)
    close(result.mean, expected.mean)
    close(*(one.plot_path().lines[-3].get_ydata() for one in (result, expected)), atol=1e-4)


def test_a_fit_with_no_optimum_is_marked():
    X, y = problem()
    with pytest.warns(UserWarning, match="did not converge at 1 of 2"):
        result = jaxcv.resample(Logistic(), X, y > 1, 3, [0.1, 0])
    assert result.converged.tolist() == [[True, False]] * 3


@pytest.mark.filterwarnings("ignore:Found unknown")
def test_a_table_is_encoded_in_each_resample():
    result = tables.tune()
    assert result.methods == {"truncated-newton": 4}
    close(result.scores, tables.refitted(Ridge(), tables.X, tables.Y, result.splits, tables.GRID))
    new = tables.X.assign(zone="moon", age=np.nan)
    expected = dense(Ridge(), tables.X, tables.Y, result.splits, tables.GRID, missing="impute")
    close(result.predict(new), expected.predict(new), atol=1e-6)


def test_nested_bag_and_a_drop_in():
    X, y = problem()
    nested = jaxcv.nested(Ridge(), sparse.csr_array(X), y, 3, 3, GRID)
    for b, at in enumerate(nested.chosen):
        train, test = nested.splits.matrices(np.array([b]))
        close(nested.scores[b], reference.scores(Ridge(), X, y, train, test, [at])[0, 0])
    bagged = jaxcv.bag(Ridge(), X, y, jaxcv.Bootstrap(3), 0.1)
    each = [reference.predictions(Ridge(), X, y, w, [0.1], X)[:, 0] for w in bagged.splits.train]
    close(bagged.predict(sparse.csr_array(X)), np.mean(each, axis=0), atol=1e-5)
    fitted = jaxcv.sklearn.LassoCV(alphas=GRID, cv=3).fit(sparse.csr_array(X), y)
    expected = reference.predictions(Lasso(standardize=False), X, y, 0 * W + 1, [fitted.alpha_], X)
    close(fitted.predict(X), expected[:, 0], atol=1e-5)


@pytest.mark.usefixtures("x64")
def test_curves_and_its_gradient():
    (X, y), splits = problem(), jaxcv.KFold(3).weights(60)
    given = sparse.csr_array(X)
    total = jax.value_and_grad(lambda v: jaxcv.curves(Ridge(), given, y, splits, v * GRID).sum())
    value, slope = total(1.0)
    up, at, down = (
        reference.scores(Ridge(), X, y, splits.train, splits.test, v * GRID).sum()
        for v in (1.001, 1, 0.999)
    )
    close(value, at)
    close(slope, (up - down) / 0.002, 1e-4)


def test_a_bad_entry_is_named_and_the_input_is_not_changed():
    X, y = problem()
    X[7, 3] = np.nan
    given = sparse.csr_array(X)
    with pytest.raises(ValueError, match="NaN at row 7, column 3"):
        jaxcv.resample(Ridge(), given, y)
    result = jaxcv.resample(Ridge(), given, y, 3, GRID, missing="impute")
    close(result.scores, dense(Ridge(), X, y, 3, GRID, missing="impute").scores)
    close(given.toarray(), X)


@jax.jit
def operations(X, right, w, rows, columns):
    part = X.part(new_places(rows, 40), new_places(columns, 300), (len(rows), len(columns)))
    products = X @ right, X.replace(scored=rows.repeat(2)) @ right, part @ right[columns]
    chosen = X.part(np.arange(40), np.arange(300), X.shape).columns(columns)
    products += part.T @ right[rows], chosen @ right[columns], chosen.T @ right[:40]
    return *products, *Design.of(X).column_moments(w)


@given(st.integers(0, 2**32 - 1), st.floats(0, 0.15))
def test_storage_against_numpy(seed, density):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 300)) * (rng.random((40, 300)) < density)
    X[:, 0], w = 0.3, rng.random(40) * (np.arange(40) > 9)
    rows, columns, w = rng.permutation(40)[:25], rng.permutation(300)[:99], w / w.sum()
    stored, right, part = (
        Sparse.of(sparse.csr_array(X), float),
        rng.normal(size=(300, 2)),
        X[rows][:, columns],
    )
    with jax.enable_x64(True):
        found = operations(stored, right, w, rows, columns)
    moments = w @ X, w @ (X - w @ X) ** 2
    products = X @ right, X[rows.repeat(2)] @ right, part @ right[columns], part.T @ right[rows]
    products += X[:, columns] @ right[columns], X[:, columns].T @ right[:40]
    on_host = host.column_sums(stored, w, w[:, None])[0]
    for own, expected in zip([*found, *on_host], [*products, *moments, *moments], strict=True):
        close(own, expected, 1e-12, 1e-13)
    assert on_host.variance[0] == 0
    close(for_scipy(stored).toarray(), X, 0)


def test_chosen_columns_are_formed_a_few_at_a_time():
    X = sparse.random_array((30, 50), density=0.2, rng=np.random.default_rng(0))
    chosen = np.r_[3, 3, 49:30:-1].reshape(1, -1)
    found = jax.jit(lambda X: Design.of(X).columns(chosen))(Sparse.of(X, np.float32))
    close(found, X.toarray().T[chosen])
