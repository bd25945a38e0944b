"""The peers, each used as an expert would, at its default tolerance. All give the mean curve."""

import dataclasses
import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special
from sklearn import linear_model

from benchmarks.subject import MODELS
from benchmarks.workloads import Spec, Workload
from tests.reference import losses

ESTIMATORS = {
    "ridge": "RidgeCV",
    "lasso": "LassoCV",
    "enet": "ElasticNetCV",
    "logistic-l2": "LogisticRegressionCV",
}


def peers_for(spec: Spec) -> dict[str, Callable[[Workload], np.ndarray]]:
    """glmnet is not here: it is timed inside R, by `glmnet`."""
    if spec.scheme == "loo":
        return {"scikit-learn": sklearn_loo}
    if spec.model == "knn":
        return {"scikit-learn": sklearn_knn}
    if spec.model in ("ridge", "kernel"):
        tall = spec.model == "ridge" and spec.n > spec.p and spec.T == 1  # himalaya takes minutes
        return {"NumPy loop": numpy_ridge} | ({} if tall else {"himalaya": himalaya})
    sklearn = {"lasso": sklearn_lasso, "enet": sklearn_lasso, "logistic-l2": sklearn_logistic}.get(
        spec.model
    )
    return ({"scikit-learn": sklearn} if sklearn else {}) | (
        {"adelie": adelie} if spec.T == 1 else {}
    )


def glmnet_runs(spec: Spec) -> bool:
    return (
        spec.scheme != "loo"
        and spec.model not in ("knn", "kernel")
        and (spec.T == 1 or spec.model == "multinomial")
    )


def installed(peer: str) -> bool:
    if peer == "glmnet":
        check = ["Rscript", "-e", "library(glmnet)"]
        return (
            bool(shutil.which("Rscript"))
            and not subprocess.run(check, capture_output=True).returncode
        )
    module = {"scikit-learn": "sklearn", "NumPy loop": "numpy"}.get(peer, peer)
    return importlib.util.find_spec(module) is not None


def numpy_ridge(work: Workload) -> np.ndarray:
    """One Gram or kernel matrix, less each fold's share, and one `eigh` for each resample."""
    if work.spec.model == "kernel":
        return numpy_kernel_ridge(work)
    X, Y = work.X, work.y.reshape(len(work.y), -1)
    wide, bootstrap = X.shape[1] > len(X), work.spec.scheme == "bootstrap"
    whole = X @ X.T if wide else None if bootstrap else (X.T @ X, X.T @ Y)
    errors = []
    for counts in work.train:
        fit, test, w = counts > 0, counts == 0, counts / counts.sum()
        mean_y = w @ Y
        if wide:
            root, mean_k = np.sqrt(w[fit])[:, None], whole @ w
            centred = (whole - mean_k - mean_k[:, None] + w @ mean_k)[:, fit] * root.T
            system, target, new = root * centred[fit], root * (Y[fit] - mean_y), centred[test]
        else:
            held_out, mean_x = X[test], w @ X
            if bootstrap:
                root = np.sqrt(counts[fit].astype(float))[:, None]
                rows = root * X[fit]
                xx, xy = rows.T @ rows, rows.T @ (root * Y[fit])
            else:
                xx, xy = whole[0] - held_out.T @ held_out, whole[1] - held_out.T @ Y[test]
            system = xx / counts.sum() - np.outer(mean_x, mean_x)
            target, new = xy / counts.sum() - np.outer(mean_x, mean_y), held_out - mean_x
        values, vectors = np.linalg.eigh(system)
        target, truth = vectors.T @ target, Y[test] - mean_y
        if Y.shape[1] == 1:
            path = vectors @ (target / (values[:, None] + work.grid))
            errors.append(np.mean((new @ path - truth) ** 2, axis=0))
        else:
            new = new @ vectors
            errors.append(
                [np.mean((new / (values + lam) @ target - truth) ** 2, axis=0) for lam in work.grid]
            )
    return np.mean(errors, axis=0)


def scaling_inside(work: Workload) -> np.ndarray:
    """The first peer, on columns that are standardized afresh for each resample."""
    if work.spec.scheme == "loo":
        return _scaled_leave_one_out(work)
    peer, errors = next(iter(peers_for(work.spec).values())), []
    for counts in work.train:
        w = counts / counts.sum()
        centred = work.X - w @ work.X
        centred /= np.sqrt(np.einsum("n,np,np->p", w, centred, centred))
        errors.append(peer(dataclasses.replace(work, X=centred, train=counts[None])))
    return np.mean(errors, axis=0)


def _scaled_leave_one_out(work: Workload) -> np.ndarray:
    """Take each row out of one Gram matrix, scale what is left, and take one `eigh`."""
    X, y, n = work.X - work.X.mean(axis=0), work.y - work.y.mean(), len(work.y)
    xx, xy, errors = X.T @ X, X.T @ y, []
    for row, outcome in zip(X * n / (n - 1), y * n / (n - 1), strict=True):
        system = xx / (n - 1) - np.outer(row, row) / n
        unit = np.diagonal(system) ** -0.5
        values, vectors = np.linalg.eigh(system * unit * unit[:, None])
        target = (unit * (xy / (n - 1) - row * outcome / n)) @ vectors
        terms = (unit * row) @ vectors * target
        errors.append((terms @ (1 / (values[:, None] + work.grid)) - outcome) ** 2)
    return np.mean(errors, axis=0)


def numpy_kernel_ridge(work: Workload) -> np.ndarray:
    from sklearn.metrics.pairwise import rbf_kernel

    kernel, errors = rbf_kernel(work.X), []
    for train, test in work.pairs():
        values, vectors = np.linalg.eigh(kernel[np.ix_(train, train)])
        dual = vectors @ (
            (work.y[train] @ vectors)[:, None] / (values[:, None] + work.grid * len(train))
        )
        errors.append(
            np.mean((kernel[np.ix_(test, train)] @ dual - work.y[test, None]) ** 2, axis=0)
        )
    return np.mean(errors, axis=0)


def sklearn_logistic(work: Workload) -> np.ndarray:
    from sklearn.linear_model import LogisticRegressionCV

    Cs = 1 / (work.grid * work.train[0].sum())
    fit = LogisticRegressionCV(
        Cs=Cs, cv=work.pairs(), scoring="neg_log_loss", l1_ratios=(0,), use_legacy_attributes=False
    )
    return -fit.fit(work.X, work.y).scores_.mean(axis=0).ravel()


def sklearn_loo(work: Workload, dispatch: bool = False) -> np.ndarray:
    """With `dispatch`, it computes where the arrays are."""
    from sklearn import config_context
    from sklearn.linear_model import RidgeCV

    with config_context(array_api_dispatch=dispatch):
        fit = RidgeCV(alphas=work.grid * (len(work.X) - 1), store_cv_results=True).fit(
            work.X, work.y
        )
    return np.array(fit.cv_results_.mean(axis=0).tolist())


def sklearn_lasso(work: Workload) -> np.ndarray:
    from sklearn.linear_model import ElasticNetCV

    model = ElasticNetCV(
        l1_ratio=MODELS[work.spec.model].l1_ratio, alphas=work.grid, cv=work.pairs()
    )
    return model.fit(work.X, work.y).mse_path_.mean(axis=1)


def estimator(work: Workload, module: Any = linear_model) -> Any:
    """scikit-learn's tuned estimator, or `module`'s of the same name, fitted."""
    model, loo = work.spec.model, work.spec.scheme == "loo"
    options = {"alphas": work.grid}
    if model == "ridge":  # with folds it refits for every penalty, so give it ten
        options = {"alphas": work.grid[:: 1 if loo else 10] * len(work.X)}
    elif model == "logistic-l2":
        options = {"Cs": 1 / (work.grid * len(work.X)), "scoring": "neg_log_loss"}
    made = getattr(module, ESTIMATORS[model])(cv=None if loo else work.pairs(), **options)
    return made.fit(work.X, work.y)


def sklearn_knn(work: Workload) -> np.ndarray:
    """One neighbour query for each resample, and every k by a running mean."""
    from sklearn.neighbors import NearestNeighbors

    errors = []
    for train, test in work.pairs():
        search = NearestNeighbors(n_neighbors=work.grid.max(), algorithm="brute").fit(work.X[train])
        outcomes = work.y[train][search.kneighbors(work.X[test], return_distance=False)]
        predicted = outcomes.cumsum(axis=1)[:, work.grid - 1] / work.grid
        errors.append(np.mean((predicted - work.y[test, None]) ** 2, axis=0))
    return np.mean(errors, axis=0)


def himalaya(work: Workload, backend: str = "numpy") -> np.ndarray:
    """It reports the best score alone, so there is no curve to compare."""
    from himalaya.backend import set_backend
    from himalaya.kernel_ridge import KernelRidgeCV
    from himalaya.ridge import RidgeCV

    set_backend(backend)
    options = {"alphas": work.grid * work.train[0].sum(), "cv": work.pairs()}
    if work.spec.model == "kernel":
        model = KernelRidgeCV(kernel="rbf", **options)
    else:
        model = (KernelRidgeCV if work.spec.p > work.spec.n else RidgeCV)(
            fit_intercept=True, **options
        )
    model.fit(work.X, work.y)
    return np.nan


def adelie(work: Workload) -> np.ndarray:
    os.environ["OMP_PROC_BIND"] = "false"  # or its import pins this process to one core
    import adelie as ad

    X, model, errors = np.asfortranarray(work.X), MODELS[work.spec.model], []
    families = dict.fromkeys(("lasso", "enet"), (ad.glm.gaussian, np.asarray))
    families["poisson"] = ad.glm.poisson, np.exp
    family, mean = families.get(work.spec.model, (ad.glm.binomial, special.expit))
    for counts in work.train:
        glm, test = family(work.y, weights=counts / counts.sum()), counts == 0
        path = ad.grpnet(
            X, glm, alpha=model.l1_ratio, lmda_path=work.grid, early_exit=False, progress_bar=False
        )
        predicted = mean(work.X[test] @ path.betas.T + path.intercepts)
        errors.append(losses(model, work.y[test], predicted).mean(axis=0))
    return np.mean(errors, axis=0)


def glmnet(work: Workload, patience: float = 3) -> tuple[np.ndarray, float]:
    """The curve, and the seconds that R measured, which leave out its start and the transfer."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work")
        y = work.y.argmax(axis=1) if work.y.ndim == 2 else work.y
        np.concatenate([work.X.T.ravel(), y, work.train.ravel(), work.grid]).tofile(path)
        sizes = (*work.X.shape, len(work.train), len(work.grid), patience)
        script = Path(__file__).with_name("glmnet.R")
        command = ["Rscript", script, path, work.spec.model, *map(str, sizes)]
        seconds, *curve = map(float, subprocess.check_output(command).split())
    return np.array(curve), seconds
