"""Folds of unequal size, groups, and rows in time order."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import jaxcv
from jaxcv import KFold, Ridge, Splits, TimeSeries
from jaxcv.sklearn import LassoCV, ResampledCV
from tests.examples import close, forty_rows, real

X, Y = forty_rows()
GRID = [1, 0.1, 0.01]
DAYS = pd.date_range("2020-01-01", periods=10)


def unequal_folds(n):
    """Of 12, 40, 90 and 200 rows, and the rest."""
    return Splits.from_labels(np.digitize(np.arange(n) * 7 % n, [12, 52, 142, 342]))


# cvm and cvsd are from cv.glmnet 4.1-6 with thresh = 1e-24.
@pytest.mark.parametrize(
    ("weights", "cvm", "cvsd"),
    [
        (1, [153.26873569, 132.48688373, 130.34796863], [7.3614444703, 3.3113931262, 3.1042394938]),
        (3, [156.62424591, 135.42677077, 133.16660227], [7.4886554811, 3.8922144484, 3.7326327914]),
    ],
)
def test_a_lasso_has_glmnets_mean_and_se(weights, cvm, cvsd):
    table = real("concrete.csv").to_numpy()
    n, grid = len(table), [2, 0.5, 0.05]
    weight = 1 + np.arange(n) % weights
    result = jaxcv.resample(
        jaxcv.Lasso(), table[:, :8], table[:, 8], unequal_folds(n), grid, sample_weight=weight
    )
    close(result.mean, cvm)
    close(result.se, cvsd)
    assert "Test sets have 12 to 688 rows, and each counts by its size" in str(result)


def test_a_classifier_has_glmnets_mean_and_se():
    table, metrics = real("brca.csv"), ["log_loss", "error", "auc"]
    y = table.pop("diagnosis")
    result = jaxcv.resample(
        jaxcv.Logistic(1), table, y, unequal_folds(len(y)), [0.2, 0.1, 0.05], metric=metrics
    )
    close(2 * result.mean, [0.79941724770, 0.53223870464, 0.37348648174])
    close(2 * result.se, [0.029112612175, 0.024399687300, 0.018734060213])
    close(result["error"].mean, [0.119507908612, 0.063268892794, 0.043936731107])
    close(result["error"].se, [0.0184190357731, 0.0083163086571, 0.0068226000628])
    close(result["auc"].mean, [0.98348402217, 0.98729030758, 0.99129289866])
    close(result["auc"].se, [0.0013543031094, 0.0017135323779, 0.0023422378401])


def test_nested_and_compare_count_folds_by_size():
    sizes = [2, 5, 13, 20]
    folds = Splits.from_labels(np.arange(4).repeat(sizes))
    outer = jaxcv.nested(Ridge(), X, Y, folds, 3, GRID, keep_predictions=True)
    close(outer.mean, np.mean((outer.predictions - Y) ** 2))
    a, b = (jaxcv.resample(Ridge(), X, Y, folds, [lam]) for lam in (1, 0.1))
    difference = np.average((a.scores - b.scores)[:, 0], weights=sizes)
    close(jaxcv.compare({"a": a, "b": b}).difference, [difference])


def test_neighbourhoods_of_very_different_sizes():
    table = real("ames.csv.gz")
    groups, y = table.pop("Neighborhood"), np.log10(table.pop("Sale_Price"))
    result = jaxcv.resample(
        jaxcv.Lasso(), table.select_dtypes("number"), y, groups=groups, keep_predictions=True
    )
    sizes = result.splits.test.sum(axis=1)
    assert sizes.max() == groups.value_counts().max() == 443
    assert sizes.min() > 250
    close(result.mean, np.mean((result.predictions - y.to_numpy()[:, None]) ** 2, axis=0))
    close(result.mean.min(), 0.0068, 0.05)


@pytest.mark.parametrize("seed", range(5))
def test_rare_events_in_groups_are_spread_over_the_folds(seed):
    y = np.isin(np.arange(100), [2, 11, 58, 77])
    splits = KFold(4, stratify=True, seed=seed).weights(100, y, np.arange(100) // 5)
    assert (splits.test @ y).tolist() == [1] * 4
    assert splits.test.sum(axis=1).tolist() == [25] * 4


@given(st.lists(st.integers(1, 200), min_size=5, max_size=60), st.integers(2, 5), st.integers(0, 9))
def test_grouped_folds_differ_by_less_than_the_largest_group(sizes, k, seed):
    groups = np.arange(len(sizes)).repeat(sizes)
    test = KFold(k, seed=seed).weights(len(groups), groups=groups).test
    assert (test.sum(axis=0) == 1).all()
    assert (np.diff(test.argmax(axis=0))[np.diff(groups) == 0] == 0).all()
    assert test.sum(axis=1).min() > 0
    assert np.ptp(test.sum(axis=1)) <= max(sizes)


def test_splits_are_the_same_on_any_processor():
    """A million draws have ties, which NumPy's vectorized sorts each order in their own way."""
    script = (
        "import zlib, jaxcv\n"
        "for scheme in jaxcv.MonteCarlo(10), jaxcv.KFold(10):\n"
        "    print(zlib.crc32(scheme.weights(10**6).test.astype(bool).tobytes()))"
    )
    vector_units = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    plain, vectorized = (
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"NPY_DISABLE_CPU_FEATURES": off}
        )
        for off in (vector_units, "")
    )
    assert plain == vectorized


@pytest.mark.parametrize("periods", [DAYS, DAYS.strftime("%F"), DAYS.to_period(), np.arange(10)])
def test_periods_that_run_backwards_are_refused(periods):
    scheme = TimeSeries(2, 2, gap=1)
    result = jaxcv.resample(Ridge(), X, Y, scheme, GRID, groups=periods.repeat(4))
    assert result.splits.train.sum(axis=1).tolist() == [20, 28]
    with pytest.raises(ValueError, match="Sort the rows by time"):
        jaxcv.resample(Ridge(), X, Y, scheme, GRID, groups=periods[::-1].repeat(4))


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, scheme: jaxcv.resample(Ridge(), X, Y, scheme),
        lambda X, scheme: jaxcv.nested(Ridge(), X, Y, scheme),
        lambda X, scheme: jaxcv.curves(Ridge(), X, Y, scheme, GRID),
        lambda X, scheme: LassoCV(cv=scheme).fit(X, Y),
        lambda X, scheme: ResampledCV(Ridge(), scheme).fit(X, Y),
    ],
    ids=["resample", "nested", "curves", "LassoCV", "ResampledCV"],
)
def test_an_index_that_runs_backwards_is_refused(fit):
    with pytest.raises(ValueError, match=r"the index.*Sort the rows by time"):
        fit(pd.DataFrame(X, DAYS[::-1].repeat(4)), TimeSeries(2))


@pytest.mark.parametrize("splits", [TimeSeries(2), TimeSeries(2).weights(40), TimeSeriesSplit(2)])
@pytest.mark.parametrize(
    "index",
    [
        DAYS.date,
        DAYS.strftime("%F"),
        DAYS.to_period(),
        DAYS.tz_localize("UTC"),
        DAYS - DAYS[0],
        pd.MultiIndex.from_arrays([DAYS, range(10)]),
    ],
    ids=["dates", "text", "periods", "zoned", "durations", "two levels"],
)
def test_any_form_of_time_in_the_index_of_y(index, splits):
    y = pd.Series(Y, index.repeat(4))
    result = jaxcv.resample(Ridge(), pd.DataFrame(X), y, splits, GRID)
    assert result.splits == TimeSeries(2).weights(40)
    with pytest.raises(ValueError, match="Sort the rows by time"):
        jaxcv.resample(Ridge(), pd.DataFrame(X), y[::-1], splits, GRID)


@pytest.mark.parametrize("outer", [TimeSeries(2, 5, gap=1), TimeSeriesSplit(2, test_size=5)])
@pytest.mark.parametrize("inner", [None, 5])
def test_a_forecast_is_tuned_on_its_past(outer, inner):
    found = jaxcv.nested(Ridge(), X, Y, outer, inner, GRID)
    scheme, past = TimeSeries(5, gap=outer.gap * isinstance(outer, TimeSeries)), 30 - outer.gap
    close(found.inner_mean[0], jaxcv.resample(Ridge(), X[:past], Y[:past], scheme, GRID).mean)
    assert found.final.splits == scheme.weights(40)
