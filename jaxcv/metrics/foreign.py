"""scikit-learn's metric functions and scorers. The kernel calls back to them for each fit."""

import contextlib
import dataclasses
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.metrics.classes import likeliest
from jaxcv.metrics.scorer import Scorer

Input = Literal["numbers", "labels", "ranks", "probabilities"]  # what a function is given

# These are computed inside the kernel, which is faster, and gives a loss for each row.
_EQUAL = {
    ("mean_squared_error", "numbers"): "mse",
    ("root_mean_squared_error", "numbers"): "rmse",
    ("mean_absolute_error", "numbers"): "mae",
    ("r2_score", "numbers"): "r2",
    ("accuracy_score", "labels"): "accuracy",
    ("zero_one_loss", "labels"): "error",
    ("brier_score_loss", "probabilities"): "brier",
    ("roc_auc_score", "ranks"): "auc",
    ("average_precision_score", "ranks"): "pr_auc",
}
_LOWER_IS_BETTER = "_error", "_loss", "_deviance"


def is_foreign(metric: Any) -> bool:
    return str(getattr(getattr(metric, "func", metric), "__module__", "")).startswith("sklearn.")


def foreign_scorer(metric: Any, classes: np.ndarray | None, named: dict[str, Scorer]) -> Scorer:
    """From a function, a `partial` of one, or what `make_scorer` gives."""
    function = getattr(metric, "_score_func", getattr(metric, "func", metric))
    given = getattr(metric, "_kwargs", getattr(metric, "keywords", {}))
    options = {key: tuple(v) if isinstance(v, list | np.ndarray) else v for key, v in given.items()}
    if options.get("pos_label") is None:
        options.pop("pos_label", None)
    name = getattr(function, "__name__", "metric")
    kind = _input(name, function, getattr(metric, "_response_method", None), classes is not None)
    greater = getattr(metric, "_sign", not name.endswith(_LOWER_IS_BETTER)) > 0
    equal = named.get(_EQUAL.get((name, kind), ""))
    if equal and equal.greater_is_better == greater and is_foreign(function) and not options:
        return dataclasses.replace(equal, name=name)

    labels = (0, 1) if classes is None else tuple(classes.tolist())
    own = _Callback(function, (*options.items(),), kind, labels)
    own.try_out(name)
    return Scorer(
        name,
        statistic=own,
        greater_is_better=greater,
        needs_classes=kind != "numbers",
        needs_probabilities=kind in ("labels", "probabilities"),
        needs_several_rows=True,
        needs_equal_weights=name != "max_error" and "sample_weight" not in own.takes,
        reads_labels=kind == "labels",
        needs_ranks=kind == "ranks",
    )


def _input(name: str, function: Any, response: Any, classifies: bool) -> Input:
    """A scorer names the estimator's method that it wants. A bare function's argument shows it."""
    second = [*inspect.signature(function).parameters, "", ""][1]
    usual = {"y_score": "decision_function", "y_proba": "predict_proba"}.get(second, "predict")
    method = (response if isinstance(response, str) else response[0]) if response else usual
    if second == "y_score" and method != "predict":
        return "ranks"
    if method == "predict_proba":
        return "probabilities"
    if method != "predict" or second == "pred_decision":
        raise ValueError(
            f"{name} needs a decision function, but metrics get labels or probabilities."
        )
    return "labels" if classifies or function.__module__.endswith("._classification") else "numbers"


@dataclass(frozen=True)
class _Callback:
    """A class, so that equal ones compile once."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Any], ...]
    kind: Input
    classes: tuple[Any, ...]  # of two, the event is last

    @cached_property
    def takes(self) -> list[str]:
        return [*inspect.signature(self.function).parameters]

    @property
    def multiclass(self) -> bool:
        return len(self.classes) > 2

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
        y = np.eye(len(self.classes)) if self.multiclass else np.array([0.0, 1, 1])
        predicted = y / 2 + 1 / (2 * len(self.classes))
        try:
            self._score(y + (self.kind == "numbers"), predicted, np.ones(len(y)))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name} cannot score this outcome by one number: {error}") from None

    def _table(self, dtype: Any, *raw: Any) -> np.ndarray:
        y, predicted, weight = (np.array(v).view(dtype) for v in raw)
        rows = np.flatnonzero(weight)
        if "sample_weight" not in self.takes and not (weight % 1).any():
            rows = rows.repeat(weight[rows].astype(int))
        y, predicted, weight = y[rows], predicted[rows], weight[rows]
        outputs: list[Any] = [slice(None)] if self.multiclass else [*range(y.shape[1])]
        table = np.full((predicted.shape[1], len(outputs)), np.nan, dtype)
        for at, t in np.ndindex(table.shape):
            with contextlib.suppress(ValueError):  # as for a test set of one class
                table[at, t] = self._score(y[:, outputs[t]], predicted[:, at, outputs[t]], weight)
        return table.view(np.uint8)

    def _score(self, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray) -> float:
        options, classes = dict(self.options), np.array(self.classes)
        if "sample_weight" in self.takes and (weight != weight[:1]).any():
            options["sample_weight"] = weight
        if self.kind != "numbers":
            y = classes[likeliest(y.reshape(len(y), -1))]
            if "pos_label" in self.takes and not self.multiclass:
                options.setdefault("pos_label", self.classes[1])
        if self.kind == "labels":
            predicted = classes[likeliest(predicted.reshape(len(y), -1))]
        elif self.kind != "numbers":
            if "labels" in self.takes:
                options.setdefault("labels", np.sort(classes))
            positive = options.get("pos_label", max(self.classes))  # as scikit-learn takes it
            if not self.multiclass and positive != self.classes[1]:
                predicted = 1 - predicted
        with warnings.catch_warnings(action="ignore"):  # of a score that is undefined in one fit
            return float(self.function(y, predicted, **options))
