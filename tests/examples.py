"""Data that several test files use."""

from importlib import resources
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxcv

DATA = Path(__file__).parent / "data"

X8 = np.array([[1, 2], [2, 1], [3, 5], [4, 3], [5, 8], [6, 4], [7, 9], [8, 6]], float)
Y8 = np.array([3, 2, 7, 5, 12, 7, 13, 11], float)
W8 = np.array([3, 1, 0, 2, 1, 4, 1, 2], float)
FOUR_FOLDS = jaxcv.Splits.from_labels([0, 1, 2, 3, 0, 1, 2, 3])
FOLDS_OF_FORTY = jaxcv.Splits.from_labels(np.arange(40) % 4)


class PseudoHuber(jaxcv.Loss):
    delta: float = 2.0

    def value(self, eta, y):
        return self.delta**2 * (jnp.sqrt(1 + ((y - eta) / self.delta) ** 2) - 1)


def forty_rows():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, 4)).round(2)
    return X, (X @ [1, -0.5, 0, 0.2] + rng.normal(size=40) * 0.5).round(2)


def sixty_rows():
    """X, and its generator for drawing y."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(60, 8)), rng


def real(name):
    folders = {
        "meats.csv": resources.files("jaxcv") / "data",
        "credit.csv.gz": resources.files("jaxcv") / "data",
        "mnist_27_train.csv": DATA.parents[1] / "examples",
    }
    return pd.read_csv(folders.get(name, DATA) / name, keep_default_na=False, na_values=[""])


def regression(n, p, seed=0, rho=0.5, noise=0.5):
    """Correlated columns with unequal means and scales, of which up to five matter."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = rho * X[:, j - 1] + np.sqrt(1 - rho**2) * X[:, j]
    y = X[:, :5] @ rng.standard_normal(min(p, 5)) + 2 + noise * rng.standard_normal(n)
    return X * rng.uniform(0.5, 2, p) + rng.normal(size=p), y


def survival_times(risk, seed=0):
    """With tied times, some of 0."""
    rng = np.random.default_rng(seed)
    time = np.floor(8 * rng.exponential(np.exp(-(risk - risk.mean()) / risk.std())))
    return np.c_[time, rng.random(len(risk)) < 0.7]


def outcome_for(model, y):
    """`regression`'s outcome as counts, amounts, times or classes, if the model needs those."""
    if model.survival:
        return survival_times(y)
    if isinstance(model, jaxcv.Tweedie):
        amount = np.exp((y - y.mean()) / y.std())
        return amount if isinstance(model, jaxcv.Gamma) else np.round(amount)
    return 1.0 * (y + 2 * np.sin(50 * y) > np.median(y)) if model.classifies else y


def close(actual, expected, rtol=1e-6, atol=0):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)
