"""The base of models that fit another model to columns of each resample's own."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from jaxcv.core import Data, Grid, Model, Parameter


class Wrapper(Model):
    """A subclass has a field `model`, whose grid and metric it takes."""

    parameters = property(lambda self: self.model.parameters)
    metric = property(lambda self: self.model.metric)
    classifies = property(lambda self: self.model.classifies)
    survival = property(lambda self: self.model.survival)
    takes_offset = property(lambda self: self.model.takes_offset)
    keeps_rows = property(lambda self: self.model.keeps_rows)
    race_block = property(lambda self: self.model.race_block)
    implicit = property(lambda self: self.model.implicit)

    def on_host(self, data: Data) -> Data:
        """NumPy data, with the columns that its own weights lead to."""
        raise NotImplementedError

    def parameter(self: Any, name: str) -> Parameter:
        return self.model.parameter(name)

    def default_values(self: Any, given: Iterable[str]) -> Grid:
        return self.model.default_values(given)

    def default_value(self: Any, name: str) -> Any:
        return self.model.default_value(name)

    def constants(self: Any, data: Data, grid: Grid) -> list[str]:
        return self.model.constants(data, grid)

    def auto_grid(self: Any, data: Data, **others: float) -> np.ndarray:
        return self.model.auto_grid(self.on_host(data), **others)

    def widened(self: Any, values: np.ndarray, upward: bool, n: int) -> np.ndarray | None:
        return self.model.widened(values, upward, n)

    def complexity(self: Any, grid: Grid) -> list[np.ndarray]:
        return self.model.complexity(grid)

    def check_values(self: Any, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        return self.model.check_values(name, values, data)

    def admissible(self: Any, grid: Grid) -> jax.Array:
        return self.model.admissible(grid)

    def solution(self: Any, predictor: Any) -> Any:
        return predictor.replace(inner=self.model.solution(predictor.inner))
