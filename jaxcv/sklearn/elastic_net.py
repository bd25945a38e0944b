"""`LassoCV` and `ElasticNetCV`."""

import numbers
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import linear_model

from jaxcv.core.cores import one_blas_thread
from jaxcv.linear.gaussian import ElasticNet
from jaxcv.sklearn.inputs import Inputs, penalties
from jaxcv.sklearn.search import search

_LEAST_ALPHA = np.finfo(float).resolution


class LassoCV(linear_model.LassoCV):
    """scikit-learn's `LassoCV`. Fits are exact, so its solver's options have no effect."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        _fit(self, Inputs.of(self, X, y, sample_weight, params), 1)
        return self


class ElasticNetCV(linear_model.ElasticNetCV):
    """scikit-learn's `ElasticNetCV`. Fits are exact, so its solver's options have no effect."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        self.l1_ratio_ = _fit(self, Inputs.of(self, X, y, sample_weight, params), self.l1_ratio)
        return self


def _fit(estimator: Any, inputs: Inputs, l1_ratio: Any) -> float:
    """Set the fitted attributes that both have, and give the best ratio."""
    ratios, intercept = penalties("l1_ratio", l1_ratio), bool(estimator.fit_intercept)
    bounds, w = (0, np.inf) if estimator.positive else None, inputs.weight / inputs.weight.sum()
    model = ElasticNet(ratios.max(), standardize=False, intercept=intercept, bounds=bounds)
    largest = partial(np.max, initial=0) if estimator.positive else lambda v: np.abs(v).max()
    if isinstance(estimator.alphas, numbers.Integral):
        if not ratios.all():
            raise ValueError("There is no automatic grid for l1_ratio=0. Pass an array as alphas.")
        with np.errstate(invalid="ignore"):  # the search names any value that is not finite
            top = np.nan_to_num(largest(_correlations(inputs.X, inputs.y, w, intercept)), posinf=0)
        alphas = (
            np.geomspace(top, top * estimator.eps, int(estimator.alphas)) / ratios[:, None]
            if top > _LEAST_ALPHA
            else np.full((len(ratios), int(estimator.alphas)), _LEAST_ALPHA)
        )
        estimator.alphas_ = alphas if len(ratios) > 1 else alphas[0]
    else:
        estimator.alphas_ = np.sort(penalties("alphas", estimator.alphas))[::-1]
        alphas = np.tile(estimator.alphas_, (len(ratios), 1))
    each_ratio = ratios.repeat(alphas.shape[1])
    grid = {"lam": alphas.ravel()} | ({"l1_ratio": each_ratio} if len(ratios) > 1 else {})

    found = search(model, inputs, inputs.splits(estimator), grid, "neg_mean_squared_error")
    best = found.best(found.mean(found.scores[..., 0]))
    alpha, ratio, coef = alphas.ravel()[best], each_ratio[best], found.refit.coef[best, :, 0]
    estimator.alpha_, estimator.coef_ = alpha, inputs.in_own_precision(coef.copy())
    estimator.intercept_ = inputs.in_own_precision(found.intercepts(found.refit)[best, 0])
    estimator.mse_path_ = -found.scores.T.reshape(*alphas.shape, -1).squeeze()
    estimator.dual_gap_ = _dual_gap(inputs, w, model, coef, alpha * ratio, alpha * (1 - ratio))
    estimator.n_iter_ = 1
    return ratio


@one_blas_thread()
def _correlations(X: Any, residual: np.ndarray, w: np.ndarray, intercept: bool) -> np.ndarray:
    """The negative gradient of the loss."""
    return X.T @ (w * (residual - intercept * (w @ residual)))


@one_blas_thread()
def _dual_gap(
    inputs: Inputs, w: np.ndarray, model: ElasticNet, coef: np.ndarray, l1: float, l2: float
) -> float:
    residual = inputs.y - inputs.X @ coef
    residual -= model.intercept * (w @ residual)
    gradient = _correlations(inputs.X, residual, w, model.intercept) - l2 * coef
    if model.bounds is not None:  # a coefficient at 0 may not fall further
        gradient = np.where(coef == 0, np.maximum(gradient, 0), gradient)
    if not l1:
        return gradient @ gradient / (2 * l2 or 1)
    share = l1 / max(np.abs(gradient).max(), l1)  # of the residual that is feasible in the dual
    energy = w @ residual**2 + l2 * coef @ coef
    return (1 - share) ** 2 * energy / 2 + l1 * np.abs(coef).sum() - share * gradient @ coef
