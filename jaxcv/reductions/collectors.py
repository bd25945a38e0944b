"""Collectors that gather, from the kernel's batches, what a table of scores does not hold."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import jax
import numpy as np

from jaxcv.core.predictor import Predictor
from jaxcv.engine.job import Batch, Collector
from jaxcv.inputs.dataset import Dataset
from jaxcv.metrics.scorer import Eta


def kept_rows(batch: Batch) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each fitted resample: its scored rows, their test weights, and what the kernel kept."""
    for b in np.flatnonzero(batch.outcome.trained):
        m = np.count_nonzero(batch.resamples.test[b])  # padding comes last
        yield batch.resamples.rows[b, :m], batch.resamples.test[b, :m], batch.outcome.rows[b, :m]


def picking(pick: np.ndarray, *collectors: Collector) -> Collector:
    """Show the collectors one grid position alone: `pick[b, t]` for resample b and target t."""

    def collect(batch: Batch) -> None:
        outcome, own = batch.outcome, pick[batch.resamples.index]
        outcome = outcome.by_grid_value(lambda v: np.take_along_axis(v, own[:, None, None], 2))
        verified = np.take_along_axis(outcome.verified, own, 1).all(axis=1, keepdims=True)
        messages = jax.tree.map(lambda v: np.take_along_axis(v, own[:, :1], 1), outcome.messages)
        outcome = outcome._replace(verified=verified, messages=messages)
        for collector in collectors:
            collector(batch._replace(outcome=outcome))

    return collect


class RowMeans:
    """Averages what the kernel keeps of each scored row, over the resamples that score it."""

    def __init__(self, n: int) -> None:
        self._total: Any = None
        self._weight = np.zeros(n)

    def __call__(self, batch: Batch) -> None:
        if self._total is None:
            self._total = np.zeros((len(self._weight), *batch.outcome.rows.shape[2:]))
        for rows, test, values in kept_rows(batch):
            self._total[rows] += test[:, None, None] * values
            self._weight[rows] += test

    def seen(self) -> np.ndarray:
        return self._weight > 0

    def mean(self) -> np.ndarray:
        """n×L×K, and NaN for a row that is never scored."""
        return self._total / np.where(self.seen(), self._weight, np.nan)[:, None, None]


class LogMeans:
    """The logarithms of `RowMeans` of predictions, from their own, if the kernel keeps those."""

    def __init__(self, n: int) -> None:
        self._total: Any = None
        self._weight = np.zeros(n)

    def __call__(self, batch: Batch) -> None:
        if (logs := batch.outcome.logs) is None or isinstance(logs, Eta):
            return
        if self._total is None:
            self._total = np.full((len(self._weight), *logs.shape[2:]), -np.inf)
        for rows, test, own in kept_rows(batch._replace(outcome=batch.outcome._replace(rows=logs))):
            terms = np.log(test, dtype=float)[:, None, None] + own
            self._total[rows] = np.logaddexp(self._total[rows], terms)
            self._weight[rows] += test

    def mean(self, dtype: Any) -> np.ndarray | None:
        if self._total is None:
            return None
        weight = np.where(self._weight > 0, self._weight, np.nan)[:, None, None]
        return (self._total - np.log(weight)).astype(dtype)


class KeptFits:
    """Keeps each resample's predictor: whole, or at grid position `pick[k]` for output k."""

    def __init__(self, pick: np.ndarray | None = None) -> None:
        self._pick, self._fits = pick, dict[int, Predictor]()

    def __call__(self, batch: Batch) -> None:
        for lane, index in enumerate(batch.resamples.index):
            fit = jax.tree.map(itemgetter(lane), batch.outcome.predictor)
            if self._pick is None:
                self._fits[index] = fit
            elif batch.outcome.trained[lane]:
                self._fits[index] = fit.at(self._pick)

    def in_order(self) -> list[Predictor]:
        return [self._fits[index] for index in sorted(self._fits)]


class AbsentClasses:
    """Notes the classes that some training set lacks."""

    def __init__(self, dataset: Dataset) -> None:
        self._classes, self._absent = dataset.classes, set[int]()
        if self._classes is not None:
            y = dataset.data.y.astype(float)
            y = y if dataset.multiclass else np.hstack([1 - y, y])
            self._members = y * (dataset.data.weight > 0)[:, None]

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
