"""How a linear model centres and scales its columns."""

from typing import NamedTuple

from jaxtyping import Array, Float

from jaxcv.design.columns import ColumnMoments
from jaxcv.linalg.precision import divide


class Scaling(NamedTuple):
    """Solvers see each column less its `centre` and times its `unit`, so that it has length 1.

    The penalty is on a coefficient times its column's `spread`. The last two are 0 for a column
    that gets no coefficient.
    """

    centre: Float[Array, " p"]
    spread: Float[Array, " p"]
    unit: Float[Array, " p"]

    @staticmethod
    def of(own: ColumnMoments, standardize: bool, intercept: bool, kept: Array | bool) -> "Scaling":
        """In JAX or NumPy. Only without an intercept can an unscaled constant be of use."""
        xp = own.mean.__array_namespace__()
        live = (own.varies | (not (standardize or intercept))) & kept
        spread = xp.sqrt(xp.where(live & standardize, own.variance, 1)) * live
        squares = own.variance if intercept else own.variance + own.mean**2
        return Scaling(own.mean * intercept, spread, divide(1, xp.sqrt(squares * live)))

    @property
    def nonzero_unit(self) -> Float[Array, " p"]:
        """What to scale a penalty by, so that one which was positive stays so."""
        return self.unit + (self.unit == 0)
