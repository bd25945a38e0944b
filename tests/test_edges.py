"""Combinations in which a wrong number would come without an error."""

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import jaxcv
from jaxcv import Holdout, KFold, KNNClassifier, KNNRegressor, Lasso, LeaveOneOut, Ridge
from tests.examples import close, regression

X, Y = regression(60, 6, noise=2)


def test_one_se_inside_a_lone_inner_resample():
    grid = np.geomspace(0.01, 100, 9)
    result = jaxcv.nested(Ridge(), X, Y, KFold(4), Holdout(0.4), grid, rule="one_se")
    alone = [
        jaxcv.resample(Ridge(), X[rows], Y[rows], Holdout(0.4).reseeded(o), grid)
        for o, rows in enumerate(result.splits.train > 0)
    ]
    assert result.chosen.tolist() == [one.one_se for one in alone] != [one.best for one in alone]


def test_a_draw_that_mixes_jax_and_numpy_gets_fresh_noise():
    rng = np.random.default_rng(0)

    def draw(key):
        x = jax.random.normal(key, (20, 2))
        return x, x[:, 0] + rng.normal(size=20)

    result = jaxcv.simulate(
        Ridge(), draw, [0], n_datasets=200, splits={"own": "apparent"}, n_fresh=20
    )
    close(result.spread["own"], [np.sqrt(2 * 17) / 20], 0.15)


@pytest.mark.parametrize("kind", [Ridge, Lasso])
def test_penalized_columns_in_the_span_of_free_ones(kind):
    result = jaxcv.resample(kind(penalty_factor=[0, 0, 1, 1]), X[:, [0, 1, 0, 1]], Y, 4, [0, 0.1])
    plain = np.linalg.lstsq(np.column_stack([X[:, :2], np.ones(60)]), Y)[0]
    close(result.coef_path, [[*plain[:2], 0, 0]] * 2)


def test_bag_refuses_what_it_cannot_score_or_fit():
    with pytest.raises(ValueError, match="Use KFold"):
        jaxcv.bag(Ridge(), X, Y, LeaveOneOut(), 1, metric="correlation")
    with pytest.raises(ValueError, match="smaller k"):
        jaxcv.bag(KNNClassifier(), X, Y > 2, KFold(4), 50)


def test_curves_gives_nan_for_traced_input_that_it_would_refuse():
    run = jax.jit(lambda y, k: jaxcv.curves(KNNClassifier(), X, y, KFold(4, stratify=False), k))
    labels, k = 1.0 * (Y > 2), np.array([3.0, 5])
    close(
        run(np.eye(2)[labels.astype(int)], k),
        jaxcv.resample(KNNClassifier(), X, labels, KFold(4, stratify=False), k).scores,
        1e-5,
    )
    assert np.isnan(run(2 * labels - 1, k)).all()

    ridge = jax.jit(
        lambda factor, lam, scheme: jaxcv.curves(Ridge(penalty_factor=factor), X, Y, scheme, lam)
    )
    assert (
        np.isnan(ridge(np.ones(6), np.array([1, -0.01]), KFold(4))).tolist() == [[False, True]] * 4
    )
    assert np.isnan(ridge(np.arange(6.0), np.array([1.0, 2]), KFold(4))).all()


def test_rounding_breaks_no_tie_between_predictions():
    weight, y = np.random.default_rng(0).uniform(0.5, 1.5, 60), Y > 2
    result = jaxcv.resample(
        KNNClassifier(), X, y, 4, [1], metric="auc", sample_weight=weight, keep_predictions=True
    )
    rounded = result.predictions[:, 0].round(12)
    close(
        result.scores[:, 0],
        [
            roc_auc_score(y[rows], rounded[rows], sample_weight=weight[rows])
            for rows in result.splits.test > 0
        ],
    )
    assert np.isnan(
        jaxcv.resample(KNNRegressor(), X, Y, 4, [3, 45], metric="correlation").scores[:, 1]
    ).all()


def test_rows_of_weight_zero_do_not_count_towards_a_test_sets_size():
    folds = jaxcv.Splits.from_labels(np.arange(60) % 15)
    result = jaxcv.resample(
        Ridge(), X, Y, folds, [1], metric="r2", sample_weight=np.arange(60) >= 45
    )
    close(
        result.mean, jaxcv.resample(Ridge(), X[45:], Y[45:], LeaveOneOut(), [1], metric="r2").mean
    )


def test_best_is_accepted_back_for_several_targets():
    targets = np.column_stack([np.sin(50 * Y), X[:, 0]])
    result = jaxcv.resample(Ridge(), X, targets, 4, [0.01, 0.3, 30])
    assert result.best[0] != result.best[1]
    close(result.predict(X, at=result.best), result.predict(X))
    close(jaxcv.bag(Ridge(), X, targets, 4, result.best).at, result.best)
