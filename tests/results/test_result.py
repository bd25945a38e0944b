"""What a result's numbers mean."""

import pickle

import numpy as np
import pandas as pd
import pytest

import jaxcv
from jaxcv import Bootstrap, KFold, Lasso, Ridge, Splits
from jaxcv.engine.table import Tally
from jaxcv.metrics.named import as_scorer
from jaxcv.reductions.curve import summarize
from jaxcv.reductions.selection import choose
from tests import reference
from tests.examples import close, forty_rows, regression

X, Y = regression(60, 6)
GRID = [0.3, 2, 0.001, 0.03]


def test_the_one_se_rule():
    grid = np.array([0.1, 10, 0.01, 1, 3])
    losses = [
        [1, 2, 3, 2],
        [4, 5, 4, 5],
        [2.2, 2.4, 2.3, 2.3],
        [2.3, 2.5, 2.4, 2.36],
        [2.4, 2.6, 2.5, 2.5],
    ]
    curve = summarize(np.transpose(losses)[..., None], Tally(*np.ones((4, 4))), passes=1)
    chosen = choose(
        curve, np.ones(5, bool), Ridge().complexity({"lam": grid}), as_scorer("mse", False)
    )
    assert (grid[chosen["best"]], grid[chosen["one_se"]]) == (0.1, 1)
    close(curve.se[0, 0], 0.4082482905)


def test_a_tie_goes_to_the_simpler_value():
    assert jaxcv.resample(Lasso(), X, Y, KFold(4), [50, 200, 100, 70]).best == 200


def test_the_standard_error_of_each_kind_of_scheme():
    folds, repeats, bags = (
        jaxcv.resample(Ridge(), X, Y, s, GRID) for s in (KFold(4), KFold(4, 3), Bootstrap(25))
    )
    close(folds.se, folds.scores.std(axis=0, ddof=1) / np.sqrt(4))
    close(repeats.se, repeats.scores.std(axis=0) / np.sqrt(3))
    f = bags.splits.test.mean()
    close(bags.se, bags.scores.std(axis=0, ddof=1) * np.sqrt(1 / 25 + f / (1 - f)))


def test_scoring_every_row_every_time_has_no_standard_error():
    train = Bootstrap(4).weights(60).train
    result = jaxcv.resample(Ridge(), X, Y, Splits(train, np.ones_like(train)), GRID)
    assert np.isnan(result.se).all()
    assert result.one_se == result.best


def test_a_single_resample_bootstraps_its_rows():
    X, y = regression(600, 6)
    result = jaxcv.resample(
        Ridge(), X, y, [(np.arange(300), np.arange(300, 600))], GRID, keep_predictions=True
    )
    losses = (result.predictions[300:] - y[300:, None]) ** 2
    close(result.se, losses.std(axis=0) / np.sqrt(300), rtol=0.12)


def test_a_resample_with_nothing_to_train_on_is_left_out():
    weight = np.where(KFold(4).weights(60).test[0], 1.0, 0)
    with pytest.raises(ValueError, match="undefined at every grid value"):
        jaxcv.resample(Ridge(), X, Y, KFold(4), GRID, sample_weight=weight)
    folds = KFold(4).weights(60)
    result = jaxcv.resample(
        Lasso(), X, Y, Splits(folds.train * [[0], [1], [1], [1]], folds.test), GRID
    )
    assert np.isnan(result.scores[0]).all()
    close(result.mean, result.scores[1:].mean(axis=0))


def test_predictions_come_from_the_refit_at_the_chosen_value():
    result = jaxcv.resample(Lasso(), X, Y, KFold(4), GRID)
    close(result.predict(X), X @ result.coef + result.intercept)
    for at, lam in [("best", result.best), ("one_se", result.one_se), (0.3, 0.3)]:
        close(np.mean((result.predict(X, at=at) - Y) ** 2), result.apparent[GRID.index(lam)])
    for at, message in ("worst", "at must be"), (-1, "at least 0"):
        with pytest.raises(ValueError, match=message):
            result.predict(X, at=at)


def test_a_value_off_the_grid_is_refitted():
    result, ones = jaxcv.resample(Lasso(), X, np.c_[Y, -Y], KFold(4), GRID), np.ones(len(Y))
    expected = reference.predictions(Lasso(), X, Y, ones, [0.31, 0.07], X) * [1, -1]
    close(result.predict(X, at=[0.31, 0.07]), expected)
    coef = result.coef_frame(0.31)["coef"].to_numpy()[::2]
    close((X - X[0]) @ coef, expected[:, 0] - expected[0, 0], atol=1e-12)


def test_the_summary_says_what_ran_and_what_won():
    result = jaxcv.resample(Lasso(), X, Y, KFold(4), GRID)
    text = str(result)
    for part in (
        "Lasso",
        "60 rows × 6 columns",
        "KFold(4)",
        "float64",
        "tuning error",
        f"{result.mean.min():.4g} ± ",
    ):
        assert part in text


def test_a_best_value_at_the_edge_warns_at_the_callers_line():
    with pytest.warns(UserWarning, match="lower edge of the grid") as caught:
        jaxcv.resample(Ridge(), X, Y, KFold(4), [10, 20, 30, 40])
    assert [warning.filename for warning in caught] == [__file__]


def test_a_fit_that_cannot_be_verified_is_marked_and_never_selected():
    X, y = regression(20, 200)
    X[:, 0] *= 1e12
    with pytest.warns(UserWarning, match="did not converge at 1 of 2") as caught:
        result = jaxcv.resample(Ridge(standardize=False), X, y, KFold(4), [1e-3, 1e14])
    assert sum("converge" in str(warning.message) for warning in caught) == 1
    assert result.converged.all(axis=0).tolist() == [False, True]
    assert result.best == result.one_se == 1e14
    with pytest.raises(ValueError, match="No grid value converged"):
        jaxcv.resample(Ridge(standardize=False), X, y, KFold(4), [1e-3, 1])


def test_a_result_survives_pickling():
    result = jaxcv.resample(Lasso(), X, Y, Bootstrap(25), GRID)
    copy = pickle.loads(pickle.dumps(result))
    assert (str(copy), copy.splits) == (str(result), result.splits)
    assert np.array_equal(copy.predict(X), result.predict(X))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (jaxcv.Logistic(), "Logistic (ridge)"),
        (jaxcv.Logistic(1), "Logistic (lasso)"),
        (jaxcv.Logistic(0.25), "Logistic (l1_ratio 0.25)"),
        (jaxcv.Preprocessed(jaxcv.PCA(1), jaxcv.Logistic()), "Logistic (ridge) after PCA"),
    ],
    ids=["ridge", "lasso", "net", "preprocessed"],
)
def test_a_summary_says_what_ran(model, name):
    X, y = forty_rows()
    text = str(jaxcv.resample(model, X, np.where(y > 0, "sick", "well"), 4, [0.1]))
    assert text.startswith(name)
    assert "probability of 'well', against 'sick'" in text


def test_changing_a_field_cannot_corrupt_a_result():
    X, y = forty_rows()
    frame = pd.DataFrame(X, columns=list("dcba"))
    result = jaxcv.resample(jaxcv.Logistic(), frame, y > 0, 4, [0.1])
    before = str(result), result.predict_proba(frame).tolist()
    for name in ("grid", "scores", "mean", "se", "apparent", "converged", "classes", "coef_path"):
        with pytest.raises(ValueError, match="read-only"):
            getattr(result, name)[...] = 0
    result.columns.sort()
    with pytest.raises(AttributeError, match="read-only"):
        result.best = 1
    assert (str(result), result.predict_proba(frame).tolist()) == before
