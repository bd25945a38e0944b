"""Banded ridge equals a plain ridge for each weighting, and each target keeps its own choice."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxcv
from tests import reference
from tests.examples import close, regression

GRID = np.array([3, 0.3, 0.03])


def problem(n, p):
    X, _ = regression(n, p)
    bands, rng = np.array(["sound", "image", "text"])[np.arange(p) % 3], np.random.default_rng(1)
    Y = np.column_stack([X[:, bands == band].sum(axis=1) for band in ("sound", "image", "text")])
    return jaxcv.BandedRidge(bands, 4), X, Y + rng.normal(size=Y.shape), rng.uniform(0.5, 2, n)


def ridge(model, candidate):
    return jaxcv.Ridge(penalty_factor=[1 / model.weightings[one][candidate] for one in model.bands])


@pytest.mark.parametrize(
    ("n", "p", "scheme"),
    [(60, 9, jaxcv.KFold(3)), (60, 9, jaxcv.Bootstrap(3)), (20, 45, jaxcv.KFold(3))],
    ids=["folds", "bootstrap", "wide"],
)
def test_equals_plain_refits(n, p, scheme):
    model, X, Y, w = problem(n, p)
    result = jaxcv.resample(model, X, Y, scheme, GRID, sample_weight=w)
    sides = result.splits.train * w, result.splits.test * w
    assert result.methods == {"partial-fractions": 3}
    assert all(weights[0] == 1 for weights in model.weightings.values())
    for candidate, t in np.ndindex(4, 3):
        expected = reference.scores(ridge(model, candidate), X, Y[:, t], *sides, GRID)
        close(result.scores[:, result.grid["candidate"] == candidate, t], expected)
    assert len(set(result.best["candidate"])) > 1
    for t, (lam, candidate) in enumerate(zip(*result.best.values(), strict=True)):
        expected = reference.predictions(ridge(model, candidate), X, Y[:, t], w, [lam], X[:5])
        close(result.predict(X[:5])[:, t], expected[:, 0])
    at = np.flatnonzero((result.grid["lam"] == lam) & (result.grid["candidate"] == candidate))
    close(result.coef_path[at[0], :, 2], result.coef[:, 2])


def test_nested_on_a_table_with_an_automatic_grid():
    _, X, Y, w = problem(60, 6)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(g=np.where(X[:, 0] > 0, "up", "down"))
    model = jaxcv.BandedRidge(dict(zip("gfedcba", "xxyyzzx", strict=True)), 3)
    result = jaxcv.nested(model, frame, Y, 3, 3, sample_weight=w, metric="mae")
    dummies = np.column_stack([X, X[:, 0] > 0])
    for b, t in np.ndindex(3, 3):
        lam, candidate = (result.chosen[name][b, t] for name in ("lam", "candidate"))
        plain = ridge(model.replace(bands=list("xzzyyxx")), candidate)
        train, test = result.splits.train[b] * w, result.splits.test[b] * w
        fitted = reference.predictions(plain, dummies, Y[:, t], train, [lam], dummies)[:, 0]
        close(result.scores[b, t], np.average(abs(fitted - Y[:, t]), weights=test))


@pytest.mark.usefixtures("x64")
def test_the_gradient():
    (model, X, Y, _), splits = problem(40, 6), jaxcv.KFold(3).weights(40)

    def error(lam):
        return jaxcv.curves(model, X, Y, splits, {"lam": lam, "candidate": [1, 2]}).mean()

    close(jax.grad(error)(0.3), (error(0.3 + 1e-5) - error(0.3 - 1e-5)) / 2e-5, 1e-5)


def test_refusals():
    model, X, Y, _ = problem(30, 6)
    with pytest.raises(ValueError, match="6 labels, but X has 5"):
        jaxcv.resample(model, X[:, :5], Y)
    with pytest.raises(ValueError, match="no label for column 'b'"):
        jaxcv.resample(jaxcv.BandedRidge({"a": 1}), pd.DataFrame(X[:, :2], columns=["a", "b"]), Y)
    with pytest.raises(ValueError, match="from 0 to 3"):
        jaxcv.resample(model, X, Y, grid={"candidate": [4]})
