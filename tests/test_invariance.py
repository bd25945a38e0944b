"""No convex model's answer depends on an order, or on units that its objective ignores."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxcv
from jaxcv import ElasticNet, KernelRidge, Lasso, Logistic, Poisson, Ridge, Splits
from tests.examples import close, outcome_for

TALL, WIDE = (45, 12), (24, 130)
MODELS = {
    "ridge": (Ridge(), TALL),
    "wide ridge": (Ridge(), WIDE),
    "lasso": (Lasso(), TALL),
    "unscaled lasso": (Lasso(standardize=False), TALL),
    "wide lasso": (Lasso(), (18, 300)),
    "net": (ElasticNet(), TALL),
    "wide net": (ElasticNet(), WIDE),
    "logistic ridge": (Logistic(), TALL),
    "logistic lasso": (Logistic(1), TALL),
    "wide logistic lasso": (Logistic(1), WIDE),
    "multinomial lasso": (Logistic(1), TALL),
    "poisson net": (Poisson(0.5), TALL),
    "poisson lasso": (Poisson(1), TALL),
    "kernel": (KernelRidge(), TALL),
}
GRID = np.array([0.2, 0.08, 0.03, 0.01])


def columns(kind, n, p, rng):
    if kind == "dense":
        return rng.normal(size=(n, p))
    if kind == "duplicated":
        return rng.normal(size=(n, p // 2))[:, rng.integers(0, p // 2, p)] * rng.choice([-1, 1], p)
    dummies = np.eye(4)[rng.integers(0, 4, n)]  # a full set, beside rare columns
    return np.hstack([dummies, rng.random((n, p - 4)) < 0.08])


@pytest.mark.parametrize("kind", ["dense", "0/1", "duplicated"])
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**32))
def test_order_units_and_offsets(name, kind, seed):
    (model, (n, p)), rng = MODELS[name], np.random.default_rng(seed)
    X, folds = columns(kind, n, p, rng), np.arange(n) % 3
    signal = X[:, :6] @ rng.normal(size=6) + rng.normal(size=n)
    y = signal.argsort().argsort() * 3 // n if "multinomial" in name else outcome_for(model, signal)
    result = jaxcv.resample(model, X, y, Splits.from_labels(folds), GRID)

    rows, order = rng.permutation(n), rng.permutation(p)
    scaled = getattr(model, "standardize", False)
    units = rng.choice([-1, 1], p) * 10 ** (scaled * rng.uniform(-4, 4, p))
    moved = (X + rng.uniform(-100, 100, p)) * units
    # An L1 penalty is in the units of y, and an L2 penalty has none. A net ignores only its sign.
    unit, offset, grid = 1, 0, GRID
    if model.metric == "mse":
        unit = -1 if isinstance(model, ElasticNet) else 10 ** rng.uniform(-8, 8)
        offset, grid = rng.uniform(-1e4, 1e4), GRID * (unit if isinstance(model, Lasso) else 1)
    splits = Splits.from_labels(folds[rows])
    other = jaxcv.resample(model, moved[rows][:, order], (y[rows] + offset) * unit, splits, grid)

    assert result.converged.all()
    assert other.converged.all()
    close(other.scores / unit**2, result.scores)
    if not isinstance(model, KernelRidge):
        path = np.einsum("lp...,p->lp...", other.coef_path, units[order] / unit)
        close(path, result.coef_path[:, order], atol=1e-5 * np.abs(result.coef_path).max())
