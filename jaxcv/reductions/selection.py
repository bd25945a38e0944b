"""Choose from an error curve."""

from typing import NamedTuple

import numpy as np

from jaxcv.core.data import Grid
from jaxcv.metrics.scorer import Scorer
from jaxcv.reductions.curve import Curve

_TIE = 1e-12  # means this close, relatively, differ by rounding alone


def errors(curve: Curve, usable: np.ndarray, scorer: Scorer) -> np.ndarray:
    """The L×T means, signed so that less is better, and infinite where none may be selected."""
    error = scorer.error(curve.mean)
    return np.where(usable[:, None] & ~np.isnan(error), error, np.inf)


def defined(error: np.ndarray) -> np.ndarray:
    """Which targets have any value to select."""
    return np.isfinite(error.min(axis=0))


def require_converged(usable: np.ndarray, cause: str) -> None:
    if not usable.any():
        advice = (
            "Try larger penalties, standardized columns, float64 or, if the model has one, a "
            "smaller learning rate."
        )
        raise ValueError(f"No grid value converged in every resample. {cause or advice}")


def choose(
    curve: Curve, usable: np.ndarray, complexity: list[np.ndarray], scorer: Scorer
) -> dict[str, np.ndarray]:
    """The grid positions of `best` and `one_se` for each target, among the `usable` ones.

    Penalties compare only where other parameters are equal, so `one_se` keeps `best`'s. A target
    whose metric is undefined everywhere gets the simplest fit.
    """
    order = np.lexsort(complexity[::-1])
    order = order.compress(usable[order])
    error = errors(curve, usable, scorer)[order]
    if not defined(error).any():
        if len(hopeless := np.flatnonzero(np.isinf(curve.scores).all(axis=(1, 2)))):
            raise ValueError(
                f"{scorer.name} is infinite at every grid value in resample {hopeless[0]}, as when "
                "its training rows have no counts. Use larger training sets, or another metric."
            )
        raise ValueError(
            f"{scorer.name} is undefined at every grid value. Check that the resamples have rows "
            "to train on and to score, and that the outcome varies within both."
        )
    error[:, ~defined(error)] = 0
    least = error.min(axis=0)
    least = least + _TIE * np.abs(least)
    best = order[(error <= least).argmax(axis=0)]
    se = np.nan_to_num(curve.se[best, np.arange(len(best))])
    close = error <= least + se
    for key in complexity[1:]:
        close &= key[order, None] == key[best]
    return {"best": best, "one_se": order[close.argmax(axis=0)]}


class Tuning(NamedTuple):
    """A grid, the positions that `choose` gave, and the metric that is shown beside them."""

    grid: Grid
    choices: dict[str, np.ndarray]
    scorer: Scorer
