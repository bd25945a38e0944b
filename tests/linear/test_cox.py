"""Cox's model, against glmnet and against sums over all pairs of rows."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse

import jaxcv
from jaxcv import Cox
from jaxcv.inputs.survival import signed_ranks
from jaxcv.linear import routing
from jaxcv.metrics.survival import SURVIVAL
from tests.examples import DATA, close, real, regression
from tests.inputs import test_tables as tables

GRID = np.array([0.3, 0.05])


def outcomes(risk, seed=0):
    """With tied times, some of 0."""
    rng = np.random.default_rng(seed)
    time = np.floor(8 * rng.exponential(np.exp(-(risk - risk.mean()) / risk.std())))
    return np.c_[time, rng.random(len(risk)) < 0.7]


X, RISK = regression(48, 4)
Y, W = outcomes(RISK), np.random.default_rng(0).uniform(0.2, 3, 48)
W /= W.mean()


def partial_likelihood(y, eta, w):
    at_risk, events = y[:, :1] <= y[:, 0], w * y[:, 1]
    sums = at_risk @ (w * np.exp(eta))
    return events @ (np.log(np.where(events > 0, sums, 1)) - eta) / events.sum()


def concordance(y, eta, w):
    time, event = y.T
    later = (time > time[:, None]) | (time == time[:, None]) & (event == 0)
    pairs = later * np.outer(w * event, w)
    return np.sum(pairs * (1 + np.sign(eta[:, None] - eta)) / 2) / pairs.sum()


def fitted(X, y, w, lam, ratio, offset=0):
    """eta for all rows, from bounded quasi-Newton steps on the positive and negative parts."""
    w, p, at_risk = w / w.sum(), X.shape[1], y[:, :1] <= y[:, 0]
    Z, events = X - w @ X, w * y[:, 1]
    Z = Z / np.where((spread := np.sqrt(w @ Z**2)) > 1e-9, spread, np.inf)

    def gradient(b):
        risk = w * np.exp(Z @ b + offset)
        hazard = (events / np.where(events > 0, at_risk @ risk, 1)) @ at_risk
        return (risk * hazard - events) @ Z + lam * (1 - ratio) * b

    def objective(parts):
        b = parts[:p] - parts[p:]
        loss = partial_likelihood(y, Z @ b + offset, w) * events.sum()
        penalty = lam * (ratio * parts.sum() + (1 - ratio) * b @ b / 2)
        return loss + penalty, np.r_[gradient(b), -gradient(b)] + lam * ratio

    options = {"ftol": 0, "gtol": 1e-12}
    parts = optimize.minimize(
        objective, np.zeros(2 * p), jac=True, bounds=[(0, None)] * 2 * p, options=options
    ).x
    b = parts[:p] - parts[p:]
    for _ in range(2000):  # proximal gradient steps remove what the line search could not see
        b -= gradient(b) / 10
        b = np.sign(b) * np.maximum(abs(b) - lam * ratio / 10, 0)
    return Z @ b + offset


def expected(X, y, splits, grid, ratio, w=1, metric=partial_likelihood, offset=0):
    return [
        [metric(y, fitted(X, y, train * w, lam, ratio, offset), test * w) for lam in grid]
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

    eta, times = fitted(X, Y, W, result.best, 0.5, offset), np.array([0, 2.5, 3, 1e9])
    steps = W * Y[:, 1] / ((Y[:, :1] <= Y[:, 0]) @ (W * np.exp(eta)))
    curves = np.exp(-np.outer(np.exp(eta), steps @ (Y[:, :1] <= times)))
    close(result.predict(X, offset=offset), eta, atol=1e-6)
    close(result.predict_survival(X, times, offset=offset), curves, atol=1e-6)


@pytest.mark.parametrize("ratio", [0, 1])
@pytest.mark.parametrize("route", ["shared-hessian", "damped-newton", "truncated-newton"])
def test_each_route_on_wide_data(route, ratio, monkeypatch):
    wide, risk = regression(40, 200)
    y, usual = outcomes(risk), routing.methods_for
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
    y = outcomes(tables.Y)
    result = jaxcv.nested(Cox(), tables.X, y, 3, 3, GRID, missing="impute")
    for train, test, at, score in zip(
        result.splits.train, result.splits.test, result.chosen, result.scores, strict=True
    ):
        eta = fitted(tables.encoded(tables.X, train)[0], y, train, at, 0)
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
