"""Estimates of the error that combine resamples' losses in other ways than their mean.

Each takes a list of cases, so that a simulation's data sets go through the kernel together.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxcv.core.data import Data, Grid
from jaxcv.engine.datasets import run_all
from jaxcv.engine.job import Batch, Collector
from jaxcv.engine.precision import call
from jaxcv.engine.readout import Readout
from jaxcv.engine.table import Table
from jaxcv.inputs.study import Study
from jaxcv.metrics.named import absolute
from jaxcv.metrics.scorer import Scorer, squared
from jaxcv.reductions.collectors import RowMeans, kept_rows
from jaxcv.reductions.curve import Curve
from jaxcv.reductions.scoring import finished, kernel_scorers, reduce, rescored
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import Generated

IN_BAG = 0.632  # the share of rows in a bootstrap sample, as Efron rounded it


class Case(NamedTuple):
    study: Study
    splits: Splits

    @property
    def data(self) -> Data:
        return self.study.dataset.data


def estimate(name: str, cases: list[Case], grid: Grid, scorer: Scorer) -> list[np.ndarray]:
    """An L×T curve for each case."""
    require_estimate(name, cases[0].splits, scorer)
    return _ESTIMATES[name](cases, grid, scorer)


def require_estimate(name: str, splits: Splits, scorer: Scorer) -> None:
    if name not in _ESTIMATES:
        raise ValueError(f"There is no estimate {name!r}. Use one of {list(_ESTIMATES)}.")
    if name not in ("mean", "pooled") and not splits.is_bootstrap:
        raise ValueError(f"The {name} estimate needs bootstrap resamples. Use Bootstrap.")
    if name not in ("mean", "pooled", "optimism") and scorer.loss is None:
        raise ValueError(
            f"The {name} estimate needs a loss for each row, which {scorer.name} has not. "
            'Use "optimism" or "pooled".'
        )


def plus_632(apparent: Any, held_out: Any, no_information: Any) -> Any:
    """Efron and Tibshirani's (1997) .632+, for errors of which less is better."""
    excess = np.minimum(held_out, no_information) - apparent
    overfitting = np.where(
        excess > 0, excess / np.where(excess > 0, no_information - apparent, 1), 0
    )
    outside = 1 - IN_BAG
    correction = excess * outside * IN_BAG * overfitting / (1 - outside * overfitting)
    return outside * apparent + IN_BAG * held_out + correction


def no_information(
    scorer: Scorer, y: np.ndarray, fitted: np.ndarray, weight: np.ndarray, logs: Any = None
) -> np.ndarray:
    """The mean loss over all pairs of an outcome and a prediction, with no n×n array."""
    w = weight / weight.sum()
    if scorer.loss is squared:
        mean = w @ y
        return w @ (y - mean) ** 2 + np.tensordot(w, (fitted - mean) ** 2, 1)
    if scorer.loss is absolute:
        return np.stack(
            [w @ _mean_distance(fitted[..., t], y[:, t], w) for t in range(y.shape[1])], axis=-1
        )
    values, which = np.unique(y, axis=0, return_inverse=True)
    losses = call(_against_each, y.dtype, scorer.unfinished(), values, fitted, weight, logs)
    return np.tensordot(np.bincount(which, w), losses, 1)


def mean_curves(cases: list[Case], grid: Grid, scorer: Scorer) -> list[Curve]:
    """The usual curve of each case, with its standard error."""
    pooled = cases[0].splits.scores_single_rows(cases[0].data.weight)
    tables = _run(cases, grid, Readout(kernel_scorers((scorer,), pooled)))
    return [
        reduce(scorer, t.scores[0], t.tally, c.splits.passes, c.data.y, pooled)
        for c, t in zip(cases, tables, strict=True)
    ]


def _mean(cases: list[Case], grid: Grid, scorer: Scorer) -> list[np.ndarray]:
    return [curve.mean for curve in mean_curves(cases, grid, scorer)]


def _pooled(cases: list[Case], grid: Grid, scorer: Scorer) -> list[np.ndarray]:
    if scorer.loss is None:
        kept: list[list[Batch]] = [[] for _ in cases]
        readout = Readout((scorer,), cases[0].study.keeping(scorer))
        _run(cases, grid, readout, [batches.append for batches in kept])
        return [
            _pooled_statistic(scorer, c.data, batches)
            for c, batches in zip(cases, kept, strict=True)
        ]
    curves = []
    for case, table in zip(cases, _run(cases, grid, Readout((scorer.unfinished(),))), strict=True):
        used = ~np.isnan(table.scores[0]).all(axis=(1, 2))
        loss = np.average(table.scores[0, used], 0, table.tally.total[used])
        if scorer.finish is not None:
            times = sum(test.sum(axis=0) for _, test in case.splits.blocks())
            loss = finished(scorer, loss, case.data.y, times * case.data.weight)
        curves.append(loss)
    return curves


def _pooled_statistic(scorer: Scorer, data: Data, batches: list[Batch]) -> np.ndarray:
    rows, test, values = map(
        np.concatenate, zip(*(one for batch in batches for one in kept_rows(batch)), strict=True)
    )
    return rescored(scorer, data.y[rows], values, (test * data.weight[rows])[None])[0]


def _held_out_losses(
    cases: list[Case], grid: Grid, scorer: Scorer
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each case's leave-one-out bootstrap loss, and the weights of the rows that are in it."""
    means = [RowMeans(len(case.data.y)) for case in cases]
    _run(cases, grid, Readout((scorer.unfinished(),), scorer.loss), means)
    losses = []
    for case, by_row in zip(cases, means, strict=True):
        weight = case.data.weight * by_row.seen()
        losses.append((np.average(by_row.mean()[weight > 0], 0, weight[weight > 0]), weight))
    return losses


def _loo_bootstrap(cases: list[Case], grid: Grid, scorer: Scorer) -> list[np.ndarray]:
    losses = _held_out_losses(cases, grid, scorer)
    return [
        finished(scorer, loss, case.data.y, weight)
        for case, (loss, weight) in zip(cases, losses, strict=True)
    ]


def _632(plus: bool, cases: list[Case], grid: Grid, scorer: Scorer) -> list[np.ndarray]:
    fits: list[list[Batch]] = [[] for _ in cases]
    curves = []
    tables = _run(
        in_sample([case.study for case in cases]),
        grid,
        Readout((scorer.unfinished(),), cases[0].study.keeping(scorer)),
        [batches.append for batches in fits],
    )
    sign = scorer.unfinished().error(1)  # of the mean loss
    for case, table, [fit], (held_out, _) in zip(
        cases, tables, fits, _held_out_losses(cases, grid, scorer), strict=True
    ):
        y, weight, apparent = case.data.y, case.data.weight, table.scores[0, 0]
        # With no information at the apparent error, .632+ has no correction, and is .632.
        fitted, logs = jax.tree.map(itemgetter(0), (fit.outcome.rows, fit.outcome.logs))
        chance = no_information(scorer, y, fitted, weight, logs) if plus else apparent
        curves.append(
            finished(
                scorer, sign * plus_632(sign * apparent, sign * held_out, sign * chance), y, weight
            )
        )
    return curves


def _optimism(cases: list[Case], grid: Grid, scorer: Scorer) -> list[np.ndarray]:
    def scores(cases: list[Case]) -> list[np.ndarray]:
        return [table.scores[0] for table in _run(cases, grid, Readout((scorer,)))]

    on_all, in_bag = (
        scores([case._replace(splits=_rescored(case.splits, bag)) for case in cases])
        for bag in (False, True)
    )
    curves = []
    for [apparent], gaps in zip(
        scores(in_sample([case.study for case in cases])), np.subtract(on_all, in_bag), strict=True
    ):
        counted = ~np.isnan(gaps).all(axis=1, keepdims=True)
        curves.append(
            apparent
            + np.where(counted, gaps, 0).sum(axis=0)
            / np.where(counted.any(axis=0), counted.sum(axis=0), np.nan)
        )
    return curves


def in_sample(studies: list[Study]) -> list[Case]:
    """Cases that are fitted and scored on all rows."""
    everything = Splits(*np.ones((2, 1, len(studies[0].dataset.labels))))
    return [Case(study, everything) for study in studies]


def _rescored(splits: Splits, in_bag: bool) -> Splits:
    """The same fits, scored on their own training weights or on all rows."""

    def matrices(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        train, _ = splits.matrices(index)
        return train, train if in_bag else np.ones_like(train)

    return Splits.from_storage(Generated(splits.shape, matrices))


def _run(cases: list[Case], grid: Grid, readout: Readout, extra: Any = None) -> list[Table]:
    jobs, tables = zip(*(case.study.job(case.splits, grid, readout) for case in cases), strict=True)
    collectors: list[list[Collector]] = [
        [table, *([extra[d]] if extra else [])] for d, table in enumerate(tables)
    ]
    run_all(list(jobs), collectors)
    for table in tables:
        table.scores[:, ~table.converged] = np.nan
    return list(tables)


def _mean_distance(points: np.ndarray, y: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Σ_i w_i·|point − y_i| for each point, from running sums over the sorted y."""
    order, middle = np.argsort(y), w @ y
    y, w, points = y[order] - middle, w[order], points - middle
    below = np.searchsorted(y, points)
    share, total = (np.pad(np.cumsum(v), (1, 0))[below] for v in (w, w * y))
    return points * (2 * share - 1) - 2 * total


@partial(jax.jit, static_argnums=0)
def _against_each(
    scorer: Scorer, outcomes: jax.Array, fitted: jax.Array, weight: jax.Array, logs: Any
) -> jax.Array:
    return jax.lax.map(lambda outcome: scorer(outcome[None, None], fitted, weight, logs), outcomes)


_ESTIMATES: dict[str, Callable[[list[Case], Grid, Scorer], list[np.ndarray]]] = {
    "mean": _mean,
    "pooled": _pooled,
    "loo_bootstrap": _loo_bootstrap,
    ".632": partial(_632, False),
    ".632+": partial(_632, True),
    "optimism": _optimism,
}
