"""`simulate`: the ideal world, in which fresh data shows what each estimate gets wrong."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import narwhals.stable.v2 as nw
import numpy as np

from jaxcv.core import checks
from jaxcv.core.candidates import size
from jaxcv.inputs.arrays import as_frame
from jaxcv.inputs.study import Study
from jaxcv.results.simulation import Simulations
from jaxcv.workflows.resample import TEN_FOLDS
from jaxcv.workflows.trial import Trial

_BATCH_CELLS = 2**23  # numbers that the data sets drawn at one time may hold


def simulate(
    model: Any,
    draw: Callable[[jax.Array], tuple[Any, Any]],
    grid: Any,
    *,
    n_datasets: int,
    splits: Mapping[Any, Any] | None = None,
    seed: int = 0,
    metric: Any = None,
    n_fresh: int = 1000,
    level: float = 0.95,
    missing: str = "raise",
    event: Any = None,
    dtype: Any = None,
) -> Any:
    """Compare estimates of the error with the true error, over many data sets.

    Args:
        model: One model, which gives a `Simulation`, or a dict of them, which gives `Simulations`.
        draw: From a JAX random key to a fresh (X, y), always of one shape and population.
        grid: For a dict of models, either one grid for all, or a dict with the same names.
        splits: By name, a scheme, a (scheme, estimate) pair such as `(Bootstrap(50), ".632+")`,
            "apparent", or "error_interval", which `(KFold(k, repeats), "error_interval")` sizes.
            Ten-fold cross-validation by default.
        n_fresh: At least this many fresh rows measure each data set's true error.
        level: That of the intervals whose coverage is measured.
    """
    checks.require_integer("n_datasets", n_datasets, 2)
    checks.require_integer("n_fresh", n_fresh, 1)
    checks.require_integer("seed", seed, 0)
    checks.require_level(level)
    splits = {"10-fold": TEN_FOLDS} if splits is None else splits
    if not isinstance(splits, Mapping):
        raise ValueError('splits must be a dict of schemes by name, such as {"cv": KFold(10)}.')
    models = dict(model) if isinstance(model, Mapping) else {None: model}
    own_grids = (
        isinstance(model, Mapping) and isinstance(grid, Mapping) and grid.keys() == models.keys()
    )
    read = partial(Study.of, metric=metric, missing=missing, event=event, dtype=dtype, dense=True)
    sample = draw(jax.random.key(seed))
    trials = {
        name: Trial(read(one, *sample), grid[name] if own_grids else grid, splits, level)
        for name, one in models.items()
    }
    if len({trial.scorer.name for trial in trials.values()}) != 1:
        raise ValueError("model must hold one or more models, with one metric. Pass metric.")

    first = next(iter(trials.values())).first
    n, p = first.dataset.data.X.shape
    draws = 1 + -(-n_fresh // n)  # for each data set: its own rows, and then the fresh ones
    cells = sum(size(trial.grid) for trial in trials.values()) * (1 + 3 * len(splits))
    held = 8 * n_datasets * (draws + cells)
    first.resources.require(f"Simulating {n_datasets:,} data sets", held, "n_datasets or n_fresh")
    keys = jax.random.split(jax.random.key(seed), (n_datasets, draws))
    step = -(-n_datasets // -(-n_datasets * draws * n * p // _BATCH_CELLS))
    for start in range(0, n_datasets, step):
        drawn = _draw_all(draw, keys[start : start + step].ravel(), n)
        for name, trial in trials.items():
            trial.add(read(models[name], *drawn), draws, start)
    found = {name: trial.result() for name, trial in trials.items()}
    return Simulations(found) if isinstance(model, Mapping) else found[None]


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
