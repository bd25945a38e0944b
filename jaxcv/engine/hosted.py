"""Run a model that fits outside JAX, and score its predictions as the kernel would."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core.candidates import of_resamples
from jaxcv.engine.job import Batch, Collector, Job
from jaxcv.engine.kernel import full_precision
from jaxcv.engine.precision import call
from jaxcv.engine.readout import Outcome, Readout, labelled, predicted


def on_host(job: Job, index: np.ndarray, collect: Collector) -> None:
    """Such a job has no refit, which would fit every candidate where one will do."""
    data, readout, model = job.data, job.readout, job.model
    reads = [model.classifies and scorer.reads_labels for scorer in readout.scorers]
    labels = any(reads) or readout.rows is labelled
    wanted = ["outputs"] * (bool(readout.rows) or not all(reads)) + ["labels"] * labels

    def tasks() -> Iterator[Any]:
        for b in index:
            [train], [test] = job.splits.matrices(b[None])
            yield train, test, of_resamples(job.grid, b)

    with closing(model.fit_on_host(data, tasks, wanted, readout.predictors)) as found:
        for b, (each, messages, predictor, trained) in zip(index, found, strict=True):
            resamples = job.splits.resamples(b[None])
            y, weight = (
                v.take(resamples.rows[0], axis=0, mode="clip") for v in (data.y, data.weight)
            )
            padding = (0, len(y) - len(each[0])), (0, 0), (0, 0)
            each = [np.pad(one.astype(data.dtype), padding) for one in each]
            weight = (weight * resamples.test[0]).astype(data.dtype)
            outcome = call(partial(_read, readout, tuple(reads)), data.dtype, y, weight, each)
            outcome = outcome._replace(verified=messages == "", messages=messages, trained=trained)
            outcome = jax.tree.map(
                lambda v: np.asarray(v)[None], outcome._replace(predictor=predictor)
            )
            collect(Batch(resamples, outcome))
            job.record.add("joblib", b[None])


@partial(jax.jit, static_argnums=(0, 1))
def _read(
    readout: Readout, reads_labels: tuple[bool, ...], y: Any, weight: Any, each: Any
) -> Outcome:
    """From the outputs, the labels or both, in that order."""
    with full_precision():
        found = [readout.finish(y, weight, *readout.of_block(y, one, weight)) for one in each]
    scores = jnp.where(jnp.array(reads_labels)[:, None, None], found[-1].scores, found[0].scores)
    of_labels = labelled, *(s.loss for s in readout.scorers if s.reads_labels)
    labels = each[-1] if readout.rows is predicted and any(reads_labels) else None
    return found[-1 if readout.rows in of_labels else 0]._replace(scores=scores, labels=labels)
