"""The GPU benchmark in small, with NumPy in the place of PyTorch."""

import numpy as np
import pytest

from benchmarks import gpu, report
from benchmarks.workloads import Spec

SMALL = {
    "ridge": Spec("ridge", 60, 5, "bootstrap", 10, signals=3, L=8),
    "ridge-wide": Spec("ridge", 30, 50, "kfold", 10, signals=3, L=8),
    "ridge-loo": Spec("ridge", 60, 5, "loo", 60, signals=3, L=8),
    "ridge-targets": Spec("ridge", 60, 5, "kfold", 10, signals=3, T=2, L=8),
    "lasso": Spec("lasso", 60, 5, "bootstrap", 10, signals=3, L=8),
    "lasso-wide": Spec("lasso", 30, 50, "kfold", 10, signals=3, depth=0.2, L=8),
    "net": Spec("enet", 30, 50, "kfold", 10, signals=3, depth=0.2, L=8),
    "logistic": Spec("logistic-l1", 60, 5, "kfold", 10, signals=3, depth=0.05, L=8),
    "knn": Spec("knn", 150, 5, "bootstrap", 10, signals=3),
}


@pytest.mark.filterwarnings("ignore")
def test_every_contender_gives_the_same_curve():
    contests = dict(gpu.contests(SMALL, np, "cpu", seed=0))
    for figures in contests.values():
        assert figures["jaxcv"]["error"] < 1e-6
        assert figures.get("batched PyTorch", figures.get("scikit-learn"))["error"] < 1e-3
    assert "himalaya" in contests["ridge-wide"]
    assert len(list(report.table(contests.items()))) == 2 + len(SMALL)
