"""X as an operator. The linear models read X through this package alone."""

from jaxcv.design.columns import ColumnMoments, Scaling, deviations, pivot
from jaxcv.design.matrix import Design
from jaxcv.design.moments import Moments, Pivots, diagonals_at_once, unpacked
