"""Which tuning value predicts best, and how well? Exact resampling, as one JAX kernel."""

from jaxcv.metrics import Metric
from jaxcv.models.linear.gaussian import ElasticNet, Lasso, Ridge
from jaxcv.models.neighbours import KNNClassifier, KNNRegressor
from jaxcv.models.protocol import Model
from jaxcv.splits.bootstrap import BlockBootstrap, Bootstrap
from jaxcv.splits.kfold import KFold, LeaveOneOut
from jaxcv.splits.monte_carlo import Holdout, MonteCarlo
from jaxcv.splits.splits import Splits
from jaxcv.splits.time_series import TimeSeries
from jaxcv.workflows.bag import Bag, bag
from jaxcv.workflows.compare import Comparison, compare
from jaxcv.workflows.curves import curves
from jaxcv.workflows.nested import NestedResult, nested
from jaxcv.workflows.resample import resample
from jaxcv.workflows.result import Result
from jaxcv.workflows.simulate import Simulation, simulate

__all__ = [
    "Bag",
    "BlockBootstrap",
    "Bootstrap",
    "Comparison",
    "ElasticNet",
    "Holdout",
    "KFold",
    "KNNClassifier",
    "KNNRegressor",
    "Lasso",
    "LeaveOneOut",
    "Metric",
    "Model",
    "MonteCarlo",
    "NestedResult",
    "Result",
    "Ridge",
    "Simulation",
    "Splits",
    "TimeSeries",
    "bag",
    "compare",
    "curves",
    "nested",
    "resample",
    "simulate",
]
