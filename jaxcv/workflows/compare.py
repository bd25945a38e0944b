"""`compare`: paired differences between models that were scored on the same resamples."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxcv.core import checks
from jaxcv.inputs.dataset import Dataset
from jaxcv.reductions.curve import Curve, summarize
from jaxcv.results.comparison import Comparison
from jaxcv.results.nested import NestedResult
from jaxcv.results.result import Result


def compare(results: Mapping[Any, Result | NestedResult], *, level: float = 0.95) -> Comparison:
    """Test each pair of `nested` results, or of results with one grid value, on the same splits.

    Training sets overlap, so the variance has Nadeau and Bengio's correction.
    """
    from scipy import special  # slow to import, and needed here alone

    if not isinstance(results, Mapping) or len(results) < 2:
        raise ValueError("compare needs a dict of at least two results, by name.")
    checks.require_level(level)
    first = next(iter(results.values()))
    curves = {name: _comparable(name, result, first) for name, result in results.items()}
    pairs = list(itertools.combinations(results, 2))
    tally, passes = first._scored.tally, first.splits.passes
    paired = [
        summarize(curves[a].scores - curves[b].scores, tally, passes, paired=True) for a, b in pairs
    ]
    difference, se = (
        np.concatenate(parts) for parts in ([c.mean for c in paired], [c.se for c in paired])
    )
    freedom = np.array([curve.counted.sum(axis=0) - 1 for curve in paired])
    half = special.stdtrit(freedom, (1 + level) / 2) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        p = 2 * special.stdtr(
            freedom, -np.where((difference == 0) & (se == 0), 0, np.abs(difference) / se)
        )
    study = first._study
    scorer, per_target = study.scorers[study.position(first.metric)], study.dataset.per_target
    return Comparison(
        pairs=pairs,
        difference=per_target(difference),
        se=per_target(se),
        low=per_target(difference - half),
        high=per_target(difference + half),
        p_value=per_target(_holm(p)),
        p_unadjusted=per_target(p),
        metric=scorer.name,
        greater_is_better=scorer.greater_is_better,
        level=level,
    )


def _comparable(name: Any, result: Any, first: Any) -> Curve:
    if not isinstance(result, Result | NestedResult):
        raise ValueError(f"{name!r} must be a result of resample or nested; got {result!r}.")
    study, position = result._study, result._study.position(result.metric)
    curve, mine = result._scored.curves[position], study.dataset.data
    scorer = study.scorers[position]
    tuned = len(curve.mean) > 1
    problems = {
        "was tuned on the rows that score it, which is optimistic. Use jaxcv.nested": tuned,
        "has other splits than the first result. Pass the same Splits to both": result.splits
        != first.splits,
        f"has the metric {result.metric}, and the first has {first.metric}": result.metric
        != first.metric,
        "is scored by another loss than the first result. Pass one metric to both": (
            scorer.models_own and not any(map(scorer.has_the_loss_of, first._study.scorers))
        ),
        "has another y, event or sample_weight than the first result": not _same_outcomes(
            study.dataset, first._study.dataset
        ),
        "has a single resample, which gives no spread. Use KFold or MonteCarlo": len(result.splits)
        < 2,
        f"has test sets of one row, which have no {result.metric} of their own. Use a mean loss": (
            scorer.finish is not None and result.splits.scores_single_rows(mine.weight)
        ),
    }
    for problem, present in problems.items():
        if present:
            raise ValueError(f"{name!r} {problem}.")
    return curve


def _same_outcomes(mine: Dataset, theirs: Dataset) -> bool:
    """Up to a rounding to float32 that leaves their variation whole."""
    if mine.sketch is not None or theirs.sketch is not None:
        a, b = mine.sketched(), theirs.sketched()
        return a.shape == b.shape and np.allclose(a, b, rtol=1e-5, atol=1e-6)
    a, b = (one.unshifted(one.data.y) for one in (mine, theirs))
    if a.shape != b.shape:
        return False
    spread = np.ptp(a, axis=0)
    allowed = np.minimum(1e-6 * (np.abs(a) + spread), np.where(spread > 0, 1e-3 * spread, np.inf))
    return bool(
        (np.abs(a - b) <= allowed).all() and np.allclose(mine.data.weight, theirs.data.weight)
    )


def _holm(p: np.ndarray) -> np.ndarray:
    order, tests = np.argsort(p, axis=None), np.count_nonzero(~np.isnan(p))  # NaN sorts last
    adjusted = np.maximum.accumulate(p.ravel()[order] * (tests - np.arange(p.size)))
    return np.minimum(adjusted, 1)[np.argsort(order)].reshape(p.shape)
