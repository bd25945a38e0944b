"""What the drop-ins share: scikit-learn's inputs, splitters and scorers, over one engine run."""

import numbers
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from jaxcv import checks
from jaxcv.cores import one_blas_thread
from jaxcv.engine.readout import Readout
from jaxcv.engine.runner import run
from jaxcv.models.protocol import Grid, Model
from jaxcv.splits.convert import as_splits
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.workflows.collectors import Fits, RowMeans, predicted
from jaxcv.workflows.dataset import read_weights
from jaxcv.workflows.study import Study

# The scorers that the kernel computes itself. A name that starts with "neg_" is a loss.
REGRESSION = {
    "r2": "r2",
    "neg_mean_squared_error": "mse",
    "neg_root_mean_squared_error": "rmse",
    "neg_mean_absolute_error": "mae",
}
CLASSIFICATION = {
    "accuracy": "accuracy",
    "neg_log_loss": "log_loss",
    "neg_brier_score": "brier",
    "roc_auc": "auc",
}


class NumpyOnly:
    """Takes back scikit-learn's claim that results stay in the input's array library."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        return tags


@dataclass(frozen=True)
class Inputs:
    X: Any
    y: np.ndarray
    weight: np.ndarray
    weighted: bool
    split_options: dict[str, Any]
    score_options: dict[str, Any]  # other than the weights

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, weight: Any, params: Any, **options: Any
    ) -> "Inputs":
        """Check the estimator's parameters and its data, and note the columns on it."""
        estimator._validate_params()
        split: dict[str, Any] = {}
        score: dict[str, Any] = {}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(estimator, "fit", sample_weight=weight, **params)
            split = routed.get("splitter", {}).get("split", {})
            score = dict(routed.get("scorer", {}).get("score", {}))
            score.pop("sample_weight", None)
        elif params:
            raise ValueError(
                f"Passing {sorted(params)} to fit needs enable_metadata_routing=True; see "
                "sklearn.set_config."
            )
        X, y = validate_data(
            estimator,
            X,
            y,
            accept_sparse="csr",
            ensure_all_finite=False,  # jaxcv checks that as it copies
            ensure_min_samples=2,
            y_numeric=not is_classifier(estimator),
            **options,
        )
        if isinstance(weight, numbers.Number):
            weight = np.full(len(y), weight)
        return cls(X, y, read_weights(weight, len(y)), weight is not None, split, score)

    def splits(self, estimator: Any) -> Splits:
        cv = check_cv(estimator.cv, self.y, classifier=is_classifier(estimator))
        if isinstance(cv, Scheme | Splits):
            return as_splits(
                cv, len(self.y), lambda: self.X, self.y, self.split_options.get("groups")
            )
        return Splits.from_indices(cv.split(self.X, self.y, **self.split_options), len(self.y))

    def in_own_precision(self, values: Any) -> Any:
        return values.astype(np.float32) if self.X.dtype == np.float32 else values


@dataclass(frozen=True)
class Search:
    scores: np.ndarray  # (B, L, T), of which more is better
    usable: Any  # (L,)
    refit: Any  # a linear predictor
    fits: list[Any]  # one for each resample, if asked for
    predictions: np.ndarray | None  # (n, L, T), likewise

    def best(self, scores: np.ndarray) -> Any:
        """The first of the usable grid positions, along the last axis, with the highest score."""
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
    means, fits = RowMeans(len(inputs.y)), Fits()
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
        means.mean() if keep_predictions else None,
    )


@one_blas_thread()
def per_weight(alphas: np.ndarray, splits: Splits, weight: np.ndarray) -> np.ndarray:
    """Penalties on a sum of losses, as those on each resample's mean, and then on the refit's."""
    totals = np.concatenate([*(train @ weight for train, _ in splits.blocks()), [weight.sum()]])
    return alphas / np.where(totals > 0, totals, 1)[:, None]


def by_scorer(
    scorer: Callable[..., float], inputs: Inputs, splits: Splits, fitted: Callable[[int], Any]
) -> np.ndarray:
    """The B×L scores, by any scorer, of the L estimators that `fitted` gives for each resample."""
    table = []
    for b, (_, test) in enumerate(splits.split()):
        options = {"sample_weight": inputs.weight} if inputs.weighted else {}
        options = {
            name: np.asarray(v)[test] if np.shape(v)[:1] == inputs.y.shape[:1] else v
            for name, v in (options | inputs.score_options).items()
        }
        X, y = inputs.X[test], inputs.y[test]
        table.append([scorer(estimator, X, y, **options) for estimator in fitted(b)])
    return np.array(table)


def penalties(name: str, values: Any) -> np.ndarray:
    return checks.as_non_negative(name, np.atleast_1d(values), ("position",)).astype(float)
