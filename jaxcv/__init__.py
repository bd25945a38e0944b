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
from jaxcv.models.banded import BandedRidge
from jaxcv.models.kernel_ridge import KernelRidge
from jaxcv.models.neighbours.knn import KNNClassifier, KNNRegressor
from jaxcv.models.networks.network import OptaxClassifier, OptaxModel
from jaxcv.models.preprocessed import Preprocessed
from jaxcv.models.steps import PCA, TopCorrelated
from jaxcv.programs.source import source as _source
from jaxcv.results.bag import Bag
from jaxcv.results.comparison import Comparison
from jaxcv.results.fits import Fits
from jaxcv.results.inference import ErrorInterval, LearningCurve, PermutationTest
from jaxcv.results.nested import NestedResult
from jaxcv.results.result import Result
from jaxcv.results.simulation import Simulation, Simulations
from jaxcv.saving.file import load
from jaxcv.splits.bootstrap import BlockBootstrap, Bootstrap
from jaxcv.splits.kfold import KFold, LeaveOneOut
from jaxcv.splits.monte_carlo import Holdout, MonteCarlo
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.splits.time_series import TimeSeries
from jaxcv.workflows.bag import bag
from jaxcv.workflows.compare import compare
from jaxcv.workflows.curves import curves, fits
from jaxcv.workflows.error_interval import error_interval
from jaxcv.workflows.learning_curve import learning_curve
from jaxcv.workflows.nested import nested
from jaxcv.workflows.permutation_test import permutation_test
from jaxcv.workflows.resample import resample
from jaxcv.workflows.simulate import simulate

__all__ = [
    "GLM",
    "PCA",
    "PLS",
    "Bag",
    "BandedRidge",
    "BlockBootstrap",
    "Bootstrap",
    "Comparison",
    "Cox",
    "ElasticNet",
    "ErrorInterval",
    "Fits",
    "Gamma",
    "Holdout",
    "KFold",
    "KNNClassifier",
    "KNNRegressor",
    "KernelRidge",
    "Lasso",
    "LearningCurve",
    "LeaveOneOut",
    "Logistic",
    "Loss",
    "Method",
    "Metric",
    "Model",
    "MonteCarlo",
    "NestedResult",
    "OptaxClassifier",
    "OptaxModel",
    "PermutationTest",
    "Poisson",
    "Predictor",
    "Preprocessed",
    "Result",
    "Ridge",
    "Scheme",
    "Simulation",
    "Simulations",
    "Splits",
    "TimeSeries",
    "TopCorrelated",
    "Tweedie",
    "bag",
    "compare",
    "curves",
    "error_interval",
    "fits",
    "learning_curve",
    "load",
    "nested",
    "permutation_test",
    "resample",
    "simulate",
    "static",
]

_source.note()


def __getattr__(name: str) -> Any:
    if name == "sklearn":  # which needs an optional package
        return importlib.import_module("jaxcv.sklearn")
    raise AttributeError(f"module 'jaxcv' has no attribute {name!r}")
