"""Partial least squares, against scikit-learn."""

import jax
import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression

import jaxcv
from jaxcv import PLS
from tests.examples import close, real, regression
from tests.inputs import test_tables as tables


def expected(X, y, train, test, grid, scale=True):
    rows = np.arange(len(y)).repeat(np.asarray(train, int))
    fits = (PLSRegression(k, scale=scale).fit(X[rows], y[rows]) for k in grid)
    return [np.average((y - fit.predict(X)) ** 2, weights=test) for fit in fits]


def check(result, X, y, weight=1, scale=True, target=...):
    sides = (v * weight for v in (result.splits.train, result.splits.test))
    each = [expected(X, y, *pair, result.grid, scale) for pair in zip(*sides, strict=True)]
    close(result.scores[:, :, target], each)


@pytest.mark.parametrize("scale", [True, False])
def test_spectra_on_the_automatic_grid(scale):
    meats = real("meats.csv")
    X, y = meats.iloc[:, :100].to_numpy(), meats["fat"].to_numpy()
    result = jaxcv.resample(PLS(scale), X, y, 5)
    assert result.converged.all()
    assert 10 < result.best < 25
    check(result, X, y, scale=scale)
    close(result.predict(X), PLSRegression(result.best, scale=scale).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("p", "scheme", "route"),
    [
        (12, jaxcv.KFold(4), "moments"),
        (12, jaxcv.Bootstrap(30), "moments"),
        (90, 4, "rows"),
        (200, 4, "kernel"),
    ],
)
def test_each_route_with_weights_and_targets(p, scheme, route):
    (X, y), weight = regression(48, p), 1 + np.arange(48) % 3
    result = jaxcv.resample(PLS(), X, np.c_[y, y**2], scheme, [3, 1, 9], sample_weight=weight)
    assert set(result.methods) == {route}
    check(result, X, y**2, weight, target=1)


def test_more_components_than_the_rank_give_least_squares():
    X, y = regression(48, 3)
    result = jaxcv.resample(PLS(), np.c_[X, X @ [1, 2, 3], np.ones(48)], y, 4, [3, 4, 5])
    close(result.scores, jaxcv.resample(jaxcv.Ridge(), X, y, 4, [0, 0, 0]).scores)
    assert "edge" not in str(at_limit := jaxcv.resample(PLS(), X, X @ [1, -2, 3], 4))
    assert at_limit.best == 3
    with pytest.raises(ValueError, match="from 1 to the number of columns, 3"):
        jaxcv.resample(PLS(), X, y, 4, [4])


@pytest.mark.filterwarnings("ignore:Found unknown")
def test_nested_on_a_table():
    result = jaxcv.nested(PLS(), tables.X, tables.Y, tables.FOLDS_OF_FORTY, 4, missing="impute")
    for train, test, k, score in zip(
        result.splits.train, result.splits.test, result.chosen, result.scores, strict=True
    ):
        close([score], expected(tables.encoded(tables.X, train)[0], tables.Y, train, test, [k]))


@pytest.mark.usefixtures("x64")
def test_the_gradient_of_curves():
    (X, y), splits = regression(48, 6), jaxcv.KFold(3).weights(48)
    way = np.sin(np.arange(48))
    slope = jax.jacfwd(lambda v: jaxcv.curves(PLS(), X, y + v * way, splits, [2])[0, 0])(0.0)
    up, down = (
        expected(X, y + v * way, splits.train[0], splits.test[0], [2]) for v in (1e-4, -1e-4)
    )
    close(slope, (up[0] - down[0]) / 2e-4, 1e-5)


def test_wide_spectra_leave_the_kernel_where_it_cannot_resolve_them(monkeypatch):
    monkeypatch.setattr("jaxcv.linear.pls.KERNEL_WIDTH", 0)
    meats = real("meats.csv").iloc[:24]
    X, y = meats.iloc[:, :100].to_numpy(), meats["fat"].to_numpy()
    for grid, route in ([1, 3], "kernel"), ([3, 16], "rows"):
        result = jaxcv.resample(PLS(), X, y, 4, grid)
        assert result.methods[route] == 4
        check(result, X, y)
