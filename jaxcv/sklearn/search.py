"""One engine run over a drop-in's resamples and penalties, and the choice among them."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from jaxcv.core.cores import one_blas_thread
from jaxcv.core.data import Grid
from jaxcv.core.model import Model
from jaxcv.engine.readout import Readout, predicted
from jaxcv.engine.runner import run
from jaxcv.inputs.study import Study
from jaxcv.reductions.collectors import KeptFits, RowMeans
from jaxcv.sklearn.inputs import Inputs
from jaxcv.sklearn.scorers import CLASSIFICATION, REGRESSION
from jaxcv.splits.splits import Splits


@dataclass(frozen=True)
class Search:
    scores: np.ndarray  # (B, L, T), of which more is better
    usable: Any  # (L,)
    refit: Any  # a linear predictor
    fits: list[Any]  # one for each resample, if asked for
    predictions: np.ndarray | None  # (n, L, T), likewise
    intercepts: Callable[[Any], np.ndarray]  # of one of those fits, for the user's X and y

    def counted(self, scores: np.ndarray) -> np.ndarray:
        """The resamples that have a say: those whose B×L scores are defined at some penalty."""
        defined = np.isfinite(scores[:, self.usable]).any(axis=1)
        return np.flatnonzero(defined) if defined.any() else np.arange(len(scores))

    def mean(self, scores: np.ndarray) -> np.ndarray:
        """The unweighted mean of B×L scores over the resamples that count."""
        return scores[self.counted(scores)].mean(axis=0)

    def best(self, scores: np.ndarray) -> Any:
        """The first of the usable grid positions, along the last axis, with the highest score."""
        if not np.isfinite(scores[..., self.usable]).any():
            warnings.warn(
                "No penalty has a defined score, so the first is chosen. Use larger test sets, or "
                "another scoring.",
                stacklevel=3,
            )
        ranked = np.where(self.usable, np.nan_to_num(scores, nan=-np.finfo(float).max), -np.inf)
        return ranked.argmax(axis=-1)


def search(
    model: Model,
    inputs: Inputs,
    splits: Splits,
    grid: Grid,
    scoring: str,
    *,
    keep_fits: bool = False,
    keep_predictions: bool = False,
) -> Search:
    """Score every resample, and refit. A grid may have a row for each, and one for the refit."""
    study = Study.of(
        model,
        inputs.X,
        inputs.y,
        metric=(REGRESSION | CLASSIFICATION)[scoring],
        sample_weight=inputs.weight,
    )
    means, fits = RowMeans(len(inputs.y)), KeptFits()
    readout = Readout(study.scorers, predicted if keep_predictions else None, keep_fits)
    job, table = study.job(splits, grid, readout, refit=True)
    refit = run(job, table, *[fits] * keep_fits, *[means] * keep_predictions)
    assert refit is not None
    usable = table.converged.all(axis=0) & refit.verified
    if not usable.any():
        raise ValueError("No penalty gave a fit that converged. Try larger ones.")
    if not usable.all():
        message = f"The fits at {np.sum(~usable)} penalties did not converge, and are never chosen."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return Search(
        table.scores[0] * (-1 if scoring.startswith("neg_") else 1),
        usable,
        refit.predictor,
        fits.in_order(),
        study.dataset.unshifted(means.mean()) if keep_predictions else None,
        study.dataset.intercepts,
    )


@one_blas_thread()
def per_weight(alphas: np.ndarray, splits: Splits, weight: np.ndarray) -> np.ndarray:
    """Penalties on a sum of losses, as those on each resample's mean, and then on the refit's."""
    totals = np.concatenate([*(train @ weight for train, _ in splits.blocks()), [weight.sum()]])
    return alphas / np.where(totals > 0, totals, 1)[:, None]
