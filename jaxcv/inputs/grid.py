"""From the user's `grid` to one array of L values for each parameter."""

import math
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks
from jaxcv.core.cores import one_blas_thread
from jaxcv.core.data import Data, Grid
from jaxcv.core.model import Model
from jaxcv.core.names import by_name, is_labelled
from jaxcv.core.runtime import standard_settings
from jaxcv.engine.resources import Resources

_AUTOMATIC = 100  # values, at most
_BYTES = 24  # for each value of a parameter, with the copies that are made of it


@standard_settings()
def read_grid(
    model: Model, grid: Any, data: Data, resources: Resources, B: int | None = None
) -> Grid:
    """Every combination of the values given. The model picks the first parameter's if left out.

    Given `B`, as in `curves`, it does not, and a lone parameter may have a row for each resample.
    """
    first = model.parameters[0]
    given = dict(grid) if isinstance(grid, Mapping) else {first: grid}
    if unknown := [name for name in given if name not in model.parameters]:
        name = type(model.unwrapped()).__name__
        raise ValueError(f"grid names {unknown[0]!r}, but {name} tunes {list(model.parameters)}.")
    per_resample = B if len(given) == 1 else None
    axes = {
        name: _values(model, name, v, data, per_resample)
        for name, v in given.items()
        if v is not None
    }
    count = math.prod(v.shape[-1] for v in axes.values()) * (1 if first in axes else _AUTOMATIC)
    resources.require(f"A grid of {count:,} values", count * len(given) * _BYTES, "the grid values")
    if first in axes:
        combined = _combinations(axes)
        return {first: combined[first]} | combined
    if B is not None:
        raise ValueError(f"grid must give values of {first!r} here; there is no automatic grid.")
    others = _combinations(axes)
    settings = [
        dict(zip(others, row, strict=True))
        for row in zip(*(v.tolist() for v in others.values()), strict=True)
    ]
    with one_blas_thread():
        grids = [model.auto_grid(data, **setting) for setting in settings or [{}]]
    return {first: np.concatenate(grids)} | {
        k: np.repeat(v, [len(one) for one in grids]) for k, v in others.items()
    }


def read_values(
    model: Model, at: Any, data: Data, resources: Resources, T: int
) -> tuple[Grid, np.ndarray]:
    """A grid of the distinct values in `at`, and the position of each of T targets in it."""
    given = at if isinstance(at, Mapping) else {model.parameters[0]: at}
    if model.parameters[0] not in given or any(np.size(v) not in (1, T) for v in given.values()):
        raise ValueError("at must be one grid value, or one for each target. To tune, pass grid.")
    given = {name: _without_gaps(np.ravel(values)) for name, values in given.items()}
    each = [dict(zip(given, row, strict=True)) for row in np.broadcast(*given.values())]
    grids = [read_grid(model, one, data, resources) for one in each]
    whole = {name: np.concatenate([one[name] for one in grids]) for name in grids[0]}
    _, first, pick = np.unique(np.stack([*whole.values()]), True, True, axis=1)
    return {name: values[first] for name, values in whole.items()}, pick.ravel()


def _without_gaps(values: np.ndarray) -> np.ndarray:
    """A target that has no best, and so has NaN, takes another's value."""
    known = values == values
    return np.where(known, values, values[known.argmax()])


def is_automatic(model: Model, grid: Any) -> bool:
    return (grid.get(model.parameters[0]) if isinstance(grid, Mapping) else grid) is None


def size(grid: Grid) -> int:
    return next(iter(grid.values())).shape[-1]


def for_targets(at: Any, targets: list[Any] | None) -> Any:
    """`at`, with any series of values put in the order of y's columns."""
    if isinstance(at, Mapping):
        return {name: for_targets(values, targets) for name, values in at.items()}
    return by_name("at", at, "y", targets) if is_labelled(at) else at


def public(grid: Grid, index: Any = slice(None), defined: Any = True) -> Any:
    """Entries of the grid as users see them: bare for one parameter, and a dict for several."""
    values = {name: v[index] if v[index].ndim else v[index].item() for name, v in grid.items()}
    if not np.all(defined):
        values = {name: np.where(defined, v, np.nan) for name, v in values.items()}
    return values if len(values) > 1 else next(iter(values.values()))


def position(grid: Grid, at: Any, T: int) -> np.ndarray | None:
    """Where a value, or one for each of T targets, or a dict of those, is in the grid, or None."""
    wanted = at if isinstance(at, Mapping) else {next(iter(grid)): at}
    arrays = {name: np.reshape(values, (-1, 1)) for name, values in wanted.items()}
    if arrays.keys() == grid.keys() and all(
        v.dtype.kind in "iuf" and len(v) in (1, T) for v in arrays.values()
    ):
        matches = [
            np.isclose(grid[name], v, rtol=1e-9, atol=0) | (np.isnan(v) & ~np.isnan(v).all())
            for name, v in arrays.items()
        ]  # a target that has no best takes any value
        found = np.all(np.broadcast_arrays(*matches), axis=0)
        return found.argmax(axis=1) if found.any(axis=1).all() else None
    raise ValueError(f'at must be "best", "one_se" or a value of {list(grid)}; got {at!r}.')


def _values(model: Model, name: str, values: Any, data: Data, B: int | None) -> Any:
    traced = checks.is_traced(values)
    array: Any = jnp.asarray(values) if traced else checks.as_numbers("grid", values, ("position",))
    array = array.reshape(1) if array.ndim == 0 else array
    if not array.size or array.shape[:-1] not in ((), (B,)):
        rows = f", or {B} rows of them" if B else ""
        raise ValueError(
            f"grid must list at least one value of {name}{rows}; got shape {array.shape}."
        )
    if traced:
        return array
    checks.require_all(
        np.isfinite(array.ravel()), "grid", array.ravel(), ("position",), "Use finite values."
    )
    return model.check_values(name, array.ravel(), data).reshape(array.shape)


def _combinations(axes: Grid) -> Grid:
    if len(axes) < 2:
        return axes
    xp: Any = jnp if checks.is_traced(axes) else np
    mesh = xp.meshgrid(*axes.values(), indexing="ij")
    return {name: values.ravel() for name, values in zip(axes, mesh, strict=True)}
