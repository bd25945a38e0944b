import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxcv
from jaxcv import KFold, OptaxModel
from tests import reference
from tests.examples import close, regression

X, Y = regression(60, 6)
GRID = [0.3, 0.01]


def init(key, X):
    return {"w": jnp.zeros((X.shape[1], 1)), "b": 0.0}


def predict(params, X):
    return X @ params["w"] + params["b"]


def slopes(params):
    return jnp.sum(params["w"] ** 2) / 2


def test_a_line_search_optimizer_finds_the_ridge_solution():
    result = jaxcv.resample(
        OptaxModel(init, predict, optax.lbfgs(), penalty=slopes, steps=40), X, Y, 4, GRID
    )
    close(
        result.scores,
        reference.scores(
            jaxcv.Ridge(standardize=False), X, Y, result.splits.train, result.splits.test, GRID
        ),
    )


@pytest.mark.usefixtures("x64")
def test_an_equinox_network_equals_a_plain_training_loop():
    def network(key, X):
        return eqx.nn.MLP(6, "scalar", 8, 1, jnp.tanh, key=jax.random.key(3))

    def apply(module, X):
        return jax.vmap(module)(X)

    optimizer = optax.adam(0.02)
    result = jaxcv.resample(
        OptaxModel(network, apply, optimizer, loss=optax.huber_loss, steps=30), X, Y, 4, GRID
    )

    @eqx.filter_jit
    @eqx.filter_grad
    def gradient(module, X, y):
        norm = sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(eqx.filter(module, eqx.is_array)))
        return optax.huber_loss(apply(module, X), y).mean() + GRID[1] * norm / 2

    train, module = result.splits.train[2] > 0, network(None, None)
    state = optimizer.init(eqx.filter(module, eqx.is_array))
    for _ in range(30):
        updates, state = jax.jit(optimizer.update)(gradient(module, X[train], Y[train]), state)
        module = eqx.apply_updates(module, updates)
    close(result.scores[2, 1], optax.huber_loss(apply(module, X[~train]), Y[~train]).mean())
    close(optax.huber_loss(result.predict(X, at=0.3), Y).mean(), result.apparent[0])


@pytest.mark.parametrize("batch_size", [None, 8])
def test_held_out_rows_reach_neither_init_nor_a_gradient(batch_size):
    def peeking(key, X):
        return {"w": X.mean(axis=0)[:, None] / 100, "b": X.max() / 100}

    def squashed(params, X):
        return jnp.sqrt(jnp.abs(predict(params, X**3 / 100)))

    model = OptaxModel(peeking, squashed, optax.adam(0.01), steps=20, batch_size=batch_size)
    pairs, wild = [(np.arange(40), np.arange(40, 50))], np.arange(60) >= 50
    weight = 1.0 * ~wild
    before = jaxcv.resample(model, X, Y, pairs, GRID, sample_weight=weight)
    after = jaxcv.resample(
        model,
        np.where(wild[:, None], 1e140, X),
        np.where(wild, 1e140, Y),
        pairs,
        GRID,
        sample_weight=weight,
    )
    assert np.array_equal(before.scores, after.scores)


def test_minibatches_follow_the_weights():
    y, weight = np.arange(60) % 2 * 1.0, np.arange(60) % 2 * 2 + 1.0
    optimizer = optax.sgd(lambda step: 1 / (step + 1))  # a running mean
    model = OptaxModel(
        lambda key, X: 0.0,
        lambda level, X: jnp.full(len(X), level),
        optimizer,
        steps=400,
        batch_size=16,
    )
    close(
        jaxcv.resample(model, X, y, 4, [0], sample_weight=weight).predict(X[:1]), [0.75], atol=0.02
    )


def test_a_diverging_run_is_marked_and_spoils_no_other():
    model, grid = (
        OptaxModel(init, predict, optax.sgd, steps=400),
        {"lam": GRID, "learning_rate": [0.01, 10]},
    )
    with pytest.warns(UserWarning, match="did not converge at 2 of 4"):
        result = jaxcv.resample(model, X, Y, KFold(4), grid)
    assert result.converged.all(axis=0).tolist() == (result.grid["learning_rate"] == 0.01).tolist()
    alone = jaxcv.resample(model.replace(optimizer=optax.sgd(0.01)), X, Y, KFold(4), GRID)
    close(result.scores[:, ::2], alone.scores, 1e-12)
    assert result.best == {"lam": alone.best, "learning_rate": 0.01}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": optax.adam}, "pass an optimizer such as"),
        ({"optimizer": "adam"}, "must be an optax optimizer"),
        ({"steps": 0}, "steps must be an integer"),
        ({"loss": lambda p, y: jnp.mean((p - y) ** 2)}, "a value for each row"),
        ({"predict": lambda params, X: X}, "predict must give a value for each row and target"),
        ({"init": lambda key, X: {}}, "float arrays to train"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(OptaxModel(init, predict, optax.sgd(0.1)).replace(**changes), X, Y, 4, GRID)


@pytest.mark.parametrize("kind", [jaxcv.Ridge, jaxcv.Lasso])
def test_the_optax_solver_reaches_the_optimum_by_itself(kind, compilations):
    result = jaxcv.resample(kind(solver="optax"), X, Y, 4, GRID)
    assert compilations.count("jit(kernel)") == 1  # no other method was needed
    close(
        result.scores, reference.scores(kind(), X, Y, result.splits.train, result.splits.test, GRID)
    )
    assert (result.coef_path == 0).any() == (kind is jaxcv.Lasso)


@pytest.mark.parametrize(
    "optimizer",
    [optax.contrib.schedule_free_sgd(0.1), optax.contrib.schedule_free_adamw(0.1)],
    ids=["sgd", "adamw"],
)
@pytest.mark.usefixtures("x64")
def test_schedule_free_optimizers_are_scored_at_their_average(optimizer):
    def objective(params):
        return jnp.mean((predict(params, X)[:, 0] - Y) ** 2) / 2 + 0.3 * slopes(params)

    params = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), init(None, X))
    state = optimizer.init(params)
    for _ in range(30):
        updates, state = optimizer.update(jax.grad(objective)(params), state, params)
        params = optax.apply_updates(params, updates)
    model = OptaxModel(init, predict, optimizer, penalty=slopes, steps=30)
    average = optax.contrib.schedule_free_eval_params(state, params)
    close(jaxcv.resample(model, X, Y, 4, [0.3]).predict(X), predict(average, X)[:, 0], 1e-5)
    assert not np.allclose(average["w"], params["w"], 1e-3)


def test_sophia_gets_the_objective_that_it_needs():
    optimizer = optax.contrib.sophia(optax.cosine_decay_schedule(0.1, 1500), weight_decay=0)
    model = OptaxModel(init, predict, optimizer, penalty=slopes, steps=1500)
    exact = jaxcv.resample(jaxcv.Ridge(standardize=False), X, Y, 4, GRID)
    close(jaxcv.resample(model, X, Y, 4, GRID).scores, exact.scores, 1e-3)


def test_lookahead_is_refused_by_name():
    model = OptaxModel(init, predict, optax.lookahead(optax.sgd(0.1), 5, 0.5))
    with pytest.raises(ValueError, match=r"optax\.lookahead"):
        jaxcv.resample(model, X, Y, 4, GRID)
