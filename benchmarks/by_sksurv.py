"""Print scikit-survival's seconds for a Cox lasso's path on all rows and on ten training sets.

It has no cross-validation of its own, so nothing is scored. It may run in another Python.
"""

import sys
import time

import numpy as np
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

work, seconds = np.load(sys.argv[1]), []
X, y = work["X"], Surv.from_arrays(work["y"][:, 1] > 0, work["y"][:, 0])
folds = np.arange(len(y)) % 10
for _ in range(7):
    start = time.perf_counter()
    grid = CoxnetSurvivalAnalysis(l1_ratio=1.0, normalize=True).fit(X, y).alphas_
    for train in folds != np.arange(10)[:, None]:
        CoxnetSurvivalAnalysis(l1_ratio=1.0, normalize=True, alphas=grid).fit(X[train], y[train])
    seconds.append(time.perf_counter() - start)
print(min(seconds), len(grid))
