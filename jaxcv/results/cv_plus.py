"""Prediction intervals by CV+ (Barber, Candès, Ramdas and Tibshirani 2021).

Each training row offers the prediction of the fit that left it out, plus or minus its own held-out
residual. The ends of the interval are quantiles of those offers.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxcv.core import Grid, Predictor, checks
from jaxcv.inputs.study import Study
from jaxcv.reductions.held_out import pooled
from jaxcv.results import fitted
from jaxcv.splits.kfold import KFold
from jaxcv.splits.splits import Splits

_BLOCK_CELLS = 2**22  # offers at a time


class CVPlus(NamedTuple):
    fits: list[Predictor]
    fold: np.ndarray  # of each training row, among the fits
    residuals: np.ndarray  # (n, T)
    weight: np.ndarray

    @staticmethod
    def of(study: Study, splits: Splits, grid: Grid, pick: np.ndarray) -> "CVPlus":
        """Resamples that are not one set of folds give way to ten folds."""
        if obstacle := why_not(study, splits):
            raise ValueError(obstacle)
        study.dataset.require_rows()
        if not splits.layout.partition:
            units = len(study.dataset.labels if study.groups is None else np.unique(study.groups))
            splits = study.deal(KFold(min(10, units)))
        own = pooled(study, splits, grid, pick, keep_fits=True)
        trained = np.concatenate(
            [(train @ study.dataset.data.weight) > 0 for train, _ in splits.blocks()]
        )
        fold = (np.cumsum(trained) - 1)[own.resample]
        residuals = own.y - own.predicted[:, 0]
        return CVPlus(own.fits, fold, abs(residuals), own.weight)

    def interval(self, study: Study, X: Any, offset: Any, level: float) -> tuple[Any, Any]:
        checks.require_level(level)
        n, dataset = len(self.fold), study.dataset
        each = np.stack([fitted.outputs(study, fit, X, offset) for fit in self.fits])
        ends = np.full((2, *each.shape[1:]), np.inf)
        # With too few rows for the level, only an unbounded interval is sure to cover.
        if (rank := math.ceil(round(level * (n + 1), 9))) <= n:
            weights = None if (self.weight == self.weight[0]).all() else self.weight
            step = max(1, _BLOCK_CELLS // self.residuals.size)
            for side, sign in enumerate((-1, 1)):
                for start in range(0, each.shape[1], step):
                    offers = sign * each[self.fold, start : start + step] + self.residuals[:, None]
                    ends[side, start : start + step] = np.quantile(
                        offers, (rank - 0.5) / n, 0, weights=weights, method="inverted_cdf"
                    )
        low, high = (dataset.per_target(dataset.unshifted(end)) for end in (-ends[0], ends[1]))
        return low, high


def why_not(study: Study, splits: Splits) -> str:
    """A sentence, if this result can have no such intervals."""
    if study.model.classifies or study.model.survival:
        return "predict_interval is for a numeric outcome. Use predict_proba or predict_survival."
    if not splits.layout.partition and len(splits) > 1 and splits.forecasts():
        return "CV+ needs rows that could come in any order, but these splits follow time."
    return ""
