"""What the rest of the library needs to know about a value that is tuned."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxcv.core import checks


@dataclass(frozen=True)
class Parameter:
    """A tuning parameter. By default it takes any number."""

    name: str
    low: float = -np.inf
    high: float = np.inf
    excludes_low: bool = False
    rule: str = ""  # the domain in words, for an error message
    integer: bool = False
    larger_is_simpler: bool = False
    has_path: bool = False  # whether fits at neighbouring values can share work
    geometric: bool = False  # whether an automatic grid widens by a factor
    ordered: bool = True  # whether a value beyond the best of a grid might do better
    as_given: bool = False  # its values may be any objects, and integers stay integers

    def allows(self, values: Any) -> Any:
        """Which values, known or traced, are between its limits."""
        above = values > self.low if self.excludes_low else values >= self.low
        return above & (values <= self.high)

    def checked(self, values: np.ndarray) -> np.ndarray:
        """Finite values in their proper type, or a ValueError."""
        if self.as_given:
            return values
        good = self.allows(values) & (values % 1 == 0 if self.integer else True)
        checks.require_all(good, "grid", values, ("position",), self.rule)
        return values.astype(int if self.integer else float)


LAM = Parameter(
    "lam",
    low=0,
    rule="A penalty is at least 0.",
    larger_is_simpler=True,
    has_path=True,
    geometric=True,
)
