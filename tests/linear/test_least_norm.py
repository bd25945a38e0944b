"""Where a lasso has several optima it gives the one of least norm, and where none it says why."""

import jax
import numpy as np
import pytest

import jaxcv
from jaxcv import KFold, Lasso, Logistic, Poisson
from tests import reference
from tests.examples import FOLDS_OF_FORTY, close, forty_rows, outcome_for

X, Y = forty_rows()
GRID = np.array([0.2, 0.05, 0.01])
each_model = pytest.mark.parametrize(
    "model", [Lasso(), Logistic(1), Poisson(1)], ids=["lasso", "logistic", "poisson"]
)


def test_rare_columns_in_any_order_and_units():
    rng = np.random.default_rng(5)
    rng.normal(size=(30, 50))
    table = rng.random((30, 50)) < 0.06
    y = table[:, :3].sum(axis=1) + 0.5 * rng.normal(size=30)
    result = jaxcv.resample(Lasso(), table, y, KFold(4))
    other = jaxcv.resample(Lasso(), table[:, ::-1] * np.geomspace(1e-3, 1e3, 50), y, KFold(4))
    close(other.scores, result.scores)
    assert result.selected == [49 - j for j in other.selected[::-1]]
    train, test = result.splits.train, result.splits.test
    close(result.scores, reference.scores(Lasso(), 1.0 * table, y, train, test, result.grid))


@each_model
def test_copies_share_their_columns_coefficient(model):
    y = outcome_for(model, Y)
    alone = jaxcv.resample(model, X, y, FOLDS_OF_FORTY, GRID)
    copied = jaxcv.resample(model, np.column_stack([X, 3 - 2 * X[:, 0]]), y, FOLDS_OF_FORTY, GRID)
    close(copied.scores, alone.scores)
    close(copied.coef_path[:, [0, 4]], alone.coef_path[:, :1] * [0.5, -0.25])


@each_model
def test_a_full_set_of_dummies(model):
    """Without scaling, the effects of an even number of levels can all shift at no cost."""
    model, levels = model.replace(standardize=False), np.arange(40) // 10
    table = np.column_stack([X[:, 0], np.eye(4)[levels]])
    y = outcome_for(model, Y + np.array([-3, -1, 1, 2])[levels])
    result = jaxcv.resample(model, table, y, FOLDS_OF_FORTY, GRID / 10)
    effects = result.coef_path[-1, 1:]
    assert np.isclose(effects.sum(), 0, atol=1e-7) or (np.sort(effects)[1:3] == 0).any()
    # A row with no level shows the intercept, which a shift would move.
    new, origin = np.zeros((1, 5)), np.ones(40)
    fitted = (
        result.predict_proba(new, GRID[-1] / 10)[:, 1]
        if model.classifies
        else result.predict(new, GRID[-1] / 10)
    )
    close(fitted, reference.predictions(model, table, y, origin, GRID[-1:] / 10, new)[0])


@pytest.mark.usefixtures("x64")
def test_curves_gives_the_same_optimum_and_its_gradient():
    table = np.column_stack([X[:, :3], np.where(np.arange(40) % 4, X[:, 0], X[:, 3])])

    def scores(grid):
        return jaxcv.curves(Lasso(), table, Y, FOLDS_OF_FORTY, grid)

    def expected(grid):
        train, test = FOLDS_OF_FORTY.train, FOLDS_OF_FORTY.test
        return reference.scores(Lasso(), table, Y, train, test, grid)

    values, slopes = jax.jvp(scores, (GRID,), (np.ones(3),))
    close(values, expected(GRID))
    close(slopes, (expected(GRID + 1e-6) - expected(GRID - 1e-6)) / 2e-6, 1e-5)


@pytest.mark.parametrize("workflow", [jaxcv.resample, jaxcv.nested])
def test_separation_by_a_free_column_is_named(workflow):
    table = X.copy()
    table[:, 2] = np.isin(np.arange(40), [0, 1, 6])
    with pytest.raises(ValueError, match="separation by the unpenalized column 2"):
        workflow(Logistic(1, penalty_factor=[1, 1, 0, 1]), table, Y > 0, FOLDS_OF_FORTY)


def test_a_free_column_whose_rows_have_no_counts_is_named():
    counts = outcome_for(Poisson(), Y)
    table = np.column_stack([X[:, :3], (counts == 0) & (np.arange(40) < 20)])
    with pytest.raises(ValueError, match="separation by the unpenalized column 3"):
        jaxcv.resample(Poisson(penalty_factor=[1, 1, 1, 0]), table, counts, FOLDS_OF_FORTY)


def test_an_infinite_factor_leaves_its_column_out():
    model = Lasso(penalty_factor=[1, 1, np.inf, 1])
    result = jaxcv.resample(model, X, Y, FOLDS_OF_FORTY, [1, 0.1, 0.01])
    close(result.mean, [1.490416151, 0.376587279, 0.356425765])


@pytest.mark.parametrize(
    ("model", "p", "scheme"),
    [
        (jaxcv.Ridge(standardize=False), 5, jaxcv.LeaveOneOut()),
        (jaxcv.Ridge(standardize=False), 60, KFold(3)),
        (jaxcv.Ridge(), 60, KFold(3)),
        (Lasso(), 200, KFold(3)),
        (Logistic(), 60, KFold(3)),
        (Poisson(0.5), 5, KFold(3)),
    ],
    ids=lambda value: str(value)[:8],
)
def test_an_infinite_factor_in_every_model(model, p, scheme):
    table = np.random.default_rng(0).normal(size=(20, p))
    y, factor = outcome_for(model, table[:, :3].sum(axis=1)), np.append(np.inf, np.ones(p - 1))
    result = jaxcv.resample(model.replace(penalty_factor=factor), table, y, scheme)
    assert not result.coef_path[:, 0].any()
    train, test, grid = result.splits.train, result.splits.test, result.grid[:50:10]
    close(result.scores[:, :50:10], reference.scores(model, table[:, 1:], y, train, test, grid))
