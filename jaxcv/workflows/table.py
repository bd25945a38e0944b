"""The scores of every resample at every grid value, and their mean and standard error."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxcv.engine.job import Batch, Job
from jaxcv.splits.resamples import Resamples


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
        for whole, part in zip(self.tally, Tally.of(batch.resamples, self._weight), strict=True):
            whole[index] = part


@dataclass(frozen=True)
class Curve:
    scores: np.ndarray  # (B, L, T)
    mean: np.ndarray  # (L, T)
    se: np.ndarray  # (L, T)
    counted: np.ndarray  # (B, T): whether the resample is defined anywhere on the grid


def summarize(scores: np.ndarray, tally: Tally, passes: int | None, paired: bool = False) -> Curve:
    """Reduce over resamples. `passes` is as in `Splits.passes`.

    A fold counts by the weight of its rows. A random resample's size is chance, and does not count.
    Differences that are `paired` get Nadeau and Bengio's correction on folds too.
    """
    counted = ~np.isnan(scores).all(axis=1)
    w = (tally.weight if passes is None else tally.total)[:, None] * counted
    values = scores if counted.all() else np.where(counted[:, None], scores, 0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        w = w / w.sum(axis=0)
        mean = np.einsum("blt,bt->lt", values, w)
        variance = np.einsum("blt,bt->lt", (values - mean) ** 2, w)
        se = np.sqrt(variance * se_factor(counted, tally.share, None if paired else passes))
    return Curve(scores, mean, se, counted)


def se_factor(counted: np.ndarray, share: np.ndarray, passes: int | None) -> Any:
    """What turns the variance (ddof 0) of the scores into that of their mean, for each target.

    Resamples that score the same rows again are not fresh evidence, so it does not vanish with B.
    """
    B = counted.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        if passes is None:  # Nadeau and Bengio's correction
            f = share @ counted / B
            factor = B / (B - 1) * (1 / B + f / (1 - f))
        else:
            factor = 1 / (B / passes - 1)
    return np.where(np.isfinite(factor) & (factor > 0), factor, np.nan)
