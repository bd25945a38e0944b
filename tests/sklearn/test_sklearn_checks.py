"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxcv
from jaxcv import sklearn as ours


@pytest.mark.filterwarnings("ignore:Some training sets", "ignore:The least populated class")
@parametrize_with_checks(
    [
        ours.RidgeCV(),
        ours.LassoCV(cv=3),
        ours.ElasticNetCV(cv=3),
        # Weak penalties would compile a fallback method for many of the checks' shapes.
        ours.LogisticRegressionCV(Cs=[0.1, 1], cv=3, scoring="accuracy"),
        ours.ResampledCV(jaxcv.Ridge(), 3, [0.01, 1]),
        ours.ResampledCV(jaxcv.KNNClassifier(), 3, [1, 3]),
    ]
)
def test_estimator(estimator, check):
    check(estimator)
