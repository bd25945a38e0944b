"""Data frames in, and tables and notebook views out."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import jaxcv
from jaxcv import Lasso, Ridge
from tests.examples import FOUR_FOLDS, X8, Y8, close

NAME = "<b>$x$ & y</b>"
VALUES = {"a": X8[:, 0].astype(int), NAME: X8[:, 1], "flag": Y8 > 6}
PLAIN, GRID = np.column_stack([*VALUES.values()]), [0.01, 0.1, 3]
LIBRARIES = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def tune(X, y=Y8, **options):
    return jaxcv.resample(Lasso(), X, y, FOUR_FOLDS, GRID, **options)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame(VALUES),
        pd.DataFrame(VALUES, index=range(8, 0, -1)).convert_dtypes(),
        pd.DataFrame(VALUES).astype("Float64"),
        pd.DataFrame(VALUES).astype(object),
        pd.DataFrame(VALUES).astype(pd.SparseDtype(float, 0)),
        pl.DataFrame(VALUES),
        pl.DataFrame(VALUES).cast({"a": pl.Decimal(10, 2)}).lazy(),
        sparse.coo_matrix(PLAIN),
    ],
    ids=["pandas", "nullable", "Float64", "object", "pandas sparse", "polars", "lazy", "coo"],
)
def test_every_form_gives_the_same_result(X):
    result, plain = tune(X, pl.Series(Y8), sample_weight=pd.Series(np.ones(8))), tune(PLAIN)
    close(result.scores, plain.scores, 1e-13)
    close(result.predict(X), plain.predict(PLAIN), 1e-13)


@LIBRARIES
def test_names_reach_coefficients_and_predict(library):
    X = library.DataFrame(VALUES)
    result = pickle.loads(pickle.dumps(tune(X)))
    table = result.coef_frame()
    assert isinstance(table, library.DataFrame)
    assert list(table["column"]) == list(VALUES)
    close(table["coef"].to_numpy(), result.coef)
    assert result.selected == [name for name, b in zip(VALUES, result.coef, strict=True) if b]
    shuffled = library.DataFrame({"id": list("abcdefgh")} | dict(reversed(VALUES.items())))
    close(result.predict(shuffled), result.predict(PLAIN))


@LIBRARIES
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([datetime.datetime(2020, 1, 1)] * 8, "Column 'new' of X has dtype datetime.*dates into"),
        ([1.0, None] * 4, "row 1, column 'new'"),
        ([True, None] * 4, "row 1, column 'new'"),
    ],
    ids=["date", "missing", "missing flag"],
)
def test_a_column_that_is_not_numbers_is_named(library, column, message):
    with pytest.raises(ValueError, match=message):
        tune(library.DataFrame(VALUES | {"new": column}))


def test_categories_are_not_taken_for_quantities():
    result = tune(pd.DataFrame(VALUES).assign(zone=pd.Categorical([1, 2, 3, 10] * 2)))
    assert result.columns[3:] == ["zone=1", "zone=2", "zone=3", "zone=10"]


@LIBRARIES
def test_the_table_of_a_result_with_named_targets(library):
    result = tune(PLAIN, library.DataFrame({NAME: Y8, "other": X8[::-1, 1]}))
    table = result.to_frame(library.__name__)
    assert list(table.columns) == [
        "lam",
        "target",
        "mean",
        "se",
        "apparent",
        "converged",
        "best",
        "one_se",
    ]
    assert list(table["target"]) == [NAME, "other"] * 3
    close(table["mean"].to_numpy(), result.mean.ravel())
    close(np.sort(table["lam"].to_numpy()[table["best"].to_numpy()]), np.sort(result.best))
    assert "&lt;b&gt;$x$ &amp; y&lt;/b&gt; best" in result._repr_html_()


def test_every_other_result_has_a_table_and_a_view_and_pickles():
    X = pd.DataFrame(VALUES)
    nested = jaxcv.nested(Ridge(), X, Y8, FOUR_FOLDS, 3, GRID)
    fixed = jaxcv.resample(Ridge(), X, Y8, FOUR_FOLDS, [1])
    results = {
        "score": (nested, nested.scores),
        "selected": (bag := jaxcv.bag(Lasso(), X, Y8, FOUR_FOLDS, 1.0), bag.selection_frequencies),
        "p_value": (both := jaxcv.compare({NAME: nested, "fixed": fixed}), both.p_value),
        "bias": (
            study := jaxcv.simulate(
                Ridge(), lambda _: (PLAIN, Y8), GRID, n_datasets=2, splits={NAME: 4}
            ),
            study.bias[NAME],
        ),
    }
    for column, (result, expected) in results.items():
        copy = pickle.loads(pickle.dumps(result))
        close(copy.to_frame()[column].to_numpy(), expected)
        assert str(copy) == str(result)
        assert "<table>" in copy._repr_html_()
        assert NAME not in copy._repr_html_()
