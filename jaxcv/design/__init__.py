"""X as an operator. The linear models read X through this package alone."""

from jaxcv.design.columns import ColumnMoments, column_moments, deviations, pivot
from jaxcv.design.matrix import ColumnCopies, Design
from jaxcv.design.moments import Moments, Pivots, diagonals_at_once, unpacked
from jaxcv.design.scaling import Scaling
