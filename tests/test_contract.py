"""Every model, with every scheme and workflow, equals plain refits on the weighted rows."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxcv
from tests import reference
from tests.examples import PseudoHuber, close, outcome_for, regression

X, Y = regression(48, 4)
X = X / 3
W = np.random.default_rng(0).uniform(0.2, 3, 48)
W /= W.mean()


def zeros(key, X):
    return jnp.zeros(X.shape[1])


def linear(params, X):
    return X @ params


MODELS = {
    "lasso": jaxcv.Lasso(),
    "knn": jaxcv.KNNRegressor(),
    "logistic": jaxcv.Logistic(0.5),
    "poisson": jaxcv.Poisson(),
    "gamma": jaxcv.Gamma(),
    "tweedie": jaxcv.Tweedie(0.5),
    "own loss": jaxcv.GLM(PseudoHuber()),
    "bounds": jaxcv.ElasticNet(bounds=(-0.2, 0.5)),
    "groups": jaxcv.Lasso(column_groups=[0, 1, 1, 0]),
    "pls": jaxcv.PLS(),
    "cox": jaxcv.Cox(0.5),
    "relaxed": jaxcv.Lasso(),
    "banded": jaxcv.BandedRidge(list("abba"), 3),
    "kernel": jaxcv.KernelRidge(),
    "optax": jaxcv.OptaxModel(zeros, linear, optax.sgd(0.3, momentum=0.8), steps=400),
    "preprocessed": jaxcv.Preprocessed(jaxcv.PCA(2), jaxcv.Ridge()),
}
GRIDS = {
    "knn": [9, 5, 2],
    "pls": [1, 2, 3],
    "relaxed": [{"lam": lam, "relax": relax} for lam, relax in [(1, 1), (0.2, 0.5), (0.04, 1)]],
    "banded": [{"lam": lam, "candidate": one} for lam, one in [(1, 0), (0.2, 2), (0.04, 1)]],
}
SCHEMES = [
    jaxcv.KFold(4),
    jaxcv.MonteCarlo(4, 0.25),
    jaxcv.LeaveOneOut(),
    jaxcv.Holdout(),
    jaxcv.Bootstrap(4),
    jaxcv.BlockBootstrap(4, 3),
    jaxcv.TimeSeries(4, 5),
]


@pytest.fixture(params=MODELS)
def case(request):
    model = MODELS[request.param]
    return model, outcome_for(model, Y), GRIDS.get(request.param, [1, 0.2, 0.04])


def hard(kind, model, y, grid):
    """Each kind of input in `test_cases`, for any model."""
    rows, unsorted = np.arange(48), [grid[1], grid[0], grid[1]]
    if kind == "dependent and nearly empty columns":
        return np.column_stack([X[:, :2], X[:, 0] + X[:, 1], rows == 47]), y, unsorted
    if kind == "ties, an offset and an outlier":
        wild = not isinstance(model, jaxcv.OptaxModel)  # on which fixed steps would diverge
        return (
            np.float32(np.round(X) + wild * (1e4 + 4 * np.outer(rows == 7, [0, 1, 0, 0]))),
            y,
            grid,
        )
    if kind == "constant outcome" and model.survival:
        return X, np.c_[np.full(48, 4.0), y[:, 1]], grid
    if kind == "constant outcome":
        return X, 1.0 * (rows % 3 == 0) if model.classifies else np.full(48, 4.0), grid
    return X, y, grid


@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "dependent and nearly empty columns",
        "ties, an offset and an outlier",
        "constant outcome",
    ],
)
def test_every_scheme(case, kind):
    model, (X, y, grid) = case[0], hard(kind, *case)
    for scheme in SCHEMES:
        if model.survival and isinstance(scheme, jaxcv.LeaveOneOut):
            with pytest.raises(ValueError, match="partial_likelihood"):
                jaxcv.resample(model, X, y, scheme, grid)
            continue
        result = jaxcv.resample(model, X, y, scheme, grid, sample_weight=W)
        assert result.converged.all()
        train, test = (W * side[-6:] for side in (result.splits.train, result.splits.test))
        close(
            result.scores[-6:],
            reference.scores(model, np.float64(X), y, train, test, grid),
            atol=1e-12,
        )
    close(result.apparent, reference.scores(model, np.float64(X), y, [W], [W], grid)[0], atol=1e-12)


@pytest.mark.filterwarnings("ignore:Some training sets")
def test_empty_sets_and_reordered_columns(case):
    model, y, grid = case
    train = jaxcv.Bootstrap(4).weights(48).train
    test = (train == 0) * [[0], [1], [1], [1]]
    frame = pd.DataFrame(X, columns=list("abcd"))
    result = jaxcv.resample(
        model, frame, y, jaxcv.Splits(train * [[1], [0], [1], [1]], test), grid, sample_weight=W
    )
    assert np.isnan(result.scores).all(axis=1).tolist() == [True, True, False, False]
    assert np.isfinite(result.mean).all()
    close(result.predict(frame[list("dbca")]), result.predict(X))


def test_row_order_held_out_rows_and_compiling_once(case, compilations):
    model, y, grid = case
    splits = jaxcv.Bootstrap(4).weights(48)
    result = jaxcv.resample(model, X, y, splits, grid, sample_weight=W)
    compilations.clear()
    back = jaxcv.Splits(splits.train[:, ::-1], splits.test[:, ::-1])
    close(
        jaxcv.resample(model, X[::-1], y[::-1], back, grid, sample_weight=W[::-1]).scores,
        result.scores,
    )
    assert compilations == []

    weight = W * (np.arange(48) > 0)  # a row of weight 0 changes nothing, whatever it holds
    wild = np.vstack([X[:1] + 1e4, X[1:]])
    close(
        *(
            jaxcv.resample(model, rows, y, splits, grid, sample_weight=weight).scores
            for rows in (X, wild)
        )
    )
    if not isinstance(model, jaxcv.OptaxModel):  # an optimizer's closures cannot be pickled
        assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_nested_and_bag(case):
    model, y, grid = case
    result = jaxcv.nested(model, X, y, 4, 4, grid, sample_weight=W)
    chosen = result.chosen
    chosen = pd.DataFrame(chosen).to_dict("records") if isinstance(chosen, dict) else chosen
    for train, test, at, score in zip(
        result.splits.train, result.splits.test, chosen, result.scores, strict=True
    ):
        close(score, reference.scores(model, X, y, [train * W], [test * W], [at])[0, 0])
    bagged = jaxcv.bag(model, X, y, jaxcv.Bootstrap(4), grid[1], sample_weight=W)
    expected = np.mean(
        [
            reference.predictions(model, X, y, w * W, grid[1:2], X[:5])[:, 0]
            for w in bagged.splits.train
        ],
        axis=0,
    )
    close(
        bagged.predict_proba(X[:5])[:, 1] if model.classifies else bagged.predict(X[:5]), expected
    )


@pytest.mark.parametrize("name", ["cox", "relaxed", "banded", "groups", "pls"])
def test_a_table(name):
    """The fourth column is a category, and the first has gaps."""
    model, grid = MODELS[name], GRIDS.get(name, [0.2, 0.04])
    frame = pd.DataFrame(X[:, :3], columns=list("abc")).assign(d=np.where(X[:, 3] > 0, "u", "v"))
    frame.loc[::7, "a"], y = np.nan, outcome_for(model, Y)
    by_name = {"banded": "bands", "groups": "column_groups"}.get(name)
    labels = by_name and getattr(model, by_name)
    given = model.replace(**{by_name: dict(zip("abcd", labels, strict=True))}) if labels else model
    plain = model.replace(**{by_name: [labels[0], *labels]}) if labels else model
    result = jaxcv.resample(given, frame, y, 4, grid, sample_weight=W, missing="impute")
    gap = frame["a"].isna().to_numpy()
    for b, (train, test) in enumerate(zip(result.splits.train, result.splits.test, strict=True)):
        filled = np.where(gap, np.average(X[:, 0], weights=W * train * ~gap), X[:, 0])
        own = np.column_stack([filled, gap, X[:, 1:3], X[:, 3] <= 0])
        close(result.scores[b], reference.scores(plain, own, y, [W * train], [W * test], grid)[0])


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", ["knn", "logistic", "optax"])
def test_jit_and_vmap(name):
    model, splits = MODELS[name], jaxcv.KFold(4).weights(48)
    ys, grid = np.stack([outcome_for(model, Y), outcome_for(model, -Y)]), np.array([3, 1])
    tables = jax.jit(jax.vmap(lambda y: jaxcv.curves(model, X, y, splits, grid)))(ys)
    close(tables, [reference.scores(model, X, y, splits.train, splits.test, grid) for y in ys])
