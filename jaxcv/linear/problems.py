"""The least-squares loss ½‖y − x b‖², in three forms. The columns of x have length at most 1.

`OnDesign` forms nothing until it is asked. `Rows` holds x and y. `Gram` holds only their products,
which is smaller for tall data but squares the condition number. Each has T targets, until `target`
picks one; from then on, coefficients are the rows of a matrix.
"""

from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxcv.core import Struct
from jaxcv.design import Design
from jaxcv.linalg.precision import accuracy, epsilon, rank_tolerance
from jaxcv.linalg.products import row_products, take
from jaxcv.linalg.shifted import spectrum
from jaxcv.linear.penalty import Coefficients


class _OneOutput(Struct):
    """What the driver asks about classes, of a problem that has none."""

    outputs: ClassVar[int] = 1
    present: ClassVar[np.ndarray] = np.ones(1, bool)

    def dense(self) -> Any:
        """The same problem, with all its columns formed."""
        return self

    def weighted_columns(self) -> Self:
        return self


class Gram(_OneOutput):
    """x'x, x'y and y'y."""

    xx: Float[Array, "p p"]
    xy: Float[Array, " p *T"]
    yy: Float[Array, "*T"]
    noise: Float[Array, ""]  # the relative rounding error in these products

    @property
    def targets(self) -> int:
        return len(self.yy)

    def target(self, t: Array) -> "Gram":
        return self.replace(xy=self.xy[:, t], yy=self.yy[t])

    def gram(self) -> "Gram":
        return self

    def diagonal(self) -> Float[Array, " p"]:
        return jnp.diagonal(self.xx)

    def part(self, chosen: Int[Array, "... q"]) -> "Gram":
        chosen = chosen.ravel()
        return self.replace(xx=take(take(self.xx, chosen), np.s_[:, chosen]), xy=self.xy[chosen])

    def gradient(self, coef: Coefficients) -> Coefficients:
        return coef @ self.xx - self.xy

    def screen(self, chosen: Int[Array, "1 q"], coef: Float[Array, "L q"]) -> Coefficients:
        return coef @ take(self.xx, chosen[0]) - self.xy

    def scaled(self, factor: Float[Array, " p"]) -> "Gram":
        """With each column of x multiplied by its factor."""
        return self.replace(xx=self.xx * factor * factor[:, None], xy=(self.xy.T * factor).T)

    def regressed_on(self, free: Array, others: Array) -> tuple["Gram", Array, Array]:
        """The residuals of y and the `others` on the `free` columns, and their coefficients.

        The residuals' noise is infinite if rounding could be all that is left of a column.
        """
        cross = self.xx[free]
        values, vectors = spectrum(cross[:, free])
        inverse, noise = (vectors / values) @ vectors.T, self.noise / jnp.abs(values[0])
        on_x, on_y = inverse @ cross, inverse @ self.xy[free]
        xx, yy = self.xx - cross.T @ on_x, self.yy - jnp.sum(self.xy[free] * on_y, axis=0)
        sure = (~others | (self.diagonal() == 0) | (jnp.diagonal(xx) > noise / accuracy(xx))).all()
        rest = Gram(xx, self.xy - cross.T @ on_y, yy.clip(0), jnp.where(sure, noise, jnp.inf))
        return rest.scaled(others), on_x, on_y


class _FromRows(_OneOutput):
    """Nothing has cancelled in these, so they carry one rounding."""

    @property
    def noise(self: Any) -> Float[Array, ""]:
        return jnp.asarray(epsilon(self.y), self.y.dtype)


class Rows(_FromRows):
    """x and y, with each row multiplied by the root of its weight."""

    x: Float[Array, "n p"]
    y: Float[Array, " n *T"]
    xx: Float[Array, "p p"] | None = None  # x'x, if several calls of a solver share it

    @property
    def yy(self) -> Float[Array, "*T"]:
        return jnp.sum(self.y**2, axis=0)

    def gram(self) -> Gram:
        xx = row_products(self.x.T) if self.xx is None else self.xx
        return Gram(xx, self.x.T @ self.y, self.yy, self.noise)

    def diagonal(self) -> Float[Array, " p"]:
        return jnp.sum(self.x**2, axis=0)

    def part(self, chosen: Int[Array, " q"]) -> "Rows":
        return Rows(self.x[:, chosen], self.y)

    def gradient(self, coef: Coefficients) -> Coefficients:
        return (coef @ self.x.T - self.y) @ self.x

    def regressed_on(self, free: Array, others: Array) -> tuple["Rows", Array, Array]:
        """As for `Gram`. A column of which only rounding is left becomes zeros."""
        block = self.x[:, free]
        inverse = jnp.linalg.pinv(block, rtol=rank_tolerance(block))
        on_x, on_y = inverse @ self.x, inverse @ self.y
        x = self.x - block @ on_x
        kept = others & (jnp.sum(x**2, axis=0) > (8 * rank_tolerance(x)) ** 2)
        return Rows(x * kept, self.y - block @ on_y), on_x, on_y


class OnDesign(_FromRows):
    """x is a `Design`, of which a solver forms all, or a few columns at a time."""

    design: Design
    y: Float[Array, " n *T"]

    @property
    def targets(self) -> int:
        return self.y.shape[1]

    def target(self, t: Array) -> "OnDesign":
        return self.replace(y=self.y[:, t])

    def dense(self) -> Rows:
        x = self.design.dense()
        return Rows(x, self.y, row_products(x.T))  # the compiler drops a product that is not read

    def part(self, chosen: Int[Array, "... q"]) -> Rows:
        return Rows(self.design.columns(chosen.ravel()).T, self.y)

    def screen(self, chosen: Int[Array, "... q"], coef: Float[Array, "L q"]) -> Coefficients:
        """The gradient in all columns, of fits on the `chosen` ones."""
        return self.design.transposed_times(coef @ self.part(chosen).x.T - self.y)

    def scaled(self, factor: Float[Array, " p"]) -> "OnDesign":
        return self.replace(design=self.design.scaled(factor))

    def regressed_on(self, free: Array, others: Array) -> tuple["OnDesign", Array, Array]:
        rest, on_x, on_y = self.dense().regressed_on(free, others)
        return OnDesign(Design.of(rest.x), rest.y), on_x, on_y


Squares = Gram | OnDesign  # a whole problem
Formed = Gram | Rows
