import numpy as np
import pytest

import jaxcv
from jaxcv import PCA, KNNRegressor, Logistic, Preprocessed, Ridge, TopCorrelated
from tests import reference
from tests.examples import close, regression


def test_screening_noise_shows_no_skill_unless_it_is_done_beforehand():
    inside, beforehand = [], []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(50, 5000)), np.arange(50) % 2
        options = {"splits": 5, "grid": [0.1], "metric": "accuracy"}
        inside.append(
            jaxcv.resample(Preprocessed(TopCorrelated(20), Logistic()), X, y, **options).mean
        )
        strongest = np.argsort(np.abs((y - 0.5) @ X) / X.std(axis=0))[-20:]
        beforehand.append(jaxcv.resample(Logistic(), X[:, strongest], y, **options).mean)
    assert abs(np.mean(inside) - 0.5) < 0.08
    assert np.mean(beforehand) > 0.9


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (Preprocessed(PCA(3, standardize=True), KNNRegressor()), [1, 3]),
        (Preprocessed(TopCorrelated(4), Ridge()), None),
    ],
    ids=["pca", "screen"],
)
def test_wide_data(model, grid):
    X, y = regression(20, 200)
    result = jaxcv.resample(model, X, y, 4, grid)
    close(
        result.scores,
        reference.scores(model, X, y, result.splits.train, result.splits.test, result.grid),
    )
    close(
        result.predict(X[:3] + 1),
        reference.predictions(model, X, y, np.ones(20), [result.best], X[:3] + 1)[:, 0],
    )


def test_a_step_that_ignores_the_weights_still_sees_no_held_out_row():
    def careless(X, y, w):
        top = X.max(axis=0)
        return lambda rows: rows / top

    (X, y), pairs = regression(60, 6), [(np.arange(40), np.arange(40, 50))]
    X[50:] = 1e6
    result = jaxcv.resample(Preprocessed(careless, Ridge(standardize=False)), X, y, pairs, [0.1])
    close(
        result.scores,
        reference.scores(
            Ridge(standardize=False),
            X / X[:40].max(axis=0),
            y,
            result.splits.train,
            result.splits.test,
            [0.1],
        ),
    )


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (PCA(7), "needs at least 7 columns"),
        (PCA, "step must be a function"),
        (lambda X, y, w: lambda rows: rows[:, 0], "m×k matrix"),
    ],
)
def test_bad_input(step, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(Preprocessed(step, Ridge()), *regression(60, 6))


@pytest.mark.parametrize(
    ("dtype", "unit", "rtol"), [("float64", 1e7, 1e-6), ("float32", 1e3, 5e-3)]
)
def test_a_column_of_large_units_hides_no_component(dtype, unit, rtol):
    X, y = regression(60, 5)
    X[:, 0] *= unit
    whole = jaxcv.resample(Ridge(), X, y, 4, [0]).mean  # least squares ignores a rotation
    close(
        jaxcv.resample(Preprocessed(PCA(5), Ridge()), X, y, 4, [0], dtype=dtype).mean, whole, rtol
    )


def test_columns_that_tie_for_the_last_place_have_no_order():
    rng = np.random.default_rng(11)
    rare = 1.0 * (rng.random((60, 80)) < 0.04)
    y = rare[:, :4].sum(axis=1) + 0.5 * rng.normal(size=60)
    model, folds = jaxcv.Preprocessed(jaxcv.TopCorrelated(8), jaxcv.Ridge()), np.arange(60) % 4
    forwards, backwards = (
        jaxcv.resample(model, table, y, jaxcv.Splits.from_labels(folds), [1, 0.1]).scores
        for table in (rare, rare[:, ::-1] * np.linspace(-3, 3, 80))
    )
    close(backwards, forwards)
