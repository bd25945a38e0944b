"""The phrases that the summaries of results share."""

import numpy as np

from jaxcv.core.data import Grid
from jaxcv.engine.table import Tally
from jaxcv.inputs.grid import size
from jaxcv.inputs.study import Study
from jaxcv.reductions.curve import Curve
from jaxcv.splits.splits import Splits

SHOWN_TARGETS = 5
_UNEVEN = 1.5  # the largest test set over the smallest, from which a summary gives their range


def heading(study: Study, scheme: str, B: int, grid: Grid) -> list[str]:
    X = study.dataset.data.X
    shape = f"{counted(X.shape[0], 'row')} × {counted(X.shape[1], 'column')}"
    grouped = "" if study.groups is None else f" in {len(np.unique(study.groups)):,} groups"
    fits = f"{counted(B, 'resample')} × {counted(size(grid), 'grid value')}"
    where = f"in {study.dataset.data.dtype} on {study.resources.place}"
    title = f"{study.model.describe(grid)} on {shape}{grouped}, by {scheme}"
    return [title, *modelled(study.dataset.classes), f"{fits}, {where}"]


def modelled(classes: np.ndarray | None) -> list[str]:
    if classes is None:
        return []
    names = [repr(label) for label in classes[:SHOWN_TARGETS].tolist()]
    if len(classes) == 2:
        return [f"It models the probability of {names[1]}, against {names[0]}"]
    return [
        f"It models {len(classes)} classes: {', '.join(names)}"
        + ", ..." * (len(classes) > len(names))
    ]


def uneven_sizes(study: Study, splits: Splits, tally: Tally) -> list[str]:
    sizes = np.rint(tally.share * np.count_nonzero(study.dataset.data.weight)).astype(int)
    if sizes.max() <= _UNEVEN * sizes.min() + 1:
        return []
    counts = ", and each counts by its size" * (splits.passes is not None)
    return [f"Test sets have {sizes.min():,} to {sizes.max():,} rows{counts}."]


def target(study: Study, t: int) -> str:
    names = study.dataset.targets
    return str(names[t]) if names else f"target {t}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def plus_minus(mean: float, se: float) -> str:
    return f"{mean:.4g} ± {float(f'{se:.2g}'):g}"


def left_out(curve: Curve, targets: np.ndarray) -> list[str]:
    count = int(np.count_nonzero(~curve.counted[:, targets].all(axis=1)))
    gaps = int(np.count_nonzero(np.isnan(curve.mean[:, targets]).any(axis=1)))
    return [
        *[f"Left out, for having no defined score: {counted(count, 'resample')}."] * bool(count),
        *[f"Undefined in some resample, so never selected: {counted(gaps, 'grid value')}."]
        * bool(gaps),
    ]
