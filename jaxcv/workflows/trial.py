"""One model in a simulation: its true errors, each estimate of them, and how well those choose."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxcv.inputs.grid import public, read_grid
from jaxcv.inputs.study import Study
from jaxcv.reductions.curve import Curve
from jaxcv.reductions.estimates import Case, estimate, in_sample, mean_curves, require_estimate
from jaxcv.reductions.intervals import Nesting, interval
from jaxcv.reductions.selection import choose
from jaxcv.results.simulation import Simulation
from jaxcv.splits.convert import as_scheme
from jaxcv.splits.kfold import KFold
from jaxcv.splits.scheme import Scheme
from jaxcv.splits.splits import Splits

_INTERVAL = "error_interval"


class Trial:
    """One model's errors and estimates, as the data sets come."""

    def __init__(self, first: Study, grid: Any, splits: Mapping[Any, Any], level: float) -> None:
        if len(first.scorers) > 1:
            raise ValueError("simulate takes one metric.")
        self.first, [self.scorer], self._level = first, first.scorers, level
        self.grid = read_grid(first.model, grid, first.dataset.data, first.resources)
        self._estimators = {name: _estimator(spec) for name, spec in splits.items()}
        for scheme, name in self._estimators.values():
            if name == _INTERVAL:
                self._nesting(scheme, 0).check(first, tunes=False)
            else:
                require_estimate(name, _cases([first], scheme, 0)[0].splits, self.scorer)
        self._errors: list[np.ndarray] = []
        self._found: dict[Any, list[_Found]] = {name: [] for name in splits}

    def add(self, pool: Study, draws: int, start: int) -> None:
        """The `pool` has so many draws for each data set, end to end."""
        n, scorer = len(self.first.dataset.labels), pool.scorers[0]
        starts = range(0, len(pool.dataset.labels), draws * n)
        fresh = Splits.from_indices([(np.arange(n), np.arange(n, draws * n))], draws * n)
        whole = [Case(pool.subset(slice(i, i + draws * n)), fresh) for i in starts]
        self._errors += estimate("mean", whole, self.grid, scorer)
        studies = [pool.subset(slice(i, i + n)) for i in starts]
        for label, (scheme, name) in self._estimators.items():
            if name == _INTERVAL:
                nestings = ((one, self._nesting(scheme, d)) for d, one in enumerate(studies, start))
                each = (interval(one, self.grid, False, nesting) for one, nesting in nestings)
                self._found[label] += [self._judged(own[0], None, own[1:]) for own in each]
            elif name == "mean":
                curves = mean_curves(_cases(studies, scheme, start), self.grid, scorer)
                self._found[label] += [self._with_se(curve) for curve in curves]
            else:
                means = estimate(name, _cases(studies, scheme, start), self.grid, scorer)
                self._found[label] += [self._judged(mean, None, None) for mean in means]

    def result(self) -> Simulation:
        errors, per_target = np.stack(self._errors), self.first.dataset.per_target
        cost = self.scorer.error(errors)
        excess = cost - np.fmin.reduce(cost, axis=1, keepdims=True)
        estimates, regret, coverage = {}, {}, {}
        for name, found in self._found.items():
            estimates[name] = per_target(np.stack([one.mean for one in found]))
            regret[name] = {
                rule: per_target(_at(excess, np.stack([one.choices[rule] for one in found])))
                for rule in ("best", "one_se")
                if all(rule in one.choices for one in found)
            }
            if all(one.ends is not None for one in found):
                low, high = np.stack([one.ends for one in found], 1)
                coverage[name] = per_target(((low <= errors) & (errors <= high)).mean(axis=0))
        scorer, title = self.scorer, self.first.model.describe(self.grid)
        return Simulation(
            public(self.grid),
            per_target(errors),
            estimates,
            regret,
            coverage,
            self._level,
            scorer.name,
            scorer.greater_is_better,
            self.grid,
            title,
            scorer.ideal,
        )

    def _nesting(self, scheme: KFold, d: int) -> Nesting:
        return Nesting(self._level, scheme.k, scheme.repeats, scheme.reseeded(d).seed)

    def _with_se(self, curve: Curve) -> "_Found":
        if len(curve.scores) == 1:
            return self._judged(curve.mean, None, None)
        half = NormalDist().inv_cdf((1 + self._level) / 2) * curve.se
        return self._judged(curve.mean, curve.se, np.stack([curve.mean - half, curve.mean + half]))

    def _judged(self, mean: np.ndarray, se: np.ndarray | None, ends: Any) -> "_Found":
        choices = dict.fromkeys(("best", "one_se"), np.full(mean.shape[1], -1))
        if np.isfinite(mean).any():
            curve = Curve(mean[None], mean, 0 * mean if se is None else se, np.ones(0))
            keys = self.first.model.complexity(self.grid)
            choices = choose(curve, np.ones(len(mean), bool), keys, self.scorer)
        return _Found(mean, {"best": choices["best"]} if se is None else choices, ends)


class _Found(NamedTuple):
    """What one estimate made of one data set."""

    mean: np.ndarray
    choices: dict[str, np.ndarray]  # grid positions, or −1 where there is none
    ends: Any  # of its interval, if it has one


def _at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.where(positions < 0, np.nan, np.take_along_axis(values, positions[:, None], 1)[:, 0])


def _estimator(spec: Any) -> tuple[Any, str]:
    if isinstance(spec, str) and spec == _INTERVAL:
        return KFold(10, repeats=50), _INTERVAL
    scheme, name = spec if isinstance(spec, tuple) else (spec, "mean")
    if name == _INTERVAL and not isinstance(scheme, KFold):
        raise ValueError(
            f"error_interval takes its folds and repeats from a KFold; got {scheme!r}."
        )
    return scheme, name


def _cases(studies: list[Study], scheme: Any, start: int) -> list[Case]:
    """Each data set with its own deal of the scheme."""
    if isinstance(scheme, str) and scheme == "apparent":
        return in_sample(studies)
    scheme = as_scheme(scheme, stratifies=False)
    return [
        Case(study, study.deal(scheme.reseeded(d) if isinstance(scheme, Scheme) else scheme))
        for d, study in enumerate(studies, start)
    ]
