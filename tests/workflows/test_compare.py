import numpy as np
import pytest
from scipy import stats

import jaxcv
from jaxcv import KFold, LeaveOneOut, Ridge
from tests.examples import close, regression

X, Y = regression(60, 6)


def ridge(lam, splits=4, y=Y, **options):
    return jaxcv.resample(Ridge(), X, y, splits, lam, **options)


def test_corrected_t_intervals_and_holm():
    results = {
        "a": ridge(0.01),
        "b": ridge(0.1),
        "tuned": jaxcv.nested(Ridge(), X, Y, 4, 3, [1, 3]),
    }
    comparison = jaxcv.compare(results, level=0.9)
    assert comparison.pairs == [("a", "b"), ("a", "tuned"), ("b", "tuned")]
    gaps = np.array(
        [results[a].scores.ravel() - results[b].scores.ravel() for a, b in comparison.pairs]
    )
    mean, se = gaps.mean(axis=1), gaps.std(axis=1, ddof=1) * np.sqrt(1 / 4 + 15 / 45)
    close((comparison.low, comparison.high), stats.t.interval(0.9, 3, mean, se))
    p = 2 * stats.t.sf(np.abs(mean / se), 3)
    close(comparison.p_unadjusted, p)
    close(comparison.p_value, [min(1, max(q * np.sum(p >= q) for q in p[p <= own])) for own in p])
    assert "a − tuned" in str(comparison)


def test_identical_models_do_not_differ():
    comparison = jaxcv.compare({"a": ridge(0.1), "b": ridge(0.1)})
    assert (comparison.difference, comparison.high, comparison.p_value) == (0, 0, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [ridge(1), ridge([1, 2])], "'b' was tuned.*jaxcv.nested"),
        (lambda: [ridge(1), ridge(1, KFold(4, seed=1))], "other splits"),
        (lambda: [ridge(1), ridge(1, metric="rmse")], "has the metric rmse"),
        (lambda: [ridge(1), ridge(1, y=2 * Y)], "another y"),
        (lambda: [ridge(1, jaxcv.Holdout())] * 2, "single resample"),
        (lambda: [ridge(1, LeaveOneOut(), metric="rmse")] * 2, "test sets of one row"),
        (lambda: [3, ridge(1)], "'a' must be a result"),
        (lambda: [ridge(1)], "at least two"),
    ],
)
def test_what_cannot_be_compared_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.compare(dict(zip("ab", make(), strict=False)))


def test_the_best_calibration_slope_is_not_the_lowest():
    options = {"y": Y + 3 * np.sin(50 * Y) > 0, "metric": "calibration_slope"}
    each = {
        lam: jaxcv.resample(jaxcv.Logistic(), X, splits=3, grid=[lam], **options) for lam in (1, 2)
    }
    assert "nearer to 1 is better" in str(jaxcv.compare(each))
