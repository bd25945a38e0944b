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
