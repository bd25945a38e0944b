"""`curves` and `fits`: the kernel itself, as functions that JAX can transform."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import Model, checks
from jaxcv.core.runtime import standard_settings
from jaxcv.engine import traced
from jaxcv.inputs.traced import traced_job
from jaxcv.results.fits import Fits
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Dense


@standard_settings()
def curves(
    model: Model,
    X: Any,
    y: Any,
    splits: Any,
    grid: Any,
    *,
    metric: Any = None,
    offset: Any = None,
    missing: str = "raise",
    event: Any = None,
) -> jax.Array:
    """The B×L scores of every resample at every grid value, and NaN where a fit failed.

    A pure function that works under `jax.jit` and `jax.vmap`. It computes in the caller's
    precision, so enable `jax_enable_x64` for float64. `grid` has L values, or is B×L. With y of
    shape n×T the result is B×L×T. A classifier's y, if traced, must be 0 and 1, or one-hot.
    """
    job, dataset, valid = traced_job(model, X, y, splits, grid, metric, offset, missing, event)
    scores = jnp.where(valid, traced.scores(job)[:, 0], jnp.nan)
    return scores if dataset.several_targets else scores[..., 0]


@standard_settings()
def fits(
    model: Model,
    X: Any,
    y: Any,
    weights: Any,
    grid: Any,
    *,
    offset: Any = None,
    missing: str = "raise",
    event: Any = None,
) -> Fits:
    """The model fitted at every grid value, as a pure function for `jit`, `vmap` and `grad`.

    `weights` is None for all rows, n training weights, or B×n of them. The other arguments, and
    the precision, are as in `curves`.
    """
    train = np.ones(checks.count_rows(X)) if weights is None else weights
    valid: Any
    test: Any
    if checks.is_traced(train):
        train, batched = jnp.atleast_2d(train), jnp.ndim(train) > 1
        valid, test = (train >= 0).all(axis=1), jnp.zeros_like(train)
    else:
        batched = np.ndim(train) > 1
        train = np.atleast_2d(
            checks.as_non_negative("weights", train, ("fit", "row")[not batched :])
        )
        valid, test = np.array(True), np.zeros(train.shape, np.uint8)
    if train.shape[1:] != (n := checks.count_rows(X),):
        raise ValueError(f"weights must have {n} values, or rows of them; got shape {train.shape}.")
    splits = Splits.from_storage(Dense(train, test))
    job, dataset, allowed = traced_job(
        model, X, y, splits, grid, None, offset, missing, event, predicts=True
    )
    predictors, verified = traced.predictors(job)
    verified &= allowed.all(axis=-1) & (valid & (train > 0).any(axis=1))[:, None]
    return Fits.of(predictors, verified, job.data, dataset, batched)
