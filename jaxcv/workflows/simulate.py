"""`simulate`: the ideal world, in which fresh data shows what each estimate gets wrong."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import narwhals.stable.v2 as nw
import numpy as np

from jaxcv.core import checks
from jaxcv.core.model import Model
from jaxcv.inputs.arrays import as_frame
from jaxcv.inputs.grid import public, read_grid, size
from jaxcv.inputs.study import Study
from jaxcv.reductions.estimates import Case, estimate, in_sample, require_estimate
from jaxcv.results.simulation import Simulation
from jaxcv.splits.convert import as_scheme
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.workflows.resample import TEN_FOLDS

_BATCH_CELLS = 2**23  # numbers that the data sets drawn at one time may hold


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
    missing: str = "raise",
    event: Any = None,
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
    read = partial(Study.of, model, metric=metric, missing=missing, event=event, dtype=dtype)
    first = read(*draw(jax.random.key(seed)), dense=True)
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
        pool = read(*_draw_all(draw, keys[start : start + step].ravel(), n), dense=True)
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
    scheme = as_scheme(scheme, stratifies=False)
    return [
        Case(study, study.deal(scheme.reseeded(d) if isinstance(scheme, Scheme) else scheme))
        for d, study in enumerate(studies, start)
    ]


def _draw_all(draw: Callable[[jax.Array], Any], keys: jax.Array, n: int) -> list[Any]:
    """X and y of all the draws, end to end."""
    # A draw with any randomness of NumPy's would run once under vmap, and repeat it in every copy.
    once, again = draw(keys[0]), draw(keys[0])
    if isinstance(once[0], jax.Array) and all(
        np.array_equal(a, b, equal_nan=isinstance(a, jax.Array))
        for a, b in zip(once, again, strict=True)
    ):
        with suppress(TypeError, IndexError):  # it does not trace, as when the key seeds NumPy
            return [np.asarray(part).reshape(-1, *part.shape[2:]) for part in jax.vmap(draw)(keys)]
    drawn = [draw(key) for key in keys]
    if any(checks.count_rows(part) != n for pair in drawn for part in pair):
        raise ValueError(f"draw must always give the same number of rows; it first gave {n}.")
    return [_stacked(parts) for parts in zip(*drawn, strict=True)]


def _stacked(parts: tuple[Any, ...]) -> Any:
    if as_frame(parts[0]) is None:
        return np.concatenate([checks.as_array("draw's result", part) for part in parts])
    return nw.concat(map(as_frame, parts))
