"""Which tuning value predicts best, and how well? Exact resampling, as one JAX kernel."""

from jaxcv.models.linear.gaussian import ElasticNet, Lasso, Ridge
from jaxcv.splits.bootstrap import Bootstrap
from jaxcv.splits.kfold import KFold, LeaveOneOut
from jaxcv.splits.splits import Splits
from jaxcv.workflows.curves import curves
from jaxcv.workflows.resample import resample
from jaxcv.workflows.result import Result

__all__ = [
    "Bootstrap",
    "ElasticNet",
    "KFold",
    "Lasso",
    "LeaveOneOut",
    "Result",
    "Ridge",
    "Splits",
    "curves",
    "resample",
]
