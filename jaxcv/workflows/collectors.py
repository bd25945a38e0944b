"""Visitors that gather, from the kernel's batches, what a table of scores does not hold."""

from typing import Any

import jax
import numpy as np

from jaxcv.engine.runner import Batch
from jaxcv.workflows.dataset import Dataset


def predicted(y: jax.Array, predictions: jax.Array) -> jax.Array:
    """The `Readout.rows` that keeps predictions."""
    return predictions


class RowMeans:
    """Averages what the kernel keeps of each scored row, over the resamples that score it."""

    def __init__(self, n: int) -> None:
        self._total: Any = None
        self._weight = np.zeros(n)

    def __call__(self, batch: Batch) -> None:
        resamples, kept = batch.resamples, batch.outcome.rows
        if self._total is None:
            self._total = np.zeros((len(self._weight), *kept.shape[2:]))
        for rows, test, values in zip(resamples.rows, resamples.test, kept, strict=True):
            m = np.count_nonzero(test)  # padding comes last
            if not np.isnan(values[0]).all():  # as it is with nothing to train on
                self._total[rows[:m]] += test[:m, None, None] * values[:m]
                self._weight[rows[:m]] += test[:m]

    def mean(self) -> np.ndarray:
        """n×L×K, and NaN for a row that is never scored."""
        return self._total / np.where(self._weight > 0, self._weight, np.nan)[:, None, None]


class AbsentClasses:
    """Notes the classes that some training set lacks."""

    def __init__(self, dataset: Dataset) -> None:
        self._classes, self._absent = dataset.classes, set[int]()
        if self._classes is not None:
            self._members = (
                np.eye(len(self._classes))[dataset.labels] * (dataset.data.weight > 0)[:, None]
            )

    def __call__(self, batch: Batch) -> None:
        if self._classes is None:
            return
        resamples = batch.resamples
        if resamples.train is None:
            scored = self._members.take(resamples.rows, axis=0, mode="clip")
            counts = self._members.sum(axis=0) - np.einsum("bm,bmc->bc", resamples.test, scored)
        else:
            counts = np.einsum("bn,nc->bc", resamples.train, self._members)
        self._absent.update(np.nonzero(counts == 0)[1].tolist())

    def warnings(self) -> list[str]:
        if self._classes is None or not self._absent:
            return []
        names = ", ".join(map(repr, self._classes[sorted(self._absent)].tolist()))
        return [f"Some training sets have no row of class {names}, which gets probability 0 there."]
