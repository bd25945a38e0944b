"""From the user's `grid` to one array of L values for each parameter."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks
from jaxcv.core.candidates import UNSET, codes, distinct, is_number, listed, part, size
from jaxcv.core.cores import one_blas_thread
from jaxcv.core.data import Data, Grid
from jaxcv.core.model import Model
from jaxcv.core.names import by_name, is_labelled
from jaxcv.core.runtime import standard_settings
from jaxcv.engine.resources import Resources
from jaxcv.inputs.arrays import as_frame

_AUTOMATIC = 100  # values, at most
_BYTES = 24  # for each value of a parameter, with the copies that are made of it


@standard_settings()
def read_grid(
    model: Model, grid: Any, data: Data, resources: Resources, B: int | None = None
) -> Grid:
    """The listed candidates, or every combination of the values given.

    In combinations, the model picks the first parameter's values if they are left out. Given `B`,
    as in `curves`, it does not, and a lone parameter may have a row for each resample.
    """
    first = model.first_parameter
    if (rows := _listed(grid)) is not None:
        return _candidates(model, rows, data)
    if first is None and not (grid is None or isinstance(grid, Mapping)):
        raise ValueError('For an estimator, name its parameters, as in grid={"max_depth": [2, 4]}.')
    given = dict(grid) if isinstance(grid, Mapping) else {first: grid} if first else {}
    given = model.default_values(given) | given
    _require_known(model, given)
    per_resample = B if len(given) == 1 else None
    axes = {
        name: _values(model, name, v, data, per_resample)
        for name, v in given.items()
        if v is not None or model.hosted
    }
    complete = first is None or first in axes
    count = math.prod(v.shape[-1] for v in axes.values()) * (1 if complete else _AUTOMATIC)
    resources.require(f"A grid of {count:,} values", count * len(given) * _BYTES, "the grid values")
    if first is None or complete:
        return _first_in_front(first, _combinations(axes))
    if B is not None:
        raise ValueError(f"grid must give values of {first!r} here; there is no automatic grid.")
    others = _combinations(axes)
    with one_blas_thread():
        grids = [model.auto_grid(data, **setting) for setting in listed(others) or [{}]]
    return {first: np.concatenate(grids)} | {
        k: np.repeat(v, [len(one) for one in grids]) for k, v in others.items()
    }


def _listed(grid: Any) -> list[Mapping[str, Any]] | None:
    """The candidates in a list of dicts or a frame."""
    if (frame := as_frame(grid)) is not None:
        for column in frame.iter_columns():
            _require_unambiguous(column)
        return [
            {k: v if checks.is_present(v) or np.ndim(v) else None for k, v in row.items()}
            for row in frame.rows(named=True)
        ]
    if isinstance(grid, Mapping | str | np.ndarray | jax.Array) or not isinstance(grid, Iterable):
        return None
    if isinstance(grid, Iterator):
        raise ValueError("grid is read more than once, so make a list of it.")
    rows = [*grid]
    return rows if rows and all(isinstance(row, Mapping) for row in rows) else None


def _require_unambiguous(column: Any) -> None:
    known = column.drop_nulls()
    has_gaps = 0 < len(known) < len(column)
    if has_gaps and column.dtype.is_float() and not any(v % 1 for v in known):
        raise ValueError(
            f"grid's column {column.name!r} has gaps, which may have turned its integers "
            "into floats. Give it the dtype object, or pass a list of dicts."
        )


def _candidates(model: Model, rows: Sequence[Mapping[str, Any]], data: Data) -> Grid:
    if not rows:
        raise ValueError("grid must list at least one candidate.")
    if any(rows) and all(isinstance(v, list | np.ndarray) for row in rows for v in row.values()):
        raise ValueError(
            "Each dict in grid is one candidate, but these hold lists. For their combinations, "
            "pass scikit-learn's ParameterGrid(grid). Write a value that is a sequence as a tuple."
        )
    names = dict.fromkeys(name for row in rows for name in row)
    _require_known(model, names)
    defaults = model.default_values(names)
    grid = {}
    for name in names | dict.fromkeys([*filter(None, [model.first_parameter]), *defaults]):
        if name not in names and len(defaults.get(name, ())) == 1:
            own = [*defaults[name]] * len(rows)
        else:
            own = [row[name] if name in row else model.default_value(name) for row in rows]
        grid[name] = _values(model, name, own, data, None)
    return _first_in_front(model.first_parameter, grid)


def _first_in_front(first: str | None, grid: Grid) -> Grid:
    return {first: grid[first]} | grid if first else grid


def _require_known(model: Model, names: Collection[str]) -> None:
    """A pipeline's step that the grid swaps may bring parameters of its own."""
    own = model.parameters
    swapped = tuple(f"{name}__" for name in names) if model.hosted else ()
    if unknown := [k for k in names if k not in own and not str(k).startswith(swapped)]:
        name = model.describe({}) if model.hosted else type(model.unwrapped()).__name__
        known = list(own[model.hosted :])
        raise ValueError(f"grid names {unknown[0]!r}, but {name} tunes {known}.")


def read_values(
    model: Model, at: Any, data: Data, resources: Resources, T: int
) -> tuple[Grid, np.ndarray]:
    """A grid of the distinct values in `at`, and the position of each of T targets in it."""
    if isinstance(at, str):
        raise ValueError(f"at must be a grid value here; got {at!r}. To tune, leave it out.")
    if model.hosted and not isinstance(at, Mapping):
        raise ValueError('For an estimator, name its parameters, as in at={"max_depth": 4}.')
    given: Any = at if isinstance(at, Mapping) else {model.first_parameter: at}
    given = {name: _for_each_target(model, name, values, T) for name, values in given.items()}
    rows = [
        dict(zip(given, row, strict=True))
        for row in zip(*np.broadcast_arrays(*given.values()), strict=True)
    ]
    whole = _candidates(model, rows or [{}], data)
    groups = distinct([*whole.values()], size(whole))
    pick = np.repeat(range(len(groups)), [*map(len, groups)])[np.argsort(np.concatenate(groups))]
    return part(whole, [group[0] for group in groups]), pick


def _for_each_target(model: Model, name: str, values: Any, T: int) -> np.ndarray:
    """One value, or T. Only an array can hold several of a parameter that takes any object."""
    if model.parameter(name).as_given and not isinstance(values, np.ndarray):
        return np.fromiter([values], object)
    if np.size(values) not in (1, T):
        raise ValueError("at must be one grid value, or one for each target. To tune, pass grid.")
    return _without_gaps(np.ravel(values))


def _without_gaps(values: np.ndarray) -> np.ndarray:
    """A target that has no best, and so has NaN, takes another's value."""
    known = values == values
    return np.where(known, values, values[known.argmax()])


def is_automatic(model: Model, grid: Any) -> bool:
    first = model.first_parameter
    return first is not None and (grid.get(first) if isinstance(grid, Mapping) else grid) is None


def for_targets(at: Any, targets: list[Any] | None) -> Any:
    """`at`, with any series of values put in the order of y's columns."""
    if isinstance(at, Mapping):
        return {name: for_targets(values, targets) for name, values in at.items()}
    return by_name("at", at, "y", targets) if is_labelled(at) else at


def public(grid: Grid, index: Any = slice(None), defined: Any = True) -> Any:
    """Entries of the grid as users see them: bare for one parameter, and a dict for several."""
    lone = not (isinstance(index, slice) or np.ndim(index))
    values = {name: v[[index]].tolist()[0] if lone else v[index] for name, v in grid.items()}
    if not np.all(defined):
        values = {name: np.where(defined, v, np.nan) for name, v in values.items()}
    if len(values) > 1:
        return {name: own for name, own in values.items() if own is not UNSET}
    return next(iter(values.values()))


def position(model: Model, grid: Grid, at: Any, T: int) -> np.ndarray | None:
    """Where a value, or one for each of T targets, or a dict of those, is in the grid, or None."""
    wanted = at if isinstance(at, Mapping) else {next(iter(grid)): at}
    if model.hosted:
        if wanted.keys() - grid.keys():
            return None
        wanted = dict.fromkeys(grid, UNSET) | dict(wanted)
    if wanted.keys() == grid.keys():
        matches: list[Any] = [_matches(grid[name], v, model.hosted) for name, v in wanted.items()]
        if all(one is not None and len(one) in (1, T) for one in matches):
            found: Any = np.all(np.broadcast_arrays(*matches), axis=0)
            return found.argmax(axis=1) if found.any(axis=1).all() else None
    raise ValueError(f'at must be "best", "one_se" or a value of {list(grid)}; got {at!r}.')


def _matches(values: np.ndarray, wanted: Any, takes_any: bool) -> np.ndarray | None:
    """For each of the `wanted` values, where it is among the others. None if it cannot be."""
    if values.dtype == object or takes_any:
        own = wanted.tolist() if isinstance(wanted, np.ndarray) else [wanted]
        own = [one.item() if isinstance(one, np.generic) else one for one in own]
        both = codes(np.fromiter([*values.tolist(), *own], object))
        return both[len(values) :, None] == both[: len(values)]
    own = np.reshape(wanted, (-1, 1))
    if own.dtype.kind not in "iuf":
        return None
    # A target that has no best takes any value.
    return np.isclose(values, own, rtol=1e-9, atol=0) | (np.isnan(own) & ~np.isnan(own).all())


def _values(model: Model, name: str, values: Any, data: Data, B: int | None) -> Any:
    traced = checks.is_traced(values)
    as_given = model.parameter(name).as_given and not traced
    if as_given and (objects := _objects(name, values, model.hosted)) is not None:
        return objects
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


def _objects(name: str, values: Any, exact: bool) -> np.ndarray | None:
    """The values as they are, or None if they are numbers.

    If types must be `exact`, 1 and 1.0 stay apart, and infinity is a value like any other.
    """
    if hasattr(values, "rvs"):
        raise ValueError(
            f"grid has a distribution for {name}. Draw from it, and list the candidates."
        )
    if getattr(getattr(values, "dtype", None), "kind", "O") in "iuf" and np.isfinite(values).all():
        return None
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    own = [*values] if several and not hasattr(values, "get_params") else [values]
    own = [one.item() if isinstance(one, np.generic) else one for one in own]
    numbers = all(map(is_number, own))
    if not own or (
        numbers and (not exact or (len({*map(type, own)}) == 1 and np.isfinite(own).all()))
    ):
        return None
    if not exact:  # they will be compiled in, and so must be hashable
        own = [tuple(one) if isinstance(one, list) else one for one in own]
    return np.fromiter(own, object)


def _combinations(axes: Grid) -> Grid:
    if len(axes) < 2:
        return axes
    mesh = np.indices([len(values) for values in axes.values()]).reshape(len(axes), -1)
    return {name: values[own] for (name, values), own in zip(axes.items(), mesh, strict=True)}
