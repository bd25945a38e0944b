"""`LogisticRegressionCV`."""

import dataclasses
import numbers
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from jaxcv.linear.glm import Logistic
from jaxcv.sklearn.inputs import Inputs, NumpyOnly, penalties
from jaxcv.sklearn.scorers import CLASSIFICATION, by_scorer, gets_weights, in_kernel, told_classes
from jaxcv.sklearn.search import Search, per_weight, search
from jaxcv.splits.splits import Splits


class LogisticRegressionCV(NumpyOnly, linear_model.LogisticRegressionCV):
    """scikit-learn's `LogisticRegressionCV`. Fits are exact, so any solver gives the same one.

    liblinear is the exception: it penalizes the intercept, here as in scikit-learn.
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
        if self.scoring == "warn":
            # It opens as scikit-learn's does, so that the filters which users have still match.
            warnings.warn(
                "The default value of the parameter 'scoring' will change to 'neg_log_loss' with "
                "scikit-learn 1.11. Until then it is 'accuracy'. Pass either one as scoring.",
                FutureWarning,
                stacklevel=2,
            )
        check_classification_targets(inputs.y)
        self.classes_, codes = np.unique(inputs.y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]}, and needs at least two.")
        if self.solver == "liblinear" and len(self.classes_) > 2:
            raise ValueError(
                f'solver="liblinear" is for two classes, and y has {len(self.classes_)}. Use any '
                "other solver."
            )
        self._Cs, self.alphas_ = self._strengths()
        ratios, named = self._ratios()
        splits = inputs.splits(self)
        found, paths, scores = self._search(inputs, codes, splits, ratios)

        counted = found.counted(scores)
        if self.refit:
            best = found.best(scores[counted].sum(axis=0, keepdims=True))
            theta = self._theta(found, found.refit)[best[0]]
        else:
            best = found.best(scores[counted])
            theta = paths[counted, best].mean(axis=0)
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
        with np.errstate(divide="ignore"):  # "balanced" is infinite for a class with no weight
            by_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=inputs.y, sample_weight=inputs.weight
            )
        by_class = np.where(np.bincount(codes, inputs.weight) > 0, by_class, 0)[codes]
        inputs = dataclasses.replace(inputs, weight=inputs.weight * by_class)
        scorer = self._get_scorer()  # the installed version says what the default is
        # Class weights go wherever the sample weights do.
        if self.class_weight is not None and gets_weights(scorer):
            options = inputs.score_options | {"sample_weight": inputs.score_weight * by_class}
            inputs = dataclasses.replace(inputs, score_options=options)
        grid = {"lam": per_weight(self.alphas_.repeat(len(ratios)), splits, inputs.weight)}
        if len(ratios) > 1:
            grid["l1_ratio"] = np.tile(ratios, len(self._Cs))

        names = [name for name in CLASSIFICATION if name != "roc_auc" or len(self.classes_) == 2]
        native = in_kernel(scorer, names, inputs, splits)
        scoring, scored = native or ("accuracy", splits)
        intercept, fitting = bool(self.fit_intercept), inputs
        if self._penalizes_intercept:
            X = _with_constant(inputs.X, self._constant)
            intercept, fitting = False, dataclasses.replace(inputs, X=X)
        model = Logistic(ratios.max(), standardize=False, intercept=intercept)
        found = search(model, fitting, scored, grid, scoring, keep_fits=True)
        paths = np.stack([self._theta(found, fit) for fit in found.fits])
        if native:
            return found, paths, found.scores[..., 0]

        def fitted(b: int, position: int) -> linear_model.LogisticRegression:
            one, theta = linear_model.LogisticRegression(solver=self.solver), paths[b, position]
            one.C, one.classes_ = self._Cs[position // len(ratios)], self.classes_
            one.coef_, one.intercept_ = theta[:, :-1], theta[:, -1]
            return one

        scorer = told_classes(scorer, self.classes_)
        return found, paths, by_scorer(scorer, inputs, splits, paths.shape[1], fitted)

    @property
    def _penalizes_intercept(self) -> bool:
        """For liblinear, the intercept comes from one more column, of `intercept_scaling`."""
        return self.solver == "liblinear" and self.fit_intercept

    @property
    def _constant(self) -> float:
        """That column's value. scikit-learn deprecates the option, and its default is text."""
        return 1 if isinstance(self.intercept_scaling, str) else self.intercept_scaling

    def _theta(self, found: Search, fit: Any) -> np.ndarray:
        """The L×K×(p + 1) coefficients, with the intercept last."""
        coef, intercept = fit.coef, found.intercepts(fit)
        if self._penalizes_intercept:
            coef, intercept = coef[:, :-1], coef[:, -1] * self._constant
        return np.concatenate([coef, intercept[:, None]], axis=1).swapaxes(1, 2)

    def _strengths(self) -> tuple[np.ndarray, np.ndarray]:
        """Cs and alphas, of which the user may give either."""
        by_C = not isinstance(self.Cs, str)
        given = self.Cs if by_C else self.alphas
        if by_C and not np.array_equal(self.alphas, 10):
            raise ValueError("Set either alphas or Cs, but not both.")
        with np.errstate(divide="ignore"):
            if isinstance(given, numbers.Integral):
                Cs = np.logspace(-4, 4, int(given))
                return Cs, Cs[::-1].copy()
            if not by_C:
                return 1 / penalties("alphas", given), penalties("alphas", given)
            return np.asarray(given, float), penalties("1 / Cs", 1 / np.asarray(given, float))

    def _ratios(self) -> tuple[np.ndarray, bool]:
        """The l1_ratios, and whether they have an axis in legacy attributes."""
        named = not (self.l1_ratios is None or isinstance(self.l1_ratios, str))
        return penalties("l1_ratios", self.l1_ratios if named else 0), named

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


def _with_constant(X: Any, value: float) -> Any:
    columns = [X, np.full((X.shape[0], 1), value)]
    return sparse.hstack(columns, "csr") if sparse.issparse(X) else np.hstack(columns)
