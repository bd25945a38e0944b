"""Choose from an error curve."""

import numpy as np

from jaxcv.metrics import Scorer
from jaxcv.workflows.table import Curve

_TIE = 1e-12  # means this close, relatively, differ by rounding alone


def choose(
    curve: Curve, usable: np.ndarray, complexity: list[np.ndarray], scorer: Scorer
) -> dict[str, np.ndarray]:
    """The grid positions of `best` and `one_se` for each target, among the `usable` ones.

    Penalties compare only where other parameters are equal, so `one_se` keeps `best`'s.
    """
    if not usable.any():
        raise ValueError(
            "No grid value converged in every resample. Try larger penalties, standardized "
            "columns, float64 or, if the model has one, a smaller learning rate."
        )
    order = np.lexsort(complexity[::-1])
    order = order[usable[order]]
    error = (-1 if scorer.greater_is_better else 1) * curve.mean[order]
    error[np.isnan(error)] = np.inf
    least = error.min(axis=0)
    if not np.isfinite(least).all():
        target = f" for target {np.isfinite(least).argmin()}" * (len(least) > 1)
        raise ValueError(
            f"{scorer.name} is undefined at every grid value{target}. Check that the resamples "
            "have rows to train on and to score, and that the outcome varies within both."
        )
    least = least + _TIE * np.abs(least)
    best = order[(error <= least).argmax(axis=0)]
    se = np.nan_to_num(curve.se[best, np.arange(len(best))])
    close = error <= least + se
    for key in complexity[1:]:
        close &= key[order, None] == key[best]
    return {"best": best, "one_se": order[close.argmax(axis=0)]}
