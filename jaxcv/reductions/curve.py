"""The mean of the resamples' scores, and its standard error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxcv.engine.table import Tally


@dataclass(frozen=True)
class Curve:
    """One metric along the grid."""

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
