"""`simulate`: the ideal world, in which fresh data shows what each estimate gets wrong."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from jaxcv import checks
from jaxcv.models.protocol import Grid, Model
from jaxcv.splits.convert import as_scheme
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.workflows import frames, summary
from jaxcv.workflows.estimates import Case, estimate, in_sample, require_estimate
from jaxcv.workflows.grid import public, read_grid, size
from jaxcv.workflows.report import Report, Reported
from jaxcv.workflows.resample import TEN_FOLDS
from jaxcv.workflows.study import Study

_BATCH_CELLS = 2**23  # numbers that the data sets drawn at one time may hold


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Simulation(Reported):
    """What `simulate` found over D data sets. Arrays have a last axis of targets if y has one."""

    grid: Any
    errors: np.ndarray
    """D×L: the score on fresh rows of the model fitted to each data set."""
    estimates: dict[Any, np.ndarray]
    """D×L for each name: what it estimated from each data set."""
    metric: str
    greater_is_better: bool
    _grid: Grid
    _model: str

    @property
    def truth(self) -> np.ndarray:
        """The expected error curve: the mean of `errors`."""
        return self.errors.mean(axis=0)

    @property
    def bias(self) -> dict[Any, np.ndarray]:
        """Each estimate's mean, less the truth."""
        return {name: curves.mean(axis=0) - self.truth for name, curves in self.estimates.items()}

    @property
    def spread(self) -> dict[Any, np.ndarray]:
        """Each estimate's standard deviation over the data sets."""
        return {name: curves.std(axis=0, ddof=1) for name, curves in self.estimates.items()}

    def plot(self, ax: Any = None, *, target: int = 0) -> Any:
        """Draw each estimate's mean and spread against the truth. Returns the axes."""
        from jaxcv import plot

        return plot.simulation(self, ax, target)

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each estimate and grid value: `truth`, `bias` and `spread`."""
        return frames.frame(frames.of_simulation(self), backend)

    def _report(self) -> Report:
        return summary.of_simulation(self)


def simulate(
    model: Model,
    draw: Callable[[jax.Array], tuple[Any, Any]],
    grid: Any,
    *,
    n_datasets: int,
    splits: Mapping[Any, Any] | None = None,
    seed: int = 0,
    metric: Any = None,
    n_fresh: int = 1000,
    dtype: Any = None,
) -> Simulation:
    """Compare estimates of the error with the true error, over many data sets.

    Args:
        draw: From a JAX random key to a fresh (X, y), always of one shape and population.
        splits: By name, a scheme, a (scheme, estimate) pair such as `(Bootstrap(50), ".632+")`,
            or "apparent". Ten-fold cross-validation by default.
        n_fresh: At least this many fresh rows measure each data set's true error.
    """
    checks.require_integer("n_datasets", n_datasets, 2)
    checks.require_integer("n_fresh", n_fresh, 1)
    checks.require_integer("seed", seed, 0)
    splits = {"10-fold": TEN_FOLDS} if splits is None else splits
    if not isinstance(splits, Mapping):
        raise ValueError('splits must be a dict of schemes by name, such as {"cv": KFold(10)}.')
    first = Study.of(model, *draw(jax.random.key(seed)), metric=metric, dtype=dtype)
    if len(first.scorers) > 1:
        raise ValueError("simulate takes one metric.")
    values, (n, p), [scorer] = (
        read_grid(first.model, grid, first.dataset.data, first.resources),
        first.dataset.data.X.shape,
        first.scorers,
    )
    estimators = {
        name: spec if isinstance(spec, tuple) else (spec, "mean") for name, spec in splits.items()
    }
    for scheme, name in estimators.values():
        require_estimate(name, _cases([first], scheme, 0)[0].splits, scorer)

    draws = 1 + -(-n_fresh // n)  # for each data set: its own rows, and then the fresh ones
    held = 8 * n_datasets * (draws + size(values) * (1 + len(estimators)))
    first.resources.require(f"Simulating {n_datasets:,} data sets", held, "n_datasets or n_fresh")
    keys = jax.random.split(jax.random.key(seed), (n_datasets, draws))
    fresh = Splits.from_indices([(np.arange(n), np.arange(n, draws * n))], draws * n)
    step = -(-n_datasets // -(-n_datasets * draws * n * p // _BATCH_CELLS))
    errors, estimates = [], {name: list[np.ndarray]() for name in estimators}
    for start in range(0, n_datasets, step):
        pool = Study.of(
            first.model,
            *_draw_all(draw, keys[start : start + step].ravel(), n),
            metric=metric,
            dtype=dtype,
        )
        scorer, starts = pool.scorers[0], range(0, len(pool.dataset.labels), draws * n)
        errors += estimate(
            "mean",
            [Case(pool.subset(slice(i, i + draws * n)), fresh) for i in starts],
            values,
            scorer,
        )
        studies = [pool.subset(slice(i, i + n)) for i in starts]
        for label, (scheme, name) in estimators.items():
            estimates[label] += estimate(name, _cases(studies, scheme, start), values, scorer)

    def stacked(curves: list[np.ndarray]) -> np.ndarray:
        return first.dataset.per_target(np.stack(curves))

    estimated = {name: stacked(curves) for name, curves in estimates.items()}
    return Simulation(
        public(values),
        stacked(errors),
        estimated,
        scorer.name,
        scorer.greater_is_better,
        values,
        first.model.describe(values),
    )


def _cases(studies: list[Study], scheme: Any, start: int) -> list[Case]:
    """Each data set with its own deal of the scheme."""
    if isinstance(scheme, str) and scheme == "apparent":
        return in_sample(studies)
    scheme = as_scheme(scheme, classifies=False)
    return [
        Case(study, study.deal(scheme.reseeded(d) if isinstance(scheme, Scheme) else scheme))
        for d, study in enumerate(studies, start)
    ]


def _draw_all(draw: Callable[[jax.Array], Any], keys: jax.Array, n: int) -> list[np.ndarray]:
    """X and y of all the draws, end to end."""
    # A draw with any randomness of NumPy's would run once under vmap, and repeat it in every copy.
    if all(map(np.array_equal, draw(keys[0]), draw(keys[0]))):
        with suppress(TypeError, IndexError):  # it does not trace, as when the key seeds NumPy
            return [np.asarray(part).reshape(-1, *part.shape[2:]) for part in jax.vmap(draw)(keys)]
    drawn = [draw(key) for key in keys]
    if any(len(part) != n for pair in drawn for part in pair):
        raise ValueError(f"draw must always give the same number of rows; it first gave {n}.")
    return [np.concatenate(parts) for parts in zip(*drawn, strict=True)]
