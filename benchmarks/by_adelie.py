"""Print adelie's seconds and curve for a group lasso in fives. It may run in another Python."""

import os
import sys
import time

import numpy as np

os.environ["OMP_PROC_BIND"] = "false"  # or importing adelie pins this process to one core

import adelie

work, seconds = np.load(sys.argv[1]), []
X, y, folds, grid = np.asfortranarray(work["X"]), work["y"], work["folds"], work["grid"]
for _ in range(3):
    start, errors = time.perf_counter(), []
    for test in folds == np.unique(folds)[:, None]:
        glm = adelie.glm.gaussian(y, weights=~test / np.sum(~test))
        options = {"lmda_path": grid, "early_exit": False, "progress_bar": False}
        path = adelie.grpnet(X, glm, groups=np.arange(0, X.shape[1], 5), **options)
        errors.append(np.mean((X[test] @ path.betas.T + path.intercepts - y[test, None]) ** 2, 0))
    seconds.append(time.perf_counter() - start)
print(min(seconds), *np.mean(errors, axis=0))
