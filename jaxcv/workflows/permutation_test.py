"""`permutation_test`: whether a tuned model predicts better than chance."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, Unpack

import numpy as np

from jaxcv.core import Grid, candidates, checks
from jaxcv.core.names import require_aligned
from jaxcv.inputs.grid import is_automatic, read_grid
from jaxcv.inputs.study import Study
from jaxcv.reductions.estimates import Case, estimate
from jaxcv.reductions.scoring import score
from jaxcv.results import concerns, frames, summary
from jaxcv.results.inference import PermutationTest
from jaxcv.splits.convert import as_scheme, is_splitter, name_of
from jaxcv.splits.scheme import bits
from jaxcv.workflows.options import Options, study_of
from jaxcv.workflows.resample import TEN_FOLDS, tune

_BATCH_CELLS = 2**22  # outcomes or scores, in the permutations that run at one time
_TIE = 1e-9  # scores this close, relatively, differ by rounding alone

# From permutations' numbers to their rows. Number 0 is y's own order.
Orders = Callable[[np.ndarray], np.ndarray]


def permutation_test(
    model: Any,
    X: Any,
    y: Any,
    splits: Any = TEN_FOLDS,
    grid: Any = None,
    n_permutations: int = 999,
    blocks: Any = None,
    *,
    seed: int = 0,
    **options: Unpack[Options],
) -> PermutationTest:
    """Compare the best score along the grid with its values when y is shuffled.

    Args:
        blocks: A label for each row. Outcomes move only among rows that share one. With `groups`
            they move within each group or, if every group has one outcome, between groups.

    The other arguments are `resample`'s.
    """
    checks.require_integer("n_permutations", n_permutations, 1)
    checks.require_integer("seed", seed, 0)
    require_aligned(X=X, y=y, blocks=blocks)
    study = study_of(model, X, y, options)
    if len(study.scorers) > 1:
        raise ValueError("permutation_test takes one metric.")
    dataset, [scorer] = study.dataset, study.scorers
    orders, between = _orders(study, blocks, seed)
    values, T = read_grid(study.model, grid, dataset.data, study.resources), dataset.target_count
    study.resources.require(
        "Holding the permutations' scores", 32 * n_permutations * T, "n_permutations"
    )
    dealt = study.deal(splits)
    # Folds that are stratified by y have to be dealt again for each permutation.
    scheme = as_scheme(splits, stratifies=False) if is_splitter(as_scheme(splits, False)) else dealt
    shares = (
        study.model.separable and study.permuted(orders(np.array([1]))[0]).deal(scheme) == dealt
    )
    (n, p), K = dataset.data.X.shape, dataset.data.y.shape[1]
    cells = K * max(n, len(dealt) * candidates.size(values)) + n * p * (not shares)
    most = max(1, min(_BATCH_CELLS, study.resources.memory // 256) // cells)
    batches = np.array_split(np.arange(n_permutations + 1), -(-(n_permutations + 1) // most))

    def studies(batch: np.ndarray) -> list[Study]:
        rows = orders(batch)
        return [_as_targets(study, rows)] if shares else [*map(study.permuted, rows)]

    if is_automatic(study.model, grid):  # the widest of all, so that y is not favoured
        own = (one for batch in batches for one in studies(batch))
        values = max(
            (read_grid(one.model, grid, one.dataset.data, one.resources) for one in own), key=_top
        )
    means = (mean for batch in batches for mean in _curves(studies(batch), scheme, values, shares))
    scores = np.concatenate([_best(mean, scorer.error) for mean in means]).reshape(-1, T)
    p_value, p_adjusted = _p_values(np.nan_to_num(scorer.error(scores), nan=np.inf, posinf=np.inf))
    if np.isnan(p_value).all():
        tune(study, dealt, grid)  # which names the cause
        raise ValueError(f"{scorer.name} is undefined at every grid value.")
    concerns.warn(concerns.undefined(~np.isnan(p_value), study))
    heading = summary.heading(study, name_of(splits), len(dealt), values)
    if study.groups is not None:
        heading.append(f"Outcomes were shuffled {'between' if between else 'within'} groups")
    found = map(dataset.per_target, (scores[0], scores[1:], p_value, p_adjusted))
    return PermutationTest(scorer.name, heading, frames.of_targets(dataset), *found)


def _orders(study: Study, blocks: Any, seed: int) -> tuple[Orders, bool]:
    """The orders, and whether they move whole groups. Rows of weight 0 stay where they are."""
    y, rows = study.dataset.data.y, np.flatnonzero(study.dataset.data.weight)
    block = (
        np.zeros(len(y), int) if blocks is None else checks.as_labels("blocks", blocks, len(y))[1]
    )
    block, first, unit = block[rows], np.arange(len(rows)), np.arange(len(rows))
    between = False
    if study.groups is not None:
        _, own, group = np.unique(study.groups[rows], return_index=True, return_inverse=True)
        if (y[rows] == y[rows[own[group]]]).all() and (block == block[own[group]]).all():
            block, first, unit, between = block[own], own, group, True
        else:
            block = np.unique(block * len(own) + group, return_inverse=True)[1]
    if len(np.unique(block)) == len(block):
        raise ValueError("Each block holds one row, so no outcome can move. Use larger blocks.")
    home = np.argsort(block, kind="stable")

    def orders(numbers: np.ndarray) -> np.ndarray:
        keys = block << 32 | bits(seed, numbers, len(block)) * (numbers > 0)[:, None]
        source = np.argsort(keys, axis=1, kind="stable")[:, np.argsort(home)]
        whole = np.tile(np.arange(len(y)), (len(numbers), 1))
        stays, moved = source[:, unit] == unit, rows[first[source]][:, unit]
        whole[:, rows] = np.where(stays, rows, moved)
        return whole

    return orders, between


def _as_targets(study: Study, orders: np.ndarray) -> Study:
    """With every permutation's targets side by side, so that they share one factorization."""
    data = study.dataset.data
    y = data.y[orders.T].reshape(len(data.y), -1)
    return dataclasses.replace(
        study, dataset=dataclasses.replace(study.dataset, data=data.replace(y=y))
    )


def _top(grid: Grid) -> float:
    return next(iter(grid.values())).max()


def _curves(studies: list[Study], scheme: Any, grid: Grid, shares: bool) -> Iterator[np.ndarray]:
    if shares:
        scored = score(studies[0], studies[0].deal(scheme), grid)
        yield np.where(scored.usable[:, None], scored.curves[0].mean, np.nan)
    else:
        cases = [Case(one, one.deal(scheme)) for one in studies]
        yield from estimate("mean", cases, grid, studies[0].scorers[0])


def _best(means: np.ndarray, error: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    at = np.where(np.isnan(means), np.inf, error(means)).argmin(axis=0)
    return means[at, np.arange(len(at))]


def _p_values(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From (1 + permutations)×T errors, of which y's own come first.

    Targets are compared in units of their own spread (Westfall and Young 1993).
    """
    known = np.ma.masked_invalid(errors)
    mean, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
    slack = _TIE * (np.abs(mean) + spread)
    moves = spread > slack
    scaled, own = ((v - mean) / np.where(moves, spread, 1) for v in (errors, errors[0] + slack))
    least = np.where(moves, scaled, np.inf).min(axis=1, keepdims=True)
    p_value = (errors <= errors[0] + slack).mean(axis=0)
    adjusted = np.maximum((least <= own).mean(axis=0), p_value)
    defined = np.isfinite(errors[0])
    return np.where(defined, p_value, np.nan), np.where(defined, adjusted, np.nan)
