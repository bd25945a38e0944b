"""scikit-learn's estimators, on jaxcv's splits, score as they do in scikit-learn."""

import contextlib
import pickle
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    ParameterGrid,
    cross_val_predict,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

import jaxcv
from tests.examples import close, regression

X, Y = regression(60, 5)
LABELS = np.where(Y + 2 * np.sin(50 * Y) > np.median(Y), "yes", "no")
FOREST = RandomForestRegressor(5, random_state=0)
MSE = "neg_mean_squared_error"


@pytest.mark.parametrize("scheme", [jaxcv.KFold(3), jaxcv.Bootstrap(3)], ids=type)
def test_a_forest_equals_grid_search(scheme):
    grid = {"max_depth": [1, None], "max_features": [1, 1.0, "sqrt"]}
    result = jaxcv.resample(FOREST, X, Y, scheme, grid)
    peer = GridSearchCV(FOREST, grid, cv=result.splits, scoring=MSE).fit(X, Y)
    close(result.scores, [-peer.cv_results_[f"split{b}_test_score"] for b in range(3)], 1e-12)
    assert repr(result.best) == repr(peer.best_params_)
    close(result.predict(X), peer.predict(X), 1e-12)
    other = FOREST.__sklearn_clone__().set_params(max_depth=2, max_features=1).fit(X, Y)
    close(result.predict(X, {"max_depth": 2, "max_features": 1}), other.predict(X), 1e-12)
    close(result.apparent[result.mean.argmin()], np.mean((peer.predict(X) - Y) ** 2))
    assert "RandomForestRegressor on 60 rows × 5 columns" in str(pickle.loads(pickle.dumps(result)))
    assert len(result.to_frame("polars")) == 6
    assert [label.get_text() for label in result.plot()[0].get_xticklabels()] == ["1", "None"]
    pyplot.close("all")


@pytest.mark.parametrize(
    ("model", "y", "names"),
    [
        (
            RandomForestClassifier(5, random_state=0),
            LABELS,
            ["neg_log_loss", "roc_auc", "f1_macro"],
        ),
        (SVC(), LABELS, ["accuracy", "roc_auc", "average_precision", "balanced_accuracy"]),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.2), LABELS, ["accuracy"]),
        (LogisticRegression(), np.arange(60) % 3, ["neg_log_loss", "f1_macro", "roc_auc_ovr"]),
    ],
    ids=["forest", "no probabilities", "own threshold", "three classes"],
)
def test_classifiers_equal_cross_val_score(model, y, names):
    y = np.unique(y, return_inverse=True)[1]
    result = jaxcv.resample(model, X, y, 3, metric=[*map(metrics.get_scorer, names)])
    for name, scorer in zip(names, result._study.scorers, strict=True):
        expected = np.abs(cross_val_score(model, X, y, cv=result.splits, scoring=name))
        close(result[scorer.name].scores[:, 0], expected, 1e-12)
    assert (result.predict(X) == model.__sklearn_clone__().fit(X, y).predict(X)).all()


def test_a_pipeline_gets_the_users_own_rows():
    frame = pd.DataFrame({"x": X[:, 0], "kind": LABELS, "text": np.where(Y > 2, "so good", "bad")})
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), (CountVectorizer(), "text"))
    model, grid = (
        make_pipeline(steps, Ridge()),
        [{"ridge__alpha": 9}, {"ridge__fit_intercept": False}],
    )
    result = jaxcv.resample(model, frame, Y, 3, grid)
    assert result.best in grid
    expected = cross_val_score(
        model.set_params(ridge__alpha=9), frame, Y, cv=result.splits, scoring=MSE
    )
    close(result.scores[:, 0], -expected)
    close(result.predict(frame[["text", "kind", "x"]]), result.predict(frame))


def test_candidates_may_swap_a_step():
    model = Pipeline([("scale", StandardScaler()), ("fit", Ridge())])
    grid = [
        {"fit": [Ridge(0.01)]},
        {"fit": [Ridge()], "fit__alpha": [100]},
        {"fit": [FOREST], "fit__max_depth": [1, 2]},
    ]
    result = jaxcv.resample(model, X, Y, 3, ParameterGrid(grid))
    peer = GridSearchCV(model, grid, cv=result.splits, scoring=MSE).fit(X, Y)
    close(result.mean, -peer.cv_results_["mean_test_score"])
    close(result.predict(X, result.best), peer.predict(X))
    with pytest.raises(ValueError, match="ParameterGrid"):
        jaxcv.resample(model, X, Y, 3, grid)
    with pytest.raises(ValueError, match="has gaps"):
        jaxcv.resample(FOREST, X, Y, 3, pd.DataFrame({"max_depth": [1, None]}))


@pytest.mark.parametrize("values", [["no", "yes"], [2, 5], [1, 2, 10]], ids=str)
def test_scorers_get_the_labels_and_the_response_that_scikit_learn_gives(values):
    y = np.array(values)[np.argsort(np.argsort(Y + 2 * np.sin(50 * Y))) * len(values) // 60]
    scorers = {
        "own": metrics.make_scorer(lambda truth, predicted: np.mean(truth == predicted)),
        "rand": metrics.get_scorer("adjusted_rand_score"),
        "macro": metrics.get_scorer("f1_macro"),
        "weighted": metrics.get_scorer("f1_weighted"),
        "log": metrics.get_scorer("neg_log_loss"),
    }
    if len(values) == 2:
        scorers["first"] = metrics.make_scorer(metrics.recall_score, pos_label=values[0])
        scorers["hard"] = metrics.make_scorer(
            metrics.average_precision_score, response_method="predict_proba", pos_label=values[0]
        )
    if values[0] != "no":
        scorers["distance"] = metrics.get_scorer("neg_mean_absolute_error")
    metric = [jaxcv.Metric(one, name) for name, one in scorers.items()]
    event = values[0] if len(values) == 2 else None
    result = jaxcv.resample(LogisticRegression(), X, y, 3, metric=metric, event=event)
    for name, one in scorers.items():
        expected = cross_val_score(LogisticRegression(), X, y, cv=result.splits, scoring=one)
        close(np.abs(result[name].scores[:, 0]), np.abs(expected))
    with pytest.raises(ValueError, match="must take sample_weight"):
        jaxcv.resample(LogisticRegression(), X, y, metric=metric[0], sample_weight=np.arange(60))


def test_pooled_metrics_of_labels_use_predict():
    model, metric = (
        FixedThresholdClassifier(LogisticRegression(), threshold=0.8),
        ["f1", "accuracy"],
    )
    for result in (
        jaxcv.resample(model, X, LABELS, 3, metric=metric),
        jaxcv.nested(model, X, LABELS, 3, 2, metric=metric),
    ):
        labels = cross_val_predict(model, X, LABELS, cv=result.splits)
        assert result.estimate("pooled") == pytest.approx(
            metrics.f1_score(LABELS, labels, pos_label="yes")
        )
        assert result["accuracy"].estimate("pooled") == pytest.approx(np.mean(labels == LABELS))


def test_weights_are_repeated_rows():
    counts, folds = np.arange(60) % 3, np.arange(60) % 4
    for model in Ridge(), KNeighborsRegressor(), make_pipeline(StandardScaler(), Ridge()):
        weighted = jaxcv.resample(
            model, X, Y, jaxcv.Splits.from_labels(folds), sample_weight=counts
        )
        X2, y2, folds2 = (v.repeat(counts, axis=0) for v in (X, Y, folds))
        close(
            weighted.scores, jaxcv.resample(model, X2, y2, jaxcv.Splits.from_labels(folds2)).scores
        )
    with pytest.raises(ValueError, match="takes no sample_weight"):
        jaxcv.resample(KNeighborsRegressor(), X, Y, sample_weight=counts + 0.5)


def test_a_fit_that_raises_spoils_no_other():
    with pytest.warns(UserWarning, match="failed at 1 of 2.*'max_depth' parameter"):
        result = jaxcv.resample(FOREST, X, Y, 3, {"max_depth": [-1, 2]})
    assert result.converged.tolist() == [[False, True]] * 3
    assert (result.best, [*result.failures]) == (2, [(0, 0), (1, 0), (2, 0)])
    close(result.scores[:, 1:], jaxcv.resample(FOREST, X, Y, 3, {"max_depth": [2]}).scores)
    with pytest.raises(ValueError, match=r"raised InvalidParameterError.*max_depth"):
        jaxcv.resample(FOREST, X, Y, 3, {"max_depth": [-1]})


def test_nested_bag_and_compare():
    tree, grid = DecisionTreeRegressor(random_state=0), {"max_depth": [1, 3, None]}
    result = jaxcv.nested(tree, X, Y, 3, jaxcv.KFold(4, shuffle=False), grid)
    peer = GridSearchCV(tree, grid, cv=4, scoring=MSE)
    close(result.scores, -cross_val_score(peer, X, Y, cv=result.splits, scoring=MSE))
    lasso = jaxcv.resample(jaxcv.Lasso(), X, Y, result.splits, [0.01])
    close(
        jaxcv.compare({"lasso": lasso, "tree": result}).difference[0], lasso.mean[0] - result.mean
    )
    assert "tuned inside" in str(result)

    bagged = jaxcv.bag(tree, X, Y, jaxcv.Bootstrap(3), {"max_depth": 2})
    tree.set_params(max_depth=2)
    each = [tree.fit(X[rows], Y[rows]).predict(X) for rows, _ in bagged.splits.split()]
    close(bagged.predict(X), np.mean(each, axis=0))
    assert "max_depth" in str(bagged)


@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_other_workers_give_the_same_scores(backend):
    alone, grid = jaxcv.resample(FOREST, X, Y, 3, {"max_depth": [1, 2]}), {"max_depth": [1, 2]}
    with contextlib.ExitStack() as stack:
        if backend == "dask":
            distributed = pytest.importorskip("distributed")
            options = {"processes": False, "n_workers": 2, "dashboard_address": "127.0.0.1:0"}
            stack.enter_context(distributed.Client(**options))
        stack.enter_context(joblib.parallel_config(backend, n_jobs=2))
        close(jaxcv.resample(FOREST, X, Y, 3, grid).scores, alone.scores, 1e-12)


def test_scikit_learns_metrics_score_any_model():
    w = np.random.default_rng(0).uniform(0.5, 2, 60)
    each = [
        metrics.median_absolute_error,
        partial(metrics.d2_pinball_score, alpha=0.3),
        metrics.r2_score,
    ]
    result = jaxcv.resample(
        jaxcv.Ridge(), X, Y, 3, [1e3, 0.1], metric=each, sample_weight=w, keep_predictions=True
    )
    assert result.best == 0.1
    for function, name in zip(
        each, ["median_absolute_error", "d2_pinball_score", "r2_score"], strict=True
    ):
        rows = result.splits.test[1] > 0
        expected = function(Y[rows], result.predictions[rows, 1], sample_weight=w[rows])
        close(result[name].scores[1, 1], expected, 1e-12)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (SVC(), {"metric": "log_loss"}, "predict_proba"),
        (SVC(), {"grid": [1, 2]}, "name its parameters"),
        (SVC(), {"grid": {"depth": [1]}}, "SVC tunes"),
        (SVC(), {"metric": metrics.hinge_loss}, "decision function"),
        (SVC(), {"missing": "impute"}, "imputer"),
        (SVC(kernel="precomputed"), {}, "precomputed"),
        (StandardScaler(), {}, "predict method"),
        (SVC(), {"metric": metrics.confusion_matrix}, "one number"),
    ],
)
def test_refusals(model, options, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(model, X, LABELS, **options)


def test_a_holdouts_standard_error_is_that_of_the_estimators_own_labels():
    """It calls every row negative, so its sensitivity is 0 on any of them."""
    model = FixedThresholdClassifier(LogisticRegression(), threshold=1.1)
    result = jaxcv.resample(model, X, LABELS, jaxcv.Holdout(0.5), metric=["auc", "sensitivity"])
    assert result["sensitivity"].mean == result["sensitivity"].se == 0
    assert result.se > 0


def test_an_unseeded_estimator_predicts_alike_at_the_best_value_however_that_is_named():
    X = np.random.default_rng(0).normal(size=(40, 3))
    result = jaxcv.resample(RandomForestRegressor(3), X, X[:, 0], 2, {"max_depth": [1, 3]})
    np.testing.assert_array_equal(result.predict(X, at=result.best), result.predict(X))
