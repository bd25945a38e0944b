"""Results in words."""

from typing import TYPE_CHECKING

import numpy as np

from jaxcv.models.protocol import Grid
from jaxcv.splits.splits import Splits
from jaxcv.workflows import concerns
from jaxcv.workflows.grid import size
from jaxcv.workflows.report import Report
from jaxcv.workflows.study import Study
from jaxcv.workflows.table import Curve, Tally

if TYPE_CHECKING:
    from jaxcv.workflows.bag import Bag
    from jaxcv.workflows.compare import Comparison
    from jaxcv.workflows.nested import NestedResult
    from jaxcv.workflows.result import Result
    from jaxcv.workflows.simulate import Simulation

_SHOWN_TARGETS = 5
_UNEVEN = 1.5  # the largest test set over the smallest, from which a summary gives their range


def of_result(result: "Result") -> Report:
    grid, curve, targets = result._grid, result._curve, len(result._choices["best"])
    title = heading(result._study, result._scheme, len(result.splits), grid)
    linear = hasattr(result._at(None), "coef")
    rows = [["", *grid, f"{result.metric} ± se", "apparent", *["nonzero"] * linear]]
    for t in range(min(targets, _SHOWN_TARGETS)):
        for rule, label in (("best", "best"), ("one_se", "one-SE")):
            at = result._choices[rule][t]
            row = [f"{target(result._study, t)} {label}" if targets > 1 else label]
            row += [f"{v[at] if result._defined[t] else np.nan:.4g}" for v in grid.values()]
            row += [plus_minus(curve.mean[at, t], curve.se[at, t])]
            row += [f"{result.apparent.reshape(-1, targets)[at, t]:.4g}"]
            if linear:
                coef = result._linear(result._at(rule)).coef[0]
                row.append(str(np.count_nonzero(coef[:, t] if targets > 1 else coef.any(axis=1))))
            rows.append(row)
    lines, sizes = [], uneven_sizes(result._study, result.splits, result._scored.tally)
    if targets > _SHOWN_TARGETS:
        lines.append(f"... and {targets - _SHOWN_TARGETS} more targets")
    if result.metric != (first := result._study.scorers[0].name):
        lines.append(f"The choices are those of {first}.")
    if len(curve.mean) > 1:
        lines.append("This is the tuning error, which choosing makes optimistic; see jaxcv.nested.")
    return Report(
        title,
        rows,
        [*lines, *sizes, *left_out(curve, result._defined), *concerns.of_result(result)],
    )


def of_nested(result: "NestedResult") -> Report:
    final, curve = result.final, result._scored.curves[result._metric]
    scheme = f"{result._scheme}, tuned inside by {final._scheme}"
    chosen = (
        result.chosen
        if isinstance(result.chosen, dict)
        else dict.fromkeys(final._grid, result.chosen)
    )
    rows = [
        [
            "",
            f"{result.metric} ± se",
            *(f"{name} {what}" for name in chosen for what in ("chosen", "final")),
        ]
    ]
    for t, at in enumerate(final._choices[final._rule][:_SHOWN_TARGETS]):
        row = [
            target(result._study, t) if curve.mean.size > 1 else final._rule,
            plus_minus(curve.mean[0, t], curve.se[0, t]),
        ]
        for name, values in chosen.items():
            own = values.reshape(len(values), -1)[:, t]
            row += [f"{own.min():.4g} to {own.max():.4g}", f"{final._grid[name][at]:.4g}"]
        rows.append(row)
    note = "This scores the whole procedure, tuning included."
    title = heading(result._study, scheme, len(result.splits), final._grid)
    sizes = uneven_sizes(result._study, result.splits, result._scored.tally)
    return Report(title, rows, [note, *sizes, *left_out(curve, final._defined)])


def of_bag(result: "Bag") -> Report:
    at = (
        result.at if isinstance(result.at, dict) else {result._study.model.parameters[0]: result.at}
    )
    values = at | {f"out-of-bag {name}": score for name, score in result.oob_scores.items()}
    cells = [
        " ".join(f"{v:.4g}" for v in np.ravel(one)[:_SHOWN_TARGETS]) for one in values.values()
    ]
    note = ["This is the tuning error: the same resamples chose the value."] * result._tuned
    grid = {name: np.ravel(value)[:1] for name, value in at.items()}
    what, *rest = heading(result._study, result._scheme, len(result.splits), grid)
    return Report([f"Bagged {what}", *rest], [[*values], cells], note)


def of_comparison(result: "Comparison") -> Report:
    rows = [["", "difference", f"{100 * result.level:g}% interval", "p (Holm)"]]
    for i, (a, b) in enumerate(result.pairs):
        entries = [
            np.ravel(v[i])[:_SHOWN_TARGETS]
            for v in (result.difference, result.low, result.high, result.p_value)
        ]
        for t, (difference, low, high, p) in enumerate(zip(*entries, strict=True)):
            label = f"{a} − {b}" + f", target {t}" * (result.difference.ndim > 1)
            rows.append([label, f"{difference:.4g}", f"{low:.4g} to {high:.4g}", f"{p:.2g}"])
    better = "higher" if result.greater_is_better else "lower"
    title = f"Paired differences in {result.metric}, where {better} is better"
    note = ["The p-values allow for the number of comparisons, and the intervals do not."]
    return Report([title], rows, note * (len(rows) > 2))


def of_simulation(result: "Simulation") -> Report:
    def first(curve: np.ndarray) -> np.ndarray:
        return curve.reshape(len(curve), -1)[:, 0]

    truth = first(result.truth)
    at = np.nan_to_num(-truth if result.greater_is_better else truth, nan=np.inf).argmin()
    where = ", ".join(f"{name} = {values[at]:.4g}" for name, values in result._grid.items())
    rows = [
        [str(name), f"{first(bias)[at]:+.3g}", f"{first(result.spread[name])[at]:.3g}"]
        for name, bias in result.bias.items()
    ]
    which = " of target 0" * (result.truth.ndim > 1)
    title = f"Over {len(result.errors):,} data sets, the true {result.metric}{which} is best at "
    title += f"{where}: {truth[at]:.4g}"
    return Report([result._model, title], [["", "bias", "spread"], *rows], [])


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
    names = [repr(label) for label in classes[:_SHOWN_TARGETS].tolist()]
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
