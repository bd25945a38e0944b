"""The scores of every resample at every grid value."""

from typing import Any, NamedTuple

import numpy as np

from jaxcv.core.resamples import Resamples
from jaxcv.engine.job import Batch, Job


class Tally(NamedTuple):
    """What each resample scores."""

    weight: np.ndarray  # the average sample weight of its test rows
    total: np.ndarray  # their whole weight
    share: np.ndarray  # their share of all rows
    first: np.ndarray  # one of them, of positive weight if there is any

    @staticmethod
    def of(resamples: Resamples, sample_weight: np.ndarray) -> "Tally":
        weights = resamples.test
        if (sample_weight != 1).any():
            weights = weights * sample_weight.astype(float).take(resamples.rows, mode="clip")
        total, count = weights.sum(axis=1, dtype=float), resamples.test.sum(axis=1)
        share = np.count_nonzero(weights, axis=1) / np.count_nonzero(sample_weight)
        first = resamples.rows[np.arange(len(weights)), weights.argmax(axis=1)]
        return Tally(total / np.where(count > 0, count, 1), total, share, first)


class Table:
    """Collects a job's batches."""

    def __init__(self, job: Job, L: int, T: int) -> None:
        B = len(job.splits)
        self._weight = job.data.weight
        self._probable = next((s.name for s in job.readout.scorers if s.needs_probabilities), None)
        self.scores = np.empty((len(job.readout.scorers), B, L, T))
        self.converged: Any = np.empty((B, L), bool)
        self.failures: dict[tuple[int, int], str] = {}  # by resample and grid position
        self.tally = Tally(np.empty(B), np.empty(B), np.empty(B), np.empty(B, int))

    def __call__(self, batch: Batch) -> None:
        if batch.outcome.strayed.any():
            raise ValueError(
                f"The metric {self._probable!r} needs probabilities, but the model predicted "
                "values outside 0 to 1. If those are logits, score them by the model's own loss "
                'or by "auc". For a linear model of classes, use Logistic.'
            )
        index = batch.resamples.index
        self.scores[:, index] = batch.outcome.scores.swapaxes(0, 1)
        self.converged[index] = batch.outcome.verified
        if (messages := batch.outcome.messages) is not None:
            for lane, at in np.argwhere(messages != "").tolist():
                self.failures[int(index[lane]), at] = str(messages[lane, at])
        for whole, part in zip(self.tally, Tally.of(batch.resamples, self._weight), strict=True):
            whole[index] = part
