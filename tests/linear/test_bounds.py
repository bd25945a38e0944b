"""Bounds on the coefficients. `test_references` holds them to glmnet."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

import jaxcv
from tests import reference
from tests.examples import close, regression

X, Y = regression(48, 4)
GRID = np.array([1, 0.2, 0.04])
FOLDS = jaxcv.KFold(4).weights(48)


@given(st.integers(0, 2**32))
def test_any_bounds_hold_exactly_at_the_optimum(seed):
    X, y = regression(48, 4, seed, rho=0.9)
    low, high = np.random.default_rng(seed).choice([0, 0.1, 0.5, np.inf], (2, 4))
    model = jaxcv.Lasso(bounds=(-low, high))
    result = jaxcv.resample(model, X, y, FOLDS, GRID)
    close(result.scores, reference.scores(model, X, y, FOLDS.train, FOLDS.test, GRID))
    assert ((-low <= result.coef) & (result.coef <= high)).all()


def test_with_no_penalty_it_is_non_negative_least_squares():
    result = jaxcv.resample(jaxcv.Ridge(bounds=(0, None)), X, Y, FOLDS, [0])
    close(result.coef, optimize.nnls(X - X.mean(axis=0), Y - Y.mean())[0])


def test_copies_share_a_coefficient_as_far_as_their_bounds_allow():
    x, y = X[:, [1, 1, 1]], 3 * X[:, 1] + np.sin(Y)
    whole = jaxcv.resample(jaxcv.Lasso(), x[:, :1], y, FOLDS, [0.1]).coef[0]
    result = jaxcv.resample(jaxcv.Lasso(bounds=(0, [0.2, 9, 9])), x, y, FOLDS, [0.1])
    close(result.coef, [0.2, (whole - 0.2) / 2, (whole - 0.2) / 2])


def test_the_automatic_grid_starts_where_a_column_can_enter():
    X, y = regression(48, 4, rho=0)
    y = X @ [-3, 1, 0, 0] + y / 10
    result = jaxcv.resample(jaxcv.Lasso(bounds=(0, None)), X, y, FOLDS)
    close(result.grid[0], max(np.corrcoef(X.T, y)[-1, :-1]) * y.std())


@pytest.mark.parametrize(
    "bounds",
    [
        {"b": (0, None), "a": (-0.1, 0.1)},
        ({"b": 0, "a": -0.1}, pd.Series({"a": 0.1, "d": np.inf, "c": np.inf, "b": np.inf})),
        ([-0.1, 0, None, -np.inf], [0.1, None, None, None]),
    ],
)
def test_forms_of_bounds(bounds):
    result = jaxcv.resample(
        jaxcv.Lasso(bounds=bounds), pd.DataFrame(X, columns=list("abcd")), Y, FOLDS, GRID
    )
    plain = jaxcv.Lasso(bounds=([-0.1, 0, -np.inf, -np.inf], [0.1, np.inf, np.inf, np.inf]))
    close(result.scores, reference.scores(plain, X, Y, FOLDS.train, FOLDS.test, GRID))


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        (0, r"must be \(low, high\)"),
        ([(0, None), (0, None)], "looks like a list of pairs"),
        ({"age": 0}, r"bounds\['age'\] must be"),
        ((0.5, 1), "must have 0 between them"),
        ((np.nan, 1), "For no limit"),
        (([0, 0], 1), "bounds has 2 values, but X has 4 columns"),
        (({"z": 0}, 1), "bounds"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(jaxcv.Lasso(bounds=bounds), X, Y)
