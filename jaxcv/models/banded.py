"""Banded ridge: a penalty for each feature space, found by random search over their weightings.

See Dupré la Tour, Eickenberg, Nunez-Elizalde and Gallant (2022), "Feature-space selection with
banded ridge regression". Each weighting is a ridge with penalty factors, and all share the moments.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxcv.core import (
    LAM,
    Data,
    Grid,
    Method,
    Model,
    Parameter,
    Predictor,
    Resamples,
    Shape,
    Struct,
    Weights,
    checks,
    static,
)
from jaxcv.core.names import column_labels, is_labelled
from jaxcv.core.predictor import picked
from jaxcv.design.encoding import Encoding, Recoded
from jaxcv.linear.fits import Linear
from jaxcv.linear.gaussian import Ridge
from jaxcv.linear.routing import methods_for_many_ridges
from jaxcv.models.sweep import Sweep, Swept

_CANDIDATE = Parameter("candidate", low=0, integer=True, ordered=False)
_CONCENTRATIONS = 1.0, 0.1  # of Dirichlet's distribution, in turn: mild weightings, and sparse ones
_LEAST_WEIGHT = 1e-6  # which leaves a band out, in effect
_GRID = np.s_[:60:3]  # of a ridge's automatic values


class BandedRidge(Model):
    """Ridge with the penalty lam/2·Σ ‖b_band‖²/weight_band. `bands` labels each column.

    The grid is `lam` × `candidate`, which numbers the rows of `weightings`.
    """

    tuning: ClassVar[tuple[Parameter, ...]] = LAM, _CANDIDATE
    separable: ClassVar[bool] = True
    implicit: ClassVar[bool] = True
    keeps_rows = property(lambda self: False)

    bands: Any
    n_candidates: int = static(default=20)
    seed: int = static(default=0)
    _: dataclasses.KW_ONLY
    standardize: bool = static(default=True)
    intercept: bool = static(default=True)

    def __post_init__(self) -> None:
        checks.require_integer("n_candidates", self.n_candidates, 1)
        checks.require_integer("seed", self.seed, 0)
        self._ridge(None)  # which checks the other options
        if not isinstance(self.bands, _Factors):
            vars(self).update(bands=copy.copy(self.bands))

    @property
    def weightings(self) -> dict[Any, np.ndarray]:
        """For each band, its weight in each candidate. Their mean is 1, and the first are equal."""
        given = dict(self.bands).values() if is_labelled(self.bands) else self.bands
        labels = checks.as_labels("bands", column_labels("bands", [*given], None))[0].tolist()
        generator, count = np.random.default_rng(self.seed), len(labels)
        drawn = [
            count * generator.dirichlet(np.full(count, _CONCENTRATIONS[i % 2]))
            for i in range(self.n_candidates - 1)
        ]
        weights = np.maximum([np.ones(count), *drawn], _LEAST_WEIGHT)
        return dict(zip(labels, weights.T, strict=True))

    def for_columns(self, columns: list[Any] | None) -> Self:
        labels, weights = column_labels("bands", self.bands, columns), self.weightings
        return self.replace(bands=_Factors(1 / np.stack([weights[one] for one in labels], 1)))

    def check(self, data: Data) -> None:
        if (count := self.bands.values.shape[1]) != (p := data.X.shape[1]):
            raise ValueError(f"bands has {count} labels, but X has {p} columns. Label each one.")

    def ignores_shift(self, of: str) -> bool:
        return self.intercept

    def ignores_constants(self) -> bool:
        return self.intercept or self.standardize

    def default_values(self, given: Iterable[str]) -> Grid:
        return {"candidate": np.arange(self.n_candidates)}

    def check_values(self, name: str, values: np.ndarray, data: Data) -> np.ndarray:
        rule = f"candidate is a whole number from 0 to {self.n_candidates - 1}."
        own = dataclasses.replace(_CANDIDATE, high=self.n_candidates - 1, rule=rule)
        return (own if name == own.name else LAM).checked(values)

    def auto_grid(self, data: Data, **others: float) -> np.ndarray:
        return self._ridge(None).auto_grid(data.replace(y=data.y[:, :1]))[_GRID]

    def complexity(self, grid: Grid) -> list[np.ndarray]:
        return [-grid["lam"], grid["candidate"]]

    def methods(self, shape: Shape) -> list[Method]:
        table, back = shape.paths(self.tuning)
        each = methods_for_many_ridges(self._ridge(None), shape._replace(L=table.shape[1]))
        return [_Weightings(one, table, back, self.bands, name=one.name) for one in each]

    def solution(self, predictor: Any) -> Linear:
        return predictor.linear()

    def differentiable(self, data: Data, weights: Weights, grid: Grid, solution: Any) -> Linear:
        def one(own: tuple[Grid, jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            values, coef, level = jax.tree.map(itemgetter(None), own)
            ridge = self._ridge(self.bands.of(values["candidate"][0]))
            fit = ridge.differentiable(data, weights, values, Linear(coef, level, solution.centre))
            return fit.coef[0], fit.level[0]

        coef, level = jax.lax.map(one, (grid, solution.coef, solution.level))
        return Linear(coef, level, solution.centre)

    def _ridge(self, factors: Any) -> Ridge:
        return Ridge(standardize=self.standardize, intercept=self.intercept, penalty_factor=factors)


class _Factors(Struct):
    """Each candidate's penalty factors."""

    values: Any  # (candidates, p)

    def of(self, candidate: jax.Array) -> jax.Array:
        return jnp.asarray(self.values)[candidate.astype(jnp.int32)]


class _Weightings(Sweep):
    """Its one method serves every weighting, since only the fit reads the penalty factors."""

    factors: _Factors

    def encoded(self, encoding: Encoding) -> Method | None:
        method = self.methods.encoded(encoding)
        return method and self.replace(methods=method)

    def footprint(self, shape: Shape) -> int:
        G, rank = len(self.table), min(shape.n, shape.p)
        kept = G * rank * (shape.p + shape.K) + shape.L * shape.K
        return self.methods.footprint(shape._replace(L=self.table.shape[1])) + 2 * kept

    def prepare(self, data: Data, folds: Resamples | None) -> Any:
        return self.methods.prepare(data, folds)

    def summarize(self, data: Data, shared: Any, weights: Weights) -> Any:
        return self.methods.summarize(data, shared, weights)

    def for_path(self, method: Any, grid: Grid) -> Method:
        source = getattr(method, "source", method)
        model = source.model.replace(penalty_factor=self.factors.of(grid["candidate"][0]))
        own = source.replace(model=model)
        return own if source is method else method.replace(source=own)

    def export(self, data: Data, shared: Any, fit: Any) -> Predictor:
        fits = self.each(lambda method, own, fit: method.export(data, own, fit), shared, fit)
        order = self.back, self.table.shape[1]
        if not isinstance(fits, Recoded):
            return _Ridges(fits, *order)
        return Recoded(jax.tree.map(itemgetter(0), fits.recoding), _Ridges(fits.inner, *order))

    def squared_error(self, data: Data, shared: Any, weights: Weights, fit: Any) -> Any:
        found = self.each(
            lambda one, own, fit: one.squared_error(data, own, weights, fit), shared, fit
        )
        if found is None:
            return None
        verified = jnp.broadcast_to(found[1].reshape(len(self.table), -1), self.table.shape)
        return found[0].reshape(self.table.size, -1)[self.back], verified.ravel()[self.back]

    def each(self, function: Callable[..., Any], shared: Any, parts: Any) -> Any:
        return jax.lax.map(lambda own: function(self.methods, shared, own), parts)


class _Ridges(Swept):
    @property
    def coef(self) -> Any:
        return self.linear().coef

    def linear(self) -> Linear:
        each = [Linear.of(self._path(g)) for g in range(len(self.predictors.centre))]
        xp = each[0].coef.__array_namespace__()
        coef, level = (
            xp.concat([getattr(one, k) for one in each])[self.back] for k in ("coef", "level")
        )
        return Linear(coef, level, each[0].centre)

    def at(self, index: np.ndarray) -> Predictor:
        length = self.length
        return picked(self._path, *np.divmod(self.back[index], length))

    def _path(self, g: int) -> Any:
        return jax.tree.map(itemgetter(g), self.predictors)
