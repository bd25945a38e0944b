import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier

import jaxcv
from jaxcv import Bootstrap, KFold, KNNClassifier, KNNRegressor, TimeSeries
from jaxcv.engine import preparation
from tests import reference
from tests.examples import close, regression

GRID = [7, 1, 2, 4]


def check(model, X, y, scheme, weight):
    result = jaxcv.resample(model, X, y, scheme, GRID, sample_weight=weight)
    w = weight / weight[weight > 0].mean()
    close(
        result.scores,
        reference.scores(model, X, y, result.splits.train * w, result.splits.test * w, GRID),
    )
    close(result.apparent, reference.scores(model, X, y, [w], [w], GRID)[0], atol=1e-20)
    close(
        result.predict(X[:9] + 0.5, at=4),
        reference.predictions(model, X, y, w, [4], X[:9] + 0.5)[:, 0],
    )


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("kind", ["smooth", "ties", "two points", "offset and outlier", "trend"])
def test_equals_a_plain_search_however_deep_it_must_go(kind, standardize):
    X, y = regression(400, 3)
    if kind == "ties":
        X = np.round(X / 2) / 10
    elif kind == "two points":
        X = np.outer(np.arange(400) < 30, [1, 0, 2])
    elif kind == "offset and outlier":
        X = X + 1e6
        X[5] = 1e12
    elif kind == "trend":
        X[:, 0] = 10 * np.arange(400)
    weight = np.random.default_rng(0).choice([0, 0.3, 1, 2.5], 400)
    check(
        KNNRegressor(standardize), X, y, TimeSeries(3) if kind == "trend" else Bootstrap(3), weight
    )


@given(st.integers(0, 2**32))
def test_counts_are_repeated_rows_in_any_order(seed):
    rng = np.random.default_rng(seed)
    X, y, counts = (
        rng.integers(3, size=(12, 2)),
        rng.normal(size=12),
        rng.permutation([0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4]),
    )
    rows = rng.permutation(np.append(np.arange(12).repeat(counts), np.flatnonzero(counts == 0)))
    weighted = jaxcv.resample(KNNRegressor(), X, y, jaxcv.Splits([counts], [counts == 0]), GRID)
    repeated = jaxcv.resample(
        KNNRegressor(),
        X[rows],
        y[rows],
        jaxcv.Splits([counts[rows] > 0], [counts[rows] == 0]),
        GRID,
    )
    close(weighted.scores, repeated.scores, 1e-12)


@pytest.mark.parametrize("classes", [["no", "yes"], ["b", "c", "a"]])
def test_the_classifier_is_scikit_learns(classes):
    X, y = regression(60, 6)
    labels = np.array(classes)[y.argsort().argsort() * len(classes) // 60]
    result, new = (
        jaxcv.resample(KNNClassifier(), X, labels, KFold(4), GRID),
        regression(30, 6, 1)[0],
    )
    assert (result.metric, result.classes.tolist()) == ("brier", sorted(classes))
    for k in GRID:
        plain = KNeighborsClassifier(k).fit(X, labels)
        close(result.predict_proba(new, at=k), plain.predict_proba(new), atol=1e-15)
        assert (result.predict(new, at=k) == plain.predict(new)).all()


def test_a_k_beyond_the_training_set_is_undefined():
    result = jaxcv.resample(KNNRegressor(), *regression(60, 6), KFold(4), [1, 45, 46, 60])
    assert np.isnan(result.mean).tolist() == [False, False, True, True]
    assert "never selected: 2 grid values" in str(result)


@pytest.mark.parametrize("k", [0, 2.5, 61])
def test_an_impossible_k_is_refused(k):
    with pytest.raises(ValueError, match="whole number from 1 to the number of rows, 60"):
        jaxcv.resample(KNNRegressor(), *regression(60, 6), 4, [k])


def test_the_automatic_grid_holds_the_optimum():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 1))
    result = jaxcv.resample(KNNRegressor(), X, np.sin(6 * X[:, 0]) + rng.normal(size=400))
    assert result.grid[0] == 1 < result.best < result.grid[-1] <= 200


def test_rows_that_do_not_divide_among_the_cores(monkeypatch):
    monkeypatch.setattr(preparation, "cores", lambda: 3)
    X, y = regression(1031, 3)
    check(KNNRegressor(), X, y, KFold(2), np.ones(1031))


@pytest.mark.parametrize(
    ("rows", "expected"),
    [([0, 1, -1 - 1e-11], 4), ([0.2, 0.1, 0.3], 6), ([2000.2, 2000.1, 2000.3], 6)],
)
def test_rows_tie_only_as_far_as_rounding_explains(rows, expected):
    first = jaxcv.Splits([[0, 1, 1]], [[1, 0, 0]])
    result = jaxcv.resample(jaxcv.KNNRegressor(), np.c_[rows], [0, 4, 8], first, [1], metric="mae")
    close(result.scores, [[expected]])
