"""A model with its data and metrics, ready to run on any resamples: what all workflows share."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxcv.core import checks
from jaxcv.core.data import Grid
from jaxcv.core.model import Model
from jaxcv.core.names import require_aligned
from jaxcv.engine.checkpoint import Checkpoint
from jaxcv.engine.job import Job
from jaxcv.engine.readout import Readout, labelled, predicted
from jaxcv.engine.resources import Resources
from jaxcv.engine.table import Table
from jaxcv.inputs.dataset import Dataset, read_dataset, require_model
from jaxcv.inputs.grid import for_targets, read_values
from jaxcv.inputs.survival import signed_ranks
from jaxcv.metrics.named import as_scorer
from jaxcv.metrics.scorer import Scorer, squared
from jaxcv.models.estimator import Estimator, is_estimator
from jaxcv.splits.convert import as_scheme, as_splits, check_index, footprint
from jaxcv.splits.splits import Splits

_TALLY_BYTES = 32  # for each resample


@dataclass(frozen=True)
class Study:
    """The checked arguments of a workflow."""

    model: Model
    dataset: Dataset
    scorers: tuple[Scorer, ...]
    groups: np.ndarray | None
    resources: Resources
    given: Model  # the user's, whose options may still name columns
    checkpoint: Checkpoint | None = None

    @classmethod
    def of(
        cls,
        model: Any,
        X: Any,
        y: Any,
        *,
        metric: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        offset: Any = None,
        missing: str = "raise",
        event: Any = None,
        dtype: Any = None,
        memory: Any = None,
        devices: Any = None,
        progress: bool | None = None,
        checkpoint: Any = None,
        dense: bool = False,
    ) -> "Study":
        """Check the arguments that every workflow takes. `dense` keeps X from being sparse."""
        require_model(model := Estimator.of(model) if is_estimator(model) else model)
        require_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups, offset=offset)
        resources = Resources.of(memory, devices, progress)
        options = {"missing": missing, "event": event, "dense": dense, "stays": True}
        options["shifts_y"] = ignores_shift_of_y(model, metric)
        dataset = read_dataset(model, X, y, resources, sample_weight, offset, dtype, **options)
        given, model = model, model.for_columns(dataset.columns)
        model.check(dataset.data)
        scorers = read_scorers(model, metric, dataset)
        for scorer in scorers:
            _require_outcomes(scorer, dataset.data.y)
        if groups is not None:
            labels, codes = checks.as_labels("groups", groups, len(dataset.data.X))
            groups = labels[codes]
        checkpoint = None if checkpoint is None else Checkpoint(checkpoint)
        return cls(dataset.encoded(model), dataset, scorers, groups, resources, given, checkpoint)

    def deal(self, splits: Any, rows: Any = slice(None), cells: int = 1) -> Splits:
        """The resamples that the user's `splits` makes of the data, or of some rows of it.

        They are refused, before they are made, if there is no room for `cells` scores of each.
        """
        groups = None if self.groups is None else self.groups[rows]
        scheme = as_scheme(splits, self.model.stratifies)
        labels = self.dataset.labels[rows]
        count, size = footprint(scheme, len(labels))
        size += count * (8 * cells * len(self.scorers) + _TALLY_BYTES)
        what = f"Holding {count:,} resamples and their scores"
        self.resources.require(what, size, "the resamples or grid values")
        check_index(scheme, self.dataset.index)
        features, X = self.dataset.features, self.dataset.data.X
        return as_splits(
            scheme, len(labels), lambda: features.for_splitters(X)[rows], labels, groups
        )

    def why_unconverged(self, splits: Splits, found: Any) -> str:
        """Why a fit raised, or what the model can say of a resample that converged nowhere.

        What was `found` has a `Table`'s `converged` and `failures`.
        """
        for (b, _), message in found.failures.items():
            return f"In resample {b}, the estimator raised {message}"
        if not len(failed := np.flatnonzero(~found.converged.any(axis=1))):
            return ""
        data = self.dataset.data
        weight = splits.matrices(failed[:1])[0][0] * data.weight
        cause = self.model.why_unconverged(data.replace(weight=weight), self.dataset.columns)
        return f"In the training set of resample {failed[0]}, {cause}" if cause else ""

    def values_at(self, at: Any) -> tuple[Grid, np.ndarray]:
        """The distinct grid values that a user's `at` names, and each target's position in them."""
        own = self.dataset
        at = for_targets(at, own.targets)
        return read_values(self.model, at, own.data, self.resources, own.target_count)

    @property
    def row_scorers(self) -> tuple[Scorer, ...]:
        """For a job whose predictions are scored later: those with a loss, or else the first."""
        return tuple(s for s in self.scorers if s.loss) or self.scorers[:1]

    def keeping(self, scorer: Scorer) -> Any:
        """The `Readout.rows` that keeps what this scorer reads of each prediction."""
        return labelled if self.model.hosted and scorer.reads_labels else predicted

    def position(self, metric: str) -> int:
        names = [scorer.name for scorer in self.scorers]
        if metric not in names:
            raise KeyError(f"This result has the metrics {names}; pass {metric!r} in metric=[...].")
        return names.index(metric)

    def subset(self, rows: slice) -> "Study":
        whole = self.dataset.data, self.dataset.labels, self.dataset.times
        data, labels, times = jax.tree.map(lambda v: v[rows], whole)
        if times is not None:
            data = data.replace(y=signed_ranks(times, labels).astype(data.dtype)[:, None])
        dataset = dataclasses.replace(self.dataset, data=data, labels=labels, times=times)
        return dataclasses.replace(
            self, dataset=dataset, groups=None if self.groups is None else self.groups[rows]
        )

    def permuted(self, order: np.ndarray) -> "Study":
        """With the outcomes and any offset in this order."""
        old = self.dataset
        y, offset, labels, times = jax.tree.map(
            lambda v: v[order], (old.data.y, old.data.offset, old.labels, old.times)
        )
        data = old.data.replace(y=y, offset=offset)
        return dataclasses.replace(
            self, dataset=dataclasses.replace(old, data=data, labels=labels, times=times)
        )

    def job(
        self,
        splits: Splits,
        grid: Grid,
        readout: Readout,
        L: int | None = None,
        refit: bool = False,
    ) -> tuple[Job, Table]:
        """A job for the engine, and the table that collects its scores: all, or L for each."""
        job = Job(
            self.model,
            self.dataset.data,
            splits,
            grid,
            readout,
            self.resources,
            self.scorers * (refit and not self.model.hosted),
            checkpoint=self.checkpoint,
        )
        job.require_room()
        return job, Table(
            job, L or job.shape.L, 1 if self.dataset.multiclass else job.data.y.shape[1]
        )


def ignores_shift_of_y(model: Model, metric: Any) -> bool:
    listed = _listed(model, metric)
    return model.ignores_shift("y") and all(
        as_scorer(one, multiclass=False).ignores_shift for one in listed
    )


def _listed(model: Model, metric: Any) -> list[Any]:
    """A model's own loss may be listed by its name."""
    listed = metric if isinstance(metric, list | tuple) else [metric]
    own = getattr(model.metric, "name", None)
    return [model.metric if m is None or (isinstance(m, str) and m == own) else m for m in listed]


def read_scorers(model: Model, metric: Any, dataset: Dataset) -> tuple[Scorer, ...]:
    multiclass, weight = dataset.multiclass, dataset.data.weight
    scorers = tuple(as_scorer(one, multiclass, dataset.classes) for one in _listed(model, metric))
    if not model.classifies and as_scorer(model.metric, multiclass).loss is squared:
        # Least squares on 0 and 1 estimates a probability, even where it strays outside them. Only
        # a logarithm cannot take that.
        scorers = tuple(
            dataclasses.replace(s, needs_probabilities=s.needs_probabilities and s.takes_logarithm)
            for s in scorers
        )
    for scorer in scorers:
        if scorer.needs_times != model.survival:
            raise ValueError(
                f"The metric {scorer.name!r} does not suit {type(model).__name__}. Survival "
                'models, and no others, are scored by "partial_likelihood" or "concordance".'
            )
        if scorer.needs_equal_weights and np.ptp(weight[weight > 0]):
            raise ValueError(f"The metric {scorer.name!r} must take sample_weight, to be given it.")
        ranks = scorer.needs_ranks and not multiclass
        if not (model.gives_probabilities or scorer.reads_labels or ranks):
            raise ValueError(f"The metric {scorer.name!r} needs an estimator with predict_proba.")
    names = [scorer.name for scorer in scorers]
    if not names or len(set(names)) < len(names):
        raise ValueError(
            f"metric must list one or more metrics with different names; got {names}. "
            "jaxcv.Metric(function, name) gives a function a name."
        )
    return scorers


def _require_outcomes(scorer: Scorer, y: np.ndarray) -> None:
    if scorer.needs_classes:
        remedy = f"The metric {scorer.name!r} needs a classifier, or an outcome of 0 and 1."
        checks.require_all((y == 0) | (y == 1), "y", y, ("row",), remedy)
    if scorer.needs_non_negative:
        remedy = f"The {scorer.name} needs counts or rates."
        checks.require_all(y >= 0, "y", y, ("row",), remedy)
