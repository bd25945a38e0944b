"""Pictures of results, by matplotlib. Users' names are drawn as plain text."""

from typing import Any

import numpy as np

from jaxcv.core.candidates import as_floats, codes, shown
from jaxcv.core.data import Grid
from jaxcv.inputs.dataset import Dataset
from jaxcv.reductions.curve import Curve
from jaxcv.reductions.selection import Tuning

try:
    from matplotlib import colors, pyplot
    from matplotlib.axes import Axes
except ImportError as error:
    raise ImportError("Plots need matplotlib: pip install matplotlib") from error

_SHADES = 12
_SPAN = 10  # a curve that rises more than this many times would hide its minimum
_NAMED_PATHS = 8  # the largest coefficients get a colour and a name


def curve(
    tuning: Tuning, held_out: Curve, others: dict[str, np.ndarray], ax: Any, target: int
) -> Any:
    if not np.isfinite(_column(held_out.mean, target)).any():
        raise ValueError(
            f"{tuning.scorer.name} is undefined for target {target}. Pass another target."
        )
    if _fills_a_map(tuning.grid):
        return _heat_map(
            tuning, held_out.mean, ax or pyplot.subplots(layout="constrained")[1], target
        )
    if len(tuning.grid) > 1:
        return _panels(tuning, held_out.mean, ax, target)
    ax, x, order = _along_grid(tuning.grid, ax, tuning.scorer.name)
    mean, se = (_column(v, target)[order] for v in (held_out.mean, held_out.se))
    _band(ax, x, mean, se, marked=len(x) == 1 or np.isnan(mean).any())
    low = mean - se
    for name, values in others.items():
        own, grey = _column(values, target)[order], name == "apparent"
        ax.plot(x, own, color="grey" if grey else None, label=name)
        low = np.fmin(low, own)
    if np.nanmax(mean) > _SPAN * np.nanmin(mean) and np.nanmin(low) > np.nanmin(mean) / _SPAN > 0:
        ax.set_yscale("log")
    _mark_choices(tuning, ax, target)
    return _with_legend(ax)


def path(
    tuning: Tuning, dataset: Dataset, coefs: np.ndarray, ax: Axes | None, target: int | None
) -> Axes:
    """Coefficients in the data's units cannot be compared: the rarest dummy would look largest."""
    L, p = coefs.shape[:2]
    effects = coefs.reshape(L, p, -1) * dataset.spreads()[:, None]
    outputs = range(effects.shape[2]) if target is None and dataset.multiclass else [target or 0]
    tuned = 0 if dataset.classes is not None else outputs[0]
    paths = [_column(effects.reshape(L * p, -1), k).reshape(L, p) for k in outputs]
    ax, x, order = _along_grid(tuning.grid, ax, "coefficient × standard deviation")
    names, named = {}, max(1, _NAMED_PATHS // len(paths))
    for k, effect in zip(outputs, paths, strict=True):
        size, best = np.abs(effect), int(tuning.choices["best"][tuned])
        sizes = -size.max(axis=0), -size[best]
        ranked = [j for j in np.lexsort(sizes) if effect[:, j].any()]
        ax.plot(x, effect[order][:, ranked[named:]], color="lightgrey", linewidth=0.8, zorder=1)
        for j in ranked[:named]:
            [line] = ax.plot(x, effect[order, j])
            names[line] = str(dataset.columns[j]) if dataset.columns else f"column {j}"
            if dataset.classes is not None and dataset.multiclass:
                names[line] += f", class {dataset.classes[k]}"
    _mark_choices(tuning, ax, tuned)
    return _with_legend(ax, names)


def roc(false_rate: np.ndarray, true_rate: np.ndarray, ax: Axes | None) -> Axes:
    ax = _unit_square(ax, "1 − specificity", "sensitivity")
    ax.plot(false_rate, true_rate, label=f"pooled AUC {np.trapezoid(true_rate, false_rate):.3f}")
    return _with_legend(ax)


def calibration(predicted: np.ndarray, observed: np.ndarray, ax: Axes | None) -> Axes:
    ax = _unit_square(ax, "predicted probability", "share of events")
    ax.plot(predicted, observed, marker="o")
    return ax


def _unit_square(ax: Axes | None, x: str, y: str) -> Axes:
    ax = ax or pyplot.subplots(layout="constrained")[1]
    ax.axline((0, 0), (1, 1), color="grey", linestyle=":", linewidth=1)
    ax.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return ax


def learning(
    sizes: np.ndarray, mean: np.ndarray, se: np.ndarray, metric: str, ax: Axes | None, target: int
) -> Axes:
    ax, x, order = _along_grid({"training rows": sizes}, ax, metric)
    _band(ax, x, _column(mean, target)[order], _column(se, target)[order], marked=True)
    return _with_legend(ax)


def _band(ax: Axes, x: np.ndarray, mean: np.ndarray, se: np.ndarray, marked: bool) -> None:
    [line] = ax.plot(x, mean, marker="o" if marked else None, label="held out ± se")
    ax.fill_between(x, mean - se, mean + se, color=line.get_color(), alpha=0.2, linewidth=0)


def _panels(tuning: Tuning, means: np.ndarray, axes: Any, target: int) -> Any:
    """Every candidate's score against each parameter in turn."""
    count, mean = len(tuning.grid), _column(means, target)
    if axes is None:
        axes = pyplot.subplots(
            1, count, sharey=True, layout="constrained", figsize=(1 + 2.6 * count, 3.5)
        )[1]
    if np.size(axes) != count:
        raise ValueError(
            f"This plot has a panel for each parameter, so pass {count} axes, or none."
        )
    best = tuning.choices["best"][target]
    for ax, (name, values) in zip(np.ravel(axes), tuning.grid.items(), strict=True):
        x = _on_axis(ax, name, values)
        ax.plot(x, mean, "o", alpha=0.5, markersize=4)
        ax.plot(x[best], mean[best], "*", color="black", markersize=12, label="best")
        if np.nanmax(mean) > _SPAN * np.nanmin(mean) > 0:
            ax.set_yscale("log")
    _with_legend(np.ravel(axes)[0]).set_ylabel(tuning.scorer.name, parse_math=False)
    return axes


def _on_axis(ax: Axes, name: str, values: np.ndarray) -> np.ndarray:
    """Label the x axis, and give the values' places on it."""
    ax.set_xlabel(name, parse_math=False)
    if (numbers := as_floats(values)) is not None and np.isfinite(numbers).all():
        _scale(ax, numbers)
        return numbers
    places, first = np.unique(codes(values), return_index=True)
    ax.set_xticks(places, [shown(one) for one in values[first]], parse_math=False)
    return codes(values)


def simulation(
    grid: Grid,
    metric: str,
    truth: np.ndarray,
    bias: dict[Any, np.ndarray],
    spread: dict[Any, np.ndarray],
    ax: Axes | None,
    target: int,
) -> Axes:
    ax, x, order = _along_grid(grid, ax, f"{metric}, mean ± spread")
    truth, names, marker = _column(truth, target)[order], {}, "o" if len(x) == 1 else None
    for i, name in enumerate(bias):
        mean = truth + _column(bias[name], target)[order]
        turns = (
            i % len(x),
            len(bias),
        )  # estimates take turns, so that bars do not overlap
        bars = ax.errorbar(
            x,
            mean,
            _column(spread[name], target)[order],
            errorevery=turns,
            marker=marker,
            capsize=2,
            elinewidth=0.8,
        )
        names[bars] = str(name)
    ax.plot(x, truth, color="black", linewidth=2.5, marker=marker, label="truth")
    return _with_legend(ax, names)


def _fills_a_map(grid: Grid) -> bool:
    """Whether it has two numeric parameters, and several candidates at each value of the second."""
    if len(grid) != 2 or any(values.dtype == object for values in grid.values()):
        return False
    return 2 * len(np.unique(second := [*grid.values()][1])) <= len(second)


def _heat_map(tuning: Tuning, means: np.ndarray, ax: Axes, target: int) -> Axes:
    """One band for each value of the second parameter, whose penalties may be its own."""
    (name, values), (other, others) = tuning.grid.items()
    mean, (levels, band) = _column(means, target), np.unique(others, return_inverse=True)
    # Most of the colours go to the scores near the best, where the choice is made.
    bounds = np.unique(np.quantile(mean[np.isfinite(mean)], np.linspace(0, 1, _SHADES + 1)))
    norm = colors.BoundaryNorm(bounds, 256) if len(bounds) > 1 else colors.Normalize()
    palette = "viridis" if tuning.scorer.greater_is_better else "viridis_r"
    _scale(ax, values)
    ends: list[float] = []
    for row in range(len(levels)):
        x, first = np.unique(values[band == row], return_index=True)
        ends.extend(edges := _edges(ax, x))
        mesh = ax.pcolormesh(
            edges,
            [row - 0.5, row + 0.5],
            mean[band == row][None, first],
            norm=norm,
            cmap=palette,
        )
    ax.set_xlim(min(ends), max(ends))
    ax.figure.colorbar(mesh, ax=ax, format="%.3g").set_label(tuning.scorer.name, parse_math=False)
    for rule, label, marker in (("best", "best", "*"), ("one_se", "one-SE", "o")):
        at = tuning.choices[rule][target]
        ax.plot(
            values[at],
            band[at],
            marker,
            color="white",
            markeredgecolor="black",
            markersize=11,
            label=label,
        )
    ax.set_yticks(range(len(levels)), [f"{level:.3g}" for level in levels])
    ax.set_xlabel(name, parse_math=False)
    ax.set_ylabel(other, parse_math=False)
    return _with_legend(ax)


def _edges(ax: Axes, x: np.ndarray) -> np.ndarray:
    """The borders of cells around sorted values, midway on the axis's own scale."""
    transform = ax.xaxis.get_transform()
    at = transform.transform(x)
    around = (
        np.pad(at, 1, "reflect", reflect_type="odd") if len(x) > 1 else at + np.array([-1, 0, 1])
    )
    return transform.inverted().transform((around[1:] + around[:-1]) / 2)


def _scale(ax: Axes, values: np.ndarray) -> None:
    positive = values[values > 0]
    if positive.size and values.max() > 30 * positive.min():
        if values.min() > 0:
            ax.set_xscale("log")
        else:
            ax.set_xscale("symlog", linthresh=positive.min())


def _column(values: np.ndarray, target: int) -> np.ndarray:
    columns = values.reshape(len(values), -1)
    if not 0 <= target < columns.shape[1]:
        raise ValueError(f"target must be from 0 to {columns.shape[1] - 1}; got {target}.")
    return columns[:, target]


def _along_grid(grid: Grid, ax: Axes | None, label: str) -> tuple[Axes, np.ndarray, np.ndarray]:
    """Labelled axes, the grid in ascending order, and that order."""
    if len(grid) > 1:
        raise ValueError(f"This plot needs a grid of one parameter; got {list(grid)}.")
    [(name, values)] = grid.items()
    ax = ax or pyplot.subplots(layout="constrained")[1]
    ax.set_ylabel(label, parse_math=False)
    order = np.argsort(x := _on_axis(ax, name, values))
    return ax, x[order], order


def _mark_choices(tuning: Tuning, ax: Axes, target: int) -> None:
    [(name, values)] = tuning.grid.items()
    x = _on_axis(ax, name, values)
    for rule, label, style in (("best", "best", "--"), ("one_se", "one-SE", ":")):
        at = tuning.choices[rule][target]
        text = shown(values[at]) if values.dtype == object else f"{values[at]:.3g}"
        ax.axvline(x[at], color="black", linestyle=style, linewidth=1, label=f"{label}: {text}")


def _with_legend(ax: Axes, names: dict[Any, str] | None = None) -> Axes:
    entries = (names or {}) | dict(zip(*ax.get_legend_handles_labels(), strict=True))
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if names else {}
    # The names go in afterwards: matplotlib hides one that starts with _, and typesets $...$.
    legend = ax.legend(list(entries), ["name"] * len(entries), fontsize="small", **beside)
    for text, name in zip(legend.get_texts(), entries.values(), strict=True):
        text.set(text=name, parse_math=False)
    return ax
