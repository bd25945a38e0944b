"""Data whose units or offsets could round the answer away."""

import jax
import numpy as np
import pytest
from sklearn import linear_model

import jaxcv
from jaxcv import ElasticNet, KFold, Lasso, Ridge, sklearn
from tests import reference
from tests.examples import close, sixty_rows

X, rng = sixty_rows()
NOISE = rng.normal(size=60)
Y = X[:, :3].sum(axis=1) + 0.5 * NOISE
GRID = np.array([1, 0.1, 0.01])


def test_distances_between_rows_far_from_the_centre():
    near, far = (
        jaxcv.resample(
            jaxcv.KernelRidge(),
            np.column_stack([gap * (np.arange(60) % 3), X[:, 1:]]),
            X[:, 1] + 0.1 * NOISE,
            KFold(4),
        )
        for gap in (100, 1e9)
    )
    close(far.mean, near.mean)
    close(far.mean.min(), 0.3118, 2e-4)


@pytest.mark.parametrize("model", [Ridge(), Lasso(), jaxcv.KernelRidge(), jaxcv.KNNRegressor()])
def test_float32_centres_before_it_rounds(model):
    grid = [9, 5, 2] if isinstance(model, jaxcv.KNNRegressor) else GRID
    exact = jaxcv.resample(model, X, Y, KFold(4), grid)
    if isinstance(model, Ridge):
        close(jaxcv.curves(model, X + 1e8, Y + 1e8, KFold(4), grid), exact.scores, 1e-3)
    shifted = jaxcv.resample(model, X + 1e8, Y + 1e8, KFold(4), grid, dtype="float32")
    close(shifted.scores, exact.scores, 1e-3)
    close(shifted.predict(X + 1e8) - 1e8, exact.predict(X), atol=1e-3)


def test_traced_values_that_float32_cannot_resolve_give_nan():
    function = jax.jit(lambda X, y: jaxcv.curves(Ridge(), X, y, KFold(4), GRID))
    close(function(X, Y + 100), jaxcv.resample(Ridge(), X, Y, KFold(4), GRID).scores, 1e-3)
    assert np.isnan(function(X, Y + 1e8)).all()
    assert np.isnan(function(X + 1e8, Y)).all()


def test_float32_is_refused_where_the_shift_is_part_of_the_model():
    with pytest.raises(ValueError, match="Column 0 of X varies too little"):
        jaxcv.resample(Ridge(intercept=False), X + 1e8, Y, dtype="float32")


def test_float32_is_refused_where_no_shift_keeps_every_cluster():
    far = 1e8 * (np.arange(60) >= 20)
    with pytest.raises(ValueError, match="Column 0 of y varies too little"):
        jaxcv.resample(Ridge(), X, Y + far, dtype="float32")
    with pytest.raises(ValueError, match="Column 0 of X varies too little"):
        jaxcv.resample(jaxcv.KNNRegressor(), X + far[:, None], Y, dtype="float32")
    saturated = np.tanh(20 * X)
    rough, exact = (
        jaxcv.resample(Ridge(), saturated, Y, KFold(4), GRID, dtype=d) for d in ("float32", None)
    )
    close(rough.scores, exact.scores, 1e-3)


def test_compare_tells_outcomes_apart_far_from_zero():
    results = {i: jaxcv.resample(Ridge(), X, Y[::i] + 1e8, KFold(4), [0.1]) for i in (1, -1)}
    with pytest.raises(ValueError, match="another y"):
        jaxcv.compare(results)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {"tol": 1e-12}),
        ("RidgeCV", {"scoring": "r2"}),
        ("RidgeCV", {"cv": 3, "scoring": "neg_median_absolute_error"}),
    ],
)
def test_a_drop_in_keeps_the_level_of_y(name, options):
    ours = getattr(sklearn, name)(**options).fit(X, Y + 1e7)
    theirs = getattr(linear_model, name)(**options).fit(X, Y)
    close(ours.predict(X) - 1e7, theirs.predict(X), atol=1e-6)
    close(getattr(ours, "best_score_", ours.alpha_), getattr(theirs, "best_score_", theirs.alpha_))


def test_a_drop_in_keeps_the_levels_of_many_targets():
    targets = Y[:, None] + X[:, :3] + [0, 1e7, -1e7]
    ours, theirs = (library.RidgeCV(cv=3).fit(X, targets) for library in (sklearn, linear_model))
    close(ours.intercept_, theirs.intercept_, 0, 1e-6)


def test_every_workflow_keeps_the_level_of_y():
    def predictions(y):
        estimator = sklearn.ResampledCV(Ridge(), 4, GRID).fit(X, y)
        result = jaxcv.resample(Ridge(), X, y, 4, GRID, keep_predictions=True)
        bag = jaxcv.bag(Ridge(), X, y, jaxcv.Bootstrap(30), 0.1)
        return [
            X @ estimator.coef_ + estimator.intercept_,
            X @ result.coef + result.intercept,
            result.predictions[:, 0],
            jaxcv.nested(Ridge(), X, y, 4, 4, GRID, keep_predictions=True).predictions,
            bag.predict(X),
            bag.oob_predictions,
        ]

    close(np.array(predictions(Y + 1e7)) - 1e7, predictions(Y), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_an_automatic_grid_reaches_the_optimum_in_any_units(unit):
    close(jaxcv.resample(ElasticNet(), X, unit * Y, KFold(4)).mean.min() / unit**2, 0.27, 0.07)
    outer = jaxcv.nested(ElasticNet(), X, unit * Y, KFold(4), KFold(4))
    assert outer.mean / unit**2 < 0.32


@pytest.mark.parametrize("model", [Lasso(), ElasticNet()], ids=["lasso", "net"])
def test_tiny_outcomes_on_columns_that_are_equal_in_a_training_set(model):
    table = X.copy()
    table[1:, 1] = table[1:, 0]
    forwards, backwards = (
        jaxcv.resample(model, v, 1e-15 * Y, KFold(4)) for v in (table, table[:, ::-1])
    )
    assert forwards.converged.all()
    close(backwards.scores, forwards.scores)


@pytest.mark.filterwarnings("ignore:Some fits did not converge")
@pytest.mark.parametrize("seed", range(22))
def test_a_lasso_on_powers_that_it_must_extrapolate(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(60, 1))
    powers, y = x ** np.arange(1, 9), np.sin(6 * x[:, 0]) + 0.3 * rng.normal(size=60)
    result = jaxcv.resample(Lasso(), powers, y, jaxcv.TimeSeries(4))
    assert np.sum(~result.converged) <= 1
    for b in np.flatnonzero(result.converged[:, -1]):
        train, test = result.splits.train[b], result.splits.test[b]
        fitted = reference.lasso_by_rows(powers, y, train > 0, result.grid[-1])
        close(result.scores[b, -1], np.mean((fitted - y)[test > 0] ** 2))
