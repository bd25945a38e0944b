"""The phrases that the summaries of results share."""

from collections.abc import Iterable

import numpy as np

from jaxcv.core.candidates import size
from jaxcv.core.data import Grid
from jaxcv.engine.table import Tally
from jaxcv.inputs.encoder import Encoder
from jaxcv.inputs.study import Study
from jaxcv.reductions.curve import Curve
from jaxcv.splits.splits import Splits

SHOWN_TARGETS = 5
_SHOWN_COLUMNS = 4
_UNEVEN = 1.5  # the largest test set over the smallest, from which a summary gives their range


def heading(study: Study, scheme: str, B: int, grid: Grid) -> list[str]:
    features, n = study.dataset.features, len(study.dataset.labels)
    shape, steps = counted(n, "row"), []
    if not study.model.hosted:
        noun = "sparse column" if features.sparse else "column"
        shape, steps = (
            f"{shape} × {counted(len(features.encoder.sources), noun)}",
            encoded(features.encoder),
        )
    elif features.width:
        shape += f" × {counted(features.width, 'column')}"
    grouped = "" if study.groups is None else f" in {len(np.unique(study.groups)):,} groups"
    fits = f"{counted(B, 'resample')} × {counted(size(grid), 'grid value')}"
    where = f"in {study.dataset.data.dtype} on {study.resources.place}"
    where = "through joblib" if study.model.hosted else where
    title = f"{study.model.describe(grid)} on {shape}{grouped}, by {scheme}"
    return [title, *steps, *modelled(study.dataset.classes), f"{fits}, {where}"]


def encoded(encoder: Encoder) -> list[str]:
    def listed(positions: Iterable[int]) -> str:
        names = [repr(encoder.sources[j]) for j in positions]
        return ", ".join(names[:_SHOWN_COLUMNS]) + ", ..." * (len(names) > _SHOWN_COLUMNS)

    lines, gapped = [], encoder.numeric[encoder.gapped]
    if encoder.levels:
        count = sum(len(levels.dummies) for levels in encoder.levels.values())
        dummies = "1 dummy" if count == 1 else f"{count:,} dummies"
        columns = counted(len(encoder.levels), "column")
        lines.append(f"Encoded {columns} as {dummies}: {listed(encoder.levels)}")
    if len(gapped):
        how = "by the training mean, with an indicator"
        lines.append(f"Imputed {counted(len(gapped), 'column')} {how}: {listed(gapped)}")
    return lines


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


def left_out(curve: Curve, targets: np.ndarray, dropped: int = 0) -> list[str]:
    count = int(np.count_nonzero(~curve.counted[:, targets].all(axis=1)))
    gaps = int(np.count_nonzero(np.isnan(curve.mean[:, targets]).any(axis=1))) - dropped
    return [
        *[f"Dropped by racing: {counted(dropped, 'grid value')}."] * bool(dropped),
        *[f"Left out, for having no defined score: {counted(count, 'resample')}."] * bool(count),
        *[f"Undefined in some resample, so never selected: {counted(gaps, 'grid value')}."]
        * (gaps > 0),
    ]
