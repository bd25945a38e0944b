"""Curves on real data, against glmnet and scikit-learn."""

import json

import numpy as np
import pytest

import jaxcv
from tests.examples import DATA, close, real

ENTRIES = json.loads((DATA / "references.json").read_text())


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry["name"])
def test_reference(entry):
    table = real(entry["data"])
    y = table[entry["target"]]
    X = table.drop(columns=entry["target"]).drop(columns=entry["drop"])
    if entry["positive"] is not None:
        y = (y == entry["positive"]).astype(int)
    splits = jaxcv.Splits(
        *([list(map(int, row)) for row in entry[side]] for side in ("train", "test"))
    )
    result = jaxcv.resample(
        getattr(jaxcv, entry["model"])(**entry["args"]), X, y, splits, entry["grid"]
    )
    assert result.converged.all()
    for field, expected in entry["expect"].items():
        close(getattr(result, field), expected, entry["rtol"])


@pytest.mark.parametrize("model", [jaxcv.Ridge(), jaxcv.Lasso()], ids=repr)
@pytest.mark.parametrize("target", ["water", "fat", "protein"])
def test_the_automatic_grid_holds_the_optimum_of_spectra(model, target):
    table = real("meats.csv")
    result = jaxcv.resample(model, table.iloc[:, :100], table[target])
    assert result.converged.all()
    assert 2 < np.argmin(result.mean) < len(result.grid) - 3


def tuned_in_both_precisions(model, name, target):
    table = real(name)
    X, y = table.drop(columns=target).iloc[:, :100], table[target]
    exact = jaxcv.resample(model, X, y)
    return exact, jaxcv.resample(model, X, y, grid=exact.grid, dtype="float32")


@pytest.mark.filterwarnings("ignore:Some fits did not converge")
@pytest.mark.parametrize(
    ("model", "name", "target"),
    [
        (jaxcv.Ridge(), "concrete.csv", "compressive_strength"),
        (jaxcv.Lasso(), "concrete.csv", "compressive_strength"),
        (jaxcv.Logistic(), "brca.csv", "diagnosis"),
        (jaxcv.KNNClassifier(), "mnist_27_train.csv", "y"),
    ],
    ids=["ridge", "lasso", "logistic", "knn"],
)
def test_float32_makes_the_same_choice(model, name, target):
    exact, single = tuned_in_both_precisions(model, name, target)
    usable = single.converged.all(axis=0)
    close(single.mean[usable], exact.mean[usable], 1e-3)
    close(exact.mean[exact.grid == single.best], [exact.mean.min()], 1e-6)


@pytest.mark.parametrize("model", [jaxcv.Ridge(), jaxcv.Lasso()], ids=["ridge", "lasso"])
def test_float32_says_that_it_cannot_resolve_spectra(model):
    with pytest.warns(UserWarning, match="precision of float32"):
        exact, single = tuned_in_both_precisions(model, "meats.csv", "fat")
    usable = single.converged.all(axis=0)
    close(single.mean[usable], exact.mean[usable], 1e-2)
    assert "use float64" in str(single)
