"""What GPUs and TPUs run, checked without one."""

import jax
import numpy as np
import optax
import pytest

import jaxcv
from jaxcv.engine.resources import Resources
from tests import reference
from tests.examples import close, outcome_for, regression
from tests.test_contract import MODELS as CONTRACT
from tests.test_contract import linear, zeros

GRID = np.array([3.0, 2, 1])
MODELS = CONTRACT | {
    "ridge": jaxcv.Ridge(),
    "unscaled ridge": jaxcv.Ridge(standardize=False),
    "net": jaxcv.ElasticNet(solver="optax"),
    "classes": jaxcv.KNNClassifier(standardize=True),
    "minibatch": jaxcv.OptaxModel(zeros, linear, optax.adam(0.1), batch_size=8),
    "screened": jaxcv.Preprocessed(jaxcv.TopCorrelated(2), jaxcv.Ridge()),
}
CASES = [
    *((name, 48, 4, 1, jaxcv.KFold(4)) for name in MODELS),
    *(
        (name, 20, 200, 1, jaxcv.Bootstrap(4))
        for name in ("lasso", "ridge", "unscaled ridge", "logistic")
    ),
    ("ridge", 90, 50, 1, jaxcv.Bootstrap(30)),
    ("ridge", 48, 4, 9, jaxcv.KFold(4)),
    ("unscaled ridge", 48, 4, 1, jaxcv.LeaveOneOut()),
]


@pytest.fixture
def accelerator(monkeypatch):
    """Choose methods and chunks as for a GPU."""
    monkeypatch.setattr(Resources, "platform", "gpu")


@pytest.mark.usefixtures("accelerator")
@pytest.mark.parametrize(("name", "n", "p", "T", "scheme"), CASES, ids=str)
def test_every_method_lowers_for_cuda_and_tpu(name, n, p, T, scheme):
    model, (X, y) = MODELS[name], regression(n, p)
    y = outcome_for(model, y) if T == 1 else np.tile(y[:, None], T)
    function = jax.jit(lambda X: jaxcv.curves(model, X, y, scheme, GRID))
    exported = jax.export.export(function, platforms=["cuda", "tpu"])(np.float32(X))
    assert exported.out_avals[0].shape[:2] == (
        len(scheme.weights(n)),
        3 * getattr(model, "n_candidates", 1),
    )
    products = [line for line in exported.mlir_module().splitlines() if ".dot_general" in line]
    assert all("HIGHEST" in line for line in products)


@pytest.mark.usefixtures("accelerator")
@pytest.mark.parametrize(
    ("model", "others"),
    [
        (jaxcv.Lasso(), {"relax": [0, 1]}),
        (jaxcv.Logistic(1, column_groups=[0, 0, 1, 1]), {"relax": [0, 1]}),
        (jaxcv.BandedRidge([0, 0, 1, 1], 2), {}),
        (jaxcv.OptaxClassifier(zeros, linear, optax.adam(0.1), batch_size=8), {"steps": [5, 9]}),
    ],
    ids=["relaxed", "groups", "banded", "steps"],
)
def test_a_search_lowers_too_and_scores_as_on_a_cpu(model, others, monkeypatch):
    (X, y), grid = regression(48, 4), {"lam": GRID / 20} | others
    y, folds = outcome_for(model, y), jaxcv.KFold(4).weights(48)
    function = jax.jit(lambda X: jaxcv.curves(model, X, y, folds, grid))
    exported = jax.export.export(function, platforms=["cuda", "tpu"])(np.float32(X))
    assert exported.out_avals[0].shape == (4, 6)
    planned = jaxcv.resample(model, X, y, folds, grid).scores
    monkeypatch.undo()
    close(planned, jaxcv.resample(model, X, y, folds, grid).scores)


@pytest.mark.usefixtures("accelerator")
@pytest.mark.parametrize(
    ("name", "p", "T", "L"),
    [("ridge", 45, 1, 300), ("lasso", 5, 1, 4), ("ridge", 5, 9, 20), ("logistic", 5, 1, 4)],
)
def test_an_accelerators_methods_are_exact(name, p, T, L):
    model, (X, y), grid = MODELS[name], regression(120, p), np.geomspace(1, 0.01, L)
    y = outcome_for(model, y) if T == 1 else y[:, None] + X[:, :1] * np.arange(T)
    result = jaxcv.resample(model, X, y, jaxcv.Bootstrap(25), grid)
    train, test = result.splits.matrices(np.array([0, 24]))
    last = y if T == 1 else y[:, -1]
    scores = result.scores[[0, 24]].reshape(2, L, T)[..., -1]
    close(scores, reference.scores(model, X, last, train, test, grid))


def test_an_accelerator_simulates_the_same_errors(monkeypatch):
    def draw(key):
        values = jax.random.normal(key, (30, 4))
        return values[:, 1:], values.sum(axis=1)

    def estimates():
        return jaxcv.simulate(jaxcv.Ridge(), draw, GRID, n_datasets=3, n_fresh=30).estimates

    one_by_one = estimates()["10-fold"]
    monkeypatch.setattr(Resources, "platform", "gpu")
    close(estimates()["10-fold"], one_by_one, 1e-12)
