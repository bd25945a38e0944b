"""The keyword arguments of `resample` that say what the data is, and where to run."""

from typing import Any, TypedDict


class Options(TypedDict, total=False):
    metric: Any
    sample_weight: Any
    groups: Any
    offset: Any
    missing: str
    event: Any
    dtype: Any
    memory: int | str | None
    devices: Any
    progress: bool | None
