import numpy as np
import pytest

import jaxcv
from jaxcv import Bootstrap, Holdout, KFold, KNNRegressor, Lasso, LeaveOneOut, Ridge, TimeSeries
from tests import reference
from tests.examples import close, regression

X, Y = regression(60, 6, noise=3)
W = np.random.default_rng(0).uniform(0.2, 3, 60)
W /= W.mean()
PENALTIES = np.geomspace(3, 0.01, 9)


def sizes(scheme, splits):
    """A bootstrap sample counts by its rows' mean weight, and a fold by their total."""
    return splits.test.sum(axis=1) if isinstance(scheme, Bootstrap) else 1


@pytest.mark.parametrize(
    ("model", "grid", "outer", "inner", "rule"),
    [
        (Lasso(), PENALTIES, KFold(4), KFold(3), "best"),
        (Lasso(), PENALTIES, Bootstrap(4), KFold(3), "one_se"),
        (Ridge(), PENALTIES, Holdout(), Bootstrap(8), "best"),
        (Ridge(), PENALTIES, TimeSeries(2), LeaveOneOut(), "one_se"),
        (KNNRegressor(), np.array([12, 8, 5, 3, 1]), Bootstrap(4), KFold(3), "best"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_equals_a_plain_double_loop(model, grid, outer, inner, rule):
    result = jaxcv.nested(
        model, X, Y, outer, inner, grid, rule=rule, sample_weight=W, keep_predictions=True
    )
    chosen, scores = [], []
    for o, (train, test) in enumerate(zip(result.splits.train, result.splits.test, strict=True)):
        rows = train > 0
        splits, w = inner.reseeded(o).weights(int(rows.sum())), (train * W)[rows]
        table = reference.scores(model, X[rows], Y[rows], splits.train * w, splits.test * w, grid)
        share = splits.test @ w / sizes(inner, splits)
        mean = np.average(table, 0, share)
        se = np.sqrt(np.average((table - mean) ** 2, 0, share) / (len(table) - 1)) * (
            rule == "one_se"
        )
        close(result.inner_mean[o], mean)
        chosen.append(grid[np.argmax(mean <= mean.min() + se[mean.argmin()])])
        scores.append(reference.scores(model, X, Y, [train * W], [test * W], chosen[-1:])[0, 0])
    close(result.chosen, chosen)
    close(result.scores, scores)
    close(result.mean, np.average(scores, 0, result.splits.test @ W / sizes(outer, result.splits)))
    assert result.se > 0
    if result.splits.passes == 1:
        close(np.average((result.predictions - Y)[test > 0] ** 2, 0, W[test > 0]), scores[-1])

    tuned = jaxcv.resample(model, X, Y, inner, grid, sample_weight=W)
    close(result.final.mean, tuned.mean)
    close(result.final.predict(X), tuned.predict(X, at=rule))
    assert f"{result.mean:.4g} ± " in str(result)


def test_nothing_from_an_outer_test_set_reaches_the_choice():
    before = jaxcv.nested(Lasso(), X, Y, KFold(4), KFold(3))
    held_out = before.splits.test[0] > 0
    after = jaxcv.nested(
        Lasso(),
        np.where(held_out[:, None], 50 * X + 9, X),
        np.where(held_out, -80 * Y, Y),
        KFold(4),
        KFold(3),
    )
    assert after.chosen[0] == before.chosen[0]
    close(after.inner_mean[0], before.inner_mean[0], 1e-9)
    assert not np.allclose(after.inner_mean[1], before.inner_mean[1])


def test_on_noise_it_finds_no_skill_where_the_tuned_minimum_does():
    honest, tuned = [], []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(60, 6)), rng.integers(2, size=60)
        result = jaxcv.nested(
            jaxcv.KNNClassifier(),
            X,
            y,
            KFold(4, stratify=False),
            KFold(4, stratify=False),
            np.arange(1, 30, 2),
            metric="accuracy",
        )
        honest.append(result.mean)
        tuned.append(result.final.mean.max())
    assert abs(np.mean(honest) - 0.5) < 0.025
    assert np.mean(tuned) > 0.56


def test_several_targets_and_metrics():
    targets = np.column_stack([Y, X[:, 0] + Y / 10])
    result = jaxcv.nested(
        Ridge(), X, targets, KFold(4), KFold(3), PENALTIES, metric=["mse", "rmse"]
    )
    alone = jaxcv.nested(Ridge(), X, targets[:, 1], KFold(4), KFold(3), PENALTIES)
    close(result.chosen[:, 1], alone.chosen)
    close(result["rmse"].scores[:, 1], np.sqrt(alone.scores))
    assert "target 1" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "worst"}, "rule must be"),
        ({"inner": KFold(3).weights(60)}, "must be a scheme"),
        ({"inner": KFold(50)}, "outer resample 0: .* at least 50 rows, but the data has 45"),
        ({"inner": LeaveOneOut(), "metric": "correlation"}, "Use KFold"),
    ],
)
def test_bad_arguments(options, message, compilations):
    with pytest.raises(ValueError, match=message):
        jaxcv.nested(Ridge(), X, Y, KFold(4), **options)
    assert compilations == []


def test_the_outer_and_the_final_job_share_a_program(compilations):
    jaxcv.nested(Ridge(intercept=False), *regression(44, 3), KFold(4), KFold(4))
    assert compilations.count("jit(kernel)") == 2
