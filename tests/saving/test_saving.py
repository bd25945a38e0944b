"""A result is the same after `save` and `load`, in this version and in every later one."""

import io
import json
import subprocess
import sys
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest

import jaxcv
from jaxcv.metrics.scorer import Scorer
from jaxcv.results import cv_plus
from jaxcv.saving import contents, tree
from tests.examples import DATA, close, real
from tests.saving.cases import CASES, GRID, NETWORK, X, Y, seen


@pytest.mark.parametrize("name", CASES)
def test_a_round_trip(name, tmp_path):
    model, rows, make = CASES[name]
    (result := make()).save(path := tmp_path / "result")
    jaxcv.load(path, model).save(path)
    (text, numbers), expected = seen(jaxcv.load(path, model), rows), seen(result, rows)
    assert text == expected[0]
    close(numbers, expected[1], 1e-12)


@pytest.mark.parametrize("name", CASES)
def test_version_1_still_opens(name):
    model, rows, _ = CASES[name]
    with np.load(DATA / "saved-1/expected.npz") as expected:
        close(
            seen(jaxcv.load(DATA / f"saved-1/{name}.jaxcv", model), rows)[1], expected[name], 1e-9
        )


def test_the_tuned_ames_lasso_is_small_and_predicts_in_a_new_process(tmp_path):
    houses = real("ames.csv.gz")
    price = np.log10(houses.pop("Sale_Price"))
    (result := jaxcv.resample(jaxcv.Lasso(), houses, price)).save(path := tmp_path / "ames")
    assert path.stat().st_size < 500_000
    script = """import sys, jaxcv
from tests.examples import real
print(*jaxcv.load(sys.argv[1]).predict(real("ames.csv.gz").head(9)))"""
    printed = subprocess.check_output([sys.executable, "-c", script, path], cwd=DATA.parents[1])
    close([*map(float, printed.split())], result.predict(houses.head(9)), 1e-12)


@pytest.fixture
def saved(tmp_path):
    jaxcv.resample(jaxcv.Ridge(), X, Y, 3, GRID[:1]).save(tmp_path / "result")
    return tmp_path / "result"


def test_a_linear_models_file_holds_no_rows_and_still_compares(saved):
    with zipfile.ZipFile(saved) as file:
        arrays = [np.load(io.BytesIO(file.read(name))) for name in file.namelist()[1:]]
    assert not any(np.isin([X[7, 0], Y[7]], own).any() for own in arrays)
    loaded, other = jaxcv.load(saved), jaxcv.resample(jaxcv.Ridge(), X, Y, 3, GRID[1:])
    close(jaxcv.compare({"a": loaded, "b": other}).difference, loaded.mean - other.mean)
    with pytest.raises(ValueError, match="another y"):
        jaxcv.compare({"a": loaded, "b": jaxcv.resample(jaxcv.Ridge(), X, Y[::-1], 3, [1])})
    for use in lambda: loaded.predict(X, 0.5), lambda: loaded.estimate("pooled"):
        with pytest.raises(ValueError, match="loaded from a file"):
            use()


def rewritten(path, change):
    with zipfile.ZipFile(path) as file:
        entries = {name: file.read(name) for name in file.namelist()}
    index = json.loads(entries["result.json"])
    with zipfile.ZipFile(path, "w") as file:
        for name, content in (entries | {"result.json": json.dumps(index | change)}).items():
            file.writestr(name, content)


def test_damaged_newer_and_foreign_files(saved):
    whole = saved.read_bytes()
    for content in b"", whole[:-40], whole[:200] + bytes(9) + whole[209:]:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            jaxcv.load(saved)
    for change, message in [
        ({"version": 2}, "version 2.*upgrade"),
        ({"result": {"object": ["Popen", {"args": "ls"}]}}, "not a saved result"),
    ]:
        saved.write_bytes(whole)
        rewritten(saved, change)
        with pytest.raises(ValueError, match=message):
            jaxcv.load(saved)


def test_a_users_code_has_to_be_passed_again_and_be_the_same():
    path = DATA / "saved-1/network.jaxcv"
    with pytest.raises(ValueError, match=r"load\(path, model=\.\.\.\)"):
        jaxcv.load(path)
    with pytest.raises(ValueError, match="does not predict as"):
        jaxcv.load(path, NETWORK.replace(predict=lambda params, X: jnp.sum(X @ params["w"], 1)))
    with pytest.raises(ValueError, match="cannot hold a fitted estimator"):
        jaxcv.load(DATA / "saved-1/estimator.jaxcv").predict(X)


def test_a_result_whose_intervals_cannot_be_made_is_still_saved(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise ValueError("Some resamples could not be fitted at this value.")

    result = jaxcv.resample(jaxcv.Ridge(), X, Y, 3, GRID[:1])
    monkeypatch.setattr(cv_plus, "pooled", refuse)
    result.save(tmp_path / "result")
    close(jaxcv.load(tmp_path / "result").predict(X), result.predict(X))


def test_a_loaded_loss_is_known_by_its_name_and_not_its_address():
    def huber(y, prediction):
        return y - prediction

    loaded = (Scorer("loss", f"<function {name} at 0x7f>") for name in (huber.__qualname__, "log"))
    assert [Scorer("loss", huber).has_the_loss_of(one) for one in loaded] == [True, False]


class Parts(jaxcv.Predictor):
    slope: float


def test_a_users_predictor_may_have_the_name_of_one_of_jaxcvs():
    node = tree.Writer(None, contents.reduced).node(Parts(2.0))
    assert tree.Reader(None, None, ValueError).value(node) == Parts(2.0)
