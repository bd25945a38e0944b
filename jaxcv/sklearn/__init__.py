"""scikit-learn's tuned linear models, fitted exactly by jaxcv, and an estimator for any model.

The drop-ins are subclasses, so they have the parameters and defaults of the installed version.
"""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        'jaxcv.sklearn needs scikit-learn: pip install "scikit-learn>=1.10"'
    ) from error

from jaxcv.sklearn.elastic_net import ElasticNetCV, LassoCV
from jaxcv.sklearn.logistic import LogisticRegressionCV
from jaxcv.sklearn.resampled import ResampledCV
from jaxcv.sklearn.ridge import RidgeCV

__all__ = ["ElasticNetCV", "LassoCV", "LogisticRegressionCV", "ResampledCV", "RidgeCV"]
