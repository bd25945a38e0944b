"""The drop-ins, against the classes that they replace."""

import numpy as np
import pytest
import sklearn
from sklearn import linear_model, model_selection
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import jaxcv
from jaxcv import sklearn as ours
from tests.examples import close, real

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

CONCRETE, BRCA = real("concrete.csv").iloc[::3], real("brca.csv")
X, Y = CONCRETE.iloc[:, :-1], CONCRETE.iloc[:, -1]
W = np.random.default_rng(0).uniform(0.2, 3, len(Y))
TWO = np.column_stack([Y, X["water"] * np.log(X["age"])])
ALPHAS = np.geomspace(1, 1e6, 7)
TIGHT = {"tol": 1e-13, "max_iter": 100_000}


def check(name, X, y, weight=None, rtol=1e-6, **options):
    """Every fitted attribute of scikit-learn's, but for the solver's own reports."""
    mine, theirs = (
        getattr(module, name)(**options).fit(X, y, sample_weight=weight)
        for module in (ours, linear_model)
    )
    for attribute in (key for key in vars(theirs) if key.endswith("_") and key[0] != "_"):
        a, b = getattr(mine, attribute), getattr(theirs, attribute)
        if isinstance(b, dict):
            assert a.keys() == b.keys()
            a, b = [*a.values()], [*b.values()]
        assert np.shape(a) == np.shape(b), attribute
        if attribute == "dual_gap_":
            assert abs(a) < 1e-7
        elif np.asarray(b).dtype.kind == "f":
            close(a, b, rtol, rtol * np.abs(b).max() / 10)
        elif attribute not in ("n_iter_", "solver_"):
            assert np.array_equal(a, b), attribute
    close(mine.score(X, y), theirs.score(X, y), rtol)


@pytest.mark.parametrize(
    ("y", "weight", "options"),
    [
        (Y, None, {"store_cv_results": True}),
        (Y, W, {"store_cv_results": True, "fit_intercept": False}),
        (Y, W, {"store_cv_results": True, "scoring": "neg_median_absolute_error"}),
        (TWO, None, {"alpha_per_target": True, "store_cv_results": True}),
        (TWO, None, {"alpha_per_target": True, "scoring": "r2"}),
        (Y, W, {"cv": 5}),
        (TWO, None, {"cv": 5, "scoring": "explained_variance"}),
    ],
)
def test_ridge(y, weight, options):
    check("RidgeCV", X, y, weight, alphas=ALPHAS, **options)


@pytest.mark.parametrize(
    ("name", "weight", "options"),
    [
        ("LassoCV", None, {}),
        ("LassoCV", W, {"alphas": [0.1, 10, 1], "fit_intercept": False, "cv": jaxcv.Bootstrap(5)}),
        ("ElasticNetCV", W, {"l1_ratio": [0.2, 0.9], "alphas": 20}),
    ],
)
def test_lasso_and_elastic_net(name, weight, options):
    check(name, X, Y, weight, **TIGHT, **options)


def test_an_undefined_r2_follows_scikit_learn():
    check("RidgeCV", X, np.where(np.arange(len(Y)) < 100, 30, Y), alphas=ALPHAS, cv=5)


def test_a_models_options_can_be_searched():
    estimator = ours.ResampledCV(jaxcv.ElasticNet()).set_params(model__l1_ratio=0.9, splits=3)
    assert (estimator.model, estimator.splits) == (jaxcv.ElasticNet(0.9), 3)


def test_ridge_on_spectra():
    table = real("meats.csv")
    check("RidgeCV", table.iloc[:, :100], table["fat"], rtol=1e-5, alphas=np.geomspace(1e-6, 1, 7))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "class_weight": "balanced", "use_legacy_attributes": False},
        {"scoring": "neg_mean_absolute_error"},
        {"scoring": "balanced_accuracy", "refit": False, "use_legacy_attributes": True},
    ],
)
def test_logistic(options):
    X, Cs = scale(BRCA.iloc[:, :-1]), np.geomspace(1e-2, 10, 4)
    check(
        "LogisticRegressionCV",
        X,
        (BRCA["diagnosis"] == "M").astype(int),
        Cs=Cs,
        solver="newton-cholesky",
        **TIGHT,
        **options,
    )


def test_multinomial_with_several_ratios():
    X, y = load_iris(return_X_y=True)
    options = {"l1_ratios": [0.2, 0.8], "Cs": [0.1, 1], "scoring": "neg_log_loss", "cv": 3}
    options["fit_intercept"] = False  # with one, saga stops before it has converged
    check("LogisticRegressionCV", scale(X), y, rtol=1e-5, solver="saga", **TIGHT, **options)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_positive(name):
    check(name, scale(X), Y, W, positive=True, alphas=8, **TIGHT)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.ElasticNetCV(l1_ratio=0), "no automatic grid"),
        (ours.ElasticNetCV(l1_ratio=[0.5, 2]), "l1_ratio must be"),
        (ours.RidgeCV(alphas=[1, -1]), "alphas has -1"),
        (ours.RidgeCV(alphas=[1, 0]), r"alphas\[1\] == 0.0, must be > 0"),
        (ours.ResampledCV(linear_model.Ridge()), "must be a jaxcv model"),
    ],
)
def test_what_cannot_be_honoured_raises(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(X, Y > 30)


def test_penalties_as_text_are_a_type_error():
    with pytest.raises(TypeError, match="alphas must hold numbers"):
        ours.LassoCV(alphas=[1, "2"]).fit(X, Y)


def test_pipelines_and_routed_groups():
    groups, scores = np.arange(len(Y)) // 4, []
    for module in (ours, linear_model):
        lasso = module.LassoCV(cv=model_selection.GroupKFold(2), **TIGHT)
        with sklearn.config_context(enable_metadata_routing=True):
            pipeline = clone(make_pipeline(StandardScaler(), lasso))
            scores.append(
                model_selection.cross_val_score(pipeline, X, Y, cv=2, params={"groups": groups})
            )
    close(*scores)


def test_resampled_cv_is_resample():
    groups, y = np.arange(len(Y)) // 4, np.where(Y > 30, "strong", "weak")
    arguments = jaxcv.KNNClassifier(), jaxcv.KFold(3), [1, 9, 25]
    estimator = clone(ours.ResampledCV(*arguments, rule="one_se")).fit(X, y, groups=groups)
    result = jaxcv.resample(arguments[0], X, y, *arguments[1:], groups=groups)
    assert estimator.best_ == result.one_se
    assert estimator.result_.columns == list(X)
    close(estimator.predict_proba(X), result.predict_proba(X, "one_se"))
    assert not hasattr(estimator, "coef_")


@pytest.mark.parametrize(
    "cv",
    [
        jaxcv.KFold(4, 2),
        jaxcv.Bootstrap(3),
        jaxcv.Holdout(),
        jaxcv.TimeSeries(3),
        jaxcv.KFold(3).weights(len(Y)),
    ],
    ids=str,
)
def test_schemes_serve_as_cv(cv):
    search = model_selection.GridSearchCV(
        linear_model.Ridge(), {"alpha": [0]}, cv=cv, scoring="neg_mean_squared_error"
    )
    expected = jaxcv.resample(jaxcv.Ridge(), X, Y, cv, [0])
    close(-search.fit(X, Y).best_score_, expected.scores.mean())
    assert cv.get_n_splits() == len(expected.splits)
