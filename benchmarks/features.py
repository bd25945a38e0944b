"""`python -m benchmarks.features [name ...]`: special models and kinds of X, in each workflow."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

import jaxcv
from benchmarks.report import header, row, timed

_RELAX = {"relax": np.linspace(0, 1, 5)}  # as in cv.glmnet


class Feature(NamedTuple):
    model: jaxcv.Model
    X: Any
    y: np.ndarray
    family: str | None = None  # glmnet's, if it has the model
    in_glmnet: str = ""  # its further arguments
    grid: Any = None

    @property
    def options(self) -> dict[str, Any]:
        return {"grid": self.grid, "missing": "impute", "progress": False}


Features = dict[str, Feature]


def features(n: int, p: int, seed: int) -> Features:
    """On n rows and p columns in correlated groups of five. A sparse X has ten times as many."""
    rng, groups = np.random.default_rng(seed), np.arange(p) // 5
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, p))[:, groups]
    signal = X[:, :10] @ rng.normal(size=min(p, 10)) / 4
    y, amount = signal + rng.normal(size=n), rng.exponential(np.exp(signal))
    counts = sparse.random_array((n, 10 * p), density=min(0.05, 3 / p), rng=rng, format="csr")
    table = pd.DataFrame(np.where(rng.random((n, p)) < 0.05 * (groups == 0), np.nan, X))
    table = table.add_prefix("x").assign(
        **{f"x{j}": pd.Categorical(X[:, j].round().astype(int)) for j in range(5, p, 10)}
    )
    return {
        "table": Feature(jaxcv.Logistic(1), table, 1 * (y > 0), "binomial"),
        "sparse": Feature(jaxcv.Lasso(), counts, counts[:, :p].sum(axis=1) + y, "gaussian"),
        "gamma": Feature(jaxcv.Gamma(1), X, amount, "Gamma"),
        "cox": Feature(jaxcv.Cox(1), X, np.c_[amount, rng.random(n) < 0.7], "cox"),
        "bounds": Feature(jaxcv.Lasso(bounds=(0, None)), X, y, "gaussian", "lower.limits = 0"),
        "relaxed": Feature(jaxcv.Lasso(), X, y, "gaussian", "relax = TRUE", _RELAX),
        "groups": Feature(jaxcv.Lasso(column_groups=groups), X, y),
        "pls": Feature(jaxcv.PLS(), X, y),
        "banded": Feature(jaxcv.BandedRidge(np.arange(p) % 3, 10), X, y[:, None] + X[:, :20]),
    }


def calls(feature: Feature, folder: str) -> dict[str, Callable[[], Any]]:
    """Each workflow makes about 30 fits of the whole grid, but `resample`, which makes 11."""
    given, options, path = feature[:3], feature.options, Path(folder, "result")
    result = jaxcv.resample(*given, **options)
    return {
        "resample": partial(jaxcv.resample, *given, **options),
        "nested": partial(jaxcv.nested, *given, 4, 5, **options),
        "bag": partial(jaxcv.bag, *given, jaxcv.Bootstrap(30), **options),
        "learning_curve": partial(jaxcv.learning_curve, *given, 6, **options),
        "permutation_test": partial(jaxcv.permutation_test, *given, 3, n_permutations=9, **options),
        "save, load and predict": lambda: result.save(path) or jaxcv.load(path).predict(feature.X),
    }


def lines(chosen: Features) -> Iterator[str]:
    for number, (name, feature) in enumerate(chosen.items()):
        with TemporaryDirectory() as folder:
            own = calls(feature, folder)
            if not number:
                yield header("seconds, warm", *own)
            yield row(name, *(f"{timed(call, 0.3)[1]['seconds']:.2g}" for call in own.values()))


def asked_for(
    description: str | None, make: Callable[..., Features], size: tuple[int, int]
) -> Features:
    """Those that the command line names, among what `make` gives at its size and seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help="all of them by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, nargs=2, default=size, metavar=("N", "P"))
    options = parser.parse_args()
    known = make(*options.size, options.seed)
    return {name: known[name] for name in options.names or known}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in lines(asked_for(__doc__, features, (300, 20))):
        print(line, flush=True)
