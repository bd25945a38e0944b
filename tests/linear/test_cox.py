"""Cox's model, against glmnet and against sums over all pairs of rows."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import jaxcv
from jaxcv import Cox
from jaxcv.inputs.survival import signed_ranks
from jaxcv.linear import routing
from jaxcv.metrics.survival import SURVIVAL
from tests.examples import DATA, close, real, regression, survival_times
from tests.inputs import test_tables as tables
from tests.reference import cox_fit, partial_likelihood

GRID = np.array([0.3, 0.05])


X, RISK = regression(48, 4)
Y, W = survival_times(RISK), np.random.default_rng(0).uniform(0.2, 3, 48)
W /= W.mean()


def concordance(y, eta, w):
    time, event = y.T
    later = (time > time[:, None]) | (time == time[:, None]) & (event == 0)
    pairs = later * np.outer(w * event, w)
    return np.sum(pairs * (1 + np.sign(eta[:, None] - eta)) / 2) / pairs.sum()


def expected(X, y, splits, grid, ratio, w=1, metric=partial_likelihood, offset=0):
    return [
        [metric(y, cox_fit(X, y, train * w, lam, ratio, offset), test * w) for lam in grid]
        for train, test in zip(splits.train, splits.test, strict=True)
    ]


@pytest.mark.parametrize("ratio", ["1", "0.5", "0"])
def test_equals_glmnet_on_real_data(ratio):
    table = real("rotterdam.csv.gz")
    columns = ["year", "age", "meno", "grade", "nodes", "pgr", "er", "hormon", "chemo"]
    y, weight = table[["dtime", "death"]], 1 + np.arange(len(table)) % 3
    grid = [0.05, 0.01, 0.001]
    result = jaxcv.resample(Cox(float(ratio)), table[columns], y, 2, grid, sample_weight=weight)
    spread, glmnet = table[columns].std().to_numpy(), json.loads((DATA / "cox.json").read_text())
    close(result.coef_path * spread, glmnet[ratio] * spread, 0, 1e-6)


@pytest.mark.parametrize("scheme", [jaxcv.KFold(4), jaxcv.Bootstrap(4)])
def test_equals_plain_refits(scheme):
    metric, offset = ["partial_likelihood", "concordance"], np.sin(np.arange(48))
    result = jaxcv.resample(
        Cox(0.5), X, Y, scheme, GRID, metric=metric, sample_weight=W, offset=offset
    )
    for name, function in zip(metric, (partial_likelihood, concordance), strict=True):
        close(result[name].scores, expected(X, Y, result.splits, GRID, 0.5, W, function, offset))

    eta, times = cox_fit(X, Y, W, result.best, 0.5, offset), np.array([0, 2.5, 3, 1e9])
    steps = W * Y[:, 1] / ((Y[:, :1] <= Y[:, 0]) @ (W * np.exp(eta)))
    curves = np.exp(-np.outer(np.exp(eta), steps @ (Y[:, :1] <= times)))
    close(result.predict(X, offset=offset), eta, atol=1e-6)
    close(result.predict_survival(X, times, offset=offset), curves, atol=1e-6)


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("route", ["shared-hessian", "damped-newton", "truncated-newton"])
def test_each_route_on_wide_data(route, ratio, monkeypatch):
    wide, risk = regression(40, 200)
    y, usual = survival_times(risk), routing.methods_for
    monkeypatch.setattr(routing, "_suits_shared_steps", lambda task: True)
    if route == "truncated-newton":
        monkeypatch.setattr(routing, "SPARSE_LIKELIHOOD", 0)
        monkeypatch.setattr(routing, "SPARSE_DENSITY", 1.1)
    monkeypatch.setattr(
        "jaxcv.linear.glm.methods_for", lambda task: [m for m in usual(task) if m.name == route][:1]
    )
    result = jaxcv.resample(Cox(ratio), sparse.csr_array(wide), y, 2, [0.4, 0.3])
    assert result.converged.all()
    close(result.scores, expected(wide, y, result.splits, result.grid, ratio))


def test_the_automatic_grid_stratified_folds_and_a_test_set_with_no_event():
    result = jaxcv.resample(Cox(1), X, Y, 4)
    assert result.coef_path.any(axis=1)[:2].tolist() == [False, True]
    assert np.ptp(result.splits.test @ Y[:, 1]) <= 1
    labels = np.where(Y[:, 1] == 0, 0, 1 + np.arange(48) % 3)
    result = jaxcv.resample(Cox(1), X, Y, jaxcv.Splits.from_labels(labels), GRID)
    assert np.isnan(result.scores).all(axis=1).tolist() == [True, False, False, False]
    assert "no defined score: 1 resample" in str(result)


@pytest.mark.filterwarnings("ignore:Found unknown")
def test_nested_on_a_table():
    y = survival_times(tables.Y)
    result = jaxcv.nested(Cox(), tables.X, y, 3, 3, GRID, missing="impute")
    for train, test, at, score in zip(
        result.splits.train, result.splits.test, result.chosen, result.scores, strict=True
    ):
        eta = cox_fit(tables.encoded(tables.X, train)[0], y, train, at, 0)
        close(score, partial_likelihood(y, eta, test))


@pytest.mark.usefixtures("x64")
def test_the_gradient_of_curves():
    splits = jaxcv.Bootstrap(3).weights(48)
    slope = jax.grad(lambda v: jaxcv.curves(Cox(), X, Y, splits, v * GRID).sum())(1.0)
    up, down = (np.sum(expected(X, Y, splits, v * GRID, 0)) for v in (1.001, 0.999))
    close(slope, (up - down) / 0.002, 1e-4)


def test_forms_of_y_and_refusals():
    records = np.rec.fromarrays([Y[:, 1] == 1, Y[:, 0]], names="died,days")
    frame = pd.DataFrame({"days": Y[:, 0].astype(int), "died": Y[:, 1] == 1})
    first, *others = (jaxcv.resample(Cox(1), X, y, 4, GRID).scores for y in (Y, records, frame))
    close(others, [first, first], 0)
    for y, options, message in [
        (Y[:, 0], {}, "two columns"),
        (Y[:, ::-1], {}, "The event in y has .* first column is the time"),
        (Y - [1, 0], {}, "The time in y has -1"),
        (Y * [1, 0], {}, "no event"),
        (Y, {"metric": "mse"}, "'mse' does not suit Cox"),
        (Y, {"splits": jaxcv.LeaveOneOut()}, "test sets of one row"),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxcv.resample(Cox(), X, y, grid=GRID, **options)


scores = jax.jit(lambda *arguments: [scorer(*arguments)[0, 0] for scorer in SURVIVAL])


@given(st.integers(0, 2**32 - 1), st.integers(2, 100), st.integers(1, 60))
def test_the_metrics_with_weights_and_ties(seed, times, values):
    rng = np.random.default_rng(seed)
    y = np.c_[rng.integers(times, size=70), rng.random(70) < 0.6]
    eta, w = rng.integers(values, size=70) / 7, rng.random(70) * (rng.random(70) < 0.8)
    ranks = signed_ranks(y[:, 0], y[:, 1] == 1).astype(float)
    with jax.enable_x64(True):
        found = scores(ranks[:, None, None], eta[:, None, None], w)
    close(found, [partial_likelihood(y, eta, w), concordance(y, eta, w)], 1e-12)


@pytest.mark.usefixtures("x64")
def test_the_partial_likelihood_of_hazards_that_would_underflow():
    y, eta = np.array([1.0, 2, 3]), np.array([2000.0, 0, 1])
    found = SURVIVAL[0](y[:, None, None], eta[:, None, None], np.ones(3))
    close(found[0, 0], np.log1p(np.e) / 3)
