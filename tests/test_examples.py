"""The worked examples run, and show what their text says."""

import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda name: runpy.run_path(str(Path(__file__).parents[1] / "examples" / name))
    pyplot.close("all")


def test_only_the_apparent_error_prefers_the_smallest_k(example):
    chosen = example("digits.py")["chosen"]
    assert chosen.pop("apparent") == 1
    assert all(10 < k < 150 for k in chosen.values())
    assert Path("digits.png").stat().st_size > 10_000


def test_the_estimators_err_in_the_known_directions(example):
    bias = {name: curve[0] for name, curve in example("estimators.py")["study"].bias.items()}
    assert (
        bias["apparent"] < -0.5 < bias["optimism"] < 0 < bias["10-fold"] < 0.3 < bias["out-of-bag"]
    )
    assert abs(bias["leave-one-out"]) < 0.06


def test_a_penalty_for_each_group_predicts_fresh_rows_better(example):
    found = example("group_penalties.py")
    assert found["fresh"]["one for each group"] < 0.85 * found["fresh"]["one penalty"]
    assert found["penalties"].argmin() == 0


def test_relaxing_pays_where_the_signal_is_strong(example):
    errors = example("relaxed_lasso.py")["errors"]
    assert errors["relaxed lasso"][-1] < errors["lasso"][-1] < errors["ridge"][-1]
    assert errors["ridge"][0] < errors["relaxed lasso"][0]
