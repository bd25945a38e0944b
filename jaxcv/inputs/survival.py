"""Times and events, as people hold them."""

from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.inputs.arrays import read_table


def read_survival(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each row's time, and whether it ended in the event."""
    if fields := getattr(getattr(y, "dtype", None), "names", None):  # as in scikit-survival
        y = np.column_stack([y[name] for name in sorted(fields, key=lambda f: y[f].dtype == bool)])
    if len(shape := getattr(y, "shape", None) or np.shape(y)) != 2 or shape[1] != 2:
        raise ValueError(f"y must have two columns, the time and the event; got shape {shape}.")
    time, event = np.asarray(read_table("y", y)[0], float).T
    good = np.isfinite(time) & (time >= 0)
    checks.require_all(good, "The time in y", time, ("row",), "Use finite times of at least 0.")
    remedy = "The first column is the time. The second is 1 for an event, and 0 for censoring."
    checks.require_all((event == 0) | (event == 1), "The event in y", event, ("row",), remedy)
    if not event.any():
        raise ValueError(f"y has no event, so there is nothing to fit. {remedy}")
    return time, event == 1


def signed_ranks(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """The outcome as the kernel has it; see `linear/cox.py`."""
    return (np.unique(time, return_inverse=True)[1] + 1) * np.where(event, 1, -1)
