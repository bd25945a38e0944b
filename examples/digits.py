"""Tune k to tell 2 from 7, by three estimates of the error, and see what a test set says.

python examples/digits.py writes digits.png. The data is mnist_27 from the R package dslabs.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxcv

train, test = (
    np.loadtxt(Path(__file__).with_name(f"mnist_27_{part}.csv"), delimiter=",", skiprows=1)
    for part in ("train", "test")
)
X, y, ks = train[:, :2], train[:, 2], np.arange(1, 252, 4)

folds = jaxcv.resample(jaxcv.KNNClassifier(), X, y, jaxcv.KFold(10), ks, metric="error")
bags = jaxcv.resample(jaxcv.KNNClassifier(), X, y, jaxcv.Bootstrap(100), ks, metric="error")
errors = {
    "apparent": folds.apparent,
    "10-fold": folds.mean,
    "bootstrap": bags.mean,
    "test set": [np.mean(folds.predict(test[:, :2], at=k) != test[:, 2]) for k in ks],
}
chosen = {name: ks[np.argmin(curve)] for name, curve in errors.items()}
chosen |= {"10-fold": folds.best, "bootstrap": bags.best}  # a tie goes to the larger k

_, ax = plt.subplots(layout="constrained")
for name, curve in errors.items():
    ax.plot(ks, curve, label=f"{name}: best k = {chosen[name]}")
ax.set(xlabel="k", ylabel="error rate")
ax.legend()
plt.savefig("digits.png")
print(folds)
