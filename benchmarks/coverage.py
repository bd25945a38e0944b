"""`python -m benchmarks.coverage`: how often intervals cover, and tests reject, in simulations."""

import argparse
import warnings
from collections.abc import Iterator

import jax
import numpy as np

import jaxcv
from benchmarks.report import header, row


def gaussian(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    values = jax.random.normal(key, (100, 21))
    return values[:, 1:], values[:, 1:5].sum(axis=1) / 2 + values[:, 0]


def sparse_logistic(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Four of 1,000 columns matter, and the best possible error is about 0.22."""
    first, second = jax.random.split(key)
    X = jax.random.normal(first, (90, 1000))
    return X, 1 * jax.random.bernoulli(second, jax.nn.sigmoid(X[:, :4].sum(axis=1)))


def intervals(seed: int, counts: list[int], repeats: int) -> Iterator[str]:
    yield header("model", "data sets", "`mean ± 1.96·se`", "`error_interval`")
    splits = {"naive": jaxcv.KFold(10), "own": (jaxcv.KFold(10, repeats), "error_interval")}
    for count, (name, model, draw, lam, metric) in zip(
        counts,
        [
            ("ridge, 100×20", jaxcv.Ridge(), gaussian, 0.01, "mse"),
            ("L1 logistic, 90×1,000", jaxcv.Logistic(1), sparse_logistic, 0.12, "error"),
        ],
        strict=True,
    ):
        options = {"n_datasets": count, "splits": splits, "seed": seed, "n_fresh": 5000}
        found = jaxcv.simulate(model, draw, [lam], metric=metric, **options).coverage
        yield row(name, str(count), *(f"{found[one][0]:.1%}" for one in splits))


def rejections(seed: int, count: int = 1000) -> str:
    """Each data set has an X and a y of its own, and an automatic grid."""
    rng, model = np.random.default_rng(seed), jaxcv.Ridge()
    draws = ((rng.normal(size=(50, 10)), rng.normal(size=50)) for _ in range(count))
    p = [
        jaxcv.permutation_test(model, *own, 5, None, 99, seed=i).p_value
        for i, own in enumerate(draws)
    ]
    return f"On noise, `permutation_test` rejects {np.mean(np.array(p) <= 0.05):.1%} of {count:,}."


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--datasets", type=int, nargs=2, default=[500, 200])
    parser.add_argument("--repeats", type=int, default=50)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(rejections(arguments.seed), flush=True)
    for line in intervals(arguments.seed, arguments.datasets, arguments.repeats):
        print(line, flush=True)
