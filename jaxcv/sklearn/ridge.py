"""`RidgeCV`."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from jaxcv.models.linear.gaussian import Ridge
from jaxcv.sklearn.search import (
    REGRESSION,
    Inputs,
    NumpyOnly,
    Search,
    by_scorer,
    penalties,
    per_weight,
    search,
)
from jaxcv.splits.kfold import LeaveOneOut

_SQUARES = "neg_mean_squared_error"


class RidgeCV(NumpyOnly, linear_model.RidgeCV):
    """scikit-learn's `RidgeCV`. `gcv_mode` has no effect, since every mode has one answer."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        inputs = Inputs.of(self, X, y, sample_weight, params, multi_output=True)
        alphas = penalties("alphas", self.alphas)
        model = Ridge(standardize=False, intercept=bool(self.fit_intercept))
        tune = self._leave_one_out if self.cv is None else self._cross_validate
        found, scores, start = tune(model, inputs, alphas)

        best = found.best(scores)
        self.alpha_ = alphas[best]
        self.best_score_ = np.take_along_axis(scores, best[..., None], -1)[..., 0][()]
        fit = found.refit.at(np.broadcast_to(start + best, inputs.y[0].size))
        self.coef_, self.intercept_ = map(inputs.in_own_precision, _coefficients(fit, inputs.y))
        if not self.fit_intercept:
            self.intercept_ = 0.0
        return self

    def _leave_one_out(
        self, model: Ridge, inputs: Inputs, alphas: np.ndarray
    ) -> tuple[Search, np.ndarray, int]:
        """The search, its scores, and where the refit's penalties start in its grid."""
        weight, (n, L) = inputs.weight, (len(inputs.y), len(alphas))
        if np.ptp(weight):
            rest = weight.sum() - np.append(weight, 0)
            lam, start = alphas / np.where(rest > 0, rest, 1)[:, None], 0
        else:  # rows that share their penalties share their work
            lam, start = np.append(alphas / (n - 1), alphas / n) / weight[0], L
        pooled = self.scoring is not None
        found = search(
            model, inputs, LeaveOneOut().weights(n), {"lam": lam}, _SQUARES, keep_predictions=pooled
        )
        found = dataclasses.replace(found, usable=found.usable.reshape(-1, L).all(axis=0))
        apart = self.alpha_per_target and inputs.y[0].size > 1

        if found.predictions is None:
            results = (
                -np.where(weight[:, None, None] > 0, found.scores[:, :L], 0) * weight[:, None, None]
            )
            scores = -results.mean(axis=0).T if apart else -results.mean(axis=(0, 2))
        else:
            results, scorer = found.predictions[:, :L], get_scorer(self.scoring)
            options = inputs.score_options | ({"sample_weight": weight} if inputs.weighted else {})
            paths = results.reshape(n, L, *inputs.y.shape[1:]).swapaxes(0, 1)
            parts = (
                zip(np.moveaxis(paths, 2, 0), inputs.y.T, strict=True)
                if apart
                else [(paths, inputs.y)]
            )
            scores = np.array(
                [[scorer(_Given(), one, y, **options) for one in path] for path, y in parts]
            )
            scores = scores if apart else scores[0]
        if self.store_cv_results:
            self.cv_results_ = inputs.in_own_precision(
                results.swapaxes(1, 2).reshape(*inputs.y.shape, L)
            )
        return found, scores, start

    def _cross_validate(
        self, model: Ridge, inputs: Inputs, alphas: np.ndarray
    ) -> tuple[Search, np.ndarray, int]:
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        splits, scoring = inputs.splits(self), self.scoring or "r2"
        grid = {"lam": per_weight(alphas, splits, inputs.weight)}
        if scoring in REGRESSION and not inputs.score_options:
            found = search(model, inputs, splits, grid, scoring)
            if not np.isnan(found.scores).any():  # for those, the scorer has its own conventions
                return found, found.scores.mean(axis=(0, 2)), 0
        found = search(model, inputs, splits, grid, _SQUARES, keep_fits=True)

        def fitted(b: int) -> Iterator[Any]:
            for position, alpha in enumerate(alphas):
                one = linear_model.Ridge(alpha)
                fit = found.fits[b].at(np.full(inputs.y[0].size, position))
                one.coef_, one.intercept_ = _coefficients(fit, inputs.y)
                yield one

        return found, by_scorer(get_scorer(scoring), inputs, splits, fitted).mean(axis=0), 0


class _Given(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions


def _coefficients(fit: Any, y: np.ndarray) -> tuple[np.ndarray, Any]:
    coef, intercept = fit.coef[0].T, fit.intercept[0]
    return coef if len(coef) > 1 else coef[0], intercept if y.ndim == 2 else intercept[0]
