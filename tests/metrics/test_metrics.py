import jax.numpy as jnp
import numpy as np
import pytest
from sklearn import metrics

import jaxcv
from jaxcv import KFold, KNNClassifier, Lasso, LeaveOneOut, Ridge
from tests.examples import close, regression

X, Y = regression(60, 6)
W = np.random.default_rng(0).uniform(0.2, 3, 60)


def correlation(y, predicted, sample_weight):
    covariance = np.cov(y, predicted, aweights=sample_weight)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def likeliest(p):
    return (p > 0.5 + 1e-12).astype(int) if p.ndim == 1 else p.round(12).argmax(axis=1)


def log_loss(y, p, sample_weight):
    p = np.column_stack([1 - p, p]) if p.ndim == 1 else p
    return np.average(-np.log(np.maximum(p[np.arange(len(y)), y], 1e-15)), weights=sample_weight)


def auc(y, p, sample_weight):
    return metrics.roc_auc_score(y, p.round(12), sample_weight=sample_weight, multi_class="ovr")


REGRESSION = {
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
    "correlation": correlation,
    "deviance": metrics.mean_poisson_deviance,
}
CLASSIFICATION = {
    "log_loss": log_loss,
    "brier": lambda y, p, **w: metrics.brier_score_loss(y, np.minimum(p, 1), **w),
    "error": lambda y, p, **w: metrics.zero_one_loss(y, likeliest(p), **w),
    "accuracy": lambda y, p, **w: metrics.accuracy_score(y, likeliest(p), **w),
    "auc": auc,
}


@pytest.mark.parametrize("task", ["regression", "two classes", "three classes"])
def test_every_metric_from_one_set_of_fits(task):
    if task == "regression":
        model, y, grid, plain = Ridge(), Y + 20, [0.1, 1, 10], REGRESSION
    else:
        model, grid, plain = KNNClassifier(), [2, 5, 9], CLASSIFICATION
        y = Y.argsort().argsort() // (30 if task == "two classes" else 20)
    result = jaxcv.resample(
        model, X, y, KFold(4), grid, metric=list(plain), sample_weight=W, keep_predictions=True
    )
    assert result.metric == next(iter(plain))
    for name, function in plain.items():
        expected = [
            [
                function(y[rows], result.predictions[rows, i], sample_weight=W[rows])
                for i in range(3)
            ]
            for rows in result.splits.test > 0
        ]
        close(result[name].scores, expected, 1e-9)
        better = np.argmax if name in ("r2", "correlation", "accuracy", "auc") else np.argmin
        first = jaxcv.resample(model, X, y, result.splits, grid, metric=name, sample_weight=W)
        assert first.best == grid[better(result[name].mean)]


def test_one_row_test_sets_pool_their_losses():
    result = jaxcv.resample(
        Ridge(), X, Y, LeaveOneOut(), [0.1, 1], metric=["mse", "rmse", "r2"], sample_weight=W
    )
    variance = np.cov(Y, aweights=W, ddof=0)
    close(result["rmse"].mean, np.sqrt(result.mean))
    close(result["rmse"].se, result.se / (2 * np.sqrt(result.mean)))
    close(result["r2"].mean, 1 - result.mean / variance)
    close(result["r2"].apparent, 1 - result.apparent / variance)


def test_the_correlation_with_a_constant_prediction_is_undefined():
    result = jaxcv.resample(Lasso(), X, Y, KFold(4), [100, 0.1], metric="correlation")
    assert np.isnan(result.mean).tolist() == [True, False]
    assert result.best == result.one_se == 0.1


def test_a_users_functions():
    def distance(y, prediction):
        return jnp.abs(y - prediction)

    def closeness(y, prediction, weight):
        return -jnp.average(distance(y, prediction), weights=weight)

    chosen = [distance, jaxcv.Metric(closeness, "close", greater_is_better=True), "mae"]
    result = jaxcv.resample(
        Ridge(),
        X,
        np.column_stack([Y, -Y]),
        KFold(4),
        [1, 0.01, 10],
        metric=chosen,
        sample_weight=W,
    )
    close(result["distance"].scores, result["mae"].scores, 1e-12)
    close(result["close"].scores, -result["mae"].scores, 1e-12)
    assert result["close"].best.tolist() == result.best.tolist() == [0.01, 0.01]


def test_a_users_function_sees_class_numbers_and_probabilities():
    def missed(y, p):
        return p.argmax(axis=1) != y

    result = jaxcv.resample(
        KNNClassifier(), X, np.arange(60) % 3, KFold(4), [1, 3], metric=[missed, "error"]
    )
    close(result.scores, result["error"].scores)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "correlation", "splits": LeaveOneOut()}, "Use KFold"),
        ({"metric": "auc", "splits": jaxcv.TimeSeries(5, 1), "y": Y > 2}, "Use KFold"),
        ({"metric": "auc"}, "needs a classifier, or an outcome of 0 and 1"),
        ({"metric": "deviance"}, "needs counts"),
        ({"metric": ["mse", "mse"]}, "different names"),
        ({"metric": lambda y, p: jnp.mean(y - p)}, "one loss for each row"),
        ({"metric": lambda y, p: np.abs(y - p)}, "Write it with jax.numpy"),
        ({"metric": metrics.roc_curve, "y": Y > 2}, "by one number"),
        (
            {"model": KNNClassifier(), "y": np.arange(60) % 3, "metric": "mse"},
            "more than two classes",
        ),
        ({"model": KNNClassifier()}, "y is continuous"),
        ({"model": KNNClassifier(), "y": ["a"] * 60}, "only the class a"),
    ],
)
def test_a_metric_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(**{"model": Ridge(), "X": X, "y": Y, "splits": 4, "grid": [1]} | options)


def test_a_loss_may_take_further_keywords():
    def absolute(y, prediction, **unused):
        return jnp.abs(y - prediction)

    result = jaxcv.resample(Ridge(), X, Y, 3, [1], metric=[absolute, "mae"])
    close(result.scores, result["mae"].scores)
