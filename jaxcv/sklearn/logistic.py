"""`LogisticRegressionCV`."""

import dataclasses
import numbers
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jaxcv.models.linear.glm import Logistic
from jaxcv.sklearn.search import (
    CLASSIFICATION,
    Inputs,
    NumpyOnly,
    Search,
    by_scorer,
    penalties,
    per_weight,
    search,
)
from jaxcv.splits.splits import Splits


class LogisticRegressionCV(NumpyOnly, linear_model.LogisticRegressionCV):
    """scikit-learn's `LogisticRegressionCV`. Fits are exact, so any solver gives the same one.

    liblinear is the exception, and is refused, because it penalizes the intercept.
    """

    # These are dicts or arrays by class where scikit-learn uses its legacy attributes.
    scores_: Any
    coefs_paths_: Any
    alpha_: Any
    l1_ratio_: Any
    _C: Any

    @property
    def C_(self) -> Any:
        check_is_fitted(self)
        return self._C

    @property
    def Cs_(self) -> np.ndarray:
        check_is_fitted(self)
        return self._Cs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        inputs = Inputs.of(self, X, y, sample_weight, params)
        check_classification_targets(inputs.y)
        self.classes_, codes = np.unique(inputs.y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}, and needs at least two.")
        if self.solver == "liblinear" and (self.fit_intercept or len(self.classes_) > 2):
            raise ValueError(
                'jaxcv cannot honour solver="liblinear", which penalizes the intercept and has no '
                'multinomial. Use solver="saga".'
            )
        self._Cs, self.alphas_ = self._strengths()
        ratios, named = self._ratios()
        splits = inputs.splits(self)
        found, paths, scores = self._search(inputs, codes, splits, ratios)

        best = found.best(scores.sum(axis=0, keepdims=True) if self.refit else scores)
        fits = _with_intercept(found.refit)[None] if self.refit else paths
        theta = fits[np.arange(len(best)), best].mean(axis=0)
        self.coef_, self.intercept_ = theta[:, :-1], theta[:, -1]
        which_C, which_ratio = np.divmod(best, len(ratios))
        self._C, self.alpha_ = (float(v[which_C].mean()) for v in (self._Cs, self.alphas_))
        if not self.refit:  # the average is of whichever the user gave
            by_C = not isinstance(self.Cs, str)
            self._C, self.alpha_ = (
                (self._C, 1 / self._C) if by_C else (1 / self.alpha_, self.alpha_)
            )
        self.l1_ratio_ = float(ratios[which_ratio].mean())
        self.l1_ratios_ = ratios if named else np.array([None])
        self.solver_ = self.solver
        shape = len(splits), len(self._Cs), len(ratios)
        paths = paths[..., : None if self.fit_intercept else -1]
        self._set_paths(scores.reshape(shape), paths.reshape(*shape, *paths.shape[2:]), named)
        return self

    def _search(
        self, inputs: Inputs, codes: np.ndarray, splits: Splits, ratios: np.ndarray
    ) -> tuple[Search, np.ndarray, np.ndarray]:
        """The search, its B×L×K×(p + 1) coefficients, and its B×L scores."""
        by_class = compute_class_weight(
            self.class_weight, classes=self.classes_, y=inputs.y, sample_weight=inputs.weight
        )[codes]
        fitting, scored = dataclasses.replace(inputs, weight=inputs.weight * by_class), splits
        if hasattr(self, "alphas"):  # from scikit-learn 1.10, they weight the score as well
            inputs = dataclasses.replace(
                fitting, weighted=inputs.weighted or self.class_weight is not None
            )
        elif np.ptp(by_class):
            scored = Splits(splits.train, splits.test / np.where(by_class > 0, by_class, np.inf))
        grid = {"lam": per_weight(self.alphas_.repeat(len(ratios)), splits, fitting.weight)}
        if len(ratios) > 1:
            grid["l1_ratio"] = np.tile(ratios, len(self._Cs))

        scoring = "accuracy" if self.scoring in (None, "warn") else self.scoring
        known = scoring in CLASSIFICATION and (len(self.classes_) == 2 or scoring != "roc_auc")
        native = known and by_class.all() and not inputs.score_options
        model = Logistic(ratios.max(), standardize=False, intercept=bool(self.fit_intercept))
        found = search(
            model, fitting, scored, grid, scoring if native else "accuracy", keep_fits=True
        )
        paths = np.stack([_with_intercept(fit) for fit in found.fits])
        if native:
            return found, paths, found.scores[..., 0]
        scorer = get_scorer(scoring)
        return found, paths, by_scorer(scorer, inputs, splits, lambda b: self._estimators(paths[b]))

    def _strengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Cs and alphas, of which the user may give either from scikit-learn 1.10."""
        by_C = not isinstance(self.Cs, str)
        given = self.Cs if by_C else self.alphas
        if by_C and not np.array_equal(getattr(self, "alphas", 10), 10):
            raise ValueError("Set either alphas or Cs, but not both.")
        with np.errstate(divide="ignore"):
            if isinstance(given, numbers.Integral):
                Cs = np.logspace(-4, 4, int(given))
                return Cs, Cs[::-1].copy()
            if not by_C:
                return 1 / penalties("alphas", given), penalties("alphas", given)
            return np.asarray(given, float), penalties("1 / Cs", 1 / np.asarray(given, float))

    def _ratios(self) -> tuple[np.ndarray, bool]:
        """The l1_ratios, and whether the user's version gives them an axis in legacy attributes."""
        penalty = getattr(self, "penalty", "deprecated")
        named = not (self.l1_ratios is None or isinstance(self.l1_ratios, str))
        if penalty in ("l1", "l2"):
            return np.array([1.0 * (penalty == "l1")]), named
        if penalty == "elasticnet" and not named:
            raise ValueError('penalty="elasticnet" needs l1_ratios.')
        return penalties("l1_ratios", self.l1_ratios if named else 0), named

    def _estimators(self, path: np.ndarray) -> Iterator[Any]:
        for theta in path:
            one = linear_model.LogisticRegression()
            one.classes_, one.coef_, one.intercept_ = self.classes_, theta[:, :-1], theta[:, -1]
            yield one

    def _set_paths(self, scores: np.ndarray, paths: np.ndarray, named: bool) -> None:
        """From arrays whose first axes are resamples, Cs and ratios."""
        steps = np.ones(scores.shape, int)
        if self.use_legacy_attributes not in (True, "warn"):
            self.scores_, self.coefs_paths_, self.n_iter_ = (
                v.swapaxes(1, 2) for v in (scores, paths, steps)
            )
            return
        if not named:
            scores, paths, steps = (v[:, :, 0] for v in (scores, paths, steps))
        labels = self.classes_[-len(self.coef_) :]
        self.scores_, self.n_iter_ = dict.fromkeys(labels, scores), steps[None]
        self.coefs_paths_ = dict(zip(labels, np.moveaxis(paths, -2, 0), strict=True))
        chosen = self._C, self.alpha_, self.l1_ratio_ if named or not self.refit else None
        self._C, self.alpha_, self.l1_ratio_ = (np.full(len(labels), v) for v in chosen)


def _with_intercept(fit: Any) -> np.ndarray:
    return np.concatenate([fit.coef, fit.intercept[:, None]], axis=1).swapaxes(1, 2)
