"""Small inputs on which other libraries have failed. The values come from explicit refits."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import jaxcv
from jaxcv import ElasticNet, KFold, KNNClassifier, KNNRegressor, Lasso, LeaveOneOut, Ridge, Splits
from jaxcv.metrics.named import as_scorer
from jaxcv.reductions.estimates import no_information, plus_632
from tests.examples import FOUR_FOLDS, W8, X8, Y8, close

RIDGE, LASSO = Ridge(standardize=False), Lasso(standardize=False)


def test_no_penalty_with_dependent_columns():
    result = jaxcv.resample(
        RIDGE, np.column_stack([X8, X8.sum(axis=1)]), Y8, LeaveOneOut(), [0, 0.1, 10]
    )
    close(result.mean, [0.426683525, 0.4052837139, 1.998701798])
    assert result.best == 0.1


def test_a_column_that_is_empty_in_one_training_set():
    X = np.column_stack([X8, [0, 0, 0, 0, 0, 0, 0, 5]])
    close(jaxcv.resample(LASSO, X, Y8, FOUR_FOLDS, [0.1]).mean, [0.4037602268])


@pytest.mark.parametrize(("dtype", "rtol"), [(None, 1e-6), ("float32", 0.05)])
def test_float32_with_a_large_offset(dtype, rtol):
    result = jaxcv.resample(
        RIDGE, np.float32(X8 + 1e6), np.float32(Y8 + 1e5), FOUR_FOLDS, [0.1], dtype=dtype
    )
    close(result.mean, [0.4812667388], rtol)
    close(result.coef, [0.440386953, 1.147183955], min(rtol, 1e-4))


@pytest.mark.parametrize("unit", [1, 1000])
def test_weights_in_the_fit_and_the_grid(unit):
    model, weight = ElasticNet(0.5, standardize=False), unit * W8
    result = jaxcv.resample(model, X8, Y8, FOUR_FOLDS, [0.3], sample_weight=weight)
    close(result.intercept, 0.2692539773)
    close(result.coef, [0.4075511478, 1.133441719])
    close(jaxcv.resample(model, X8, Y8, FOUR_FOLDS, sample_weight=weight).grid[0], 15.6122449)


def test_weights_in_the_score():
    result = jaxcv.resample(RIDGE, X8, Y8, FOUR_FOLDS, [0.5], sample_weight=W8)
    close(result.scores[:, 0], [1.030701712, 0.3940938214, 0.01823314596, 0.5274959203])
    close(result.mean, [0.5872494843])
    close(result.estimate("pooled"), [0.5872494843])
    close(
        jaxcv.resample(RIDGE, X8, Y8, LeaveOneOut(), [0.5], sample_weight=W8).mean, [0.4704639075]
    )


def test_scaling_does_not_leak():
    X = X8.copy()
    X[7, 1] = 60
    result = jaxcv.resample(Ridge(), X, Y8, FOUR_FOLDS, [0.1, 1, 10])
    close(result.mean, [385.7478152, 113.5547254, 16.18674875])
    assert result.best == 10


def test_an_empty_out_of_bag_set():
    train = np.array([[1, 1, 1, 1], [2, 1, 0, 1], [0, 2, 2, 0]])
    result = jaxcv.resample(
        RIDGE, [[0], [1], [2], [4]], [11, 13, 12, 17], Splits(train, train == 0), [0.5]
    )
    close(result.scores[:, 0], [np.nan, 3.76816609, 16.22222222])
    close(result.mean, [9.995194156])
    assert "no defined score: 1 resample" in str(result)


def test_an_unsorted_grid_with_repeats():
    result = jaxcv.resample(LASSO, X8, Y8, FOUR_FOLDS, [0.1, 3, 0.01, 3, 1])
    close(result.mean, [0.5154437569, 2.321819162, 0.5132592946, 2.321819162, 0.8305086097])
    assert result.grid.tolist() == [0.1, 3, 0.01, 3, 1]


def test_reordered_columns():
    result = jaxcv.resample(RIDGE, pd.DataFrame(X8, columns=["a", "b"]), Y8, FOUR_FOLDS, [0.5])
    close(result.predict(pd.DataFrame({"b": [1], "a": [10]})), [6.079034392])


def test_float32_products_keep_all_their_bits():
    u, v = np.tile([1, 1, -1, -1], 64), np.tile([1, -1, 1, -1], 64)
    result = jaxcv.resample(
        RIDGE, np.column_stack([u, u + v / 4096]), v, 4, [0.01], dtype="float32"
    )
    close(result.coef, [-0.01215, 0.01227], rtol=0.01)


def column(*values):
    return np.array(values, float)[:, None]


def test_copies_stay_on_one_side_of_the_inner_folds():
    outer = Splits([[2, 2, 2, 0, 0, 0]], [[0, 0, 0, 1, 1, 1]])
    result = jaxcv.nested(
        KNNRegressor(), column(0, 1, 3, 7, 12, 20), [0, 1] * 3, outer, KFold(3), [1]
    )
    assert result.inner_mean.tolist() == [[1]]


@pytest.mark.parametrize("model", [KNNClassifier(), jaxcv.Logistic()], ids=["knn", "logistic"])
def test_a_class_that_is_missing_from_a_training_set(model):
    X, y, splits = column(0, 1, 2, 4, 7, 8), [0, 0, 1, 0, 2, 2], [([0, 1, 3, 4, 5], [2])]
    with pytest.warns(UserWarning, match="no row of class 1"):
        result = jaxcv.resample(model, X, y, splits, [3], metric="log_loss", keep_predictions=True)
    assert result.converged.all()
    assert result.predictions[2, 0, 1] == 0
    close(result.predictions[2, 0].sum(), 1)
    if isinstance(model, KNNClassifier):
        assert result.predictions[2, 0].tolist() == [1, 0, 0]
    close(result.mean, [-np.log(1e-15)])


class FirstColumn(jaxcv.Model):
    def fit(self, X, y, weight, lam):
        return lam

    def predict(self, params, X):
        return X[:, 0]


def test_auc_on_one_class():
    X, y = column(0.2, 0.7, 0.4, 0.1, 0.5, 0.3, 0.6, 0.6, 0.9), [0, 1, 0, 0, 0, 0, 1, 0, 1]
    result = jaxcv.resample(FirstColumn(), X, y, KFold(3, shuffle=False), [1], metric="auc")
    close(result.scores[:, 0], [1, np.nan, 0.75])
    close(result.mean, [0.875])
    close(result.estimate("pooled"), [0.9722222222])


def test_groups_in_nested_resampling():
    X, groups = (
        np.repeat([[1, 0, 0], [0, 2, 0], [0, 0, 3], [1, 1, 2]], 2, axis=0),
        np.arange(8) // 2,
    )
    result = jaxcv.nested(
        RIDGE,
        X,
        [1, 2, 7, 6, 5, 6, 0, 1],
        LeaveOneOut(),
        LeaveOneOut(),
        [0.01, 1, 10],
        groups=groups,
    )
    assert result.chosen.tolist() == [10, 10, 0.01, 10]
    close(result.mean, 22.93374757)


def test_a_time_gap():
    result = jaxcv.resample(RIDGE, X8, Y8, jaxcv.TimeSeries(2, test_size=2, gap=1), [0.5])
    assert result.splits == Splits.from_indices([(range(3), [4, 5]), (range(5), [6, 7])], 8)
    close(result.scores[:, 0], [1.786661884, 0.315178423])


def test_tied_neighbours():
    X, y = column(3, 7, 1, 9), np.array([1, 0, 0, 1])
    for order in map(list, permutations(range(4))):
        result = jaxcv.resample(KNNRegressor(), X[order], y[order], LeaveOneOut(), [1, 2, 3, 4])
        assert [result.predict([[5]], at=k)[0] for k in (1, 2, 3, 4)] == [0.5] * 4


def test_632_plus_out_of_range():
    errors = np.array([(0.1, 0.3, 0.5), (1, 1.3, 1.1), (0.3, 0.2, 0.5), (1, 1.2, 1)])
    close(plus_632(*errors.T), [0.2549019608, 1.2264, 0.2368, 1.1264])


def test_the_no_information_error():
    fitted = jaxcv.resample(RIDGE, X8, Y8, FOUR_FOLDS, [0.5]).predict(X8)
    close(
        no_information(as_scorer("mse", False), Y8[:, None], fitted[:, None, None], np.ones(8)),
        [[28.4659356]],
    )


def test_separable_classes():
    X, y = column(-3, -2, -1, 1, 2, 3), [0, 0, 0, 1, 1, 1]
    with pytest.warns(UserWarning, match="did not converge at 1 of 4"):
        result = jaxcv.resample(jaxcv.Logistic(standardize=False), X, y, 3, [1, 0.01, 1e-6, 0])
    close(result.coef_path[:3, 0], [0.4930609578, 2.628221224, 10.37730791])
    assert result.converged.tolist() == [[True, True, True, False]] * 3
    assert np.isfinite([*result.coef_path.ravel(), *result.scores.ravel()]).all()
    assert result.best == 1e-6
