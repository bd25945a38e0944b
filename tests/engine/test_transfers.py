"""What moves between the host and an accelerator, counted on a CPU that is planned for as one."""

import pickle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxcv
from jaxcv.engine.resources import Resources
from jaxcv.linear import routing
from jaxcv.programs.program import Program
from tests import reference
from tests.examples import close, outcome_for, regression

X, Y = regression(610, 45)
X = np.float32(X)  # as JAX holds it by default
GRID = [1, 0.1, 0.01]


class Transfers(NamedTuple):
    """For each transfer, the numbers in its largest array."""

    up: list[int]
    down: list[int]


@pytest.fixture(autouse=True)
def _accelerator(monkeypatch):
    monkeypatch.setattr(Resources, "platform", "gpu")


@pytest.fixture
def transfers(monkeypatch):
    """It also sees NumPy's arrays that go straight into a program, and `np.asarray` of JAX's."""
    seen, kind = Transfers([], []), type(jnp.zeros(1))

    def count(owner, name, log, moved):
        def counted(*arguments, **options):
            sizes = [one.size for one in jax.tree.leaves(arguments) if isinstance(one, moved)]
            log.extend([max(sizes)] if sizes else [])
            return usual(*arguments, **options)

        usual = getattr(owner, name)
        monkeypatch.setattr(owner, name, counted)

    count(jax, "device_put", seen.up, np.ndarray)
    count(Program, "__call__", seen.up, np.ndarray)
    count(jax, "device_get", seen.down, kind)
    count(np, "asarray", seen.down, kind)
    return seen


@pytest.mark.parametrize("model", [jaxcv.Ridge(), jaxcv.Lasso()], ids=["ridge", "lasso"])
def test_a_warm_call_makes_three_transfers_each_way_at_most(model, request):
    jaxcv.resample(model, X, Y)
    transfers = request.getfixturevalue("transfers")
    jaxcv.resample(model, X, Y)
    assert 0 < len(transfers.up) <= 3
    assert 0 < len(transfers.down) <= 3


def test_a_fallback_does_not_upload_x_again(transfers):
    copies = np.column_stack([X[:, :4], X[:, 0] + 1e-6 * X[:, 5]]).astype(float)
    result = jaxcv.resample(jaxcv.Ridge(), copies, Y, 3, [1, 0])
    assert len(result.methods) > 1
    assert transfers.up.count(max(transfers.up)) == 1


@pytest.mark.parametrize(
    "model",
    [jaxcv.Ridge(), jaxcv.Lasso(), jaxcv.Logistic(1, penalty_factor=np.arange(45) > 0)],
    ids=["ridge", "lasso", "logistic"],
)
def test_an_x_on_the_device_stays_there(model, request):
    y = outcome_for(model, Y)
    expected, there = jaxcv.resample(model, X, y, 3), jnp.asarray(X)
    transfers = request.getfixturevalue("transfers")
    result = jaxcv.resample(model, there, y, 3)
    assert max(transfers.down) < X.size
    close(result.grid, expected.grid, rtol=1e-12)
    close(result.scores, expected.scores)
    close(result.predict(X[:5]), expected.predict(X[:5]))


def test_what_follows_a_call_on_the_device(tmp_path):
    model, there = jaxcv.Ridge(), jnp.asarray(X)
    result = jaxcv.resample(model, there, Y, 3, GRID, checkpoint=tmp_path / "kept")
    resumed = jaxcv.resample(model, X, Y, 3, GRID, checkpoint=tmp_path / "kept")
    assert resumed.methods["checkpoint"] == 3
    sides = result.splits.train, result.splits.test
    close(result.scores, reference.scores(model, np.float64(X), Y, *sides, GRID))
    expected = reference.predictions(model, X, Y, np.ones(610), [0.5], np.float64(X[:5]))[:, 0]
    for one in result, pickle.loads(pickle.dumps(result)):
        close(one.predict(X[:5], at=0.5), expected)
    result.save(tmp_path / "result")
    close(jaxcv.load(tmp_path / "result").predict(X[:5]), result.predict(X[:5]))
    close(*(jaxcv.nested(model, rows, Y, 3, 3).scores for rows in (there, X)))
    assert not jax.enable_x64.value


@pytest.mark.parametrize("n", [40, 80], ids=["distinct", "repeated"])
def test_the_grid_counts_distinct_rows_on_the_device(n):
    """Repeats make a wide table look tall, which would deepen its grid."""
    rows, y = X[np.arange(n) % 40], Y[np.arange(n) % 40]
    grids = (jaxcv.resample(jaxcv.Ridge(), one, y, 2).grid for one in (jnp.asarray(rows), rows))
    close(*grids, rtol=1e-12)


def test_a_row_of_no_weight_does_not_change_the_grid_on_the_device():
    wild, weight = np.vstack([X[:1] * 1e30, X[1:]]), np.arange(610) > 0
    grids = (
        jaxcv.resample(jaxcv.Ridge(), one, Y, 3, sample_weight=weight).grid
        for one in (jnp.asarray(wild), X)
    )
    close(*grids, rtol=1e-12)


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "row 7, column 2"), (np.inf, "row 7"), (1e-20, "too small")]
)
def test_bad_input_on_the_device_gets_the_usual_message(value, message):
    bad = jnp.asarray(X).at[:, 2].set(0).at[7, 2].set(value)
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(jaxcv.Ridge(), bad, Y, 3, GRID, dtype="float32")


def test_other_models_and_storage_read_it_on_the_host(monkeypatch):
    class Own(jaxcv.Ridge):
        def check(self, data):
            kinds.append(type(data.X))

    kinds = []
    jaxcv.resample(Own(), jnp.asarray(X), Y, 3, GRID)
    assert kinds == [np.ndarray]
    monkeypatch.setattr(routing, "SPARSE_SQUARES", 0)
    zeros = X * (np.random.default_rng(0).random(X.shape) < 0.03)
    study = jaxcv.inputs.study.Study.of(jaxcv.Lasso(), jnp.asarray(zeros), Y)
    assert study.dataset.features.sparse
