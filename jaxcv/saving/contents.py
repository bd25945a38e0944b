"""What a file holds of each object. The training rows stay out, unless predictions read them."""

import dataclasses
from contextlib import suppress
from typing import Any

import numpy as np

from jaxcv.core import Data, Grid, candidates
from jaxcv.inputs.dataset import Dataset
from jaxcv.inputs.study import Study
from jaxcv.metrics.scorer import Scorer
from jaxcv.models.estimator import Described, NotKept
from jaxcv.results import fitted
from jaxcv.results.bag import Bag
from jaxcv.results.nested import NestedResult
from jaxcv.results.result import Result
from jaxcv.splits.splits import Splits

_PROBE_ROWS = 4


def model_of(result: Any) -> Any:
    return result._study.given if hasattr(result, "_study") else None


def reduced(value: Any) -> dict[str, Any]:
    """The fields to store."""
    own = value._asdict() if hasattr(value, "_asdict") else dict(vars(value))
    if dataclasses.is_dataclass(value):
        own = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Splits():
            return {"_storage": value.tree_flatten()[0][0]}
        case Scorer():
            return {name: repr(part) if callable(part) else part for name, part in own.items()}
        case Study():
            return own | _of_study(value)
        case Result():
            return own | {"_later": _further_fits(value), "_grid": _plain(value._grid)}
        case NestedResult():
            return own | {"_later": {}, "_outer": None, "chosen": _plain(value.chosen)}
        case Bag() if value._study.model.hosted:
            return own | {"_members": [], "_average": NotKept(), "at": _plain(value.at)}
    return own | {name: _plain(own[name]) for name in ("best", "grid", "_grid") if name in own}


def probe(result: Any) -> np.ndarray:
    """Predictions for made-up rows, by which to tell whether a model is the one that was saved."""
    result = getattr(result, "final", result)
    data = result._study.dataset.data
    X = np.sin(np.arange(_PROBE_ROWS * data.X.shape[1])).reshape(_PROBE_ROWS, -1)
    predictor = result._average if isinstance(result, Bag) else result._at(None)
    return fitted.of_checked_rows(predictor, X.astype(data.dtype), None, data)


def agrees(result: Any, expected: np.ndarray) -> bool:
    try:
        found, scale = probe(result), np.nanmax(np.abs(expected), initial=0)
    except Exception:  # another model may fail in any way, on these parameters
        return False
    return np.allclose(found, expected, rtol=1e-3, atol=1e-4 * scale, equal_nan=True)


def _further_fits(result: Result) -> dict[str, Any]:
    """Intervals need the folds' fits, which cannot be made once the rows are gone."""
    study = result._study
    if not study.model.hosted:
        with suppress(ValueError):  # a result that has no intervals is still worth saving
            result._cv_plus()
    kept = ["apparent"] if study.model.hosted else ["cv_plus"]
    return {name: result._later[name] for name in kept if name in result._later}


def _of_study(study: Study) -> dict[str, Any]:
    groups = None if study.groups is None else np.arange(len(np.unique(study.groups)))
    own = {"groups": groups, "checkpoint": None, "dataset": _without_rows(study)}
    if study.model.hosted:
        model = Described.of(study.model)
        return own | {"model": model, "given": model}
    return own


def _without_rows(study: Study) -> Dataset:
    dataset, data, hosted = study.dataset, study.dataset.data, study.model.hosted
    own: Any = {"sketch": dataset.sketched(), "deviations": dataset.spreads(), "index": None}
    if hosted:
        own["features"] = dataclasses.replace(dataset.features, X=None, weight=None)
    if hosted or not study.model.keeps_rows:
        X, y = (np.broadcast_to(data.dtype.type(0), v.shape) for v in (data.X, data.y))
        offset = None if data.offset is None else y[:, 0]
        own["data"] = Data(X, y, (data.weight > 0).astype(data.dtype), offset)
        own["labels"] = y[:, 0]
    return dataclasses.replace(dataset, checksum=None, **own)


def _plain(values: Grid | Any) -> Any:
    """Grid values that are estimators, functions or other such objects are kept as text."""
    if isinstance(values, dict):
        return {name: _plain(own) for name, own in values.items()}
    if isinstance(values, np.ndarray):
        if values.dtype != object:
            return values
        return np.fromiter(map(_plain, values.flat), object).reshape(values.shape)
    if isinstance(values, list | tuple):
        return type(values)(map(_plain, values))
    simple = values is None or isinstance(values, str | int | float | np.generic | candidates.Unset)
    return values if simple else candidates.shown(values)
