"""Ordinary data needs no second method, and hard data gets the right one."""

import jax
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d
from sklearn import linear_model

import jaxcv
from jaxcv import ElasticNet, KFold, Lasso, Logistic, Poisson, Ridge
from jaxcv.core.data import Paths
from jaxcv.engine import runner
from jaxcv.linear.path.active_set import ActiveSet
from jaxcv.linear.path.driver import Driver
from jaxcv.linear.path.homotopy import Homotopy
from jaxcv.linear.path.ties import Ties
from jaxcv.linear.penalty import Penalty
from jaxcv.linear.problems import Rows
from tests import reference
from tests.examples import close, outcome_for, regression

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture
def methods_run(monkeypatch):
    seen, resident = [], runner.resident

    def watched(data, job, method, count):
        seen.append(method)
        return resident(data, job, method, count)

    monkeypatch.setattr(runner, "resident", watched)
    return seen


@pytest.mark.parametrize(
    ("model", "n", "p", "rho"),
    [
        (Logistic(), 1500, 70, 0.5),
        (Poisson(1), 300, 70, 0.95),
        (Logistic(1), 60, 300, 0.5),
        (Logistic(), 60, 300, 0.5),
        (ElasticNet(), 60, 300, 0.5),
        (Lasso(), 90, 600, 0.9),
        (Ridge(), 60, 700, 0.5),
        (Ridge(), 400, 150, 0.99),
        (Poisson(1), 165, 100, 0),
        (Logistic(0.1), 60, 700, 0.5),
    ],
    ids=lambda value: str(value)[:12],
)
def test_the_first_method_is_enough_for_the_defaults(model, n, p, rho, methods_run):
    X, y = regression(n, p, rho=rho)
    y = outcome_for(model, y)
    result = jaxcv.resample(model, X, y, KFold(3))
    assert len(methods_run) == 1
    assert result.converged.all()
    first = result.splits.train[:1], result.splits.test[:1]
    close(result.scores[0, ::33], reference.scores(model, X, y, *first, result.grid[::33])[0])


@pytest.mark.parametrize("unit", [30, 1e3, 1e9])
def test_a_wide_net_in_large_units_grows_its_set_in_the_kernel(unit, methods_run):
    X, y = regression(60, 300)
    result = jaxcv.resample(ElasticNet(), X, unit * y, KFold(3))
    assert len(set(map(repr, methods_run))) == 1  # which runs again if the grid stretches
    assert np.count_nonzero(result.coef_path[-1]) > 2 * len(X)
    splits, grid = result.splits, result.grid[::33]
    expected = reference.scores(ElasticNet(), X, unit * y, splits.train, splits.test, grid)
    close(result.scores[:, ::33], expected)


def test_a_wide_net_on_spectra_in_small_units_ends_on_its_residual(methods_run):
    X, y = regression(60, 300)
    X, y = 10 * gaussian_filter1d(X, 25) + 1e-3 * X[::-1], y / 1000
    result = jaxcv.resample(ElasticNet(), X, y, KFold(3))
    assert len(methods_run) == 2
    splits, grid = result.splits, result.grid[::33]
    close(
        result.scores[:, ::33],
        reference.scores(ElasticNet(), X, y, splits.train, splits.test, grid),
    )


def test_a_wide_net_tunes_its_ratio_from_lasso_to_ridge(methods_run):
    X, y = regression(40, 300)
    ratios, penalties = [0.7, 0, 1, 0.05], [0.1, 3, 0.01]
    result = jaxcv.resample(ElasticNet(), X, y, KFold(3), {"lam": penalties, "l1_ratio": ratios})
    assert len(methods_run) == 1
    train, test = result.splits.train, result.splits.test
    for scores, lam, ratio in zip(result.scores.T, *result.grid.values(), strict=True):
        close(scores, reference.scores(ElasticNet(ratio), X, y, train, test, np.array([lam]))[:, 0])


def test_a_path_that_only_starts_as_a_lasso_is_solved_as_a_net():
    X, y = regression(60, 8)
    X, lam, ratio, ones = X / np.linalg.norm(X, axis=0), np.array([3.0, 1]), [1, 0.5], np.ones(8)
    paths = Paths(np.arange(2)[None], np.arange(2))
    solver = Driver(((None, ActiveSet()),), paths, Ties("none"), lasso=Homotopy())
    problem, penalty = Rows(X, y[:, None]).gram(), Penalty(lam, np.array(ratio), ones, ones)
    coef, verified = jax.jit(Driver.on_targets)(solver, problem, penalty)
    assert verified.all()
    peer = linear_model.ElasticNet(1 / 60, l1_ratio=0.5, fit_intercept=False, tol=1e-12)
    close(coef[1, :, 0], peer.fit(X, y).coef_)


@pytest.mark.parametrize(("n", "p", "unit"), [(100, 160, 1), (100, 900, 0.01)])
def test_a_net_that_nearly_interpolates_is_well_inside_the_promise(n, p, unit, methods_run):
    X, y = regression(n, p, rho=0.9)
    model = ElasticNet(0.95)
    result = jaxcv.resample(model, X, unit * y, KFold(3))
    assert len(methods_run) == 1
    splits, grid = result.splits, result.grid[9::18]
    expected = reference.scores(model, X, unit * y, splits.train, splits.test, grid)
    close(result.scores[:, 9::18], expected, rtol=1e-7)


def test_a_weak_l2_term_still_decides_among_dependent_columns():
    X, y = regression(60, 300, rho=0)
    X, y = 1.0 * (X > 2), y / 1e5
    result = jaxcv.resample(ElasticNet(), X, y, KFold(3))
    splits, grid = result.splits, result.grid[4::19]
    expected = reference.scores(ElasticNet(), X, y, splits.train, splits.test, grid)
    close(result.scores[:, 4::19], expected, rtol=1e-7)


def test_the_last_resort_also_heeds_a_weak_l2_term(monkeypatch):
    usual = ElasticNet.methods
    monkeypatch.setattr(ElasticNet, "methods", lambda model, shape: usual(model, shape)[-1:])
    X, y = regression(60, 300, seed=2, rho=0)
    X, y = 1.0 * (X > 2), y / 1e5
    result = jaxcv.resample(ElasticNet(), X, y, KFold(3))
    splits, grid = result.splits, result.grid[4::19]
    expected = reference.scores(ElasticNet(), X, y, splits.train, splits.test, grid)
    close(result.scores[:, 4::19], expected)
    # Padding moves the point at which an iteration stops, within its tolerance.
    monkeypatch.setattr(ElasticNet, "padded_axes", lambda model, shape: ())
    close(jaxcv.resample(ElasticNet(), X, y, splits).scores[:, 4::19], expected, rtol=1e-7)


def test_a_wide_poisson_lasso_has_room_for_a_column_for_each_row(methods_run):
    X = regression(150, 600, rho=0)[0]
    y = np.random.default_rng(0).poisson(2, 150)
    result = jaxcv.resample(Poisson(1), X, y, KFold(2))
    assert len(methods_run) == 1
    assert result.converged.all()
    assert np.count_nonzero(result.coef_path[-1]) > 0.9 * len(X)


def test_skewed_columns_do_not_make_the_first_method_overshoot(methods_run):
    X = np.exp(1.5 * regression(300, 70)[0])
    y = np.random.default_rng(0).poisson(np.exp(np.minimum(X[:, 0] / 8, 6)))
    result = jaxcv.resample(Poisson(1), X, y, KFold(3), np.geomspace(3, 0.3, 100))
    assert len(methods_run) == 1
    assert result.converged.all()


def test_drifting_columns_need_no_second_method_for_a_wide_lasso(methods_run):
    X, y = regression(90, 600)
    X = np.column_stack([X[:, :3], np.arange(90) >= 30, X[:, 4:].cumsum(axis=0)])
    result = jaxcv.resample(Lasso(), X, y, jaxcv.TimeSeries(8), [1, 0.3, 0.1])
    assert len(methods_run) == 1
    splits = result.splits
    close(result.scores, reference.scores(Lasso(), X, y, splits.train, splits.test, result.grid))


@pytest.mark.parametrize("kind", ["spectra", "copies"])
def test_dependent_columns_stay_on_the_wide_lassos_path(methods_run, kind):
    X, y = regression(90, 600)
    if kind == "spectra":
        X = 10 * gaussian_filter1d(X, 25) + 1e-4 * X[::-1]
    else:
        X[:, 300:] = X[:, :300]
    grid = np.geomspace(0.5, 1e-3, 3)
    result = jaxcv.resample(Lasso(), X, y, jaxcv.TimeSeries(8), grid)
    assert len(methods_run) == 2
    splits = result.splits
    close(result.scores, reference.scores(Lasso(), X, y, splits.train, splits.test, grid))


def test_a_wide_lasso_on_a_grid_with_gaps_and_repeats(methods_run):
    X, y = regression(90, 600, rho=0.9)
    grid = np.random.default_rng(0).permutation(np.repeat([50, 0.5, 0.49, 1e-4], 25))
    result = jaxcv.resample(Lasso(), X, y, KFold(3), grid)
    assert len(methods_run) == 1
    values, places = np.unique(grid, return_inverse=True)
    exact = reference.scores(Lasso(), X, y, result.splits.train, result.splits.test, values)
    close(result.scores, exact[:, places])


def test_newtons_steps_foresee_a_path_on_any_grid():
    """Each grid has 24 values, so that they share a program."""
    X, y = regression(150, 5, rho=0.9, noise=3)
    model, y, rng = Logistic(1), y > np.median(y), np.random.default_rng(0)
    grids = [
        np.geomspace(0.01, 0.009, 24),
        np.geomspace(1, 1e-9, 24),
        10 ** rng.uniform(-4, 0, 24),
        np.geomspace(0.2, 1e-3, 8).repeat(3),
        np.outer(np.geomspace(0.2, 1e-3, 4), 1 + 1e-9 * np.arange(6)).ravel(),
    ]
    for grid in grids:
        result = jaxcv.resample(model, X, y, KFold(2), grid)
        assert result.methods == {"damped-newton": 2}
        assert result.converged.all()
        splits = result.splits
        close(result.scores, reference.scores(model, X, y, splits.train, splits.test, grid), 1e-7)


def require_optimal_lasso(result, X, one_hot, step, tolerance):
    """The KKT conditions of a classifier's refit, at every so many penalties."""
    for lam, coef in zip(result.grid[::step], result.coef_path[::step], strict=True):
        residual = one_hot - result.predict_proba(X, at=lam)
        slope = (X / X.std(axis=0)).T @ residual[:, one_hot.shape[1] == 2 :] / len(X) / lam
        coef = coef.reshape(slope.shape)
        close(slope[coef != 0], np.sign(coef[coef != 0]), tolerance)
        assert np.abs(slope).max() < 1 + tolerance


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_far_from_the_boundary_leave_newtons_steps_exact(classes):
    """Long tails, as in word counts, give linear predictors in the hundreds."""
    X, y = regression(150, 5, noise=1)
    X, y = np.sinh(2.5 * X), np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    result = jaxcv.resample(Logistic(1), X, y, KFold(2), np.geomspace(0.1, 1e-5, 24))
    assert result.methods == {"damped-newton": 2}
    assert result.converged.all()
    assert np.abs(X @ result.coef_path[-1].reshape(5, -1)).max() > 100
    require_optimal_lasso(result, X, np.eye(classes)[y], step=1, tolerance=1e-5)


@pytest.mark.parametrize(("model", "classes", "p"), [(ElasticNet, 1, 97), (Logistic, 4, 23)])
def test_a_net_with_a_free_column_lets_many_others_in(model, classes, p, methods_run):
    X, y = regression(200, p, rho=0.9, noise=3)
    y = y if classes == 1 else y.argsort().argsort() * classes // len(y)
    model = model(0.9, penalty_factor=np.arange(p) != 7)
    result = jaxcv.resample(model, X, y, KFold(2), np.geomspace(2 / classes, 5e-3, 40))
    assert len(methods_run) == 1
    used = np.count_nonzero(result.coef_path.reshape(40, -1), axis=1)
    assert used[0] < 32 < 48 < used[-1]
    y = y if classes == 1 else np.eye(classes)[y]
    first = result.splits.train[:1], result.splits.test[:1]
    close(result.scores[0, ::13], reference.scores(model, X, y, *first, result.grid[::13])[0])


def dummies(n=600):
    """As tables have them: whole sets of dummies, copies, and a near sum of other columns."""
    rng = np.random.default_rng(0)
    sets = [np.eye(k)[rng.choice(k, n, p=rng.dirichlet(np.full(k, 3)))] for k in (2, 3, 3, 6)]
    X = np.column_stack([*sets, sets[1][:, 0], rng.normal(size=n)])
    X = np.column_stack([X, X @ rng.uniform(size=X.shape[1]) + 0.02 * rng.normal(size=n)])
    return X, X @ rng.normal(size=X.shape[1]) / 2 + rng.logistic(size=n)


@pytest.mark.parametrize("classes", [2, 3, 4])
def test_a_table_of_dummies_needs_no_fallback(classes, methods_run):
    X, y = dummies()
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    result = jaxcv.resample(Logistic(1), X, y, KFold(3))
    assert result.methods == {"damped-newton": 3}
    assert len(methods_run) == 1
    require_optimal_lasso(result, X, np.eye(classes)[y], step=11, tolerance=1e-4)
    close(*result.coef_path[:, [2, 14]].swapaxes(0, 1))
