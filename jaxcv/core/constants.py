"""Grid values that have to be compiled in, as those that set an array's shape do."""

from collections.abc import Callable, Collection
from typing import Any

import jax

from jaxcv.core.candidates import Grid

Constants = tuple[tuple[str, Any], ...]  # names and values


def untraceable(
    trial: Callable[[dict[str, Any]], Any], grid: Grid, names: Collection[str]
) -> list[str]:
    """Those of the `names` whose values a user's code cannot take as arrays.

    `trial` runs that code on one candidate's values. An error of another cause shows up later.
    """
    known = {name: v.ravel()[:1].tolist()[0] for name, v in grid.items() if not hasattr(v, "aval")}
    given = {name: v.ravel()[0] for name, v in grid.items()} | known

    def traces(traced: list[str]) -> bool:
        try:
            jax.eval_shape(lambda own: trial(given | own), {name: given[name] for name in traced})
        except Exception:  # a library may refuse a tracer with any error
            return False
        return True

    numbers = [name for name in names if name in known and grid[name].dtype != object]
    objects = [name for name in names if grid[name].dtype == object]
    if not numbers or traces(numbers):
        return objects
    return objects + [name for name in numbers if not traces([name])]
