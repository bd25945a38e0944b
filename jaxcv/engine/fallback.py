"""Fallback: what one method cannot verify goes to the next."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxcv.core.method import Method
from jaxcv.linalg.loops import if_needed


def in_turn[State](
    methods: Sequence[Method],
    attempt: Callable[[int, State], State],
    finished: Callable[[State], Any],
    state: State,
) -> State:
    """Call `attempt` with each method's position, and the state so far, until all is `finished`.

    Run from Python, a later method is not even compiled unless it is needed. Where the state is
    traced, all are compiled, and the program skips those that it does not need.
    """
    state = attempt(0, state)
    for position in range(1, len(methods)):
        done, following = finished(state), partial(attempt, position)
        if isinstance(done, jax.Array):
            state = if_needed(~done, following, state)
        elif not done:
            state = following(state)
    return state


class Record:
    """The methods that a job has run, and the one that finished each resample."""

    def __init__(self) -> None:
        self._finished: dict[str, list[np.ndarray]] = {}
        self.dropped = 0  # candidates, by racing

    def add(self, method: str, resamples: np.ndarray) -> None:
        self._finished.setdefault(method, []).append(resamples)

    def counts(self) -> dict[str, int]:
        """A resample that was fitted in parts counts for the latest method that it needed."""
        counts, seen = {}, np.empty(0, int)
        for name, parts in reversed(self._finished.items()):
            counts[name] = len(np.setdiff1d(own := np.concatenate(parts), seen))
            seen = np.append(seen, own)
        return dict(reversed(counts.items()))
