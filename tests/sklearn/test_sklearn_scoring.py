"""How the drop-ins score: undefined folds, class labels, routed metadata and offsets."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model, metrics, model_selection
from sklearn.metrics import get_scorer, make_scorer

import jaxcv
from jaxcv import sklearn as ours
from jaxcv.sklearn import logistic, ridge
from tests.examples import close
from tests.sklearn.test_sklearn import TIGHT, check

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

rng = np.random.default_rng(1)
X = rng.normal(size=(40, 4)).round(2)
Y = (X @ [1, -0.5, 0, 0.2] + rng.normal(size=40) * 0.5).round(2)
W, OTHER = rng.uniform(0.2, 3, (2, 40))
FOLD = np.arange(40) % 4
F4 = jaxcv.Splits.from_labels(FOLD)
PAIRS = list(F4.split())
WORDS = np.where(Y > 0, "yes", "no")
RIDGE = {"alphas": [30, 1, 0.1]}
LOGISTIC = {
    "Cs": [0.01, 1, 100],
    "l1_ratios": [0],
    "solver": "newton-cholesky",
    "use_legacy_attributes": False,
    **TIGHT,
}


def both(name, X, y, weight=None, params=(), **options):
    """Ours and scikit-learn's, fitted alike."""
    classes = (getattr(module, name) for module in (ours, linear_model))
    return [cls(**options).fit(X, y, weight, **dict(params)) for cls in classes]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_a_fold_of_zero_weights_has_no_say_in_the_lasso():
    lasso = ours.LassoCV().fit(X, Y, sample_weight=np.arange(40) >= 8)
    close(lasso.alpha_, 0.04140145)
    close(lasso.coef_, [1.00622476, -0.68333188, 0, 0.06621303])
    assert np.isnan(lasso.mse_path_[:, 0]).all()


@pytest.mark.parametrize(
    ("name", "y", "options"),
    [
        ("ElasticNetCV", Y, {"alphas": [1, 0.1, 0.01], "l1_ratio": [0.2, 0.9], **TIGHT}),
        ("RidgeCV", Y, RIDGE),
        ("RidgeCV", Y, RIDGE | {"scoring": "explained_variance"}),
        ("LogisticRegressionCV", WORDS, LOGISTIC | {"scoring": "neg_log_loss"}),
        ("LogisticRegressionCV", WORDS, LOGISTIC | {"scoring": "f1"}),
        ("LogisticRegressionCV", WORDS, LOGISTIC | {"scoring": "neg_log_loss", "refit": False}),
    ],
)
@pytest.mark.parametrize("side", ["test", "train"])
def test_a_fold_of_zero_weights_is_as_if_absent(name, y, options, side):
    weight = W * (FOLD > 0)
    first = PAIRS[0] if side == "test" else PAIRS[0][::-1]
    mine = getattr(ours, name)(cv=[first, *PAIRS[1:]], **options).fit(X, y, weight)
    theirs = getattr(linear_model, name)(cv=PAIRS[1:], **options).fit(X, y, weight)
    close(mine.coef_, theirs.coef_, atol=1e-7)
    close(getattr(mine, "best_score_", 0), getattr(theirs, "best_score_", 0))


def test_a_fold_of_one_class_has_no_say_in_the_auc():
    y, options = (Y > 0) & (FOLD > 0), LOGISTIC | {"scoring": "roc_auc", "Cs": [100, 1, 0.01]}
    mine = ours.LogisticRegressionCV(cv=F4, **options).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(cv=PAIRS[1:], **options).fit(X, y)
    assert mine.C_ == theirs.C_ != 100
    close(mine.scores_[1:], theirs.scores_)


def test_rounding_in_a_constant_fold_does_not_decide_r2():
    y = np.where(FOLD > 0, Y, 0.9)  # whose weighted mean rounds, so scikit-learn gets -1e32
    mine = ours.RidgeCV(cv=F4, **RIDGE).fit(X, y, W)
    theirs = linear_model.RidgeCV(cv=PAIRS[1:], **RIDGE).fit(X, y, W)
    assert mine.alpha_ == theirs.alpha_
    close(mine.best_score_, theirs.best_score_ * 3 / 4)


@pytest.mark.parametrize("k", [40, 39])
def test_r2_on_single_rows_warns_and_chooses_the_first_penalty(k):
    with pytest.warns(UserWarning, match="No penalty has a defined score"):
        assert ours.RidgeCV(cv=k, **RIDGE).fit(X, Y).alpha_ == 30


def test_recall_is_of_the_second_class():
    fit = ours.LogisticRegressionCV(cv=F4, scoring="recall", **LOGISTIC).fit(X, (Y > 0) + 1)
    close(fit.scores_.mean(axis=(0, 1)), [0.91666667, 0.825, 0.86666667])


def likelihood_less_C(estimator, X, y, sample_weight):
    right = estimator.predict_proba(X)[estimator.classes_ == y[:, None]]
    return sample_weight @ np.log(right) - estimator.C


THREE = np.array(["low", "mid", "top"])[(Y > 0) * (1 + (FOLD > 0) * (X[:, 2] > 0))]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("y", "scoring"),
    [
        (WORDS, "precision"),
        (WORDS, "neg_brier_score"),
        (WORDS, make_scorer(metrics.fbeta_score, beta=2)),
        (WORDS, likelihood_less_C),
        ((Y > 0) + 1, "average_precision"),
        (THREE, "recall_macro"),  # the first fold lacks a class
        (THREE, "d2_log_loss_score"),
    ],
)
def test_scorers_get_the_classes(y, scoring):
    mine, theirs = both("LogisticRegressionCV", X, y, W, cv=F4, scoring=scoring, **LOGISTIC)
    close(mine.scores_, theirs.scores_, 1e-5)


def test_balancing_passes_over_a_class_of_zero_weights():
    weight, options = W * (THREE != "mid"), LOGISTIC | {"cv": F4, "scoring": "neg_brier_score"}
    by_hand = {label: weight.sum() / (3 * W[label == THREE].sum()) for label in ("low", "top")}
    balanced, plain = (
        ours.LogisticRegressionCV(class_weight=given, **options).fit(X, THREE, weight)
        for given in ("balanced", by_hand)
    )
    close(balanced.scores_, plain.scores_)


def test_a_scorers_own_positive_class_prevails():
    scoring = make_scorer(metrics.recall_score, pos_label="no")
    mine = ours.LogisticRegressionCV(cv=F4, scoring=scoring, **LOGISTIC).fit(X, WORDS)
    theirs = linear_model.LogisticRegressionCV(cv=F4, scoring="recall", **LOGISTIC).fit(X, Y <= 0)
    close(mine.scores_, theirs.scores_)


def test_ridges_scorers_get_frames_as_given():
    def error_by_name(estimator, X, y):
        return -((y - estimator.predict(X)) * X["a"]).abs().mean()

    frame = pd.DataFrame(X, columns=[*"abcd"])
    check("RidgeCV", frame, pd.Series(Y), cv=F4, scoring=error_by_name, **RIDGE)


def test_ridge_keeps_weights_from_a_scorer_that_takes_none():
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        check("RidgeCV", X, Y, W, cv=F4, scoring="neg_max_error", **RIDGE)


def test_ridge_passes_over_a_penalty_whose_scorer_fails():
    def fussy(estimator, X, y):
        return estimator.score(X, y) + 0 / int(estimator.alpha != 1)

    with pytest.warns(UserWarning, match="Scoring failed"):
        mine = ours.RidgeCV(cv=F4, scoring=fussy, **RIDGE).fit(X, Y)
    close(mine.best_score_, linear_model.RidgeCV([30, 0.1], cv=F4).fit(X, Y).best_score_)


SCORED = [
    ("RidgeCV", Y, "r2", RIDGE),
    ("RidgeCV", Y, "r2", RIDGE | {"cv": F4}),
    ("RidgeCV", Y, "explained_variance", RIDGE | {"cv": F4}),
    ("LogisticRegressionCV", WORDS, "neg_log_loss", LOGISTIC | {"cv": F4}),
    ("LogisticRegressionCV", WORDS, "f1", LOGISTIC | {"cv": F4, "class_weight": {"no": 3}}),
    ("LogisticRegressionCV", WORDS, "roc_auc", LOGISTIC | {"cv": F4, "class_weight": "balanced"}),
]


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(("name", "y", "scoring", "options"), SCORED)
@pytest.mark.parametrize("wanted", [True, False, "other"])
def test_scorers_get_the_weights_that_they_request(name, y, scoring, options, wanted):
    scorer = get_scorer(scoring).set_score_request(sample_weight=wanted)
    params = {"other": OTHER} if wanted == "other" else {}
    mine, theirs = both(name, X, y, W, params, scoring=scorer, **options)
    attribute = "best_score_" if name == "RidgeCV" else "scores_"
    close(getattr(mine, attribute), getattr(theirs, attribute))
    close(mine.coef_, theirs.coef_)


@pytest.mark.usefixtures("routing")
def test_an_unweighted_scorer_scores_rows_of_zero_weight():
    scoring = get_scorer("r2").set_score_request(sample_weight=False)
    check("RidgeCV", X, Y, W * (FOLD > 0), cv=F4, scoring=scoring, **RIDGE)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("cv", [None, F4])
def test_with_routing_ridge_weights_the_scores_that_scikit_learn_does(cv):
    check("RidgeCV", X, Y, W, cv=cv, **RIDGE)
    check("RidgeCV", X, Y, W, cv=cv, scoring="r2", **RIDGE)


@pytest.mark.usefixtures("routing")
def test_a_named_scorer_with_a_request_stays_in_the_kernel(monkeypatch):
    for module in (ridge, logistic):
        monkeypatch.delattr(module, "by_scorer")
    for name, y, scoring, options in SCORED[1::2]:
        scorer = get_scorer(scoring).set_score_request(sample_weight=False)
        getattr(ours, name)(scoring=scorer, **options).fit(X, y, W)


@pytest.mark.skipif(linear_model.LogisticRegressionCV().scoring != "warn", reason="it has changed")
def test_the_default_scoring_warns_of_its_change():
    with pytest.warns(FutureWarning, match="default value of the parameter 'scoring' will change"):
        mine = ours.LogisticRegressionCV(cv=F4, **LOGISTIC).fit(X, WORDS)
    theirs = linear_model.LogisticRegressionCV(cv=F4, **LOGISTIC).fit(X, WORDS)
    close(mine.scores_, theirs.scores_)


@pytest.mark.parametrize(
    ("form", "scoring"), [(np.array, "neg_log_loss"), (sparse.csr_array, "f1")]
)
def test_liblinear_penalizes_the_intercept(form, scoring):
    y, solver = Y > -0.5, {"solver": "liblinear", "intercept_scaling": 0.5, **TIGHT}
    options = LOGISTIC | solver | {"cv": F4, "scoring": scoring}
    mine, theirs = both("LogisticRegressionCV", form(X), y, W, **options)
    close(mine.scores_, theirs.scores_, 1e-5)
    close(mine.coefs_paths_, theirs.coefs_paths_, 1e-5, 1e-6)
    # scikit-learn's own refit drops intercept_scaling.
    refit = linear_model.LogisticRegression(C=theirs.C_, **solver).fit(X, y, W)
    close(mine.decision_function(X), refit.decision_function(X), 1e-5)
    with pytest.raises(ValueError, match="is for two classes"):
        ours.LogisticRegressionCV(**options).fit(X, THREE)


OFFSET = np.log(5 * W)
COUNTS = rng.poisson(np.exp(OFFSET + X[:, 0] / 2))
RATES = ours.ResampledCV(jaxcv.Poisson(0, standardize=False), 2, [0.1])


def r2_of_a_refit(train, test):
    """Counts with an exposure are fitted as rates that are weighted by it."""
    exposure = np.exp(OFFSET)
    refit = linear_model.PoissonRegressor(
        alpha=0.1 / exposure[train].mean(), solver="newton-cholesky", **TIGHT
    ).fit(X[train], (COUNTS / exposure)[train], exposure[train])
    return metrics.r2_score(COUNTS[test], refit.predict(X[test]) * exposure[test])


@pytest.mark.usefixtures("routing")
def test_cross_val_score_takes_an_offset():
    scores = model_selection.cross_val_score(RATES, X, COUNTS, cv=F4, params={"offset": OFFSET})
    close(scores, [r2_of_a_refit(*pair) for pair in PAIRS])


def test_score_takes_an_offset_and_says_how_to_route_one():
    train, test = PAIRS[0]
    fit = sklearn.clone(RATES).fit(X[train], COUNTS[train], offset=OFFSET[train])
    close(fit.score(X[test], COUNTS[test], offset=OFFSET[test]), r2_of_a_refit(train, test))
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        model_selection.cross_val_score(
            RATES, X, COUNTS, cv=F4, params={"offset": OFFSET}, error_score="raise"
        )
