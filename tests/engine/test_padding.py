"""Padding changes no result, and lets jobs of many shapes share one program."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxcv
from jaxcv import Bootstrap, KFold, LeaveOneOut, Logistic, Ridge
from jaxcv.core.sizes import Paddable, Size
from jaxcv.engine.padding import Padding
from tests.examples import PseudoHuber, close, outcome_for, regression

LAM, K = [0.5, 0.02, 0.1], [7, 2, 3]
TALL, WIDE = (43, 6), (21, 57)
CASES = {  # the model, shape, scheme and grid
    "ridge": (Ridge(), TALL, KFold(4), LAM),
    "ridge, wide": (Ridge(), WIDE, Bootstrap(3), LAM),
    "ridge, leave-one-out": (Ridge(standardize=False), TALL, LeaveOneOut(), LAM),
    "ridge, wide leave-one-out": (Ridge(standardize=False), WIDE, LeaveOneOut(), LAM),
    "ridge, targets": (Ridge(standardize=False, intercept=False), TALL, KFold(4), LAM),
    "lasso": (jaxcv.Lasso(penalty_factor=[0, 1, 2, np.inf, 1, 1]), TALL, KFold(4), LAM),
    "lasso, wide": (jaxcv.Lasso(), (21, 257), KFold(4), LAM),
    "net": (jaxcv.ElasticNet(bounds=([-0.1] * 6, 0.4)), TALL, Bootstrap(3), LAM),
    "logistic": (Logistic(), TALL, KFold(4), {"lam": LAM, "l1_ratio": [0.3, 1]}),
    "logistic, classes": (Logistic(1), TALL, KFold(4), LAM),
    "poisson, offset": (jaxcv.Poisson(1), TALL, jaxcv.TimeSeries(3, 5), LAM),
    "gamma": (jaxcv.Gamma(), WIDE, KFold(4), LAM),
    "tweedie": (jaxcv.Tweedie(0.5), TALL, KFold(4), LAM),
    "own loss": (jaxcv.GLM(PseudoHuber()), TALL, KFold(4), LAM),
    "cox": (jaxcv.Cox(0.5), TALL, KFold(4), LAM),
    "groups": (jaxcv.Lasso(column_groups=[0, 0, 1, 1, 1, 2]), TALL, KFold(4), LAM),
    "relaxed": (jaxcv.Lasso(), TALL, KFold(4), {"lam": LAM, "relax": [0, 0.5]}),
    "pls": (jaxcv.PLS(), TALL, KFold(4), [4, 2, 3]),
    "pls, wide": (jaxcv.PLS(), (21, 257), KFold(4), K),
    "kernel": (jaxcv.KernelRidge(), TALL, LeaveOneOut(), LAM),
    "kernel, gamma": (jaxcv.KernelRidge(), TALL, Bootstrap(3), {"lam": LAM, "gamma": [0.1, 1]}),
    "knn": (jaxcv.KNNRegressor(), TALL, Bootstrap(3), K),
    "knn, classes": (jaxcv.KNNClassifier(standardize=True), TALL, KFold(4), K),
    "preprocessed": (jaxcv.Preprocessed(jaxcv.PCA(2), Ridge()), TALL, KFold(4), LAM),
}


@pytest.fixture
def sizes(monkeypatch):
    """The true and the padded size of each job that is padded."""
    seen, usual = [], Padding.__init__

    def note(self, job, size):
        seen.extend([(job.shape.size, size)] * (size != job.shape.size))
        usual(self, job, size)

    monkeypatch.setattr(Padding, "__init__", note)
    return seen


@pytest.mark.parametrize("name", CASES)
def test_padded_equals_unpadded(name, sizes, monkeypatch):
    model, shape, scheme, grid = CASES[name]
    X, y = regression(*shape)
    y = np.digitize(y, np.quantile(y, [0.3, 0.6])) if "classes" in name else outcome_for(model, y)
    y = y[:, None] + X[:, :3] if "targets" in name else y
    offset = np.cos(np.arange(len(y))) if "offset" in name else None

    def outputs():
        result = jaxcv.resample(model, X, y, scheme, grid, offset=offset, keep_predictions=True)
        assert result.converged.all()
        predict = result.predict_proba if model.classifies else result.predict
        new = predict(X + 0.1) if offset is None else predict(X + 0.1, offset=offset)
        return result.scores, result.se, result.apparent, result.predictions, new

    padded = outputs()
    true, size = sizes[0]
    assert size.n > true.n
    assert size.p > true.p or name == "preprocessed"
    monkeypatch.setattr(type(model), "padded_axes", lambda model, shape: ())
    for found, expected in zip(padded, outputs(), strict=True):
        close(found, expected, atol=1e-7)


def test_small_lassos_share_one_program(compilations):
    for n, p, folds in (30, 5, 10), (700, 61, 10), (2222, 17, 10):
        X, y = regression(n, p)
        result = jaxcv.resample(jaxcv.Lasso(), X, y, folds)
        assert result.scores.shape == (folds, 100)
        assert result.coef.shape == (p,)
    assert compilations.count("jit(kernel)") == 1


def test_a_users_statistic_gets_no_extra_rows():
    def rows(y, predicted, weight):
        return len(y)

    result = jaxcv.resample(Ridge(), *regression(40, 3), 4, [1.0], metric=["mse", rows])
    close(result["rows"].mean, [10])


def test_rows_that_limit_the_components_are_not_padded(sizes):
    jaxcv.resample(jaxcv.Preprocessed(jaxcv.PCA(20), Ridge()), *regression(15, 50), 3, LAM)
    assert {size.n for _, size in sizes} == {15}


def test_a_users_subclass_is_not_padded(sizes):
    class Own(Ridge):
        pass

    assert jaxcv.resample(Own(), *regression(40, 3), 4, LAM).converged.all()
    assert sizes == []


def test_a_budget_with_no_room_for_padding(sizes):
    X, y = regression(40, 3)
    padded = jaxcv.resample(Ridge(), X, y, 4, LAM)
    close(jaxcv.resample(Ridge(), X, y, 4, LAM, memory="200KB").scores, padded.scores)
    assert len(sizes) == 1


@given(*[st.integers(1, 10**6)] * 2, st.floats(0, 1), *[st.integers(1, 10**4)] * 2)
def test_a_new_size_wastes_little_and_keeps_wide_data_wide(n, p, share, L, B):
    def work(size):
        return size.B * size.p * (size.n + size.m * size.L)

    size = Size(n, p, max(1, int(share * n)), L, B)
    padded = (own := Paddable(size, Size._fields, work)).roomy()
    assert own.suits(padded)
    assert (np.array(padded) >= size).all()
    assert (padded.p > padded.n) == (p > n)
    assert work(padded) <= min(1.65 * work(size) + 15e6, 1.05 * work(size) + 1215e6)


def test_a_new_size_takes_the_columns_that_cost_nothing():
    def work(size):
        return 1e4 * size.n * -(-size.p // 8)

    assert Paddable(Size(9999, 13, 999, 100, 10), Size._fields, work).roomy().p == 24


def test_a_table_of_like_size_finds_its_program(compilations):
    """Whether it is a little larger or smaller. A much smaller one would waste too much time."""
    for shape in (1980, 249), (2030, 256), (1900, 240), (1980, 249):
        jaxcv.resample(jaxcv.Lasso(), *regression(*shape), 3, LAM)
    assert compilations.count("jit(kernel)") == 1
    own = Paddable(Size(1000, 50, 100, 100, 10), Size._fields, lambda size: 1e4 * size.n * size.p)
    assert own.suits(Size(1100, 60, 110, 100, 10))
    assert not own.suits(Size(2000, 60, 200, 100, 10))
