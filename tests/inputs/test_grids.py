"""Grids over several parameters."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxcv
from jaxcv import ElasticNet, KernelRidge, Logistic
from tests import reference
from tests.examples import close, outcome_for, regression

X, Y = regression(60, 6, noise=2)
LAMS = [0.01, 1, 0.1]


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (ElasticNet(), "l1_ratio", [1, 0, 0.3]),
        (Logistic(), "l1_ratio", [0.5, 1]),
        (KernelRidge(), "gamma", [0.1, 0.01]),
    ],
    ids=["net", "logistic", "kernel"],
)
def test_every_combination_equals_its_own_fit(model, name, values):
    y = outcome_for(model, Y)
    result = jaxcv.resample(model, X, y, 4, {"lam": LAMS, name: values})
    assert result.grid["lam"].tolist() == np.repeat(LAMS, len(values)).tolist()
    for value in values:
        own = model.replace(**{name: value})
        close(
            result.scores[:, result.grid[name] == value],
            reference.scores(own, X, y, result.splits.train, result.splits.test, LAMS),
        )
        at = {"lam": 0.1, name: value}
        predicted = result.predict_proba(X, at)[:, 1] if model.classifies else result.predict(X, at)
        close(predicted, reference.predictions(own, X, y, np.ones(60), [0.1], X)[:, 0])


@pytest.fixture(scope="module")
def net():
    return jaxcv.resample(ElasticNet(), X, Y, 4, {"l1_ratio": [0.1, 0.5, 1]})


def test_each_ratio_has_its_own_automatic_penalties(net):
    tops = net.grid["lam"][::100] * net.grid["l1_ratio"][::100]
    close(tops, np.full(3, tops[0]))


def test_one_se_moves_along_the_penalty_alone(net):
    at = net.mean.argmin()
    near = (net.mean <= net.mean[at] + net.se[at]) & (net.grid["l1_ratio"] == net.best["l1_ratio"])
    assert net.one_se == {"lam": net.grid["lam"][near].max(), "l1_ratio": net.best["l1_ratio"]}
    assert net.one_se != net.best


def test_the_heat_map(net):
    ax = net.plot(Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lam", "l1_ratio")
    close(ax.collections[1].get_array().ravel()[::-1], net.mean[100:200])
    assert ax.lines[0].get_xdata() == net.best["lam"]
    low, high = ax.get_xlim()
    assert low < net.grid["lam"].min() < net.grid["lam"].max() < high


def test_nested_and_bag_take_them():
    grid = {"lam": LAMS, "gamma": [0.1, 0.01]}
    result = jaxcv.nested(KernelRidge(), X, Y, 4, 4, grid)
    model, (train, test) = (
        KernelRidge(gamma=result.chosen["gamma"][0]),
        result.splits.matrices(np.array([0])),
    )
    close(
        result.scores[0], reference.scores(model, X, Y, train, test, result.chosen["lam"][:1])[0, 0]
    )
    bagged = jaxcv.bag(KernelRidge(), X, Y, 4, grid=grid)
    assert bagged.at == result.final.best
    assert "gamma" in str(bagged)
