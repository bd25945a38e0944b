"""`RidgeCV`."""

import dataclasses
import numbers
import warnings
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils import check_scalar, indexable

from jaxcv.linear.gaussian import Ridge
from jaxcv.sklearn.inputs import Inputs, NumpyOnly, penalties, routing
from jaxcv.sklearn.scorers import REGRESSION, Scorer, by_scorer, in_kernel, takes_weights
from jaxcv.sklearn.search import Search, per_weight, search
from jaxcv.splits.kfold import LeaveOneOut
from jaxcv.splits.splits import Splits

_SQUARES = "neg_mean_squared_error"


class RidgeCV(NumpyOnly, linear_model.RidgeCV):
    """scikit-learn's `RidgeCV`. `gcv_mode` has no effect, since every mode has one answer."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        inputs = Inputs.of(self, X, y, sample_weight, params, multi_output=True)
        alphas = penalties("alphas", self.alphas)
        model = Ridge(standardize=False, intercept=bool(self.fit_intercept))
        scorer = check_scoring(self, self.scoring or "r2")
        if self.cv is None:
            found, scores, start = self._leave_one_out(model, inputs, alphas, scorer)
        else:
            found, scores = self._cross_validate(model, inputs, alphas, scorer, indexable(X, y))
            start = 0

        best = found.best(scores)
        self.alpha_ = alphas[best]
        self.best_score_ = np.take_along_axis(scores, best[..., None], -1)[..., 0][()]
        fit = _coefficients(found, found.refit, start + best, inputs.y)
        self.coef_, self.intercept_ = map(inputs.in_own_precision, fit)
        if not self.fit_intercept:
            self.intercept_ = 0.0
        return self

    def _leave_one_out(
        self, model: Ridge, inputs: Inputs, alphas: np.ndarray, scorer: Scorer
    ) -> tuple[Search, np.ndarray, int]:
        """The search, its scores, and where the refit's penalties start in its grid."""
        for i, alpha in enumerate(alphas):
            check_scalar(
                alpha, f"alphas[{i}]", numbers.Real, min_val=0.0, include_boundaries="neither"
            )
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
            by_row, errors = weight[:, None, None], found.scores[:, :L]
            results = -np.where(by_row > 0, errors, 0) * by_row
            scores = -results.mean(axis=0).T if apart else -results.mean(axis=(0, 2))
        else:
            results, options = found.predictions[:, :L], inputs.score_options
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
        self,
        model: Ridge,
        inputs: Inputs,
        alphas: np.ndarray,
        scorer: Scorer,
        given: tuple[Any, Any],
    ) -> tuple[Search, np.ndarray]:
        """The search and its scores. As in a grid search, callers' code sees X and y as `given`."""
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        if inputs.score_options and not routing() and not takes_weights(scorer):
            warnings.warn(
                f"The scoring {scorer} does not support sample_weight, so only the fits use it.",
                stacklevel=3,
            )
            inputs = dataclasses.replace(inputs, score_options={})
        splits = inputs.splits(self, given)
        grid = {"lam": per_weight(alphas, splits, inputs.weight)}
        if native := in_kernel(scorer, REGRESSION, inputs, splits):
            scoring, scored = native
            found = search(model, inputs, scored, grid, scoring)
            scores = found.scores
            if scoring == "r2" and np.isnan(scores).any():
                squares = search(model, inputs, scored, grid, _SQUARES).scores
                scores = _finite_r2(scores, squares, splits)
            return found, found.mean(scores.mean(axis=2))
        found = search(model, inputs, splits, grid, _SQUARES, keep_fits=True)

        def fitted(b: int, position: int) -> linear_model.Ridge:
            one = linear_model.Ridge(alphas[position], fit_intercept=self.fit_intercept)
            one.coef_, one.intercept_ = _coefficients(found, found.fits[b], position, inputs.y)
            one.n_features_in_ = self.n_features_in_
            if hasattr(self, "feature_names_in_"):
                one.feature_names_in_ = self.feature_names_in_
            return one

        scores = by_scorer(_forgiving(scorer), inputs, splits, len(alphas), fitted, given)
        return found, found.mean(scores)


def _finite_r2(r2: np.ndarray, squares: np.ndarray, splits: Splits) -> np.ndarray:
    """On two or more test rows with one outcome, scikit-learn gives 1 for no error, and else 0."""
    rows = np.concatenate([test.sum(axis=1) for _, test in splits.blocks()])
    if np.median(rows) == 1:  # the folds all but leave one out, and the few with an R² are noise
        return np.full_like(r2, np.nan)
    constant = np.isnan(r2) & ~np.isnan(squares) & (rows > 1)[:, None, None]
    return np.where(constant, squares == 0, r2)


def _forgiving(scorer: Scorer) -> Scorer:
    """As in a grid search, a score that fails is NaN, with a warning."""

    def score(*arguments: Any, **options: Any) -> float:
        try:
            return scorer(*arguments, **options)
        except Exception as error:
            warnings.warn(f"Scoring failed, so that score is NaN: {error!r}", stacklevel=2)
            return np.nan

    return score


class _Given(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    decision_function = predict


def _coefficients(found: Search, path: Any, position: Any, y: np.ndarray) -> tuple[np.ndarray, Any]:
    fit = path.at(np.broadcast_to(position, y[0].size))
    coef, intercept = fit.coef[0].T, found.intercepts(fit)[0]
    return coef if len(coef) > 1 else coef[0], intercept if y.ndim == 2 else intercept[0]
