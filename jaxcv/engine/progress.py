"""A progress bar that appears only once a run has proved long."""

import time
from typing import Any

import jax

from jaxcv.engine.job import Batch

_PATIENCE = 5.0  # seconds after the first results; that is longer than a fallback compiles for


class Progress:
    """A collector that counts resamples."""

    def __init__(self, total: int, wanted: bool | None) -> None:
        self._total, self._done, self._wanted = total, 0, wanted
        self._since: float | None = None
        self._bar: Any = None
        self._advance(0)

    def __call__(self, batch: Batch) -> None:
        self._since = self._since or time.monotonic()
        self._advance(len(batch.resamples.index))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _advance(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._is_due() and jax.process_index() == 0:
            from tqdm.auto import tqdm  # slow to import in a notebook, so only on use

            self._bar = tqdm(total=self._total, initial=self._done, unit=" resamples", leave=False)

    def _is_due(self) -> bool:
        if self._wanted is not None or self._since is None:
            return bool(self._wanted)
        return self._done < self._total and time.monotonic() - self._since > _PATIENCE
