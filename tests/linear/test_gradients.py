"""Derivatives of `curves`, against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcv
from tests import reference
from tests.examples import PseudoHuber, close, outcome_for, regression

pytestmark = pytest.mark.usefixtures("x64")

MODELS = {
    "ridge": lambda factor: jaxcv.Ridge(penalty_factor=factor),
    "wide lasso": lambda factor: jaxcv.Lasso(penalty_factor=factor, standardize=False),
    "multinomial": lambda factor: jaxcv.Logistic(0.5, penalty_factor=factor, solver="exact"),
    "poisson": lambda factor: jaxcv.Poisson(penalty_factor=factor, solver="exact"),
    "gamma": lambda factor: jaxcv.Gamma(penalty_factor=factor, solver="exact"),
    "tweedie": lambda factor: jaxcv.Tweedie(0.5, 1.3, penalty_factor=factor, solver="exact"),
    "own loss": lambda factor: jaxcv.GLM(PseudoHuber(), penalty_factor=factor, solver="exact"),
    "bounds": lambda factor: jaxcv.Lasso(penalty_factor=factor, bounds=(-0.05, 0.1)),
    "kernel": lambda factor: jaxcv.KernelRidge(gamma=factor.mean() / 10),
}


@pytest.mark.parametrize("name", MODELS)
def test_grid_penalty_factors_weights_and_data(name):
    rng = np.random.default_rng(0)
    X, y = regression(12, 30) if "wide" in name else regression(30, 4)
    make, factor = MODELS[name], rng.uniform(0.5, 2, X.shape[1])
    y = np.eye(3)[np.arange(30) % 3] if name == "multinomial" else outcome_for(make(factor), y) + 1
    train, test = rng.uniform(0.1, 2, (2, 2, len(X)))
    inputs = {
        "grid": np.array([0.3, 0.03]),
        "factor": factor,
        "train": train,
        "test": test,
        "X": X,
        "y": y,
    }

    def fast(at):
        splits = jaxcv.Splits(at["train"], at["test"])
        return jaxcv.curves(make(at["factor"]), at["X"], at["y"], splits, at["grid"]).sum()

    def plain(at):
        return reference.scores(
            make(at["factor"]), *(at[k] for k in ("X", "y", "train", "test", "grid"))
        ).sum()

    value, gradients = jax.value_and_grad(fast)(inputs)
    close(value, plain(inputs))
    for key in inputs.keys() - ({"y"} if name == "multinomial" else set()):
        step = 1e-6 * np.random.default_rng(1).normal(size=inputs[key].shape)
        difference = plain(inputs | {key: inputs[key] + step}) - plain(
            inputs | {key: inputs[key] - step}
        )
        close(np.sum(gradients[key] * step), difference / 2, 1e-4)


def test_second_derivatives_past_a_constant_column_and_an_empty_test_set():
    X, y = regression(30, 4)
    X[:, 1] = 3
    train = jaxcv.Bootstrap(3).weights(30).train
    splits = jaxcv.Splits(train, (train == 0) * [[1], [0], [1]])

    def plain(lam):
        return np.nanmean(reference.scores(jaxcv.Ridge(), X, y, splits.train, splits.test, [lam]))

    second = jax.grad(
        jax.grad(lambda lam: jnp.nanmean(jaxcv.curves(jaxcv.Ridge(), X, y, splits, lam)))
    )(0.3)
    close(second, (plain(0.3001) - 2 * plain(0.3) + plain(0.2999)) / 1e-8, 1e-4)


def test_a_failed_grid_value_spoils_no_gradient():
    X, y = (np.concatenate([v, v[:5]]) for v in regression(25, 3))  # copies make lam = 0 singular

    def error(gamma):
        return jaxcv.curves(jaxcv.KernelRidge(gamma=gamma), X, y, 3, [0, 0.1])[:, 1].mean()

    close(jax.grad(error)(0.2), (error(0.2 + 1e-6) - error(0.2 - 1e-6)) / 2e-6, 1e-5)
