"""Each workload's exact curve, computed without jaxcv."""

import dataclasses

import numpy as np

from benchmarks import peers
from benchmarks.subject import MODELS
from benchmarks.workloads import Workload
from tests import reference


def exact_curve(work: Workload) -> np.ndarray:
    if work.spec.model in ("ridge", "kernel", "knn"):  # the first peer is a direct method
        return next(iter(peers.peers_for(work.spec).values()))(work)
    model = MODELS[work.spec.model]
    return reference.scores(model, work.X, work.y, work.train, work.test, work.grid).mean(axis=0)


def exact_first(work: Workload) -> np.ndarray:
    """The scores of the first resample alone."""
    spec = work.spec._replace(scheme="bootstrap")  # for which no peer assumes a structure
    if spec.model == "knn":  # the peer breaks ties by row order, and real data has them
        first = work.train[:1], work.test[:1]
        return reference.scores(MODELS["knn"], work.X, work.y, *first, work.grid)[0]
    return exact_curve(dataclasses.replace(work, spec=spec, train=work.train[:1]))
