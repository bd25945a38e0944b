"""The group lasso equals adelie, and plain proximal gradient steps."""

from unittest.mock import patch

import jax
import numpy as np
import pandas as pd
import pytest

import jaxcv
from jaxcv.linear import routing
from tests import reference
from tests.examples import close, outcome_for, real, regression

# Each fold's score by adelie 1.1.52, on columns that were standardized in its training rows.
CONCRETE = [
    [287.9110739579, 176.9423559756, 125.9021992936, 120.7933769658],
    [298.3965507369, 187.8767962471, 120.6985312816, 108.3342997827],
    [260.790507452, 162.9545386621, 119.4713609347, 113.3391257086],
    [269.7924779966, 168.4232030697, 111.3687942734, 97.1238935063],
]
BRCA = [
    [0.44382645, 0.1828107188, 0.0963475321],
    [0.4459508217, 0.1867768618, 0.0926042841],
    [0.4702539866, 0.2103770585, 0.1287075581],
    [0.4512725345, 0.187318869, 0.1121460546],
]


def plain_scores(model, X, y, splits, grid, weight=1):
    table = []
    for train, test in zip(splits.train * weight, splits.test * weight, strict=True):
        each = [reference.grouped_fit(model, X, y, train, lam)(X) for lam in grid]
        Y = np.eye(3)[y] if each[0].shape[1] == 3 else y[:, None]
        table.append([np.average(((p - Y) ** 2).sum(axis=1), weights=test) for p in each])
    return np.array(table)


def test_equals_adelie_on_concrete():
    X = real("concrete.csv")
    y, folds = X.pop("compressive_strength"), jaxcv.Splits.from_labels(np.arange(len(X)) % 4)
    model = jaxcv.Lasso(column_groups=list("aaabbccd"))
    close(jaxcv.resample(model, X, y, folds, [6, 3, 1, 0.1]).scores, CONCRETE)


def test_equals_adelie_on_tumours():
    X = real("brca.csv")
    y, folds = X.pop("diagnosis"), jaxcv.Splits.from_labels(np.arange(len(X)) % 4)
    model = jaxcv.Logistic(1, column_groups=np.arange(30) // 5)
    close(jaxcv.resample(model, X, y, folds, [0.2, 0.05, 0.01]).scores, BRCA)


def threes(kind, p, *args, **options):
    return kind(*args, column_groups=np.arange(p) % (p // 3), **options), p


CASES = {
    "tall": (60, *threes(jaxcv.Lasso, 9)),
    "many": (150, *threes(jaxcv.Lasso, 48)),
    "wide": (20, *threes(jaxcv.Lasso, 210)),
    "unscaled net": (150, *threes(jaxcv.ElasticNet, 48, standardize=False)),
    "factors": (60, *threes(jaxcv.Lasso, 9, penalty_factor=np.array([0, 2, 1, 1, 2, 1, 1, 2, 1]))),
    "poisson": (60, *threes(jaxcv.Poisson, 9, 0.5)),
    "classes": (90, *threes(jaxcv.Logistic, 9, 1)),
    "wide logistic": (30, *threes(jaxcv.Logistic, 150, 1)),
}


@pytest.mark.parametrize("name", CASES)
def test_each_route_alone_equals_plain_steps(name):
    n, model, p = CASES[name]
    X, y = regression(n, p)
    y = np.argsort(np.argsort(y)) * 3 // n if name == "classes" else outcome_for(model, y)
    weight, grid = np.random.default_rng(0).uniform(0.5, 2, n), [0.3, 0.1, 0.03]
    splits, every = jaxcv.KFold(3).weights(n), routing.methods_for
    expected = plain_scores(model, X, y, splits, grid, weight)
    metric = "brier" if model.classifies else "mse"
    for position in (0, -1):
        module = "glm" if isinstance(model, jaxcv.Logistic | jaxcv.Poisson) else "gaussian"
        with patch(f"jaxcv.linear.{module}.methods_for", lambda t, i=position: [every(t)[i]]):
            result = jaxcv.resample(model, X, y, splits, grid, sample_weight=weight, metric=metric)
        assert result.converged.all()
        close(result.scores, expected)


def test_auto_selects_a_category_whole_and_the_grid_starts_where_it_enters():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.choice(list("pqrs"), 90), "b": rng.choice(list("xyz"), 90)})
    X["c"] = rng.normal(size=90)
    y = (X["a"] == "p") + 0.3 * rng.normal(size=90)
    result = jaxcv.resample(jaxcv.Lasso(column_groups="auto"), X, y, 3)
    used = result.coef_path != 0
    assert result.converged.all()
    assert used[:2].tolist() == [[False] * 8, [True] * 4 + [False] * 4]
    assert (used[:, :4] == used[:, :1]).all()
    dummies = pd.get_dummies(X)[["a_p", "a_q", "a_r", "a_s", "b_x", "b_y", "b_z", "c"]]
    model, grid = jaxcv.Lasso(column_groups=list("aaaabbbc")), result.grid[[3, 30]]
    expected = plain_scores(model, dummies.to_numpy(float), y.to_numpy(), result.splits, grid)
    close(result.scores[:, [3, 30]], expected)


def test_groups_of_one_are_the_lasso_and_copies_share():
    X, y = regression(60, 9)
    X[:, 8] = 3 * X[:, 0]
    each = [jaxcv.Lasso(), jaxcv.Lasso(column_groups=range(9))]
    plain, grouped = (jaxcv.resample(one, X, y, 3, [0.3, 0.1, 0.03]) for one in each)
    close(grouped.scores, plain.scores)
    close(grouped.coef_path, plain.coef_path, atol=1e-6)


@pytest.mark.usefixtures("x64")
def test_the_gradient():
    (X, y), splits = regression(60, 9), jaxcv.KFold(3).weights(60)
    model = CASES["tall"][1]
    slope = jax.grad(lambda lam: jaxcv.curves(model, X, y, splits, lam).mean())(0.2)
    low, high = plain_scores(model, X, y, splits, [0.2 - 1e-5, 0.2 + 1e-5]).mean(axis=0)
    close(slope, (high - low) / 2e-5, 1e-5)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jaxcv.Lasso(column_groups=[1, 2]), "2 values, but X has 4"),
        (lambda: jaxcv.Lasso(column_groups="auto"), "data frame"),
        (lambda: jaxcv.Lasso(column_groups="abcd"), "a label for each column"),
        (lambda: jaxcv.Ridge(column_groups=[1, 1, 2, 2]), "needs an L1 term"),
        (lambda: jaxcv.Lasso(column_groups=[1, 1, 2, 2], bounds=(0, 1)), "bounds"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(make(), *regression(30, 4))
