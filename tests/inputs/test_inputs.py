"""Bad input is refused before any compilation, and ordinary input in any form is accepted."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import jaxcv
from jaxcv import Bootstrap, ElasticNet, KFold, Ridge, Splits
from tests.examples import FOUR_FOLDS, W8, X8, Y8, close

FRAME = pd.DataFrame(X8, columns=["a", "b"])


def call(**changes):
    return jaxcv.resample(
        **{"model": Ridge(), "X": X8, "y": Y8, "splits": FOUR_FOLDS, "grid": [1, 0.1, 10]} | changes
    )


def spoiled(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": spoiled(X8, (3, 1), np.nan)}, "X has NaN at row 3, column 1"),
        ({"X": FRAME.assign(b=spoiled(Y8, 2, np.inf))}, "X has inf at row 2, column 'b'"),
        ({"X": np.ma.masked_equal(X8, 9)}, "X has NaN at row 6, column 1"),
        ({"X": [[0.5, "Oslo"]] * 8}, "X has 'Oslo' at row 0, column 1.*data frame"),
        ({"X": FRAME.assign(day=pd.Timestamp(0))}, "Column 'day' of X has dtype datetime"),
        ({"X": FRAME.assign(c=pd.array([1, None] * 4))}, "at row 1"),
        ({"X": FRAME.set_axis(["a", "a"], axis=1)}, "(?s)share a name.*'a'"),
        ({"X": X8[:, 0]}, r"X.reshape\(-1, 1\)"),
        ({"X": X8[:0]}, "at least one of each"),
        ({"X": [[1, 2], [3]]}, "X has rows of different lengths"),
        ({"X": X8 * 1j}, "X has dtype complex"),
        ({"X": X8 * 1e40, "dtype": "float32"}, "1e.15 for float32"),
        ({"y": Y8[:7]}, "y has 7 rows, but X has 8"),
        ({"y": spoiled(Y8, 5, -np.inf)}, "y has -inf at row 5"),
        ({"y": list("abababab")}, "y has 'a' at row 0.*use Logistic"),
        ({"y": None}, "y must be an array of numbers"),
        ({"sample_weight": -W8}, "sample_weight has -3.0 at row 0"),
        ({"sample_weight": 0 * W8}, "sample_weight is zero in every row"),
        ({"sample_weight": W8[:3]}, "sample_weight has 3 rows"),
        ({"grid": [1, -1]}, "grid has -1 at position 1"),
        ({"grid": [np.nan]}, "grid has NaN at position 0"),
        ({"grid": []}, "at least one value of lam"),
        ({"grid": np.ones((4, 3))}, r"got shape \(4, 3\)"),
        ({"grid": {"alpha": [1]}}, "grid names 'alpha', but Ridge tunes"),
        ({"splits": KFold(9)}, "needs at least 9 rows, but the data has 8"),
        ({"splits": KFold(3).weights(9)}, "splits is for 9 rows, but X has 8"),
        ({"splits": [0, 1] * 4}, "Splits.from_labels"),
        ({"splits": KFold}, "splits must be a scheme"),
        ({"splits": [([0, 1], [8])]}, "Pair 0 of splits has 8 at position 0"),
        ({"groups": [0, 0, 1, 1, 2, 2, 3, 3]}, "both trains on and scores group 0"),
        ({"groups": ["a", np.nan] * 4}, "groups has NaN at row 1"),
        ({"model": Ridge}, "model must be a jaxcv model"),
        ({"model": Ridge(penalty_factor=[1, 1, 1])}, "penalty_factor has 3 values, but X has 2"),
        ({"metric": "mape"}, "metric 'mape' is not defined"),
        ({"offset": Y8}, "Ridge takes no offset"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"X": -1e20 * X8, "dtype": "float32"}, r"within ±1e\+15 for float32"),
        ({"X": X8 * [1, 1e-25], "dtype": "float32"}, "Column 1 of X .* too small for float32"),
        ({"X": X8 * [1, 1e-170]}, "Column 1 of X .* too small for float64"),
        ({"y": 1e-170 * (np.arange(8) == 7)}, "Column 0 of y .* too small for float64"),
        ({"X": np.full((8, 2), 1e200)}, r"X has 1e\+200 at row 0, column 0"),
    ],
)
def test_bad_arguments(changes, message, compilations):
    with pytest.raises(ValueError, match=message):
        call(**changes)
    assert compilations == []


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: KFold(1), "k must be an integer of at least 2"),
        (lambda: KFold(5, repeats=2, shuffle=False), "needs shuffle=True"),
        (lambda: Bootstrap(2.5), "n_resamples must be an integer"),
        (lambda: Bootstrap(5, seed=None), "seed must be an integer"),
        (lambda: ElasticNet(1.5), "l1_ratio must be a number from 0 to 1"),
        (lambda: Ridge(standardize="no"), "standardize must be True or False"),
        (lambda: Ridge(penalty_factor=[1, -1]), "penalty_factor has -1.0 at column 1"),
        (lambda: Splits([[1, -1]], [[0, 1]]), "train has -1 at resample 0, row 1"),
        (lambda: Splits([[1, 1]], [[0, 1, 0]]), "must both have shape"),
        (lambda: Splits.from_labels([1, 1]), "fold_ids has one label"),
        (lambda: call().predict(np.ones((2, 3))), "X has 3 columns, but the model was fitted on 2"),
        (lambda: call(X=FRAME).predict(FRAME[["a"]]), r"X lacks the columns \['b'\]"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    "X",
    [
        X8.tolist(),
        X8.astype(np.uint8),
        X8.astype(">f4"),
        X8.astype(object),
        np.asfortranarray(X8),
        X8.repeat(2, axis=0)[::2],
        jnp.asarray(X8, jnp.bfloat16),
        sparse.csr_array(X8),
        FRAME.astype({"a": "Int64"}),
    ],
    ids=lambda X: type(X).__name__,
)
def test_data_in_any_ordinary_form(X):
    close(call(X=X, y=pd.Series(Y8).astype(int)).scores, call().scores, 1e-14)


def test_the_callers_arrays_and_settings_are_left_alone():
    given = {"X": X8, "y": Y8, "sample_weight": W8, "grid": np.array([1, 0.1, 10])}
    copies = {name: values.copy() for name, values in given.items()}
    before = dict(jax.config.values)
    result = call(**copies)
    assert jax.config.values == before
    for name, values in copies.items():
        assert np.array_equal(values, given[name])
        values[:] = 0
    assert str(result) == str(call(**given))
    assert result.scores.dtype == result.coef.dtype == np.float64
