"""Ridge, lasso and elastic net equal plain refits, by every method and on hard data."""

import numpy as np
import pytest
from sklearn import linear_model

import jaxcv
from jaxcv import Bootstrap, ElasticNet, KFold, Lasso, LeaveOneOut, Ridge
from tests import reference
from tests.examples import FOUR_FOLDS, W8, X8, Y8, close, real, regression

GRID = np.array([0.3, 2, 0.001, 0.03])
MODELS = [Ridge, Lasso, ElasticNet]
each_model = pytest.mark.parametrize("kind", MODELS)


def check(model, X, y, scheme, grid=GRID, weight=None):
    result = jaxcv.resample(model, X, y, scheme, grid, sample_weight=weight)
    w = np.ones(len(X)) if weight is None else weight
    assert result.converged.all()
    close(
        result.scores,
        reference.scores(model, X, y, result.splits.train * w, result.splits.test * w, grid),
    )
    close(result.apparent, reference.scores(model, X, y, [w], [w], grid)[0], atol=1e-20)
    options = (model.l1_ratio, model.standardize, model.intercept, model.penalty_factor)
    coef, _ = reference.linear_path(X, y, w, grid, *options)
    scale = X.std(axis=0) + 1e-300
    close(result.coef_path * scale, coef * scale, atol=1e-6 * np.abs(coef * scale).max())
    assert ((result.coef_path == 0) == (coef == 0)).all()


@each_model
@pytest.mark.parametrize("shape", [(80, 44), (20, 200)], ids=["tall", "wide"])
@pytest.mark.parametrize(("standardize", "scheme"), [(True, KFold(4)), (False, Bootstrap(25))])
def test_shapes(kind, shape, standardize, scheme):
    check(kind(standardize=standardize), *regression(*shape), scheme)


@each_model
@pytest.mark.parametrize("shape", [(60, 6), (20, 200)], ids=["tall", "wide"])
@pytest.mark.parametrize(
    ("standardize", "intercept", "free"), [(True, True, 2), (False, False, 0), (True, False, 1)]
)
def test_options(kind, shape, standardize, intercept, free):
    rng = np.random.default_rng(1)
    factor = rng.uniform(0.3, 3, shape[1])
    factor[1 : 1 + free] = 0
    model = kind(standardize=standardize, intercept=intercept, penalty_factor=factor)
    check(model, *regression(*shape), KFold(3, repeats=2), weight=rng.uniform(0.2, 3, shape[0]))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_the_leave_one_out_shortcut(intercept, weighted):
    X, y = regression(30, 6)
    X[:, 2], X[:, 3] = 7, np.arange(30) == 4  # a constant, and a row with leverage 1
    model = Ridge(standardize=False, intercept=intercept, penalty_factor=np.arange(1, 7))
    check(model, X, y, LeaveOneOut(), [*GRID, 1e-9], np.arange(30.0) % 4 + 1 if weighted else None)


def hard_data(kind):
    X, y = regression(
        80, 44, rho=0.9999 if kind == "collinear" else 0.5, noise=0 if kind == "no noise" else 0.5
    )
    if kind == "outlier in X":
        X[3, 1] = 1e9
    elif kind == "outlier in y":
        y[3] = 1e9
    elif kind == "offset":
        X, y = X + 1e7, y + 1e6
    elif kind == "units":
        X *= np.geomspace(1e-4, 1e4, 44)
    elif kind == "rare and constant":
        X[:, 0], X[:, 1], X[:, 2] = np.arange(80) == 5, 0.1, np.where(np.arange(80) < 3, 2.7, 0.3)
    return X, y


@each_model
@pytest.mark.parametrize(
    "scheme", [KFold(4), KFold(2, repeats=2), Bootstrap(25)], ids=["folds", "repeats", "bootstrap"]
)
def test_hard_data(kind, scheme):
    for name in (
        "collinear",
        "no noise",
        "outlier in X",
        "outlier in y",
        "offset",
        "units",
        "rare and constant",
    ):
        X, y = hard_data(name)
        check(
            kind(),
            X,
            y,
            scheme,
            GRID
            * {"no noise": 1e-3, "outlier in y": 1e5}.get(name, 1)
            * (1 if name != "collinear" else 0.01),
        )


@each_model
def test_columns_in_very_different_units_without_standardizing(kind):
    X, y = regression(60, 6)
    X[:, 0] *= 1e15  # nanoseconds, say
    result = jaxcv.resample(kind(standardize=False), X, y, KFold(3), GRID)
    X[:, 0] /= 1e15  # so large a column is as good as unpenalized
    same = kind(standardize=False, penalty_factor=[0, 1, 1, 1, 1, 1])
    close(
        result.scores, reference.scores(same, X, y, result.splits.train, result.splits.test, GRID)
    )


@each_model
@pytest.mark.parametrize("shape", [(60, 6), (20, 200)], ids=["tall", "wide"])
def test_no_penalty_gives_the_minimum_norm_fit(kind, shape):
    X, y = regression(*shape)
    X[:, 5] = X[:, 0] - 2 * X[:, 1]
    check(kind(), X, y, KFold(4), [0.3, 0, 1, 0.1])


@pytest.mark.parametrize("kind", [Lasso, ElasticNet])
def test_duplicate_columns_and_tied_events(kind):
    levels = np.array(np.meshgrid(*[[-1.0, 1.0]] * 5)).reshape(5, -1).T
    X, y = np.hstack([levels, levels[:, :2]]), levels.sum(axis=1) + levels.prod(axis=1)
    result = jaxcv.resample(kind(), X, y, KFold(4), GRID)
    plain = getattr(linear_model, kind.__name__)
    assert result.converged.all()
    for lam in GRID:
        close(
            result.predict(X, at=lam),
            plain(lam, tol=1e-14, max_iter=10**6).fit(X, y).predict(X),
            atol=1e-7,
        )


def test_a_net_with_more_active_columns_than_its_first_working_set():
    X, y = regression(20, 600)
    check(ElasticNet(0.02), X, y, KFold(2))
    check(ElasticNet(0.95), X, 1000 * y, KFold(2), 1000 * GRID)


def test_the_elastic_net_on_spectra():
    table = real("meats.csv").to_numpy()
    check(ElasticNet(0.9), table[:, :100], table[:, 101], KFold(3), np.geomspace(1, 1e-4, 9))


@each_model
@pytest.mark.parametrize("shape", [(60, 6), (20, 200)], ids=["tall", "wide"])
def test_each_target_is_tuned_alone(kind, shape):
    X, y = regression(*shape)
    Y = np.column_stack([y, np.random.default_rng(0).normal(size=len(y)), 30 * X[:, 3] + y])
    model = kind(standardize=False)
    result = jaxcv.resample(model, X, Y, KFold(4), GRID)
    assert len({*result.best, *result.one_se}) > 1
    for t, column in enumerate(Y.T):
        alone = jaxcv.resample(model, X, column, KFold(4), GRID)
        for field in (
            "scores",
            "mean",
            "se",
            "apparent",
            "best",
            "one_se",
            "coef",
            "intercept",
            "coef_path",
        ):
            close(getattr(result, field)[..., t], getattr(alone, field), atol=1e-7)
        close(result.predict(X, at="one_se")[:, t], alone.predict(X, at="one_se"))


@pytest.mark.parametrize("kind", ["tall", "wide", "spectra", "no noise"])
def test_ridge_with_many_targets(kind):
    X = (
        real("meats.csv").to_numpy()[:80, :44]
        if kind == "spectra"
        else regression(*((20, 200) if kind == "wide" else (80, 44)))[0]
    )
    rng, grid = np.random.default_rng(0), np.geomspace(1e2, 1e-6, 30)
    Y = X @ rng.normal(size=(X.shape[1], 70)) + (kind != "no noise") * rng.normal(size=(len(X), 70))
    result = jaxcv.resample(Ridge(), X, Y, KFold(3), grid)
    ones = np.ones((1, len(X)))
    for t in (0, 69):
        close(
            result.scores[..., t],
            reference.scores(Ridge(), X, Y[:, t], result.splits.train, result.splits.test, grid),
        )
        close(result.apparent[:, t], reference.scores(Ridge(), X, Y[:, t], ones, ones, grid)[0])
        coef, intercept = reference.linear_path(X, Y[:, t], ones[0], grid, 0)
        close(result.coef_path[..., t], coef, atol=1e-6 * np.abs(coef).max())
        close(result.predict(X, at=grid[9])[:, t], X @ coef[9] + intercept[9])


def test_the_penalty_scale_is_scikit_learns():
    X, y = regression(60, 6)
    for model, plain in [
        (Ridge(standardize=False), linear_model.Ridge(0.1 * 60)),
        (Lasso(standardize=False), linear_model.Lasso(0.1, tol=1e-14)),
        (ElasticNet(standardize=False), linear_model.ElasticNet(0.1, tol=1e-14)),
    ]:
        result = jaxcv.resample(model, X, y, KFold(4), [0.1])
        close(result.coef, plain.fit(X, y).coef_)
        close(result.intercept, plain.intercept_)


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": False, "intercept": False}, {"penalty_factor": [0, 1, 2, 1, 5, 1]}],
    ids=str,
)
def test_the_automatic_grid_starts_where_the_first_column_enters(options):
    X, y = regression(60, 6)
    penalized = slice(1 if "penalty_factor" in options else 0, None)
    top = jaxcv.resample(ElasticNet(**options), X, y, KFold(4)).grid[0]
    path = jaxcv.resample(ElasticNet(**options), X, y, KFold(4), [top, top * (1 - 1e-5)]).coef_path
    assert np.count_nonzero(path[:, penalized], axis=1).tolist() == [0, 1]


@each_model
def test_the_automatic_grid_treats_weights_as_repeated_rows(kind):
    X, y = regression(8, 10)
    rows = np.arange(8).repeat(W8.astype(int))
    weighted = jaxcv.resample(kind(), X, y, FOUR_FOLDS, sample_weight=W8)
    close(weighted.grid, jaxcv.resample(kind(), X[rows], y[rows], KFold(4)).grid)


@each_model
def test_a_constant_outcome(kind):
    result = jaxcv.resample(kind(standardize=False), X8, np.full(8, 4.0), FOUR_FOLDS)
    assert np.isfinite(result.grid).all()
    assert (result.intercept, *result.coef, *set(result.mean)) == (4, 0, 0, 0)


@each_model
def test_only_constant_columns(kind):
    result = jaxcv.resample(kind(), np.full((8, 2), 0.1), Y8, FOUR_FOLDS)
    assert (result.intercept, *result.coef) == (Y8.mean(), 0, 0)


@pytest.mark.parametrize(
    "name", ["outlier in X", "outlying row", "offset", "units", "rare and constant", "lopsided"]
)
@pytest.mark.parametrize("model", [Lasso(), Lasso(intercept=False)], ids=["centred", "uncentred"])
def test_wide_resamples_share_a_table_but_not_its_outliers(model, name):
    X, y = regression(20, 200)
    if name == "outlier in X":
        X[3, 1] = 1e9
    elif name == "outlying row":
        X[3] *= 1e7
    elif name == "offset":
        X += 1e7 if model.intercept else 30
    elif name == "units":
        X *= np.geomspace(1e-30, 1e30, 200)
    elif name == "rare and constant":
        X[:, :20], X[:, 20] = np.eye(20), 0.1
    else:  # the typical rows are far from all the others
        X[::3, :5] += 1e6
    held = np.arange(20) % 3 == np.arange(3)[:, None]
    result = jaxcv.resample(model, X, y, jaxcv.Splits(~held, held), GRID[[0, 1, 3]])
    assert result.converged.all()
    close(result.scores, reference.scores(model, X, y, 1.0 * ~held, 1.0 * held, result.grid))


def test_a_wide_ridge_whose_blocks_of_columns_are_too_small_to_cut():
    """The whole matrix is not, and an accelerator takes it at once."""
    (X, y), model, grid = regression(200, 600), jaxcv.Ridge(), [10, 0.1]
    result = jaxcv.resample(model, X, y, 2, grid)
    splits = result.splits
    close(result.scores, reference.scores(model, X, y, splits.train, splits.test, grid))
