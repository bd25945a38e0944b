"""The bias and spread of each estimate of a ridge regression's error, over 200 data sets.

python examples/estimators.py writes estimators.png.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxcv


def draw(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """60 rows of 15 columns that each matter a little, and noise of variance 1."""
    values = jax.random.normal(key, (60, 16))
    return values[:, 1:], 0.3 * values[:, 1:].sum(axis=1) + values[:, 0]


bags = jaxcv.Bootstrap(50)
study = jaxcv.simulate(
    jaxcv.Ridge(),
    draw,
    np.geomspace(0.003, 10, 20),
    n_datasets=200,
    splits={
        "apparent": "apparent",
        "10-fold": jaxcv.KFold(10),
        "leave-one-out": jaxcv.LeaveOneOut(),
        "out-of-bag": bags,
        ".632": (bags, ".632"),
        ".632+": (bags, ".632+"),
        "optimism": (bags, "optimism"),
    },
)
study.plot()
plt.savefig("estimators.png")
print(study)
