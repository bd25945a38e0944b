"""scikit-learn's metric functions and scorers. The kernel calls back to them for each fit."""

import contextlib
import dataclasses
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.metrics.classes import likeliest
from jaxcv.metrics.scorer import Scorer

# These are computed inside the kernel, which is faster, and gives a loss for each row.
_EQUAL = {
    "mean_squared_error": "mse",
    "root_mean_squared_error": "rmse",
    "mean_absolute_error": "mae",
    "r2_score": "r2",
    "accuracy_score": "accuracy",
    "zero_one_loss": "error",
    "brier_score_loss": "brier",
    "roc_auc_score": "auc",
    "average_precision_score": "pr_auc",
}
_LOWER_IS_BETTER = "_error", "_loss", "_deviance"


def is_foreign(metric: Any) -> bool:
    return str(getattr(getattr(metric, "func", metric), "__module__", "")).startswith("sklearn.")


def foreign_scorer(metric: Any, multiclass: bool, named: dict[str, Scorer]) -> Scorer:
    """From a function, a `partial` of one, or what `make_scorer` gives."""
    function = getattr(metric, "_score_func", getattr(metric, "func", metric))
    options = getattr(metric, "_kwargs", getattr(metric, "keywords", {}))
    name, module = getattr(function, "__name__", "metric"), str(function.__module__)
    if "labels" in options or options.get("pos_label") is not None:
        raise ValueError(
            f"{name} sees the classes as numbers. Pass event=, and not pos_label or labels."
        )
    options = {key: value for key, value in options.items() if key != "pos_label"}
    if not options and is_foreign(function) and _EQUAL.get(name) in named:
        return dataclasses.replace(named[_EQUAL[name]], name=name)

    takes = [*inspect.signature(function).parameters]
    ranks = takes[1:2] == ["y_score"]
    probable = takes[1:2] == ["y_proba"] or "predict_proba" in getattr(
        metric, "_response_method", ""
    )
    classes = multiclass or ranks or probable or module.endswith("_classification")
    own = _Callback(function, (*options.items(),), multiclass, not (ranks or probable) and classes)
    own.try_out(name)
    return Scorer(
        name,
        statistic=own,
        greater_is_better=getattr(metric, "_sign", not name.endswith(_LOWER_IS_BETTER)) > 0,
        needs_classes=classes,
        needs_probabilities=classes and not ranks,
        needs_several_rows=True,
        reads_labels=own.reads_labels,
        needs_ranks=ranks,
    )


@dataclass(frozen=True)
class _Callback:
    """A class, so that equal ones compile once."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Any], ...]
    multiclass: bool
    reads_labels: bool

    def __call__(self, y: jax.Array, predicted: jax.Array, weight: jax.Array) -> jax.Array:
        """Values cross as bytes, since the thread that runs a callback may not allow float64."""
        dtype, (_, L, K) = predicted.dtype, predicted.shape
        y = jnp.broadcast_to(y, (len(predicted), 1, K))[:, 0]
        form = jax.ShapeDtypeStruct((L, (1 if self.multiclass else K) * dtype.itemsize), np.uint8)
        raw = (v.astype(dtype).view(np.uint8) for v in (y, predicted, weight))
        found = jax.pure_callback(partial(self._table, dtype), form, *raw, vmap_method="sequential")
        return found.view(dtype)

    def try_out(self, name: str) -> None:
        """An error in the kernel could only be given as NaN."""
        y = np.eye(3) if self.multiclass else np.array([0.0, 1, 1])
        for outcomes in (y, y + 1):  # some regression metrics need positive values
            try:
                self._score(outcomes, 0.25 + outcomes / 4, np.ones(3))
                return
            except (ValueError, TypeError) as error:
                cause = error
        raise ValueError(f"{name} cannot score this outcome by one number: {cause}")

    def _table(self, dtype: Any, *raw: Any) -> np.ndarray:
        y, predicted, weight = (np.array(v).view(dtype) for v in raw)
        y, predicted, weight = y[weight > 0], predicted[weight > 0], weight[weight > 0]
        outputs: list[Any] = [slice(None)] if self.multiclass else [*range(y.shape[1])]
        table = np.full((predicted.shape[1], len(outputs)), np.nan, dtype)
        for at, t in np.ndindex(table.shape):
            with contextlib.suppress(ValueError):  # as for a test set of one class
                table[at, t] = self._score(y[:, outputs[t]], predicted[:, at, outputs[t]], weight)
        return table.view(np.uint8)

    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        takes, options = inspect.signature(self.function).parameters, dict(self.options)
        if "sample_weight" in takes and (weight != weight[:1]).any():
            options["sample_weight"] = weight
        if self.reads_labels:
            predicted = likeliest(predicted.reshape(len(y), -1))
        elif "labels" in takes:
            options["labels"] = np.arange(y.shape[1] if self.multiclass else 2)
        with warnings.catch_warnings(action="ignore"):  # of a score that is undefined in one fit
            return float(
                self.function(y.argmax(axis=1) if self.multiclass else y, predicted, **options)
            )
