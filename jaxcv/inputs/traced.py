"""The arguments of `curves` and `fits`, of which any may be traced."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import checks
from jaxcv.core.model import Model
from jaxcv.core.names import require_aligned
from jaxcv.design.columns import pivot
from jaxcv.engine.job import Job
from jaxcv.engine.readout import Readout
from jaxcv.engine.resources import Resources
from jaxcv.inputs.arrays import is_sparse
from jaxcv.inputs.dataset import Dataset, read_dataset, require_model
from jaxcv.inputs.encoder import Table
from jaxcv.inputs.grid import read_grid
from jaxcv.inputs.shifts import is_resolved
from jaxcv.inputs.study import ignores_shift_of_y, read_scorers
from jaxcv.splits.convert import as_scheme, as_splits, check_index, footprint

_NO_BUDGET = 2**60  # a traced program is placed by its caller; chunks still have their usual size


def traced_job(
    model: Model,
    X: Any,
    y: Any,
    splits: Any,
    grid: Any,
    metric: Any,
    offset: Any,
    missing: str,
    event: Any,
    predicts: bool = False,
) -> tuple[Job, Dataset, jax.Array]:
    """The job, its data as far as that is known, and which of its L×T results can be trusted.

    If it `predicts`, a traced y keeps its level, which the data set could not give back.
    """
    require_model(model)
    require_aligned(X=X, y=y, offset=offset)
    traced_X = checks.is_traced(X)
    if traced_X and missing != "raise":
        raise ValueError("X is traced, so its gaps cannot be found. Leave missing out.")
    if checks.is_traced(y) and event is not None:
        raise ValueError("y is traced, so its event is the class 1. Leave event out.")
    if model.survival and checks.is_traced(y):
        raise ValueError("Times and events have to be ranked beforehand, so y cannot be traced.")
    table = None if traced_X else Table.of(X)
    arrays = [
        table.numbers if table else jnp.asarray(X),
        jnp.asarray(y) if checks.is_traced(y) else checks.as_array("y", y),
    ]
    floats = [
        jax.dtypes.canonicalize_dtype(v.dtype)
        for v in arrays
        if jnp.issubdtype(v.dtype, jnp.floating)
    ]
    dtype = jnp.result_type(jnp.float32, *floats) if floats else jnp.result_type(float)

    valid: Any = True  # what cannot be refused, because it is traced, gives NaN
    if model.classifies:
        y, valid = _class_outcomes(arrays[1])

    # Whatever is traced has its shape checked, through a stand-in.
    known = [_stand_in(v, model, v is y) if checks.is_traced(v) else v for v in (X, y, offset)]
    resources = Resources.of(_NO_BUDGET, devices=1)
    shifts_y = ignores_shift_of_y(model, metric) and not (predicts and checks.is_traced(y))
    # An array is kept as one, since a traced job on a sparse X has no dense fallback.
    dense = not (is_sparse(X) or (table and table.categories))
    options = {"shifts_y": shifts_y, "missing": missing, "event": event, "dense": dense}
    dataset = read_dataset(model, known[0], known[1], resources, None, known[2], dtype, **options)
    model, data = model.for_columns(dataset.columns), dataset.data
    model.check(data)
    for name, values in (("X", X), ("y", y), ("offset", offset)):
        if checks.is_traced(values):
            data = data.replace(
                **{name: jnp.asarray(values, dtype).reshape(getattr(data, name).shape)}
            )

    resolved: Any = is_resolved(data.X).all() if traced_X else True
    if checks.is_traced(y) and not model.classifies:
        resolved &= is_resolved(data.y)
        if shifts_y:
            data = data.replace(y=data.y - jax.lax.stop_gradient(pivot(data.y)))

    labels = None if checks.is_traced(y) else dataset.labels
    scheme, machine = as_scheme(splits, model.stratifies), Resources.of(devices=1)
    count, held = footprint(scheme, len(data.X))
    machine.require(f"Holding {count:,} resamples", held + count * len(data.X), "the resamples")
    check_index(scheme, dataset.index)
    splits = as_splits(
        scheme, len(data.X), lambda: dataset.features.for_splitters(dataset.data.X), labels, None
    )
    scorers = read_scorers(model, metric, dataset)
    if len(scorers) > 1:
        raise ValueError("curves takes one metric. Use resample for several.")
    job = Job(
        dataset.encoded(model),
        data,
        splits,
        read_grid(model, grid, data, machine, len(splits)),
        Readout(scorers, predictors=predicts),
        resources,
    )
    valid &= model.admissible(
        {name: jnp.asarray(job.for_kernel(name, v)) for name, v in job.grid.items()}
    )
    return job, dataset, valid[..., None] & resolved


def _class_outcomes(y: Any) -> tuple[Any, Any]:
    """Labels, or traced outcomes in the kernel's form, and whether they were coded as required."""
    one_hot = y.ndim == 2 and y.shape[1] > 1
    if not (one_hot or checks.is_traced(y)):
        return y, True
    valid = ((y == 0) | (y == 1)).all() & (not one_hot or (y.sum(axis=1) == 1).all())
    if not checks.is_traced(y):
        return y.argmax(axis=1), valid
    return y[:, 1] if y.shape[1:] == (2,) else y, valid


def _stand_in(values: Any, model: Model, is_outcome: bool) -> np.ndarray:
    shape = jnp.asarray(values).shape
    if is_outcome and model.classifies:
        return np.arange(shape[0]) % max((2, *shape[1:]))
    return np.broadcast_to(1.0, shape)
