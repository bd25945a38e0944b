"""scikit-learn's scorers: in the kernel where it has their metric, and otherwise called."""

import copy
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import get_routing_for_object

from jaxcv.sklearn.inputs import Inputs, routing
from jaxcv.splits.splits import Splits

Scorer = Callable[..., float]  # of an estimator, X and y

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


def in_kernel(
    scorer: Scorer, names: Iterable[str], inputs: Inputs, splits: Splits
) -> tuple[str, Splits] | None:
    """Which of `names` the scorer is, and the splits on which the kernel then gives its scores."""
    name = next((name for name in names if _is_named(scorer, name)), None)
    if name is None or inputs.score_options.keys() - {"sample_weight"}:
        return None
    # The kernel weights the scores as it does the fits, so test weights make up the difference.
    wanted, weight = inputs.score_weight, inputs.weight
    if wanted[weight == 0].any():
        return None
    divisor = np.where(weight > 0, weight, 1)
    ratio = wanted / divisor
    return name, Splits(splits.train, splits.test * ratio) if np.ptp(ratio[weight > 0]) else splits


def _is_named(scorer: Scorer, name: str) -> bool:
    """Whether it is the scorer of that name, whatever metadata it requests."""
    named = get_scorer(name)
    return type(scorer) is type(named) and vars(named).items() <= vars(scorer).items()


def by_scorer(
    scorer: Scorer,
    inputs: Inputs,
    splits: Splits,
    L: int,
    fitted: Callable[[int, int], Any],
    given: tuple[Any, Any] | None = None,
) -> np.ndarray:
    """The B×L scores of the estimators `fitted(resample, position)`, on X and y or those `given`.

    A resample with no weight to train on, or none to score, has NaN.
    """
    table, score_weight = np.full((len(splits), L), np.nan), inputs.score_weight
    for b, (train, test) in enumerate(splits.split()):
        if inputs.weight[train].any() and score_weight[test].any():
            X, y = (_safe_indexing(values, test) for values in given or (inputs.X, inputs.y))
            options = {
                name: _safe_indexing(v, test) if np.shape(v)[:1] == inputs.y.shape[:1] else v
                for name, v in inputs.score_options.items()
            }
            table[b] = [scorer(fitted(b, position), X, y, **options) for position in range(L)]
    return table


def told_classes(scorer: Any, classes: np.ndarray) -> Scorer:
    """A metric that takes `labels` is given all the classes, since a fold may lack some.

    Of two classes, the second is positive for any metric. The scorer's own settings prevail.
    """
    takes = _metric_parameters(scorer)
    if not hasattr(scorer, "_kwargs"):
        return scorer
    told = {"labels": classes} if "labels" in takes else {}
    if "pos_label" in takes and len(classes) == 2:
        told["pos_label"] = classes[1]
    scorer = copy.copy(scorer)
    scorer._kwargs = told | scorer._kwargs
    return scorer


def gets_weights(scorer: Scorer) -> bool:
    """Whether `fit`'s sample weights reach it."""
    return not routing() or bool(
        get_routing_for_object(scorer).consumes("score", ["sample_weight"])
    )


def takes_weights(scorer: Scorer) -> bool:
    return "sample_weight" in _metric_parameters(scorer)


def _metric_parameters(scorer: Scorer) -> set[str]:
    """Those of the function inside a `make_scorer`, or else of the callable itself."""
    return set(inspect.signature(getattr(scorer, "_score_func", scorer)).parameters)
