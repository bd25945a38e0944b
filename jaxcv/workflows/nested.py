"""`nested`: the error of the whole tuning procedure."""

import dataclasses
import numbers
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from os import PathLike
from typing import Any

import jax
import numpy as np

from jaxcv.core import candidates, checks
from jaxcv.core.candidates import size
from jaxcv.core.data import Grid
from jaxcv.engine.job import Batch
from jaxcv.engine.readout import Readout, predicted
from jaxcv.engine.runner import run
from jaxcv.engine.table import Tally
from jaxcv.inputs.grid import is_automatic, public, read_grid
from jaxcv.inputs.study import Study
from jaxcv.reductions.collectors import AbsentClasses
from jaxcv.reductions.scoring import bootstrap_se, kernel_scorers, reduce, score
from jaxcv.reductions.selection import choose, errors, require_converged
from jaxcv.reductions.widening import until_wide_enough
from jaxcv.results import concerns
from jaxcv.results.nested import NestedResult
from jaxcv.splits.bootstrap import BlockBootstrap
from jaxcv.splits.convert import as_scheme, footprint, is_splitter, name_of
from jaxcv.splits.nesting import nest
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits
from jaxcv.splits.time_series import TimeSeries
from jaxcv.workflows.resample import TEN_FOLDS, tune

_FORECASTS = 5  # inner splits in time order; with more, the first would train on very little


def nested(
    model: Any,
    X: Any,
    y: Any,
    outer: Any = TEN_FOLDS,
    inner: Any = None,
    grid: Any = None,
    *,
    rule: str = "best",
    keep_predictions: bool = False,
    metric: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    offset: Any = None,
    missing: str = "raise",
    event: Any = None,
    dtype: Any = None,
    memory: int | str | None = None,
    devices: Any = None,
    progress: bool | None = None,
    race: bool = False,
    checkpoint: str | PathLike[str] | None = None,
) -> NestedResult:
    """Tune within each outer training set, and score the choice on rows that it never saw.

    Args:
        outer: The resamples that score, in any form that `resample` takes.
        inner: The scheme that tunes. It is dealt afresh over each outer training set. By default
            it is `KFold(10)`, or keeps the time order if `outer` does, as a number of folds will.
        rule: "best" or "one_se".

    The other arguments are `resample`'s.
    """
    checks.require_flag("race", race)
    if rule not in ("best", "one_se"):
        raise ValueError(f'rule must be "best" or "one_se"; got {rule!r}.')
    if not (inner is None or isinstance(inner, numbers.Integral) or is_splitter(inner)):
        raise ValueError("inner is dealt afresh in each outer resample, so it must be a scheme.")
    study = Study.of(
        model,
        X,
        y,
        metric=metric,
        sample_weight=sample_weight,
        groups=groups,
        offset=offset,
        missing=missing,
        event=event,
        dtype=dtype,
        memory=memory,
        devices=devices,
        progress=progress,
        checkpoint=checkpoint,
    )
    data = study.dataset.data
    L = size(read_grid(study.model, grid, data, study.resources))
    folds, _ = footprint(as_scheme(inner or TEN_FOLDS, stratifies=False), len(data.X))
    splits = study.deal(outer, cells=L * max(folds, 1))
    inner = _inner_scheme(study, inner, outer, splits)
    for scheme in (splits, study.deal(inner)):  # refuse a metric now, before the work
        kernel_scorers(study.scorers, scheme.scores_single_rows(data.weight))
    dealt, own, counts = _inner_problems(study, splits, inner, grid)
    evaluate, automatic = (
        partial(_tune_inside, study, splits, dealt, rule, race),
        is_automatic(study.model, grid),
    )
    own, (pick, curves, notes) = until_wide_enough(study.model, own, counts, evaluate, automatic)
    grids, _ = _stacked(own)
    # For the price of an unused refit, the outer job has the form of `tune`'s, which compiles once.
    padded = {name: np.vstack([values, values[-1]]) for name, values in grids.items()}
    own_pick = pick
    if study.model.hosted or study.model.constants(data, padded):  # whose fits share no work
        used, own_pick = np.unique(pick, return_inverse=True)
        padded = candidates.part(padded, used)
    scored = score(
        study, splits, padded, refit=True, keep_predictions=keep_predictions, pick=own_pick
    )
    final = tune(study, inner, grid, rule=rule, race=race)

    if not scored.converged.all():
        notes.append("Some outer fits did not converge. `converged` marks them.")
    concerns.warn([*notes, *scored.warnings, *final._concerns()])
    per_target = study.dataset.per_target
    values = {name: per_target(np.take_along_axis(v, pick, 1)) for name, v in grids.items()}
    chosen = public(values, defined=~np.isnan(curves).all(axis=1))
    return NestedResult(
        splits, chosen, per_target(curves), final, name_of(outer), scored, (padded, own_pick)
    )


def _inner_scheme(study: Study, inner: Any, outer: Any, splits: Splits) -> Any:
    """Shuffled folds would tune a forecast on its own future, or a block on its neighbours."""
    if is_splitter(inner):
        return inner
    if isinstance(outer, BlockBootstrap):
        return dataclasses.replace(outer, n_resamples=inner or TEN_FOLDS.k)
    if not (isinstance(outer, TimeSeries) or (len(splits) > 1 and splits.forecasts())):
        return TEN_FOLDS if inner is None else as_scheme(inner, stratifies=False)
    gap, groups = getattr(outer, "gap", 0), study.groups
    trained = (np.flatnonzero(w) for w in _training_weights(splits))
    least = min(len(rows if groups is None else set(groups[rows])) for rows in trained)
    # Each split needs a period to score, and the gap must leave the first some to train on.
    most = min(least // (gap + 1), least - gap) - 1
    return TimeSeries(max(1, min(_FORECASTS, most)) if inner is None else inner, gap=gap)


def _training_weights(outer: Splits) -> Iterator[np.ndarray]:
    return (row for train, _ in outer.blocks() for row in train)


def _inner_problems(
    study: Study, outer: Splits, inner: Any, grid: Any
) -> tuple[list[Splits], list[Grid], list[int]]:
    """Each outer resample's inner splits, grid and number of rows, from its training set alone."""
    data, dealt, grids, sizes = study.dataset.data, [], [], []
    for o, counts in enumerate(_training_weights(outer)):
        if not (weight := counts * data.weight).any():
            raise ValueError(f"Outer resample {o} has no rows to train on, so it cannot be tuned.")
        grids.append(read_grid(study.model, grid, data.replace(weight=weight), study.resources))
        sizes.append(int(np.count_nonzero(weight)))
        try:
            dealt.append(
                study.deal(
                    inner.reseeded(o) if isinstance(inner, Scheme) else inner,
                    np.flatnonzero(counts),
                )
            )
        except ValueError as error:
            raise ValueError(f"In the training set of outer resample {o}: {error}") from None
    return dealt, grids, sizes


def _stacked(grids: list[Grid]) -> tuple[Grid, list[np.ndarray]]:
    """A row for each, and the positions that it has of its own grid.

    Where automatic values are fewer, the last is repeated, so that the other parameters line up.
    """
    each = [candidates.distinct([*one.values()][1:], size(one)) for one in grids]
    most = np.max([[*map(len, settings)] for settings in each], axis=0)
    places = [np.arange(size(one)) for one in grids]
    if any(size(one) < most.sum() for one in grids):
        places = [
            np.concatenate(
                [own.take(range(L), mode="clip") for own, L in zip(settings, most, strict=True)]
            )
            for settings in each
        ]
    rows = [candidates.part(*own) for own in zip(grids, places, strict=True)]
    return {name: np.stack([row[name] for row in rows]) for name in grids[0]}, places


def _tune_inside(
    study: Study, outer: Splits, dealt: list[Splits], rule: str, race: bool, own: list[Grid]
) -> tuple[tuple[np.ndarray, np.ndarray, list[str]], list[np.ndarray]]:
    """The O×T chosen grid positions, the O×L×T inner curves and any warnings; and the errors."""
    grids, places = _stacked(own)
    data, scorer, sizes = study.dataset.data, study.scorers[0], [len(one) for one in dealt]
    everything, absent = nest(outer, dealt), AbsentClasses(study.dataset)
    pooled, lone = everything.scores_single_rows(data.weight), dict[int, np.ndarray]()
    needs_rows = rule == "one_se" and 1 in sizes  # a lone resample's se comes from its rows

    def standard_errors(batch: Batch) -> None:
        for lane, index in enumerate(batch.resamples.index):
            lone[index] = bootstrap_se(study, scorer, jax.tree.map(itemgetter([lane]), batch))

    readout = Readout(kernel_scorers((scorer,), pooled), predicted if needs_rows else None)
    job, table = study.job(
        everything, {k: v.repeat(sizes, axis=0) for k, v in grids.items()}, readout
    )
    starts = np.cumsum([0, *sizes])
    races = tuple(np.split(np.arange(starts[-1]), starts[1:-1])) * race
    run(dataclasses.replace(job, races=races), table, absent, *[standard_errors] * needs_rows)

    picks, curves, each = [], [], []
    for o, counts in enumerate(_training_weights(outer)):
        rows, inner, part = np.flatnonzero(counts), dealt[o], slice(starts[o], starts[o + 1])
        tally = Tally.of(inner.resamples(np.arange(len(inner))), (counts * data.weight)[rows])
        curve = reduce(scorer, table.scores[0, part], tally, inner.passes, data.y[rows], pooled)
        if needs_rows and len(inner) == 1:
            curve = dataclasses.replace(curve, se=lone[part.start])
        complexity = study.model.complexity({name: values[o] for name, values in grids.items()})
        usable = table.converged[part].all(axis=0)
        if not usable.any():
            require_converged(usable, study.why_unconverged(everything, table))
        picks.append(choose(curve, usable, complexity, scorer)[rule])
        each.append(errors(curve, usable, scorer)[np.unique(places[o], return_index=True)[1]])
        curves.append(curve.mean)
    return (
        np.array(picks),
        np.array(curves),
        [
            *absent.warnings(),
            *concerns.unconverged(table.converged.all(axis=0), study, table.failures),
        ],
    ), each
