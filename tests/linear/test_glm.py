import jax
import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import jaxcv
from jaxcv import KFold, Logistic, Poisson
from tests import reference
from tests.examples import X8, Y8, close, outcome_for, regression

X, Y = regression(60, 6)
THREE = np.array(["b", "c", "a"])[(Y + 2 * np.sin(50 * Y)).argsort().argsort() // 20]
GRID = np.geomspace(0.3, 0.003, 30)[np.random.default_rng(0).permutation(30)]


def check(model, X, y, grid=GRID):
    result = jaxcv.resample(model, X, y, KFold(3), grid)
    assert result.converged.all()
    outcomes = 1.0 * (y[:, None] == result.classes) if y.dtype.kind == "U" else y
    close(
        result.scores,
        reference.scores(model, X, outcomes, result.splits.train, result.splits.test, grid),
    )
    return result


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (Logistic(1, standardize=False, intercept=False), (60, 6)),
        (Logistic(penalty_factor=[1, 2, 1, 0.5, 3, 0]), (60, 6)),
        (Logistic(0.5, solver="optax"), (60, 6)),
        (Poisson(1, solver="exact", penalty_factor=[0, 2, 1, 0.5, 3, 1]), (60, 6)),
        (Logistic(), (24, 100)),
        (Logistic(1), (24, 100)),
        (Poisson(0.1), (24, 100)),
    ],
    ids=lambda value: str(value)[:22],
)
def test_equals_plain_newton(model, shape):
    X, y = regression(*shape)
    check(model, X, outcome_for(model, y))


def test_collinear_columns_offsets_and_an_outlier():
    X, y = regression(60, 6, rho=0.9999)
    X[:, 3], X[7, 2] = 5, 300
    check(Logistic(1), X + 1e6, outcome_for(Logistic(), y), GRID / 100)


@pytest.mark.parametrize("shape", [(60, 6), (24, 140)], ids=["tall", "wide"])
def test_the_multinomial_lasso(shape):
    result = check(Logistic(1), regression(*shape)[0], THREE[: shape[0]], GRID[:5])
    assert result.coef.shape == (shape[1], 3)
    assert (result.coef == 0).any()


def test_the_multinomial_is_scikit_learns():
    w = np.arange(60.0) % 4
    result = jaxcv.resample(Logistic(standardize=False), X, THREE, 3, [0.01], sample_weight=w)
    plain = LogisticRegression(C=1 / (0.01 * w.sum()), solver="newton-cg", tol=1e-12).fit(
        X, THREE, w
    )
    close(result.coef, plain.coef_.T, atol=1e-7)
    close(result.intercept, plain.intercept_, atol=1e-7)
    close(result.predict_proba(X), plain.predict_proba(X))
    assert (result.predict(X) == plain.predict(X)).all()


def test_poisson_with_exposure_is_scikit_learns_on_rates():
    exposure = np.random.default_rng(0).uniform(1, 50, 60)
    y, offset, model = (
        np.round(exposure * outcome_for(Poisson(), Y)),
        np.log(exposure),
        Poisson(standardize=False),
    )
    result = jaxcv.resample(model, X, y, 3, [0.5], offset=offset)
    plain = PoissonRegressor(alpha=0.5 / exposure.mean(), solver="newton-cholesky", tol=1e-12).fit(
        X, y / exposure, exposure
    )
    close(result.coef, plain.coef_)
    close(result.predict(X, offset=offset), exposure * plain.predict(X))
    train, test = result.splits.train[0], result.splits.test[0] > 0
    held_out = reference.glm_predictions(model, X, y, train, [0.5], X[test], offset, offset[test])
    close(result.scores[0], reference.losses(model, y[test], held_out).mean(axis=0))
    with pytest.raises(ValueError, match="Pass offset to predict"):
        result.predict(X)


def test_no_penalty_gives_the_minimum_norm_fit():
    y = outcome_for(Poisson(), Y)
    result = jaxcv.resample(Poisson(), np.column_stack([X[:, :5], X[:, 0]]), y, 3, [0])
    plain = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(X[:, :5], y).coef_
    close(result.coef, [plain[0] / 2, *plain[1:], plain[0] / 2])


def test_a_training_set_with_one_class_or_no_counts_is_no_failure():
    y, pairs = np.arange(60) < 2, [(np.arange(20, 60), np.arange(20))]
    with pytest.warns(UserWarning, match="no row of class True"):
        classes = jaxcv.resample(Logistic(), X, y, pairs, [1], keep_predictions=True)
    assert classes.converged.all()
    assert (classes.predictions[:20] == 0).all()
    counts = jaxcv.resample(Poisson(), X, y, pairs, [1], metric="mse")
    assert counts.mean == 0.1


@pytest.mark.parametrize("kind", ["binary", "multinomial", "poisson"])
def test_the_automatic_grid_starts_where_the_first_column_enters(kind):
    model = (Poisson if kind == "poisson" else Logistic)(1, penalty_factor=[1, 2, 1, 0.5, 3, 0])
    y = THREE if kind == "multinomial" else outcome_for(model, Y)
    options = {"offset": np.sin(np.arange(60))} if kind == "poisson" else {}
    grid = jaxcv.resample(model, X, y, 3, **options).grid
    path = jaxcv.resample(
        model, X, y, 3, np.append(grid[0] * (1 - 1e-4), grid[:-1]), **options
    ).coef_path
    assert np.count_nonzero(path[:2, :5].reshape(2, -1), axis=1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jaxcv.resample(Poisson(), X, Y), "Poisson needs counts"),
        (lambda: jaxcv.resample(Poisson(), X, np.ones((60, 2))), "one column"),
        (
            lambda: jaxcv.resample(Poisson(), X, Y**2, offset=np.full(60, -np.inf)),
            "offset has -inf at row 0",
        ),
        (lambda: Logistic(solver="saga"), "solver must be"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_class_that_separates_from_the_others(l1_ratio):
    X, y = load_iris(return_X_y=True)
    check(
        Logistic(l1_ratio, solver="exact"), X, y.astype(str), [0.01, 1e-4, 1e-6 + 1e-5 * l1_ratio]
    )
    assert jaxcv.resample(
        Logistic(l1_ratio, solver="exact"), X, y, 3, [1e-2, 1e-5, 1e-8]
    ).converged.all()


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-6), ("float32", 5e-3)])
def test_a_step_that_diverges_is_never_taken_for_the_optimum(dtype, rtol):
    """On a coarse grid a shared Hessian overshoots, to where the gradient is bounded."""
    X, y = load_breast_cancer(return_X_y=True)
    grid = [1e-2, 1e-4, 1e-6] if dtype == "float64" else [1, 1e-2, 1e-4]
    result = jaxcv.resample(Logistic(), X, y, KFold(5, seed=2), grid, dtype=dtype)
    for b, (train, test) in enumerate(
        zip(result.splits.train > 0, result.splits.test > 0, strict=True)
    ):
        Z = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
        peer = LogisticRegression(
            C=1 / (grid[2] * train.sum()), solver="newton-cholesky", tol=1e-13
        )
        eta = peer.fit(Z[train], y[train]).decision_function(Z[test])
        losses = np.minimum(np.logaddexp(0, (1 - 2 * y[test]) * eta), -np.log(1e-15))
        close(result.scores[b, 2], losses.mean(), rtol)


def test_an_exposure_given_as_the_offset_is_refused():
    with pytest.raises(ValueError, match=r"offset has 900.0 at row 0.*np\.log"):
        jaxcv.resample(Poisson(), X8, Y8, 4, offset=np.full(8, 900.0))


def test_many_rows_are_read_by_blocks():
    X, y = regression(9001, 4)  # which do not divide evenly
    check(Logistic(0.5), X, outcome_for(Logistic(), y), GRID[:6])


def test_blocks_without_training_rows_are_skipped():
    X, y = regression(2001, 90)
    y, rng = outcome_for(Poisson(), y), np.random.default_rng(0)
    train = rng.integers(1, 4, (3, 2001)) * (rng.random((3, 2001)) < [[0.15], [0.6], [0.99]])
    test, grid = (train == 0) & (np.arange(2001) > 0), [0.1, 0.03]
    X[0], train[:, 0] = 1e6, 0  # a row that would overflow in the link
    with jax.enable_x64():
        scores = jaxcv.curves(Poisson(), X, y, jaxcv.Splits(train, test), grid)
    close(scores, reference.scores(Poisson(), X[1:], y[1:], train[:, 1:], test[:, 1:], grid))


@pytest.mark.parametrize(("seed", "strength"), [(6, 10), (7, 30)])
def test_rare_columns_whose_curvature_vanishes(seed, strength):
    """A shared Hessian overstates it, so that their steps are short long before they arrive."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 5))
    X[:, 2:] = rng.random((2000, 3)) < 0.006
    y = 1.0 * (rng.random(2000) < expit(strength * X @ rng.normal(size=5)))
    result = jaxcv.resample(Logistic(), X, y, KFold(5))
    assert result.converged.all()
    for train, test, scores in zip(
        result.splits.train, result.splits.test > 0, result.scores, strict=True
    ):
        # Each class has a fit of its own, since 1 − p would round a confident mistake.
        each = (
            reference.predictions(Logistic(), X, v, train, result.grid, X[test]) for v in (y, 1 - y)
        )
        close(
            scores,
            -np.log(np.maximum(np.where(y[test, None] > 0, *each), 1e-15)).mean(axis=0),
            3e-7,
        )


def ridge_by_newton(X, Y, lam, counts):
    """Poisson's coefficients, or the multinomial's, with no digit of a small probability lost."""
    K, q = Y.shape[1], X.shape[1]
    coef, others = np.zeros((K, q)), 1 - np.eye(K)
    for _ in range(100):
        if counts:
            mean = np.exp(X @ coef.T)
            slopes, curvature = mean - Y, mean[..., None]
        else:
            mean = softmax(X @ coef.T, axis=1)
            slopes = np.where(Y > 0, -mean @ others, mean)
            curvature = mean[..., None] * np.where(others, -mean[:, None], (mean @ others)[:, None])
        hessian = np.einsum("nkl,ni,nj->kilj", curvature, X, X).reshape(K * q, -1) / len(X)
        hessian += np.diag(np.tile(lam, K))
        if not counts:  # the optimum sums to 0 over the classes, so no step need shift them all
            hessian += np.tile(np.diag(np.diag(hessian)[:q]), (K, K))
        unit, gradient = np.diag(hessian) ** -0.5, (slopes.T @ X / len(X) + lam * coef).ravel()
        coef -= (unit * np.linalg.solve(hessian * unit * unit[:, None], unit * gradient)).reshape(
            K, q
        )
    return coef


@pytest.mark.parametrize(("classes", "size"), [(2, 1e6), (2, 1e8), (3, 1e6), (0, 1e6), (0, 1e10)])
def test_a_rare_separating_column_that_is_too_large_to_be_much_penalized(classes, size):
    """Its rows' gradients fall far below the rounding in the others'. With no classes, y counts."""
    rng = np.random.default_rng(0)
    X, rare = rng.normal(size=(150, 3)), np.arange(150) < 5
    eta = X[:, 1] + rng.normal(size=150)
    y = np.digitize(eta, [-0.5, 0.5][: classes - 1]) if classes else rng.poisson(np.exp(eta / 3))
    X[:, 0], y[rare] = rare, 0
    model, grid = (Logistic if classes else Poisson)(standardize=False), np.geomspace(0.1, 1e-4, 12)
    result = jaxcv.resample(model, X * [size, 1, 1], y, KFold(3), grid)
    assert result.converged.all()
    Y = np.eye(classes)[y] if classes else y[:, None]
    for lam, found in zip(grid, result.coef_path, strict=True):
        # Two classes are a multinomial with half the coefficients, of opposite signs.
        weights = lam * np.array([0, size**-2, 1, 1]) * (1 + (classes == 2))
        coef = ridge_by_newton(np.c_[np.ones(150), X], Y, weights, not classes)[:, 1]
        close(found[0] * size, np.squeeze(np.diff(coef) if classes == 2 else coef))
