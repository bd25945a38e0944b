"""What must hold for any data. New values are drawn into one shape, which compiles once."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxcv
from jaxcv import Splits
from tests.examples import close, outcome_for, regression

MODELS = {
    "ridge": jaxcv.Ridge(),
    "lasso": jaxcv.Lasso(),
    "net": jaxcv.ElasticNet(),
    "logistic": jaxcv.Logistic(0.5),
    "poisson": jaxcv.Poisson(1),
    "knn": jaxcv.KNNRegressor(standardize=True),
    "kernel": jaxcv.KernelRidge(),
    "preprocessed": jaxcv.Preprocessed(jaxcv.PCA(2, standardize=True), jaxcv.Ridge()),
}
SCORED = np.arange(40) >= 30
seeds = given(seed=st.integers(0, 2**32))
quick = settings(max_examples=8)


def problem(name, seed):
    X, y = regression(40, 4, seed, noise=1)
    grid = np.array([9, 5, 2] if name == "knn" else [0.3, 0.1, 0.02])
    return MODELS[name], X, outcome_for(MODELS[name], y), grid, np.random.default_rng(seed)


def twice(train, test):
    """Two resamples alike. Halving the test weights keeps any shortcut for folds out of it."""
    return Splits([train] * 2, [test / 2] * 2)


@pytest.mark.parametrize("name", MODELS)
class TestEveryModel:
    @quick
    @seeds
    def test_counts_are_repeated_rows(self, name, seed):
        model, X, y, grid, rng = problem(name, seed)
        counts = np.append(rng.multinomial(30, np.full(30, 1 / 30)), np.zeros(10, int))
        rows = np.arange(40).repeat(counts + SCORED)
        close(
            jaxcv.resample(model, X, y, twice(counts, SCORED), grid).scores,
            jaxcv.resample(model, X[rows], y[rows], twice(~SCORED, SCORED), grid).scores,
        )

    @quick
    @seeds
    def test_order_and_units_change_nothing(self, name, seed):
        model, X, y, grid, rng = problem(name, seed)
        rows, columns = rng.permutation(40), rng.permutation(4)
        units = 1 if name == "kernel" else 10 ** rng.uniform(-4, 4, 4)  # it scales no column
        moved = ((X + rng.uniform(-1e3, 1e3, 4)) * units)[rows][:, columns]
        close(
            jaxcv.resample(model, moved, y[rows], twice(~SCORED[rows], SCORED[rows]), grid).scores,
            jaxcv.resample(model, X, y, twice(~SCORED, SCORED), grid).scores,
        )

    @quick
    @seeds
    def test_held_out_rows_never_change_a_fit(self, name, seed):
        model, X, y, grid, rng = problem(name, seed)
        splits = twice(np.arange(40) < 20, SCORED)  # ten rows are neither fitted nor scored
        other_X, other_y = X.copy(), y.copy()
        other_X[20:30] *= rng.uniform(-20, 20, (10, 4))
        other_y[20:30] = rng.integers(0, 2, 10)
        close(
            jaxcv.resample(model, other_X, other_y, splits, grid).scores,
            jaxcv.resample(model, X, y, splits, grid).scores,
        )


@pytest.mark.parametrize("name", ["ridge", "lasso", "net", "logistic", "poisson"])
@quick
@seeds
def test_the_optimality_conditions_hold(name, seed):
    model, X, y, grid, _ = problem(name, seed)
    result = jaxcv.resample(model, X, y, twice(~SCORED, SCORED), grid)
    for lam, coef in zip(grid, result.coef_path * X.std(axis=0), strict=True):
        fitted = result.predict_proba(X, lam)[:, 1] if model.classifies else result.predict(X, lam)
        l1, l2 = lam * model.l1_ratio, lam * (1 - model.l1_ratio)
        gradient = (y - fitted) @ (X - X.mean(axis=0)) / X.std(axis=0) / 40 - l2 * coef
        close(gradient, np.where(coef, l1 * np.sign(coef), gradient.clip(-l1, l1)), 0, 1e-7)
        close(fitted.mean(), y.mean(), 0, 1e-7)
