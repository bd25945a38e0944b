import numpy as np
import pytest
from sklearn import kernel_ridge
from sklearn.metrics.pairwise import rbf_kernel

import jaxcv
from jaxcv import KernelRidge, KFold, LeaveOneOut
from tests import reference
from tests.examples import close, regression

X, Y = regression(60, 6)
GRID = [0.1, 1e-5, 1e-3]


def quadratic(a, b):
    return (a @ b.T / 6 + 1) ** 2


@pytest.mark.parametrize(
    ("kernel", "options"),
    [
        ("rbf", {"kernel": "rbf"}),
        ("linear", {}),
        ("precomputed", {"kernel": "precomputed"}),
        (quadratic, {"kernel": "poly", "degree": 2}),
    ],
)
def test_equals_scikit_learn(kernel, options):
    rows, new = (
        (rbf_kernel(X), rbf_kernel(X[:5] + 1, X)) if kernel == "precomputed" else (X, X[:5] + 1)
    )
    result = jaxcv.resample(KernelRidge(kernel, intercept=False), rows, Y, KFold(4), GRID)
    train, test = result.splits.train[0] > 0, result.splits.test[0] > 0
    own = train if kernel == "precomputed" else slice(None)
    for lam, score in zip(GRID, result.scores[0], strict=True):
        close(
            result.predict(new, at=lam),
            kernel_ridge.KernelRidge(60 * lam, **options).fit(rows, Y).predict(new),
        )
        plain = kernel_ridge.KernelRidge(45 * lam, **options).fit(rows[train][:, own], Y[train])
        close(score, np.mean((plain.predict(rows[test][:, own]) - Y[test]) ** 2))


@pytest.mark.parametrize("scheme", [KFold(7), LeaveOneOut()], ids=repr)
def test_one_decomposition_serves_every_resample(scheme):
    model = KernelRidge(gamma=0.05)
    result = jaxcv.resample(model, X + 1e5, Y, scheme, GRID)
    close(
        result.scores, reference.scores(model, X, Y, result.splits.train, result.splits.test, GRID)
    )
    close(result.apparent, reference.scores(model, X, Y, *np.ones((2, 1, 60)), GRID)[0])
    members = [
        reference.predictions(model, X, Y, w, [0.1], X[:5])[:, 0] for w in result.splits.train
    ]
    close(jaxcv.bag(model, X, Y, scheme, 0.1).predict(X[:5]), np.mean(members, axis=0))


def test_wide_leave_one_out_ridge_shares_it():
    model, (X, y) = jaxcv.Ridge(standardize=False), regression(20, 200)
    result = jaxcv.resample(model, X, y, LeaveOneOut(), GRID)
    close(
        result.scores, reference.scores(model, X, y, result.splits.train, result.splits.test, GRID)
    )
    close(result.coef_path, reference.linear_path(X, y, np.ones(20), GRID, 0, False)[0])


def test_the_automatic_grid_holds_the_optimum():
    result = jaxcv.resample(KernelRidge(), X, Y)
    assert result.converged.all()
    assert result.grid.min() < result.best < result.grid.max()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: KernelRidge("poly"), "kernel must be"),
        (lambda: KernelRidge(gamma=-1), "gamma must be positive"),
        (lambda: KernelRidge("linear", gamma=1), 'belongs to kernel="rbf"'),
        (lambda: jaxcv.resample(KernelRidge("precomputed"), X, Y), "symmetric and n×n"),
        (lambda: jaxcv.resample(KernelRidge(lambda a, b: a), X, Y, grid=[1]), "m×n matrix"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("share", [0.5, 0.75, 0.95])
def test_unused_rows_are_left_out_of_a_large_system(share):
    X, y = regression(220, 3)
    train = np.random.default_rng(0).integers(1, 3, (2, 220)) * (np.arange(220) % 20 < 20 * share)
    model, grid = KernelRidge(), [1e-2, 1e-7]  # too steep a spectrum for Lanczos
    result = jaxcv.resample(model, X, y, jaxcv.Splits(train, train == 0), grid)
    close(result.scores, reference.scores(model, X, y, train, 1.0 * (train == 0), grid))


@pytest.mark.parametrize("n", [30, 220])
def test_a_zero_on_the_diagonal_is_not_an_empty_row(n):
    rng = np.random.default_rng(0)
    links, y, train = rng.normal(size=(n, n)), rng.normal(size=n), np.arange(n) % 4 > 0
    links = np.tril(links, -1) + np.tril(links, -1).T
    model, splits = KernelRidge("precomputed", intercept=False), jaxcv.Splits([train], [~train])
    dual = np.linalg.solve(links[train][:, train] + train.sum() * np.eye(train.sum()), y[train])
    expected = np.mean((links[~train][:, train] @ dual - y[~train]) ** 2)
    close(jaxcv.resample(model, links, y, splits, [1.0]).mean, [expected])
