"""`python -m benchmarks.gpu_models [name ...]`: jobs that have no peer on a GPU.

Each runs on JAX's default device, and on the CPU of the same machine.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse

import jaxcv
from benchmarks.report import error, header, row, timed


def jobs(n: int, p: int, seed: int) -> dict[str, tuple[Any, ...]]:
    """The model, X, y and any grid of each, on n rows and p columns in groups of five."""
    rng, groups = np.random.default_rng(seed), np.arange(p) // 5
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, p))[:, groups]
    signal = X[:, :10] @ rng.normal(size=10) / 4
    y, amount = signal + rng.normal(size=n), rng.exponential(np.exp(signal))
    counts = sparse.random_array((n, 10 * p), density=0.01, rng=rng, format="csr")
    return {
        "gamma": (jaxcv.Gamma(1), X, amount, None),
        "cox": (jaxcv.Cox(1), X, np.c_[amount, rng.random(n) < 0.7], None),
        "groups": (jaxcv.Lasso(column_groups=groups), X, y, None),
        "relaxed": (jaxcv.Lasso(), X, y, {"relax": [0, 1]}),
        "pls": (jaxcv.PLS(), X, y, None),
        "banded": (jaxcv.BandedRidge(groups % 3, 10), X, y[:, None] + X[:, : p // 2], None),
        "sparse": (jaxcv.Logistic(1), counts, counts @ rng.normal(size=10 * p) > 0, None),
        "ridge": (jaxcv.Ridge(), X, y, None),
        "ridge, X on the device": (jaxcv.Ridge(), jax.device_put(np.float32(X)), y, None),
    }


def lines(chosen: dict[str, tuple[Any, ...]]) -> Iterator[str]:
    yield header("job", "first call, s", "warm, s", "on the CPU, s", "difference")
    for name, (model, X, y, grid) in chosen.items():
        tune = partial(jaxcv.resample, model, X, y, grid=grid, progress=False)
        (result, own), (plain, cpu) = timed(tune), timed(partial(tune, devices="cpu"))
        seconds = (f"{one:.3g}" for one in (own["first"], own["seconds"], cpu["seconds"]))
        yield row(name, *seconds, f"{error(result.mean, plain.mean):.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all of them by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, nargs=2, default=(10_000, 200), metavar=("N", "P"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    known = jobs(*options.size, options.seed)
    for line in lines({name: known[name] for name in options.names or known}):
        print(line, flush=True)


if __name__ == "__main__":
    main()
