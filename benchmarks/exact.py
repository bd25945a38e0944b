"""Each workload's exact curve, computed without jaxcv."""

import numpy as np

from benchmarks import peers
from benchmarks.subject import MODELS
from benchmarks.workloads import Workload
from tests import reference


def exact_curve(work: Workload) -> np.ndarray:
    if work.spec.model == "ridge":  # these peers are direct methods
        return peers.sklearn_loo(work) if work.spec.scheme == "loo" else peers.numpy_ridge(work)
    model = MODELS[work.spec.model]
    return reference.scores(model, work.X, work.y, work.train, work.test, work.grid).mean(axis=0)
