"""Categories and gaps, against scikit-learn's encoders refitted in each resample."""

import pickle

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import OneHotEncoder

import jaxcv
from jaxcv import Lasso, Ridge
from jaxcv.engine.resources import Resources
from jaxcv.inputs.dataset import read_dataset
from jaxcv.sklearn import ResampledCV
from tests import reference
from tests.examples import FOLDS_OF_FORTY, close, outcome_for, real

GRID, ROW = np.array([0.3, 0.03, 0.003]), np.arange(40)
COUNTS = np.random.default_rng(3).integers(1, 4, 40)


def table():
    """Some fold lacks a third level, a second level, any gap, or any spread in a column."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": np.where(ROW % 7 == 0, np.nan, 2000 + rng.normal(size=40)),
            "zone": np.where(ROW % 9 == 1, None, rng.choice(["east", "north", "west"], 40)),
            "age": rng.normal(size=40),
            "roof": np.where(ROW == 5, "tin", rng.choice(["slate", "clay"], 40)),
            "pool": np.where(ROW == 2, "yes", "no"),
            "rate": np.where(ROW == 3, np.nan, rng.normal(size=40)),
            "seldom": np.select([ROW % 4 == 0, ROW % 8 == 1], [0.7, 0.1], np.nan),
        }
    )
    return X, X["age"].to_numpy() + (X["roof"] == "clay").to_numpy() + rng.normal(size=40) / 2


X, Y = table()
COMPLETE = X[["zone", "age", "roof", "pool"]]


def encoded(X, counts, new=None):
    """All rows, and any `new` ones, in the columns that the counted rows lead to."""
    text = [*X.select_dtypes(exclude="number")]
    encoder = make_column_transformer(
        (OneHotEncoder(drop="if_binary", handle_unknown="ignore"), text),
        remainder=SimpleImputer(add_indicator=True),
        sparse_threshold=0,
    )
    encoder.fit(X.iloc[np.arange(len(X)).repeat(np.asarray(counts, int))])
    return encoder.transform(X), encoder.transform(X if new is None else new)


def refitted(model, X, y, splits, grid, weight=1):
    unit = weight / np.mean(weight)
    return np.vstack(
        [
            reference.scores(model, encoded(X, w * weight)[0], y, [w * unit], [v * unit], grid)
            for w, v in zip(splits.train, splits.test, strict=True)
        ]
    )


def tune(X=X, y=Y, model=None, splits=FOLDS_OF_FORTY, grid=GRID, **options):
    return jaxcv.resample(model or Ridge(), X, y, splits, grid, **{"missing": "impute"} | options)


pytestmark = [pytest.mark.filterwarnings(f"ignore:{start}") for start in ("Found unk", "Skipping")]
MODELS = {
    "ridge": Ridge(),
    "lasso": Lasso(),
    "no intercept": Ridge(standardize=False, intercept=False),
    "logistic": jaxcv.Logistic(0.5),
    "knn": jaxcv.KNNRegressor(),
    "kernel": jaxcv.KernelRidge(),
    "preprocessed": jaxcv.Preprocessed(jaxcv.PCA(2), Ridge()),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_resample_encodes_for_itself(name):
    model, grid = MODELS[name], np.array([9, 5, 2]) if name == "knn" else GRID
    y = outcome_for(model, Y)
    result = tune(X, y, model, grid=grid, sample_weight=COUNTS)
    close(result.scores, refitted(model, X, y, result.splits, grid, COUNTS))


@pytest.mark.parametrize("scheme", [jaxcv.Bootstrap(30), jaxcv.MonteCarlo(6), jaxcv.TimeSeries(8)])
def test_shared_moments_are_recoded_in_every_scheme(scheme):
    result = tune(splits=scheme)
    close(result.scores, refitted(Ridge(), X, Y, result.splits, GRID))


def test_many_targets():
    result = tune(y=np.c_[Y, -Y, Y**2])
    assert result.methods["partial-fractions"] >= 3
    close(result.scores[..., 2], refitted(Ridge(), X, Y**2, result.splits, GRID))


@pytest.mark.parametrize("name", ["ridge", "kernel"])
def test_one_decomposition_serves_the_resamples_that_have_every_level(name):
    model = Ridge(standardize=False) if name == "ridge" else MODELS[name]
    result = tune(COMPLETE, model=model, splits=jaxcv.LeaveOneOut())
    assert result.methods["one-decomposition"] >= 38
    close(result.scores, refitted(model, COMPLETE, Y, result.splits, GRID))


@given(st.integers(0, 2**32 - 1))
def test_any_training_rows_give_scikit_learns_columns(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 4, 40) * (rng.permutation(40) < rng.integers(1, 41))
    dataset = read_dataset(MODELS["kernel"], X, Y, Resources.of(), missing="impute")
    own = dataset.encoded(MODELS["kernel"]).on_host(dataset.data.replace(weight=1.0 * counts)).X
    expected = encoded(X, counts)[0]
    close(own @ own.T, expected @ expected.T, 1e-12)


@pytest.mark.parametrize(
    ("name", "outcome", "model"),
    [
        ("ames.csv.gz", "Sale_Price", Lasso()),
        ("ames.csv.gz", "Sale_Price", Ridge()),
        ("credit.csv.gz", "Status", jaxcv.Logistic()),
    ],
    ids=["ames lasso", "ames ridge", "credit"],
)
def test_real_tables(name, outcome, model):
    X = real(name)
    y = X.pop(outcome).to_numpy()
    y = 1.0 * (y == "good") if model.classifies else np.log(y)
    result = tune(X, y, model, 3, GRID[1:])
    close(result.scores, refitted(model, X, y, result.splits, GRID[1:]))


def test_new_rows_with_new_levels_and_new_gaps():
    new = X[:4].assign(zone=["moon", None, "east", "west"], pool="maybe", age=[np.nan, 1, 2, None])
    result = pickle.loads(pickle.dumps(tune(sample_weight=COUNTS)))
    old, rows = encoded(X, COUNTS, new)
    expected = reference.predictions(Ridge(), old, Y, COUNTS, [result.best], rows)[:, 0]
    for form in new, new[new.columns[::-1]], new.to_dict("records"), new.to_numpy().tolist():
        close(result.predict(form), expected)
    close(result.predict(pl.DataFrame(new.to_dict("records")[1:2])), expected[1:2])
    with pytest.raises(ValueError, match=r"X lacks the columns \['zone'\]"):
        result.predict(new.drop(columns="zone").to_dict("records"))
    with pytest.raises(ValueError, match=r"'zone' of X has 3, but .* such as 'east'"):
        result.predict(new.assign(zone=3))
    with pytest.raises(ValueError, match=r"row 0, column 'age'.*missing=\"impute\""):
        tune(COMPLETE, missing="raise").predict(new)


@pytest.mark.parametrize(
    "form",
    [
        pl.from_pandas(X),
        pl.from_pandas(X)
        .cast({"zone": pl.Categorical, "pool": pl.Enum(["yes", "-", "no"])})
        .lazy(),
        pa.Table.from_pandas(X),
        pa.Table.from_pandas(X.astype({"zone": "category"})),
        X.astype({"roof": pd.CategoricalDtype(["tin", "straw", "slate", "clay"], ordered=True)}),
        X.convert_dtypes(),
        X.convert_dtypes(dtype_backend="pyarrow"),
        X.astype(object),
    ],
    ids=["polars", "enum", "arrow", "dictionary", "category", "nullable", "backed", "object"],
)
def test_every_form_of_a_table_gives_the_same_result(form):
    result, plain = tune(form), tune()
    assert result.columns == plain.columns
    close(result.scores, plain.scores, 1e-12)
    close(result.predict(form), plain.predict(X), 1e-12)


@pytest.mark.parametrize(
    ("dtype", "jump", "rtol"), [("float32", 2e3, 1e-3), ("float64", 1e8, 1e-6)]
)
def test_held_out_rows_far_away_do_not_hide_a_columns_spread(dtype, jump, rtol):
    given = pd.DataFrame({"x": np.where(ROW % 5, X["age"] + jump * (ROW >= 18), np.nan)})
    splits = jaxcv.Splits.from_indices([(ROW[:13], ROW[13:18])], 40)
    close(
        tune(given, splits=splits, dtype=dtype).scores,
        refitted(Ridge(), given, Y, splits, GRID),
        rtol,
    )


def test_arrays_with_gaps():
    numbers = X.select_dtypes("number")
    given = numbers.to_numpy(copy=True)
    result = tune(given, dtype="float32")
    assert result.columns[:3] == [0, "0=missing", 1]
    close(given, numbers.to_numpy())
    close(result.scores, refitted(Ridge(), numbers, Y, result.splits, GRID), 1e-4)


def test_names_reach_coefficients_options_and_the_summary():
    result = tune(model=Lasso(penalty_factor={"zone": np.inf, "zone=west": 1, "rate": np.inf}))
    assert list(result.coef_frame()["column"]) == result.columns
    assert result.columns[:6] == [
        *["size", "size=missing"],
        *["zone=east", "zone=north", "zone=west", "zone=missing"],
    ]
    ever = dict(zip(result.columns, result.coef_path.any(axis=0), strict=True))
    assert [name for name in ever if name[:4] in ("zone", "rate") and ever[name]] == ["zone=west"]
    assert "pool=yes" in result.columns
    assert "Encoded 3 columns as 8 dummies: 'zone', 'roof', 'pool'" in str(result)
    assert "Imputed 3 columns by the training mean" in str(result)
    assert "roof=clay" in [text.get_text() for text in result.plot_path().get_legend().texts]

    factors = pd.Series([1, np.inf, 1, 2, 1, 1, 1], X.columns)
    close(*(tune(model=Lasso(penalty_factor=v)).scores for v in (factors[::-1], list(factors))))


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"id{i}" for i in ROW], "has 40 different texts in 40 rows"),
        (["1", "2.5"] * 20, "has numbers kept as text"),
        (["1", "2", "3", "?"] * 10, "has numbers kept as text, and '\\?'"),
        ([f"${i // 2},000" for i in ROW[:-1]] + ["ask"], "has numbers kept as text, and 'ask'"),
        (["a", "b", "c", 1] * 10, "mixes text with 1"),
    ],
)
def test_text_that_is_no_category_is_refused_unless_it_is_declared(column, message):
    given = X.assign(odd=column)
    with pytest.raises(ValueError, match=f"Column 'odd' of X {message}"):
        tune(given)
    dataset = read_dataset(
        Ridge(), given.astype({"odd": "category"}), Y, Resources.of(), missing="impute"
    )
    assert dataset.columns[-1].startswith("odd=")


def test_other_refusals():
    with pytest.raises(ValueError, match=r"NaN at row 0, column 'size'.*missing=\"impute\""):
        tune(missing="raise")
    with pytest.raises(ValueError, match="inf at row 0, column 'age'"):
        tune(X.assign(age=np.inf))
    with pytest.raises(ValueError, match="would be named 'pool=yes'"):
        tune(X.assign(**{"pool=yes": 1}))
    with pytest.raises(ValueError, match="'odd' of X must have one category in each row"):
        tune(X.assign(odd=["a", ["b"]] * 20))
    with pytest.raises(ValueError, match="categories were of another type"):
        tune(X.assign(age=pd.cut(X["age"], 3))).predict(X)
    with pytest.raises(ValueError, match="needs sorted classes"):
        ResampledCV(jaxcv.Logistic()).fit(COMPLETE, Y > 0, event=False)
    with pytest.raises(ValueError, match="missing must be"):
        tune(missing="drop")


def test_nested_and_bag():
    result = jaxcv.nested(Ridge(), X, Y, FOLDS_OF_FORTY, 4, missing="impute")
    for b, at in enumerate(result.chosen):
        close(result.scores[b], refitted(Ridge(), X, Y, result.splits, [at])[b, 0])
    bagged = jaxcv.bag(Ridge(), X, Y, jaxcv.Bootstrap(5), 0.1, missing="impute")
    members = [
        reference.predictions(Ridge(), rows := encoded(X, w)[0], Y, w, [0.1], rows)[:, 0]
        for w in bagged.splits.train
    ]
    close(bagged.predict(X), np.mean(members, axis=0))
    assert list(bagged.to_frame()["column"]) == result.final.columns


@pytest.mark.usefixtures("x64")
def test_curves_and_its_gradient():
    def total(grid):
        return jaxcv.curves(Ridge(), X, Y, FOLDS_OF_FORTY, grid, missing="impute").sum()

    value, slope = jax.jvp(total, (GRID,), (GRID,))
    up, down = (refitted(Ridge(), X, Y, FOLDS_OF_FORTY, GRID * v).sum() for v in (1.001, 0.999))
    close(value, tune().scores.sum())
    close(slope, (up - down) / 0.002, 1e-4)


def test_simulate_and_scikit_learn():
    splits = {"cv": FOLDS_OF_FORTY}
    study = jaxcv.simulate(
        Ridge(), lambda _: (X, Y), GRID, n_datasets=2, splits=splits, n_fresh=40, missing="impute"
    )
    close(study.estimates["cv"][1], tune().mean)
    estimator = ResampledCV(Ridge(), 4, GRID, missing="impute")
    close(estimator.fit(X, Y).predict(X), tune(splits=4).predict(X))
    assert estimator.feature_names_in_.tolist() == [*X]
    assert np.isfinite(cross_val_score(estimator, X, Y, cv=2, error_score="raise")).all()


def test_event_chooses_the_class():
    labels = np.where(outcome_for(MODELS["logistic"], Y), "sick", "well")
    usual, sick = (
        tune(y=labels, model=MODELS["logistic"], splits=4, event=e) for e in (None, "sick")
    )
    assert sick.classes.tolist() == ["well", "sick"]
    assert "probability of 'sick', against 'well'" in str(sick)
    close(sick.scores, usual.scores)
    close(sick.coef, -usual.coef, 1e-5)
    close(sick.predict_proba(X), usual.predict_proba(X)[:, ::-1], 1e-5)
    assert sick.predict(X).tolist() == usual.predict(X).tolist()
    for y, model, message in [
        (labels, jaxcv.Logistic(), "event is 'ill', but y has the classes"),
        (np.where(ROW < 9, "ill", labels), jaxcv.Logistic(), "pass y == 'ill'"),
        (Y, Ridge(), "Ridge is not a classifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            tune(y=y, model=model, event="ill")
