"""Classifiers, dropout, batch norm, and what a network's grid may hold."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from matplotlib import pyplot

import jaxcv
from tests.examples import close, regression

X, Y = regression(90, 4)
X = (X - X.mean(axis=0)) / X.std(axis=0)
RANK = np.argsort(np.argsort(Y + np.sin(50 * Y)))


def linear_classifier(outputs):
    return jaxcv.OptaxClassifier(
        lambda key, X: (jnp.zeros((X.shape[1], outputs)), jnp.zeros(outputs)),
        lambda params, X: X @ params[0] + params[1],
        optax.sgd(0.5, momentum=0.8),
        penalty=lambda params: jnp.sum(params[0] ** 2) / 2,
        steps=400,
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_classifier_is_logistic_regression(classes):
    y = np.array(["low", "mid", "top"])[RANK * classes // 90]
    each = linear_classifier(classes if classes > 2 else 1), jaxcv.Logistic(standardize=False)
    own, peer = (jaxcv.resample(one, X, y, jaxcv.Bootstrap(3), [1, 0.1]) for one in each)
    close(own.scores, peer.scores)
    close(own.predict_proba(X), peer.predict_proba(X))
    assert (own.predict(X) == peer.predict(X)).all()


def hidden(key, X, width=3):
    return {"in": jax.random.normal(key, (X.shape[1], width)), "out": jnp.ones(width) / width}


def tanh(params, X):
    return jnp.tanh(X @ params["in"]) @ params["out"]


def test_steps_widths_and_the_optimizers_arguments_equal_separate_runs():
    rows = [(30, 2, 0.5), (5, 2, 0.5), (12, 4, 0.5), (12, 2, 0.0), (17, 2, 0.5)]
    grid = [
        dict(zip(("steps", "width", "momentum"), row, strict=True), learning_rate=0.1)
        for row in rows
    ]
    result = jaxcv.resample(jaxcv.OptaxModel(hidden, tanh, optax.sgd, batch_size=16), X, Y, 3, grid)
    assert type(result.best["width"]) is type(result.best["steps"]) is int
    for at in (1, 2, 3):
        steps, width, momentum = rows[at]
        init, optimizer = (
            lambda key, X, width=width: hidden(key, X, width),
            optax.sgd(0.1, momentum),
        )
        model = jaxcv.OptaxModel(init, tanh, optimizer, steps=steps, batch_size=16)
        alone = jaxcv.resample(model, X, Y, 3, [0])
        close(result.scores[:, at], alone.scores[:, 0], 1e-10)
        close(result.predict(X, grid[at] | {"lam": 0}), alone.predict(X), 1e-9)


class Net(nn.Module):
    dropout: float = 0.0
    normalizes: bool = False

    @nn.compact
    def __call__(self, X, training=False):
        if self.normalizes:
            X = nn.BatchNorm(use_running_average=not training, momentum=0.9)(X)
        X = nn.Dense(8)(X)
        return nn.Dense(3)(nn.Dropout(self.dropout, deterministic=not training)(nn.relu(X)))


def test_a_flax_classifier_with_dropout_over_fifty_random_triples():
    def train(variables, X, key, dropout):
        return Net(dropout).apply(variables, X, True, rngs={"dropout": key})

    rng = np.random.default_rng(0)
    grid = [
        {
            "lam": 10 ** rng.uniform(-4, 1),
            "learning_rate": 10 ** rng.uniform(-4, -1),
            "dropout": rate,
        }
        for rate in rng.choice([0.0, 0.3], 49)
    ]
    grid.append(grid[0] | {"dropout": 0.3 - grid[0]["dropout"]})
    model = jaxcv.OptaxClassifier(
        Net().init, lambda v, X: Net().apply(v, X), optax.adam, train=train, steps=100
    )
    result = jaxcv.resample(model, X, RANK // 30, 3, grid)
    assert result.scores.shape == (3, 50)
    assert result.mean.min() < 0.8 * np.log(3)
    assert result.mean[0] != result.mean[-1]
    close(result.predict_proba(X[:9])[:3], result.predict_proba(X[:3]))
    assert [ax.get_xlabel() for ax in result.plot()] == ["lam", "learning_rate", "dropout"]
    pyplot.close("all")


def test_batch_norm_learns_its_statistics_from_the_training_rows_alone():
    net = Net(normalizes=True)

    def train(variables, X, key):
        return net.apply(variables, X, True, mutable=["batch_stats"])

    model = jaxcv.OptaxClassifier(
        net.init, lambda v, X: net.apply(v, X), optax.adamw(0.01), train=train, steps=90
    )
    far, weight = 100 + 20 * X, np.arange(90) > 0
    wild = np.vstack([far[:1] * 1e4, far[1:]])
    tame, other = (
        jaxcv.resample(model, v, RANK // 30, 3, [0], sample_weight=weight) for v in (far, wild)
    )
    assert tame.mean[0] < 0.9 * np.log(3)  # which its first statistics, 0 and 1, would miss by far
    close(tame.scores, other.scores, 1e-9)


def test_refusals():
    with pytest.raises(ValueError, match=r"logits of shape \(90, 3\)"):
        jaxcv.resample(linear_classifier(2), X, RANK // 30, 3, [0])
    with pytest.raises(ValueError, match="must give a value of 'learning_rate'"):
        jaxcv.resample(
            jaxcv.OptaxModel(hidden, tanh, optax.sgd), X, Y, 3, [{"learning_rate": 1}, {"lam": 1}]
        )
