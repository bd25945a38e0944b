"""An interval for the error of one fitted model, by nested cross-validation.

The error of cross-validation on K − 1 folds, against the fold that it never saw, shows how far such
an estimate strays. See Bates, Hastie and Tibshirani (2023), "Cross-validation: what does it
estimate and how well does it do it?".

Every fit leaves out a set of folds and scores them all. So the K·(K − 1) inner fits are half as
many pairs, and the fits that tune those are the triples.
"""

import itertools
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxcv.core import Grid, candidates, checks
from jaxcv.engine.job import Batch
from jaxcv.engine.readout import Readout
from jaxcv.engine.runner import run
from jaxcv.inputs.study import Study
from jaxcv.reductions.scoring import finished
from jaxcv.reductions.selection import require_converged
from jaxcv.splits.kfold import KFold
from jaxcv.splits.splits import Splits
from jaxcv.splits.storage import HeldOut

_BATCH_CELLS = 2**23  # numbers for the repeats that run at one time


class Nesting(NamedTuple):
    level: float
    folds: int
    repeats: int
    seed: int

    def check(self, study: Study, tunes: bool) -> None:
        checks.require_level(self.level)
        checks.require_integer("folds", self.folds, 3 + tunes)
        checks.require_integer("repeats", self.repeats, 1)
        checks.require_integer("seed", self.seed, 0)
        if len(study.scorers) > 1 or study.scorers[0].loss is None:
            raise ValueError(
                'The interval needs one metric with a loss for each row, such as "mse".'
            )
        if (count := len(np.unique(_units(study)[study.dataset.data.weight > 0]))) < 2 * self.folds:
            noun = "rows" if study.groups is None else "groups"
            raise ValueError(
                f"Each of {self.folds} folds needs two {noun}, but there are {count}. Use fewer."
            )


class _Repeat(NamedTuple):
    """Arrays end in axes of L grid values, or one for the tuned fits, and T targets."""

    inner: np.ndarray  # for each fold, the cross-validated loss on the others
    outer: np.ndarray  # its own mean loss
    variance: np.ndarray  # of that mean
    share: np.ndarray  # its share of the weight
    naive: np.ndarray  # the variance of the mean over all rows, were they independent
    least: np.ndarray  # of the rows' losses


def interval(study: Study, grid: Grid, tunes: bool, nesting: Nesting) -> np.ndarray:
    """The estimate and both ends, each L×T, or 1×T if every fit `tunes` over the grid."""
    K, data, [scorer] = nesting.folds, study.dataset.data, study.scorers
    sets = [own for size in range(1, 3 + tunes) for own in itertools.combinations(range(K), size)]
    n, T = data.y.shape
    cells = max(n * len(sets), candidates.size(grid) * T * (n + K * len(sets)))
    study.resources.require("One repeat of the folds", 8 * cells, "folds, or the grid values")
    repeats: list[_Repeat] = []
    for own in np.array_split(
        range(nesting.repeats), min(nesting.repeats, -(-nesting.repeats * cells // _BATCH_CELLS))
    ):
        folds = np.stack(
            [_dealt(study, KFold(K, seed=nesting.seed).reseeded(r)) for r in own.tolist()]
        )
        repeats += _repeats(study, grid, tunes, sets, folds)

    inner, outer, variance, share, naive, least = map(np.stack, zip(*repeats, strict=True))
    spread = ((inner - outer) ** 2 - variance).mean(axis=(0, 1)).clip(0) * (K - 1) / K
    se = np.sqrt(spread.clip(naive.mean(axis=0), K * naive.mean(axis=0)))
    inside, outside = inner.mean(axis=(0, 1)), (outer * share).sum(axis=1).mean(axis=0)
    centre = inside - (1 + (K - 2) / K) * (inside - outside)
    half = NormalDist().inv_cdf((1 + nesting.level) / 2) * se
    ends = np.stack([centre, centre - half, centre + half])
    ends = ends.clip(
        np.where(least.min(axis=0) >= 0, 0, -np.inf), 1 if scorer.reads_labels else np.inf
    )
    ends = finished(scorer, ends, data.y, data.weight)
    return np.vstack([ends[:1], np.sort(ends[1:], axis=0)])


def _units(study: Study) -> np.ndarray:
    n = len(study.dataset.labels)
    return np.arange(n) if study.groups is None else np.unique(study.groups, return_inverse=True)[1]


def _dealt(study: Study, scheme: KFold) -> np.ndarray:
    """Each row's fold. Rows of weight 0 take no place in one."""
    used = study.dataset.data.weight > 0
    groups = None if study.groups is None else study.groups[used]
    folds = np.zeros(len(used), int)
    dealt = scheme.weights(int(used.sum()), groups=groups)
    folds[used] = dealt.matrices(np.arange(scheme.k))[1].argmax(axis=0)
    return folds


def _repeats(
    study: Study, grid: Grid, tunes: bool, sets: list[Any], folds: np.ndarray
) -> list[_Repeat]:
    """For R×n folds."""
    K, scorer = folds.max() + 1, study.scorers[0]
    weight = study.dataset.data.weight.astype(float)
    sums, losses, usable = _fitted(study, grid, sets, folds, K)
    place = {own: c for c, own in enumerate(sets)}
    sign, units = scorer.unfinished().error(1), _units(study)
    order = np.lexsort(study.model.complexity(grid)[::-1])

    def of_repeat(fold: np.ndarray, sums: np.ndarray, losses: np.ndarray) -> _Repeat:
        def chosen(values: np.ndarray, *out: int) -> np.ndarray:
            """At the grid value that the fit without these folds chooses, from the others."""
            if not tunes:
                return values
            error: Any = sign * sum(
                sums[place[tuple(sorted({*out, j}))], j] for j in range(K) if j not in out
            )
            error = np.where(usable[:, None] & ~np.isnan(error), error, np.inf)
            best = order[error[order].argmin(axis=0)]
            return np.take_along_axis(values, best.reshape(*[1] * (values.ndim - 1), -1), -2)

        pairs = np.zeros((K, K, 1 if tunes else sums.shape[2], sums.shape[3]))
        for j, k in itertools.combinations(range(K), 2):
            pairs[k, j], pairs[j, k] = chosen(sums[place[j, k], [j, k]], j, k)
        total = np.bincount(fold, weight)[:, None, None]
        own = np.zeros((len(fold), *pairs.shape[2:]))
        for k in range(K):
            own[fold == k] = chosen(losses[fold == k], k)
        outer, variance = _means_and_variances(own, weight, units, fold)
        inner = pairs.sum(axis=1) / (total.sum() - total)
        naive = _means_and_variances(own, weight, units, 0 * fold)[1][0]
        return _Repeat(inner, outer, variance, total / total.sum(), naive, own.min(axis=0))

    return [of_repeat(*own) for own in zip(folds, sums, losses, strict=True)]


def _fitted(
    study: Study, grid: Grid, sets: list[Any], folds: np.ndarray, K: int
) -> tuple[np.ndarray, ...]:
    """Each fit's total loss in each fold; each row's loss from the fit without its fold alone; and
    the grid values at which all converged."""
    (R, n), weight, scorer = folds.shape, study.dataset.data.weight, study.scorers[0]
    member = np.array([np.isin(np.arange(K), own) for own in sets])
    scored = np.nonzero(member[:, folds].swapaxes(0, 1).reshape(-1, n))
    splits = Splits.from_storage(HeldOut.from_pairs(*scored, R * len(sets), n, exact=True))
    job, table = study.job(splits, grid, Readout((scorer.unfinished(),), scorer.loss))
    form = table.scores.shape[2:]
    sums, losses = np.zeros((R, len(sets), K, *form)), np.zeros((R, n + 1, *form))

    def collect(batch: Batch) -> None:
        (r, c), rows = np.divmod(batch.resamples.index, len(sets)), batch.resamples.rows
        w = batch.resamples.test * weight.take(rows, mode="clip")
        found = np.where(w[..., None, None] > 0, batch.outcome.rows, 0)
        by_fold = (folds[r[:, None], rows.clip(max=n - 1)][:, None] == np.arange(K)[:, None]) * w[
            :, None
        ]
        sums[r, c] = (by_fold @ found.reshape(*w.shape, -1)).reshape(len(r), K, *form)
        losses[r[c < K, None], rows[c < K]] = found[c < K]

    with np.errstate(invalid="ignore"):  # an infinite loss leaves its grid value undefined
        run(job, table, collect)
    require_converged(usable := table.converged.all(axis=0), study.why_unconverged(splits, table))
    sums[..., ~usable, :] = np.nan
    return sums, losses[:, :n], usable


def _means_and_variances(
    losses: np.ndarray, weight: np.ndarray, units: np.ndarray, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of each fold's weighted mean, where only whole units are independent."""
    member = 1.0 * (fold == np.arange(fold.max() + 1)[:, None])
    w = weight / (member @ weight)[fold]
    means = np.tensordot(member * w, losses, 1)
    np.add.at(terms := np.zeros_like(losses), units, w[:, None, None] * (losses - means[fold]))
    of_unit = np.zeros_like(member)
    of_unit[fold[w > 0], units[w > 0]] = 1
    count = of_unit.sum(axis=1)[:, None, None]
    return means, np.tensordot(of_unit, terms**2, 1) * count / np.maximum(count - 1, 1)
