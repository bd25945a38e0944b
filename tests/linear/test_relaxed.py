"""The relaxed lasso equals glmnet, and plain refits on the selected columns."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import jaxcv
from tests.examples import close, real, regression

# cv.glmnet 4.1-6 with relax=TRUE, at gamma = 0, 0.5 and 1.
CONCRETE = [
    [205.412626387, 117.742834642, 117.195643997, 109.715059095, 110.185053615],
    [214.989184435, 129.901233201, 120.10708362, 110.470620296, 110.014258497],
    [246.191712986, 167.696038558, 129.813960286, 112.874787098, 109.931139496],
]
BRCA = [
    [0.375732510807, 0.304355326731, 0.307561316073, 0.308613985047],
    [0.428423262161, 0.333521612813, 0.319030251007, 0.30750782308],
    [0.851531307765, 0.595442955223, 0.438968953931, 0.342879765042],
]


def test_equals_glmnet_on_concrete():
    X = real("concrete.csv")
    y, folds = X.pop("compressive_strength"), jaxcv.Splits.from_labels(np.arange(len(X)) % 4)
    grid = {"relax": [1, 0.5, 0], "lam": [6, 3, 1.5, 0.5, 0.1]}
    close(jaxcv.resample(jaxcv.Lasso(), X, y, folds, grid).mean, np.ravel(CONCRETE))


def test_equals_glmnet_on_tumours():
    X = real("brca.csv")
    y, folds = X.pop("diagnosis"), jaxcv.Splits.from_labels(np.arange(len(X)) % 4)
    grid = {"relax": [1, 0.5, 0], "lam": [0.2, 0.1, 0.05, 0.02]}
    result = jaxcv.resample(
        jaxcv.Logistic(1), X.iloc[:, :10], y, folds, grid, keep_predictions=True
    )
    truth = np.where((y == "M").to_numpy()[:, None], result.predictions, 1 - result.predictions)
    close(-2 * np.log(truth.clip(1e-5, 1 - 1e-5)).mean(axis=0), np.ravel(BRCA))  # as glmnet clips


@pytest.mark.parametrize(("n", "p"), [(60, 8), (30, 200)])
def test_the_refit_is_least_squares_of_least_norm(n, p):
    X, y = regression(n, p)
    X[:, -1], w = 5 * X[:, 0], np.random.default_rng(0).uniform(0.5, 2, n)
    Y, grid = (
        np.column_stack([y, X[:, 0] + np.sin(y)]),
        {"relax": [0, 1, 0.25], "lam": [9, 0.3, 0.1]},
    )
    result = jaxcv.resample(jaxcv.Lasso(), X, Y, 3, grid, sample_weight=w)
    assert result.converged.all()
    lasso, refit, mixed = result.coef_path.reshape(3, 3, p, 2)
    close(mixed, 0.75 * lasso + 0.25 * refit, atol=1e-12)
    x, root = X - np.average(X, 0, w), np.sqrt(w / w.sum())[:, None]
    scale = np.linalg.norm(root * x, axis=0)
    assert lasso[2, [0, -1], 1].all()
    for at, t in np.ndindex(3, 2):
        kept = root * x / scale * (lasso[at, :, t] != 0)
        close(refit[at, :, t], np.linalg.lstsq(kept, root[:, 0] * Y[:, t])[0] / scale, atol=1e-9)


def test_classes_are_refitted_on_every_selected_column():
    X, y = regression(120, 8, noise=2)
    y = np.argsort(np.argsort(y)) // 40
    result = jaxcv.resample(jaxcv.Logistic(1), X, y, 3, {"relax": [0, 1], "lam": [0.1]})
    used = result.coef_path[0].any(axis=1)
    assert 0 < used.sum() < 8
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X[:, used], y)
    close(result.predict_proba(X, {"lam": 0.1, "relax": 1}), peer.predict_proba(X[:, used]))


def test_automatic_penalties_sparse_input_and_nesting():
    X, y = regression(80, 10)
    X = X * (np.random.default_rng(1).random(X.shape) < 0.3)
    grid = {"relax": [0, 1]}
    dense, compact = (
        jaxcv.nested(jaxcv.Lasso(), v, y, 3, 3, grid) for v in (X, sparse.csr_array(X))
    )
    close(compact.scores, dense.scores)
    close(dense.final.mean[:100], jaxcv.resample(jaxcv.Lasso(), X, y, 3).mean)


def test_refusals():
    X, y = regression(30, 4)
    with pytest.raises(ValueError, match="from 0 to 1"):
        jaxcv.resample(jaxcv.Lasso(), X, y, grid={"relax": [2]})
    with pytest.raises(ValueError, match="bounds"):
        jaxcv.resample(jaxcv.Lasso(bounds=(0, None)), X, y, grid={"relax": [1]})
