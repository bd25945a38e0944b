"""Which tuning value predicts best, and how well? Exact resampling, as one JAX kernel."""

import importlib
from typing import Any

from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.predictor import Predictor
from jaxcv.core.struct import static
from jaxcv.linear.cox import Cox
from jaxcv.linear.gaussian import ElasticNet, Lasso, Ridge
from jaxcv.linear.glm import GLM, Gamma, Logistic, Poisson, Tweedie
from jaxcv.linear.loss import Loss
from jaxcv.linear.pls import PLS
from jaxcv.metrics.custom import Metric
from jaxcv.models.kernel_ridge import KernelRidge
from jaxcv.models.neighbours.knn import KNNClassifier, KNNRegressor
from jaxcv.models.optax_model import OptaxModel
from jaxcv.models.preprocessed import Preprocessed
from jaxcv.models.steps import PCA, TopCorrelated
from jaxcv.programs.source import source as _source
from jaxcv.results.bag import Bag
from jaxcv.results.comparison import Comparison
from jaxcv.results.nested import NestedResult
from jaxcv.results.result import Result
from jaxcv.results.simulation import Simulation
from jaxcv.splits.bootstrap import BlockBootstrap, Bootstrap
from jaxcv.splits.kfold import KFold, LeaveOneOut
from jaxcv.splits.monte_carlo import Holdout, MonteCarlo
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.splits.time_series import TimeSeries
from jaxcv.workflows.bag import bag
from jaxcv.workflows.compare import compare
from jaxcv.workflows.curves import curves
from jaxcv.workflows.nested import nested
from jaxcv.workflows.resample import resample
from jaxcv.workflows.simulate import simulate

__all__ = [
    "GLM",
    "PCA",
    "PLS",
    "Bag",
    "BlockBootstrap",
    "Bootstrap",
    "Comparison",
    "Cox",
    "ElasticNet",
    "Gamma",
    "Holdout",
    "KFold",
    "KNNClassifier",
    "KNNRegressor",
    "KernelRidge",
    "Lasso",
    "LeaveOneOut",
    "Logistic",
    "Loss",
    "Method",
    "Metric",
    "Model",
    "MonteCarlo",
    "NestedResult",
    "OptaxModel",
    "Poisson",
    "Predictor",
    "Preprocessed",
    "Result",
    "Ridge",
    "Scheme",
    "Simulation",
    "Splits",
    "TimeSeries",
    "TopCorrelated",
    "Tweedie",
    "bag",
    "compare",
    "curves",
    "nested",
    "resample",
    "simulate",
    "static",
]

_source.note()


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # which needs an optional package
        return importlib.import_module("jaxcv.sklearn")
    raise AttributeError(f"module 'jaxcv' has no attribute {name!r}")
