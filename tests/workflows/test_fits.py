"""`fits` equals plain refits, and JAX can transform it."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxcv
from tests import reference
from tests.examples import close, outcome_for, regression

pytestmark = pytest.mark.usefixtures("x64")
X, Y = regression(40, 4)
W, GRID = np.random.default_rng(0).uniform(0.2, 2, (2, 40)), np.array([0.3, 0.03])
MODELS = {
    "ridge": jaxcv.Ridge(),
    "lasso": jaxcv.Lasso(),
    "logistic": jaxcv.Logistic(),
    "kernel": jaxcv.KernelRidge(),
    "preprocessed": jaxcv.Preprocessed(jaxcv.PCA(2), jaxcv.Ridge()),
}


@pytest.mark.parametrize("name", MODELS)
def test_predictions_and_their_gradient_in_the_weights(name):
    model = MODELS[name]
    y, way = outcome_for(model, Y), np.sin(np.arange(40))

    def predicted(w):
        return jaxcv.fits(model, X, y, w, GRID).predict(X[:5])

    found, slope = jax.jit(lambda w: jax.jvp(predicted, (w,), (way,)))(W[0])
    low, middle, high = (
        reference.predictions(model, X, y, W[0] + step * way, GRID, X[:5])
        for step in (-1e-4, 0, 1e-4)
    )
    close(found, middle)
    close(slope, (high - low) / 2e-4, 1e-4, 1e-6)


def test_coefficients_under_jit_vmap_and_grad():
    def fitted(y, lam):
        return jaxcv.fits(jaxcv.Ridge(standardize=False), X, y, W, lam)

    own = jax.jit(jax.vmap(fitted, (0, None)))(np.stack([Y, Y + 5]), GRID)
    first, second = (jax.tree.map(lambda v, i=i: v[i], own) for i in (0, 1))
    close(own.predict(X[:3])[1], second.predict(X[:3]))
    assert own.coef.shape[:3] == own.converged.shape == (2, 2, 2)
    w = W[1] / W[1].sum()
    x = X - w @ X
    inverse = np.linalg.inv((w * x.T) @ x + GRID[0] * np.eye(4))
    close(first.coef[1, 0], coef := inverse @ (w * x.T) @ Y)
    close(second.intercept[1, 0], w @ (Y + 5 - X @ coef))
    assert first.converged.tolist() == [[True] * 2] * 2
    slope = jax.grad(lambda lam: fitted(Y, lam).coef[1, 0].sum())(GRID[0])
    close(slope, -(inverse @ coef).sum())
    close(jax.grad(lambda row: first.predict(row[None])[1, 0, 0])(jnp.zeros(4)), coef)


def test_a_table_and_a_model_with_no_coefficients():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    own = jaxcv.fits(jaxcv.KNNRegressor(), frame, Y, None, [3])
    close(
        own.predict(frame)[:, 0],
        jaxcv.resample(jaxcv.KNNRegressor(), frame, Y, 3, [3]).predict(frame),
    )
    with pytest.raises(ValueError, match="40 values"):
        jaxcv.fits(jaxcv.Ridge(), X, Y, W[0, :5], GRID)
