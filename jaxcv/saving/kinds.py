"""The classes that a file may name. Their names and fields are part of its format.

To rename or reshape one, raise the format's version, and convert older trees as they are read.
"""

from jaxcv.core import model, predictor, sparse
from jaxcv.core.data import Data
from jaxcv.design.encoding import Encoding, Recoded, Recoding
from jaxcv.engine.readout import Outcome
from jaxcv.engine.table import Tally
from jaxcv.inputs.categories import Levels
from jaxcv.inputs.dataset import Dataset
from jaxcv.inputs.encoder import Encoder
from jaxcv.inputs.features import Features, OwnRows
from jaxcv.inputs.study import Study
from jaxcv.linear import cox, families, fits, gaussian, glm
from jaxcv.linear.groups import Groups
from jaxcv.linear.pls import PLS
from jaxcv.linear.ridge.fractions import Factored
from jaxcv.linear.ridge.kernel import DualFit
from jaxcv.metrics.scorer import Eta, Scorer
from jaxcv.models import banded, estimator, kernel_ridge, preprocessed, steps
from jaxcv.models.encoded import Encoded
from jaxcv.models.neighbours import knn
from jaxcv.models.networks.training import Networks
from jaxcv.models.sweep import Swept
from jaxcv.reductions.curve import Curve
from jaxcv.reductions.scoring import Scored
from jaxcv.results import bag
from jaxcv.results.comparison import Comparison
from jaxcv.results.cv_plus import CVPlus
from jaxcv.results.inference import ErrorInterval, LearningCurve, PermutationTest
from jaxcv.results.nested import NestedResult
from jaxcv.results.result import Result
from jaxcv.results.simulation import Simulation, Simulations
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Dense, HeldOut

# fmt: off
_RESULTS = [
    Result, NestedResult, bag.Bag, Comparison, Simulation, Simulations, ErrorInterval,
    PermutationTest, LearningCurve, Scored, Curve, Tally, Outcome, Eta, CVPlus, Scorer,
]
_INPUTS = [
    Study, Dataset, Data, Features, OwnRows, Encoder, Levels, Encoding, Splits, HeldOut, Dense,
    sparse.Sparse, sparse.Pieces,
]
_MODELS = [
    gaussian.Ridge, gaussian.Lasso, gaussian.ElasticNet, glm.Logistic, glm.Poisson, glm.Gamma,
    glm.Tweedie, glm.GLM, cox.Cox, PLS, banded.BandedRidge, banded._Factors, Groups,
    knn.KNNRegressor, knn.KNNClassifier, kernel_ridge.KernelRidge, preprocessed.Preprocessed,
    steps.PCA, steps.TopCorrelated, Encoded, estimator.Described, families.SquaredLoss,
    families.BinomialLoss, families.MultinomialLoss, families.TweedieLoss, cox.CoxLoss,
]
_PREDICTORS = [
    fits.Linear, fits.Linked, Factored, Recoded, Recoding, Swept, banded._Ridges, DualFit,
    kernel_ridge._Expansion, kernel_ridge._Function, knn._Neighbourhood, Networks,
    preprocessed._Transformed, model._Stacked, predictor.Parts, predictor._Selected,
    predictor._Joined, bag._Average, estimator.NotKept,
]
# fmt: on

KINDS: dict[str, type] = {
    kind.__name__.lstrip("_"): kind for kind in (*_RESULTS, *_INPUTS, *_MODELS, *_PREDICTORS)
}
