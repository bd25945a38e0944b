"""Small inputs on which other libraries have failed. The values come from explicit refits."""

import numpy as np
import pandas as pd
import pytest

import jaxcv
from jaxcv import ElasticNet, Lasso, LeaveOneOut, Ridge, Splits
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
