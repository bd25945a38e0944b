"""What carries the names of rows or columns is matched by them, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxcv
from jaxcv import Lasso, Ridge
from jaxcv.sklearn import LassoCV, LogisticRegressionCV, ResampledCV, RidgeCV
from tests.examples import FOLDS_OF_FORTY, close, forty_rows

X, Y = forty_rows()
FRAME = pd.DataFrame(X, columns=list("abcd"))
GRID = [1, 0.1, 0.01]
BACKWARDS = pd.Series(np.arange(40) % 4 + 1)[::-1]


@pytest.mark.parametrize("factor", [pd.Series({"d": 0, "c": 1, "b": 1, "a": 1}), {"d": 0}])
@pytest.mark.parametrize("library", [pd, pl])
def test_penalty_factors_follow_their_names(factor, library):
    frame = library.DataFrame(dict(zip("abcd", X.T, strict=True)))
    result = jaxcv.resample(Lasso(penalty_factor=factor), frame, Y, FOLDS_OF_FORTY, [5, 4, 3])
    assert result.selected == ["d"]
    table = jaxcv.curves(Lasso(penalty_factor=factor), frame, Y, FOLDS_OF_FORTY, [5, 4, 3])
    close(table, result.scores, 1e-4)


def test_names_outlive_a_fit():
    result = jaxcv.resample(Lasso(penalty_factor={"d": 0}), FRAME, Y, FOLDS_OF_FORTY, [5, 4, 3])
    again = jaxcv.resample(result.model, FRAME[list("dcba")], Y, FOLDS_OF_FORTY, [5, 4, 3])
    assert again.selected == ["d"]
    close(result.predict([FRAME.iloc[0][::-1]]), result.predict(X[:1]))


def test_an_estimator_matches_names_that_are_numbers():
    frame = pd.DataFrame(X)
    fit = ResampledCV(Lasso(penalty_factor={3: 0}), FOLDS_OF_FORTY, [5, 4, 3]).fit(frame, Y)
    assert fit.result_.selected == [3]
    close(fit.predict(frame[[3, 2, 1, 0]]), fit.predict(X))


@pytest.mark.parametrize(
    ("factor", "table", "message"),
    [
        ({"e": 0}, FRAME, "names 'e', which is not a column"),
        (pd.Series({"d": 0, "c": 1, "b": 1}), FRAME, "lacks the column 'a'"),
        (pd.Series(1, list("aabc")), FRAME, "a column twice"),
        ({"d": 0}, X, "the columns of X have none"),
    ],
)
def test_factors_that_cannot_be_matched(factor, table, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(Lasso(penalty_factor=factor), table, Y)


@pytest.mark.parametrize(
    "call",
    [
        lambda: jaxcv.resample(Ridge(), FRAME, BACKWARDS),
        lambda: jaxcv.resample(Ridge(), X, pd.Series(Y), sample_weight=BACKWARDS),
        lambda: jaxcv.resample(Ridge(), FRAME, Y, 2, groups=BACKWARDS),
        lambda: jaxcv.resample(jaxcv.Poisson(), FRAME, Y**2, offset=BACKWARDS),
        lambda: jaxcv.resample(Ridge(), FRAME, Y, jaxcv.Splits.from_labels(BACKWARDS)),
        lambda: jaxcv.nested(Ridge(), FRAME, BACKWARDS),
        lambda: jaxcv.bag(Ridge(), FRAME, BACKWARDS),
        lambda: jaxcv.curves(Ridge(), FRAME, BACKWARDS, 4, GRID),
        lambda: LassoCV().fit(FRAME, BACKWARDS),
        lambda: RidgeCV().fit(FRAME, Y, BACKWARDS),
        lambda: LogisticRegressionCV().fit(FRAME, BACKWARDS),
        lambda: ResampledCV(Ridge()).fit(FRAME, BACKWARDS),
        lambda: ResampledCV(Ridge(), FOLDS_OF_FORTY, GRID).fit(FRAME, Y).score(FRAME, BACKWARDS),
    ],
)
def test_an_index_in_another_order_is_refused(call):
    with pytest.raises(ValueError, match=r"The index of .* in another order"):
        call()


def test_an_unrelated_index_is_matched_by_position():
    y = pd.Series(Y, np.arange(40) + 100)
    close(*(jaxcv.resample(Ridge(), FRAME, v, FOLDS_OF_FORTY, GRID).mean for v in (y, Y)))


def test_an_index_given_as_groups_is_only_values():
    groups = BACKWARDS.index
    close(*(jaxcv.resample(Ridge(), FRAME, Y, 4, GRID, groups=v).mean for v in (groups, [*groups])))


@pytest.mark.parametrize("name", ["y", "groups", "sample_weight"])
def test_a_nullable_array_with_a_gap(name):
    values = pd.Series([*range(1, 40), None], dtype="Int16").values
    with pytest.raises(ValueError, match=rf"{name} has .* at row 39"):
        jaxcv.resample(Ridge(), X, **{"y": Y, name: values})


def test_a_column_of_128_bit_integers():
    whole = np.rint(100 * X).astype(int)
    frame = pl.DataFrame(whole).cast({"column_1": pl.Int128})
    close(*(jaxcv.resample(Ridge(), v, Y, FOLDS_OF_FORTY, GRID).mean for v in (frame, whole)))
