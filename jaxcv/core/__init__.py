"""What every layer shares: data, the model and method protocols, and checks on arguments."""

from jaxcv.core.data import Data, Grid, Paths, Shape
from jaxcv.core.method import Method
from jaxcv.core.model import Model
from jaxcv.core.parameter import LAM, Parameter
from jaxcv.core.predictor import GRID, Predictor
from jaxcv.core.resamples import Layout, Resamples, Weights
from jaxcv.core.sizes import Size
from jaxcv.core.struct import Struct, static
