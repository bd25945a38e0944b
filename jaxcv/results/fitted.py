"""Predictions for new rows, as users see them."""

from typing import Any

import numpy as np

from jaxcv.core import Data, checks
from jaxcv.core.names import require_aligned
from jaxcv.core.predictor import Predictor
from jaxcv.core.sizes import power_of_two
from jaxcv.core.sparse import Sparse
from jaxcv.engine import kernel
from jaxcv.engine.precision import call
from jaxcv.inputs.dataset import read_offset
from jaxcv.inputs.study import Study
from jaxcv.metrics.classes import likeliest

_BLOCK = 1024  # rows in one call, which bounds memory; fewer are padded to a power of two


def outputs(study: Study, predictor: Predictor, X: Any, offset: Any) -> np.ndarray:
    """The m×K outputs of a predictor with one grid value."""
    require_aligned(X=X, offset=offset)
    training, X = study.dataset.data, study.dataset.features.new_rows(X)
    offset = read_offset(study.given, offset, checks.count_rows(X), training.dtype)
    if (offset is None) != (training.offset is None):
        raise ValueError("Pass offset to predict if, and only if, the model was fitted with one.")
    return of_checked_rows(predictor, X, offset, training)


def survival(study: Study, predictor: Predictor, X: Any, times: Any, offset: Any) -> np.ndarray:
    """Each row's chance of lasting beyond each time, by Breslow's baseline hazard."""
    data, known = study.dataset.data, study.dataset.times
    if known is None:
        raise ValueError("predict_survival is for Cox. Use predict.")
    wanted = checks.as_non_negative("times", np.atleast_1d(times), ("position",))
    order = np.flatnonzero(data.weight)[np.argsort(known[data.weight > 0])]
    eta = of_checked_rows(predictor, data.X, data.offset, data)[order, 0].astype(float)
    known, logs = known[order], np.log(data.weight[order], dtype=float)
    at_risk = np.logaddexp.accumulate((eta + logs)[::-1])[::-1][known.searchsorted(known)]
    steps = np.where(study.dataset.labels[order], logs - at_risk, -np.inf)
    baseline = np.logaddexp.accumulate(np.append(-np.inf, steps))[
        known.searchsorted(wanted, "right")
    ]
    with np.errstate(over="ignore"):
        return np.exp(-np.exp(outputs(study, predictor, X, offset) + baseline))


def of_checked_rows(predictor: Predictor, X: Any, offset: Any, training: Data) -> np.ndarray:
    if isinstance(X, Sparse):  # which is small, and has a program for each size
        size = power_of_two(len(X))
        offset = None if offset is None else np.pad(offset, (0, size - len(X)))
        rows = X.padded(size, X.shape[1])
        return call(kernel.predict, X.dtype, predictor, rows, offset, training)[: len(X), 0]
    if predictor.takes_numpy:
        return np.asarray(predictor.predict(X, offset, training))[:, 0]
    size = min(_BLOCK, power_of_two(len(X)))
    blocks = np.pad(np.arange(len(X)), (0, -len(X) % size)).reshape(-1, size)
    parts = [
        call(
            kernel.predict,
            X.dtype,
            predictor,
            X[rows],
            None if offset is None else offset[rows],
            training,
        )
        for rows in blocks
    ]
    return np.concatenate(parts)[: len(X), 0]


def predictions(study: Study, predictor: Predictor, X: Any, offset: Any) -> np.ndarray:
    """Values for a regression, and the likeliest labels for a classifier."""
    dataset, found = study.dataset, outputs(study, predictor.for_labels(), X, offset)
    if dataset.classes is None:
        return dataset.per_target(dataset.unshifted(found))
    if np.isnan(found).any():
        raise ValueError("The fit is undefined at this grid value, so it has no likeliest class.")
    return dataset.classes[likeliest(found)]


def probabilities(study: Study, predictor: Predictor, X: Any) -> np.ndarray:
    if study.dataset.classes is None or not study.model.gives_probabilities:
        raise ValueError("predict_proba is for classifiers that give probabilities. Use predict.")
    found = outputs(study, predictor, X, None)
    return found if study.dataset.multiclass else np.column_stack([1 - found, found])


def linear(study: Study, predictor: Predictor) -> Any:
    """The predictor, if it has coefficients."""
    if not hasattr(predictor, "coef"):
        raise AttributeError(f"{type(study.given).__name__} has no coefficients.")
    return predictor
