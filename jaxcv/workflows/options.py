"""The keyword arguments of `resample` that say what the data is, and where to run."""

from typing import Any, TypedDict

from jaxcv.inputs.study import Study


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


def study_of(model: Any, X: Any, y: Any, options: Options) -> Study:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"This workflow has no argument {min(unknown)!r}.")
    return Study.of(model, X, y, **options)
