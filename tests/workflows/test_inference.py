"""Intervals, permutation tests and learning curves equal plain loops, and hold their levels."""

import jax
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats
from sklearn.linear_model import Ridge

import jaxcv
from jaxcv.inputs.study import Study
from jaxcv.workflows.permutation_test import _orders
from tests import reference
from tests.examples import close, real, regression

X, Y = regression(40, 5, noise=2)
RIDGE, GRID = jaxcv.Ridge(), np.array([3, 0.3, 0.01])


def plain_interval(grid, groups, weight, K=4, repeats=2):
    """Bates, Hastie and Tibshirani's loops, with each fit tuned on its own folds."""
    units = np.arange(40) if groups is None else groups

    def losses(train, lam):
        return (reference.predictions(RIDGE, X, Y, weight * train, [lam], X)[:, 0] - Y) ** 2

    def cross_validated(fold, rows, fit):
        return sum((fold == k) * fit(rows & (fold != k)) for k in np.unique(fold[rows]))

    def mean_and_variance(values, rows):
        w = weight * rows / (weight @ rows)
        sums = np.bincount(units, w * (values - w @ values))[np.unique(units[rows])]
        return w @ values, sums @ sums * len(sums) / (len(sums) - 1)

    inner, outer, variance, share, naive = [], [], [], [], []
    for r in range(repeats):
        fold = jaxcv.KFold(K).reseeded(r).weights(40, groups=groups).test.argmax(axis=0)

        def tuned(rows, fold=fold):
            each = [
                weight @ cross_validated(fold, rows, lambda v, at=at: losses(v, at)) for at in grid
            ]
            return losses(rows, grid[np.argmin(each)])

        held_out = cross_validated(fold, np.ones(40, bool), tuned)
        naive.append(mean_and_variance(held_out, np.ones(40, bool))[1])
        for k in range(K):
            inner.append(mean_and_variance(cross_validated(fold, fold != k, tuned), fold != k)[0])
            mean, spread = mean_and_variance(held_out, fold == k)
            outer.append(mean), variance.append(spread), share.append(weight @ (fold == k))
    mse = max(np.mean(np.subtract(inner, outer) ** 2) - np.mean(variance), 0)
    se = np.clip(mse * (K - 1) / K, np.mean(naive), K * np.mean(naive)) ** 0.5
    centre = np.mean(inner) - (1 + (K - 2) / K) * (
        np.mean(inner) - np.average(outer, weights=share)
    )
    return centre + np.array([0, -1, 1]) * stats.norm.ppf(0.9) * se


@pytest.mark.parametrize("tunes", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_error_interval_equals_plain_loops(tunes, grouped):
    groups = np.arange(40) % 13 if grouped else None
    weight = np.random.default_rng(0).uniform(0.5, 2, 40) if grouped else np.ones(40)
    options = {"grid": GRID} if tunes else {"at": 0.3}
    options |= {"level": 0.8, "folds": 4, "repeats": 2, "groups": groups, "sample_weight": weight}
    found = jaxcv.error_interval(RIDGE, X, Y, **options)
    expected = plain_interval(GRID if tunes else [0.3], groups, weight)
    close([found.estimate, found.low, found.high], expected)
    root = jaxcv.error_interval(RIDGE, X, Y, metric="rmse", **options)
    close(root.to_frame().to_numpy()[0], expected**0.5)
    assert "80% interval" in str(found)


def test_the_error_interval_of_an_estimator_and_its_refusals():
    own = jaxcv.error_interval(Ridge(), X, Y, {"alpha": 1e-9}, folds=3, repeats=2)
    close(own.high, jaxcv.error_interval(RIDGE, X, Y, 1e-9, folds=3, repeats=2).high)
    for options, message in [
        ({"metric": "correlation"}, "a loss for each row"),
        ({"folds": 3}, "at least 4"),
        ({"groups": np.arange(40) % 9}, "two groups"),
        ({"at": 1, "grid": GRID}, "not both"),
        ({"level": 95}, "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxcv.error_interval(RIDGE, X, Y, **options)


def test_the_error_interval_covers_where_the_naive_one_does_not():
    def draw(key):
        values = jax.random.normal(key, (100, 21))
        return values[:, 1:], values[:, 0] + values[:, 1:5].sum(axis=1) / 2

    splits = {"naive": jaxcv.KFold(10), "nested": (jaxcv.KFold(10, repeats=10), "error_interval")}
    study = jaxcv.simulate(RIDGE, draw, [0.01], n_datasets=100, splits=splits)
    assert study.coverage["naive"][0] < 0.9 <= study.coverage["nested"][0]


def test_several_models_see_the_same_data_and_regret_is_that_of_their_choice():
    def draw(key):
        values = jax.random.normal(key, (30, 6))
        return values[:, 1:], values[:, 0] + values[:, 1]

    models, grids = {"ridge": RIDGE, "knn": jaxcv.KNNRegressor()}, {"knn": [1, 9], "ridge": GRID}
    options = {"n_datasets": 6, "splits": {"cv": jaxcv.KFold(3), "own": "apparent"}, "n_fresh": 60}
    both, alone = (
        jaxcv.simulate(*own, **options) for own in ((models, draw, grids), (RIDGE, draw, GRID))
    )
    close(both["ridge"].errors, alone.errors, 0)
    chosen = alone.errors[np.arange(6), alone.estimates["cv"].argmin(axis=1)]
    close(alone.regret["cv"]["best"], chosen - alone.errors.min(axis=1))
    assert [[*alone.regret[name]] for name in alone.regret] == [["best", "one_se"], ["best"]]
    close(both.to_frame()["score"][0], chosen.mean())
    assert "one_se" in str(both)
    assert "coverage at 95%" in str(alone)


@pytest.mark.parametrize("model", [RIDGE, jaxcv.Logistic()], ids=type)
def test_each_permutation_is_tuned_as_the_data_is(model):
    y = 1.0 * (np.median(Y) < Y) if model.classifies else Y
    blocks = np.arange(40) % 2
    found = jaxcv.permutation_test(model, X, y, 4, GRID, 5, blocks)
    orders = _orders(Study.of(model, X, y), blocks, 0)[0](np.arange(6))
    assert (np.sort(orders) == np.arange(40)).all()
    assert (blocks[orders] == blocks).all()
    expected = [jaxcv.resample(model, X, y[order], 4, GRID).mean.min() for order in orders]
    close([found.score, *found.null], expected)
    assert found.p_value == found.p_adjusted == np.mean(np.array(expected) <= expected[0])


def test_on_noise_it_holds_its_level_for_each_target_and_over_all():
    noise = np.random.default_rng(0).normal(size=(40, 400)) * np.geomspace(1, 1e4, 400)
    noise[:, 0] = X @ np.ones(5)
    found = jaxcv.permutation_test(RIDGE, X, noise, 4, GRID, 99)
    assert 0.025 < np.mean(found.p_value[1:] <= 0.05) < 0.075
    assert np.flatnonzero(found.p_adjusted <= 0.05).tolist() == [0]
    assert len(str(found).splitlines()) < 12


def test_outcomes_move_within_groups_or_else_between_them():
    groups = np.arange(40) // 4
    within = _orders(Study.of(RIDGE, X, Y, groups=groups), None, 0)[0](np.arange(9))
    assert (groups[within] == groups).all()
    between = groups[
        _orders(Study.of(RIDGE, X, groups, groups=groups), None, 0)[0](np.arange(1, 9))
    ]
    assert (np.sort(between) == groups).all()
    assert (between[:, ::4].repeat(4, axis=1) == between).all()
    assert (between != groups).any(axis=1).all()


def test_a_learning_curve_trains_on_nested_subsets():
    found = jaxcv.learning_curve(RIDGE, X, Y, 4, [0.3, 1], GRID)
    whole = jaxcv.resample(RIDGE, X, Y, 4, GRID)
    assert found.sizes.tolist() == [9, 30]
    close([found.mean[1], found.se[1]], [whole.mean.min(), whole.se[whole.mean.argmin()]])
    assert found.mean[0] > found.mean[1]
    assert found.plot().lines[0].get_xdata().tolist() == [9, 30]
    pyplot.close("all")

    latest = jaxcv.learning_curve(RIDGE, X, Y, jaxcv.TimeSeries(2, 5), [12], [0.3])
    train, test = np.zeros((2, 2, 40))
    train[0, 18:30] = train[1, 23:35] = test[0, 30:35] = test[1, 35:] = 1
    close(latest.scores, reference.scores(RIDGE, X, Y, train, test, [0.3]))
    assert "rows" in str(latest)
    with pytest.raises(ValueError, match="trains on 30 rows"):
        jaxcv.learning_curve(RIDGE, X, Y, 4, [31])


def test_prediction_intervals_equal_mapies():
    from mapie.regression import CrossConformalRegressor
    from sklearn.model_selection import PredefinedSplit

    folds = np.arange(40) % 4
    result = jaxcv.resample(
        jaxcv.Ridge(standardize=False), X, Y, jaxcv.Splits.from_labels(folds), [0.1]
    )
    peer = CrossConformalRegressor(Ridge(3), 0.8, method="plus", cv=PredefinedSplit(folds))
    expected = peer.fit_conformalize(X, Y).predict_interval(X[:7] + 1)[1][..., 0]
    close(np.transpose(result.predict_interval(X[:7] + 1, 0.8)), expected)
    assert np.isinf(result.predict_interval(X[:1], 0.99)).all()
    with pytest.raises(ValueError, match="follow time"):
        jaxcv.resample(RIDGE, X, Y, jaxcv.TimeSeries(3), GRID).predict_interval(X)


def test_prediction_intervals_cover_held_back_houses():
    houses = real("ames.csv.gz")
    price, back = np.log10(houses.pop("Sale_Price")), np.arange(len(houses)) % 3 == 0
    result = jaxcv.resample(jaxcv.Lasso(), houses[~back], price[~back])
    low, high = result.predict_interval(houses[back], 0.9)
    assert 0.88 <= np.mean((low <= price[back]) & (price[back] <= high)) <= 0.93


@pytest.mark.parametrize("how", ["within", "between"])
def test_the_summary_says_how_groups_were_shuffled(how):
    groups = np.arange(len(Y)) % 6
    y = Y if how == "within" else Y[groups]
    result = jaxcv.permutation_test(RIDGE, X, y, 3, [1.0], 9, groups=groups)
    assert f"shuffled {how} groups" in str(result)


@pytest.mark.parametrize("name", ["error_interval", "permutation_test", "learning_curve"])
def test_an_argument_that_would_be_ignored_is_refused(name):
    with pytest.raises(TypeError, match="no argument 'checkpoint'"):
        getattr(jaxcv, name)(jaxcv.Ridge(), np.eye(30), np.arange(30), checkpoint="kept")
