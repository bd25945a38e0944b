"""The lasso, the relaxed lasso and ridge, each tuned by five folds, across signal-to-noise ratios.

python examples/relaxed_lasso.py writes relaxed_lasso.png.
"""

from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxcv


def draw(ratio: float, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """70 rows of 30 columns, of which five matter, and noise of variance 1."""
    values = jax.random.normal(key, (70, 31))
    return values[:, 1:], (ratio / 5) ** 0.5 * values[:, 1:6].sum(axis=1) + values[:, 0]


lam, ratios = np.geomspace(3, 0.01, 20), [0.05, 0.25, 1, 6]
models = {"lasso": jaxcv.Lasso(), "relaxed lasso": jaxcv.Lasso(), "ridge": jaxcv.Ridge()}
grids = {"lasso": lam, "relaxed lasso": {"lam": lam, "relax": [0, 0.5, 1]}, "ridge": 10 * lam}
errors = {name: [] for name in models}
for ratio in ratios:
    splits = {"5-fold": jaxcv.KFold(5)}
    study = jaxcv.simulate(models, partial(draw, ratio), grids, n_datasets=50, splits=splits)
    print(f"At a ratio of {ratio}:", study, sep="\n")
    for name, own in study.items():
        errors[name].append(np.mean(own.errors.min(axis=1) + own.regret["5-fold"]["best"]))

for name, values in errors.items():
    plt.semilogx(ratios, values, marker="o", label=name)
plt.xlabel("signal-to-noise ratio")
plt.ylabel("true mean squared error")
plt.legend()
plt.savefig("relaxed_lasso.png")
