"""Listed candidates, values that are compiled in, racing and checkpoints."""

import signal
import subprocess
import sys
import types
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import jaxcv
from tests.examples import close, regression

X, Y = regression(60, 6)
GRID = np.geomspace(100, 0.01, 12)


def test_listed_candidates_are_just_those():
    rows = [
        {"l1_ratio": 0.2, "lam": 0.5},
        {"l1_ratio": 1, "lam": 0.1},
        {"lam": 0.1, "l1_ratio": 0.2},
    ]
    whole = jaxcv.resample(jaxcv.ElasticNet(), X, Y, 3, {"lam": [0.5, 0.1], "l1_ratio": [0.2, 1]})
    for grid in rows, pd.DataFrame(rows):
        close(jaxcv.resample(jaxcv.ElasticNet(), X, Y, 3, grid).scores, whole.scores[:, [0, 3, 2]])
    with pytest.raises(ValueError, match="must give a value of 'lam'"):
        jaxcv.resample(jaxcv.ElasticNet(), X, Y, 3, [{"l1_ratio": 0.2}])


class Polynomial(jaxcv.Model):
    parameters = "degree", "shrink", "kind"

    def fit(self, X, y, weight, degree, shrink, kind):
        x = jnp.vander(X[:, 0], degree + 1) * jnp.sqrt(weight)[:, None]
        return jnp.linalg.lstsq(x, y * jnp.sqrt(weight))[0] * {"plain": 1, "shrunk": shrink}[kind]

    def predict(self, params, X):
        return jnp.polyval(params, X[:, 0])


@pytest.mark.usefixtures("x64")
def test_values_that_set_a_shape_or_are_text():
    rows = [(2, 0.5, "shrunk"), (1, 0.5, "plain"), (2, 0.9, "shrunk")]
    grid = [dict(zip(Polynomial.parameters, row, strict=True)) for row in rows]
    result = jaxcv.resample(Polynomial(), X, Y, 3, grid, keep_predictions=True)
    for at, (degree, shrink, kind) in enumerate(rows):
        for train, test in result.splits.split():
            coef = np.polyfit(X[train, 0], Y[train], degree) * (shrink if kind == "shrunk" else 1)
            close(result.predictions[test, at], np.polyval(coef, X[test, 0]))
    close(result.predict(X, grid[1]), np.polyval(np.polyfit(X[:, 0], Y, 1), X[:, 0]))
    assert result.best == grid[result.mean.argmin()]
    close(jaxcv.curves(Polynomial(), X, Y, result.splits, grid), result.scores)


@pytest.mark.parametrize(
    ("step", "model", "name", "values"),
    [
        (jaxcv.PCA, jaxcv.Ridge(), "k", None),
        (jaxcv.TopCorrelated, jaxcv.KNNRegressor(), "step_k", [3, 9]),
    ],
    ids=["pca", "screening"],
)
def test_a_steps_k_in_the_grid(step, model, name, values):
    grid = {name: [1, 4], model.parameters[0]: values}
    result = jaxcv.nested(jaxcv.Preprocessed(step(2), model), X, Y, 2, 3, grid).final
    for k in grid[name]:
        alone = jaxcv.resample(jaxcv.Preprocessed(step(k), model), X, Y, 3, values)
        close(result.scores[:, result.grid[name] == k], alone.scores)
    assert result.best[name] == 4
    close(result.predict(X), alone.predict(X))


def test_nested_lines_up_automatic_grids_of_different_lengths():
    model, grid = jaxcv.Preprocessed(jaxcv.PCA(1), jaxcv.KNNRegressor()), {"step_k": [1, 4]}
    outer = jaxcv.Splits.from_labels(np.arange(60) < 15)
    result = jaxcv.nested(model, X, Y, outer, 3, grid)
    for b, (train, test) in enumerate(outer.split()):
        alone = jaxcv.resample(model, X[train], Y[train], jaxcv.KFold(3).reseeded(b), grid)
        close(result.scores[b], np.mean((alone.predict(X[test]) - Y[test]) ** 2))


@pytest.mark.parametrize("hosted", [False, True])
def test_racing_drops_the_hopeless_and_keeps_the_choice(hosted):
    model, grid = (Ridge(), {"alpha": 50 * GRID}) if hosted else (jaxcv.Ridge(), GRID)
    splits = jaxcv.MonteCarlo(30, 0.3)
    full, raced = (jaxcv.resample(model, X, Y, splits, grid, race=race) for race in (False, True))
    ran = ~np.isnan(raced.scores)
    assert ran[:3].all()
    assert not ran[6:, :3].any()
    close(raced.scores[ran], full.scores[ran])
    assert raced.best == full.best
    close(raced.predict(X), full.predict(X))
    assert "Dropped by racing" in str(raced)
    assert "Undefined" not in str(raced)


def test_a_race_of_listed_candidates_runs_in_blocks():
    rows = [{"lam": lam, "gamma": 0.01 + i / 100} for i, lam in enumerate(GRID[:-1] / 10)]
    job = jaxcv.KernelRidge(), X, Y, jaxcv.Bootstrap(12), rows
    full, raced = jaxcv.resample(*job), jaxcv.resample(*job, race=True)
    assert 2 <= np.isfinite(raced.mean).sum() <= 6
    close(raced.scores, np.where(np.isnan(raced.scores), np.nan, full.scores))
    close(raced.predict(X, rows[-1]), full.predict(X, rows[-1]))


def test_a_race_of_single_rows_by_a_score_that_is_pooled():
    job = jaxcv.Ridge(), X, Y, jaxcv.LeaveOneOut(), GRID
    full, raced = (jaxcv.resample(*job, metric="r2", race=race) for race in (False, True))
    assert raced.best == full.best
    assert np.isfinite(raced.scores[:, 0]).reshape(2, 30).sum(axis=1).tolist() == [15, 15]


def test_racing_inside_nested():
    full, raced = (
        jaxcv.nested(jaxcv.Ridge(), X, Y, 3, 12, GRID, race=race) for race in (False, True)
    )
    assert np.isnan(raced.inner_mean[:, 0]).all()
    close(raced.scores, full.scores)


def test_a_checkpoint_resumes_its_own_job_alone(tmp_path):
    def run(model=None, y=Y, **options):
        return jaxcv.resample(
            model or jaxcv.Ridge(), X, y, 5, checkpoint=tmp_path / "job", **options
        )

    first, again = run(keep_predictions=True), run(keep_predictions=True)
    assert again.methods["checkpoint"] == 5
    close(again.scores, first.scores, 0)
    close(again.predictions, first.predictions, 0)
    close(again.predict(X), first.predict(X))
    for change in (
        {"y": Y + np.arange(60)},
        {"model": jaxcv.Ridge(standardize=False)},
        {"metric": "mae"},
    ):
        with pytest.raises(ValueError, match="another job"):
            run(keep_predictions=True, **change)
    (tmp_path / "job").write_text("my notes, which are no database at all")
    with pytest.raises(ValueError, match="cannot serve as a checkpoint"):
        run()
    assert (tmp_path / "job").read_text().startswith("my notes")


def test_a_checkpoint_notices_an_edited_function(tmp_path):
    def run(power):
        def loss(y, prediction):
            return abs(y - prediction) ** power

        return jaxcv.resample(Ridge(), X, Y, 3, metric=loss, checkpoint=tmp_path / "job")

    assert [run(1).methods, run(1).methods] == [{"joblib": 3}, {"checkpoint": 3}]
    with pytest.raises(ValueError, match="another job"):
        run(2)


def test_a_checkpoint_notices_a_setting_in_the_users_module(tmp_path):
    settings = types.ModuleType("my_settings")

    def loss(y, prediction):
        return abs(y - prediction) ** settings.POWER

    settings.POWER = 1
    jaxcv.resample(Ridge(), X, Y, 3, metric=loss, checkpoint=tmp_path / "job")
    settings.POWER = 2
    with pytest.raises(ValueError, match="another job"):
        jaxcv.resample(Ridge(), X, Y, 3, metric=loss, checkpoint=tmp_path / "job")


JOB = """
import os, signal, sys, threading, time
import jax, jax.numpy as jnp, numpy as np, optax
import jaxcv
from jaxcv.engine.checkpoint import Checkpoint
from tests.examples import regression

path, delay = sys.argv[1], float(sys.argv[2])
add = Checkpoint.add

def add_and_die(*arguments):
    threading.Timer(delay, os.kill, (os.getpid(), signal.SIGKILL)).start()
    time.sleep(0.01)
    add(*arguments)

if delay:
    Checkpoint.add = add_and_die
model = jaxcv.OptaxModel(
    lambda key, X: jax.random.normal(key, (6,)), lambda b, X: jnp.tanh(X @ b), optax.adam(0.01)
)
result = jaxcv.resample(model, *regression(60, 6), 40, [0.1, 0.01], checkpoint=path, progress=False)
print(result.methods.get("checkpoint", 0), *result.scores.ravel())
"""


def test_a_job_that_is_killed_resumes_to_the_same_scores(tmp_path):
    def run(name, delay):
        command = [sys.executable, "-W", "ignore", "-c", JOB, tmp_path / name, str(delay)]
        return subprocess.run(
            command, cwd=Path(__file__).parents[2], capture_output=True, text=True
        )

    for delay in np.random.default_rng(0).uniform(0.01, 0.08, 3):
        assert run("killed", delay).returncode == -signal.SIGKILL
    (kept, *resumed), (_, *whole) = (
        map(float, run(name, 0).stdout.split()) for name in ("killed", "whole")
    )
    assert 0 < kept < 40
    close(resumed, whole, 1e-12)
