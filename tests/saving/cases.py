"""A small result of each kind. `python -m tests.saving.cases FOLDER` saves them all there."""

import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

import jaxcv
from tests.examples import PseudoHuber

ROWS = np.arange(30)
X = np.sin(np.outer(ROWS + 1, [1, 2, 3]) ** 1.5).round(3)
Y = (X @ [2, -1, 0] + np.cos(ROWS**2.0) / 2).round(3)
TABLE = pd.DataFrame(
    {"a": np.where(ROWS == 4, np.nan, X[:, 0]), "b": pd.cut(X[:, 1], 3), "c": ["u", "v"] * 15}
)
TARGETS, GRID = np.column_stack([Y, X[:, 2], -Y]), [1, 0.03]
NETWORK = jaxcv.OptaxClassifier(
    lambda key, X, width: {"w": jnp.ones((3, width)) * jnp.arange(width)},
    lambda params, X: jnp.tanh(X @ params["w"]).sum(axis=1),
    optax.adam(0.1),
    steps=9,
)


def resampled(model, X=X, y=Y, grid=GRID, splits=3, **options):
    return model, X, lambda: jaxcv.resample(model, X, y, splits, grid, **options)


def draw(key):
    values = jax.random.normal(key, (12, 3))
    return values[:, 1:], values.sum(axis=1)


def compared():
    return jaxcv.compare({lam: jaxcv.resample(jaxcv.Ridge(), X, Y, 3, [lam]) for lam in GRID})


# For each: the model to pass again, rows to predict, and a function that gives the result.
CASES = {
    "table": resampled(
        jaxcv.Lasso(column_groups="auto"), TABLE, missing="impute", groups=ROWS // 2
    ),
    "targets": resampled(
        jaxcv.Ridge(), y=TARGETS, splits=jaxcv.Bootstrap(3), keep_predictions=True
    ),
    "classes": resampled(
        jaxcv.Logistic(), y=np.array(list("xyz"))[ROWS % 3], metric=["brier", "auc"]
    ),
    "cox": resampled(jaxcv.Cox(), y=np.column_stack([np.exp(Y), ROWS % 4 > 0])),
    "banded": resampled(jaxcv.BandedRidge([0, 0, 1], 2), y=TARGETS),
    "kernel": resampled(jaxcv.KernelRidge(), grid={"lam": GRID, "gamma": [0.1, 1]}),
    "steps": resampled(
        jaxcv.Preprocessed(jaxcv.PCA(1), jaxcv.KNNRegressor()), grid={"k": [3], "step_k": [1, 2]}
    ),
    "loss": resampled(jaxcv.GLM(PseudoHuber())),
    "network": resampled(NETWORK, y=Y > 0, grid={"lam": [0.01], "width": [2, 3]}),
    "estimator": (
        None,
        None,
        resampled(DecisionTreeRegressor(random_state=0), grid={"max_depth": [1, None]})[2],
    ),
    "nested": (None, X, lambda: jaxcv.nested(jaxcv.PLS(), X, Y, 3, 3)),
    "bag": (None, X, lambda: jaxcv.bag(jaxcv.Poisson(), X, np.exp(Y), jaxcv.Bootstrap(3), 0.1)),
    "comparison": (None, None, compared),
    "simulations": (
        None,
        None,
        lambda: jaxcv.simulate({"r": jaxcv.Ridge()}, draw, GRID, n_datasets=2, n_fresh=9),
    ),
    "interval": (
        None,
        None,
        lambda: jaxcv.error_interval(jaxcv.Ridge(), X, Y, 1, folds=3, repeats=1),
    ),
    "permutations": (None, None, lambda: jaxcv.permutation_test(jaxcv.Ridge(), X, Y, 3, GRID, 9)),
    "learning": (None, None, lambda: jaxcv.learning_curve(jaxcv.Ridge(), X, Y, 3, [0.5, 1], GRID)),
}


def seen(result, rows):
    """All that a user can read from a result, as text and as numbers."""
    own, numbers = getattr(result, "final", result), []
    if rows is not None:
        classifies = own.classes is not None
        numbers.append(own.predict_proba(rows) if classifies else own.predict(rows))
        if isinstance(own, jaxcv.Result) and not classifies:
            survives = isinstance(own.model, jaxcv.Cox)
            numbers.append(
                own.predict_survival(rows, [1]) if survives else own.predict_interval(rows)
            )
            numbers += [own.predict(rows, "one_se"), own.scores]
    if not isinstance(result, jaxcv.Bag) or hasattr(own._members[0], "coef"):
        numbers.append(result.to_frame().select_dtypes("number").to_numpy(float))
    return str(result), np.concatenate([np.ravel(one) for one in numbers])


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    for name, (_, rows, make) in CASES.items():
        (result := make()).save(folder / f"{name}.jaxcv")
        expected[name] = seen(result, rows)[1]
    np.savez_compressed(folder / "expected.npz", **expected)
