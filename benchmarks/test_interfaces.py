"""What the other ways of calling jaxcv cost: its defaults, the drop-ins and a fresh process."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest

import jaxcv
from benchmarks import peers, subject
from benchmarks.conftest import Measurements
from benchmarks.report import error, timed
from benchmarks.workloads import SPECS, build
from jaxcv import sklearn as drop_ins

pytestmark = pytest.mark.filterwarnings("ignore")

_SCALED = {
    "ridge-wide": SPECS["ridge-wide"],
    "ridge-loo": SPECS["ridge-loo"]._replace(n=1_000, p=200, B=1_000),
    "knn-boot": SPECS["knn-boot"],
}
_SCRIPT = "import numpy as np; {}; X = np.random.default_rng(0).normal(size=(442, 10)); {}"


@pytest.mark.parametrize(
    "name", ["ridge-tall", "ridge-boot", "lasso-tall", "lasso-wide", "logistic-l2", "logistic-l1"]
)
def test_defaults(measured: Measurements, pytestconfig: pytest.Config, name: str) -> None:
    """The other contenders are the same call, with one thing changed."""
    work = build(SPECS[name], pytestconfig.getoption("seed"))
    model, splits = subject.MODELS[work.spec.model], jaxcv.Splits(work.train, work.test)
    call = partial(jaxcv.resample, model=model, X=work.X, y=work.y, splits=splits, grid=work.grid)
    changes = {
        "jaxcv": {},
        "standardize": {"model": model.replace(standardize=True)},
        "automatic grid": {"grid": None},
        "weights": {"sample_weight": np.linspace(1, 2, len(work.X))},
        "frame": {"X": pd.DataFrame(work.X)},
    }
    for change, options in changes.items():
        measured[f"defaults-{name}"][change] = timed(partial(call, **options), 1)[1]


@pytest.mark.parametrize("name", _SCALED)
def test_scaling_inside(measured: Measurements, pytestconfig: pytest.Config, name: str) -> None:
    """Where standardizing rules out a shortcut, for jaxcv and the peer alike."""
    work = build(_SCALED[name], pytestconfig.getoption("seed"))
    model = subject.MODELS[work.spec.model].replace(standardize=True)
    splits = jaxcv.Splits(work.train, work.test)
    result, own = timed(partial(jaxcv.resample, model, work.X, work.y, splits, work.grid))
    exact, peer = timed(partial(peers.scaling_inside, work), 1)
    own["error"] = error(result.mean, exact)
    measured[f"scaled-{name}"] = {"jaxcv": own, "plain loop": peer}
    assert own["error"] < 1e-6


@pytest.mark.parametrize(
    "name", ["ridge-wide", "ridge-loo", *(name for name in SPECS if "lasso" in name), "logistic-l2"]
)
def test_drop_ins(measured: Measurements, pytestconfig: pytest.Config, name: str) -> None:
    work = build(SPECS[name], pytestconfig.getoption("seed"))
    measured[f"drop-in-{name}"] = {
        "jaxcv": timed(partial(peers.estimator, work, drop_ins), 1)[1],
        "scikit-learn": timed(partial(peers.estimator, work), 0)[1],
    }


def test_fresh_process(measured: Measurements) -> None:
    scripts = {
        "jaxcv": ("import jaxcv", "jaxcv.resample(jaxcv.Lasso(), X, X[:, 0] + X[::-1, 0] ** 2)"),
        "scikit-learn": (
            "from sklearn.linear_model import LassoCV",
            "LassoCV(cv=10).fit(X, X[:, 0] + X[::-1, 0] ** 2)",
        ),
    }
    for name, parts in scripts.items():
        run = partial(subprocess.check_call, [sys.executable, "-c", _SCRIPT.format(*parts)])
        measured["fresh-process"][name] = timed(run, 3)[1]
