"""`ResampledCV`."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxcv.core.model import Model
from jaxcv.core.names import index_of, require_aligned
from jaxcv.inputs.arrays import as_frame
from jaxcv.inputs.dataset import require_model
from jaxcv.metrics.named import as_scorer
from jaxcv.splits.convert import check_index
from jaxcv.workflows.resample import resample


class ResampledCV(BaseEstimator):
    """Any jaxcv model as an estimator, tuned by `jaxcv.resample` and refitted on all rows.

    `rule` is "best" or "one_se". After `fit`, `result_` is the `Result`, and `best_` the value.
    """

    # An offset is part of the model, so routing passes it on without being asked.
    __metadata_request__fit: ClassVar = {"sample_weight": None, "groups": None, "offset": True}
    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    def __init__(
        self,
        model: Model,
        splits: Any = 10,
        grid: Any = None,
        *,
        metric: Any = None,
        rule: str = "best",
        missing: str = "raise",
    ) -> None:
        self.model, self.splits, self.grid = model, splits, grid
        self.metric, self.rule, self.missing = metric, rule, missing

    def fit(self, X: Any, y: Any, **options: Any) -> Self:
        """`options` are keyword arguments of `resample`, such as `sample_weight` and `groups`."""
        if self.rule not in ("best", "one_se"):
            raise ValueError(f'rule must be "best" or "one_se"; got {self.rule!r}.')
        require_model(self.model)
        if options.get("event") is not None:
            raise ValueError("scikit-learn needs sorted classes, so use pos_label, not event.")
        require_aligned(X=X, y=y, **options)
        check_index(self.splits, index_of(X))
        tags = self.__sklearn_tags__()
        is_frame = as_frame(X) is not None  # which jaxcv reads and checks, with its categories
        rules = {
            "multi_output": tags.target_tags.multi_output,
            "y_numeric": not self.model.classifies,
        }
        if is_frame:
            y = validate_data(self, y=y, **rules)
            rows = validate_data(self, X, skip_check_array=True)
        else:
            rules |= {"accept_sparse": "csr", "ensure_all_finite": False, "ensure_min_samples": 2}
            rows, y = validate_data(self, X, y, **rules)
        if self.model.classifies:
            check_classification_targets(y)
        options = {"missing": self.missing} | options
        self.result_ = resample(
            self.model, rows, y, self.splits, self.grid, metric=self.metric, **options
        )
        self._needs_offset = options.get("offset") is not None
        self.best_ = getattr(self.result_, self.rule)
        if self.model.classifies:
            self.classes_ = self.result_.classes
        return self

    @property
    def coef_(self) -> np.ndarray:
        """A linear model's, with one row for each class or target if there are several."""
        coef = self._linear().coef[0].T
        return coef if self.model.classifies or len(coef) > 1 else coef[0]

    @property
    def intercept_(self) -> Any:
        linear = self._linear()
        intercept = self.result_._study.dataset.intercepts(linear)[0]
        return intercept if self.model.classifies or len(intercept) > 1 else intercept[0]

    def predict(self, X: Any, offset: Any = None) -> np.ndarray:
        require_aligned(X=X, offset=offset)
        rows = self._rows(X)
        if self._needs_offset and offset is None:
            raise ValueError(
                "The model was fitted with an offset, so predict and score need offset= too. "
                "cross_val_score and GridSearchCV pass it on only after sklearn.set_config("
                "enable_metadata_routing=True), and only with scoring=None. For another metric, "
                "use jaxcv.nested."
            )
        return self.result_.predict(rows, self.rule, offset=offset)

    @available_if(lambda self: self.model.classifies)
    def predict_proba(self, X: Any) -> np.ndarray:
        rows = self._rows(X)
        return self.result_.predict_proba(rows, self.rule)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Accuracy or R², as for any scikit-learn estimator."""
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        metric = accuracy_score if self.model.classifies else r2_score
        return metric(y, self.predict(X, offset), sample_weight=sample_weight)

    def set_params(self, **params: Any) -> Self:
        """A name such as `model__l1_ratio` sets one of the model's options."""
        options = {
            k.removeprefix("model__"): params.pop(k) for k in [*params] if k.startswith("model__")
        }
        super().set_params(**params)
        if options:
            self.model = self.model.replace(**options)
        return self

    def _linear(self) -> Any:
        check_is_fitted(self)
        return self.result_._linear(self.result_._at(self.rule))

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        if as_frame(X) is not None:
            return validate_data(self, X, skip_check_array=True, reset=False)
        encoder = self.result_._study.dataset.features.encoder
        if encoder.levels:  # rows with categories, which jaxcv checks
            return X
        finite = encoder.fillers is None
        return validate_data(self, X, accept_sparse="csr", ensure_all_finite=finite, reset=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "impute"
        tags.target_tags.multi_output = self.model.separable
        tags.target_tags.positive_only = as_scorer(self.model.metric, False).needs_non_negative
        if self.model.classifies:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags
