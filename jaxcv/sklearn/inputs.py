"""The arguments of a drop-in's `fit`, checked and routed as scikit-learn does."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import validate_data

from jaxcv.core import checks
from jaxcv.core.names import index_of, require_aligned
from jaxcv.inputs.dataset import read_weights
from jaxcv.splits.convert import as_splits, check_index
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits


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
    weight: np.ndarray  # of each row in the fits
    split_options: dict[str, Any]
    score_options: dict[str, Any]  # with routing, these may hold other weights, or none

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, weight: Any, params: dict[str, Any], **options: Any
    ) -> "Inputs":
        """Check the estimator's parameters and its data, and note the columns on it."""
        estimator._validate_params()
        if params and not routing():
            raise ValueError(
                f"Passing {sorted(params)} to fit needs enable_metadata_routing=True; see "
                "sklearn.set_config."
            )
        require_aligned(X=X, y=y, sample_weight=weight, **params)
        check_index(estimator.cv, index_of(X))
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
        split: dict[str, Any] = {}
        score = {} if weight is None else {"sample_weight": weight}
        if routing():
            routed = process_routing(estimator, "fit", **score, **params)
            split = routed.get("splitter", {}).get("split", {})
            # Only the estimators that take a scorer have a route to one.
            score = routed.get("scorer", {"score": score})["score"]
        return cls(X, y, read_weights(weight, len(y)), split, dict(score))

    @property
    def score_weight(self) -> np.ndarray:
        """The weight of each row in the scores."""
        return read_weights(self.score_options.get("sample_weight"), len(self.y))

    def splits(self, estimator: Any, given: tuple[Any, Any] | None = None) -> Splits:
        """The estimator's resamples. A splitter sees the checked X and y, or those `given`."""
        cv = check_cv(estimator.cv, self.y, classifier=is_classifier(estimator))
        if isinstance(cv, Scheme | Splits):
            return as_splits(
                cv, len(self.y), lambda: self.X, self.y, self.split_options.get("groups")
            )
        pairs = cv.split(*given or (self.X, self.y), **self.split_options)
        return Splits.from_indices(pairs, len(self.y))

    def in_own_precision(self, values: Any) -> Any:
        return values.astype(np.float32) if self.X.dtype == np.float32 else values


def routing() -> bool:
    return get_config()["enable_metadata_routing"]


def penalties(name: str, values: Any) -> np.ndarray:
    array = np.atleast_1d(values)
    if array.dtype.kind in "US":
        raise TypeError(f"{name} must hold numbers, not text; got {values!r}.")
    return checks.as_non_negative(name, array, ("position",)).astype(float)
