"""Results as tidy data frames."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jaxcv.core.candidates import is_number
from jaxcv.inputs.dataset import Dataset

Columns = dict[str, Any]


def frame(columns: Columns, backend: str | None, dataset: Dataset | None = None) -> Any:
    """A row for each entry of the columns, once they are broadcast against each other."""
    library: Any = backend or (dataset and dataset.backend) or "pandas"
    flat = (v.ravel() for v in np.broadcast_arrays(*columns.values()))
    values = {
        k: _of_one_type(v.tolist()) if v.dtype.kind in "OU" else v.copy()
        for k, v in zip(columns, flat, strict=True)
    }
    try:
        return nw.from_dict(values, backend=library).to_native()
    except ImportError as error:
        raise ImportError(f"This table needs {library}: pip install {library}") from error


def _of_one_type(values: list[Any]) -> list[Any]:
    """A column of a grid may hold any objects, which not every library of frames can."""
    kinds = {float if is_number(one) else type(one) for one in values if one is not None}
    if kinds == {float} and len({*map(type, values)} - {type(None)}) > 1:
        return [one if one is None else float(one) for one in values]
    return (
        values if len(kinds) == 1 and not hasattr(values[0], "get_params") else [*map(str, values)]
    )


def of_coefficients(dataset: Dataset, **values: np.ndarray) -> Columns:
    """From p×K arrays."""
    p = dataset.data.X.shape[1]
    names = np.fromiter(dataset.columns or range(p), object)[:, None]
    outputs = {"class": dataset.classes} if dataset.multiclass else of_targets(dataset)
    return {"column": names, **outputs, **{name: v.reshape(p, -1) for name, v in values.items()}}


def of_targets(dataset: Dataset) -> Columns:
    if not dataset.several_targets:
        return {}
    return {"target": np.fromiter(dataset.targets or range(dataset.data.y.shape[1]), object)}
