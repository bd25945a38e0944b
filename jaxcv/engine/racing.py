"""Racing: after a few resamples, drop the candidates that are clearly worse than the best.

See Kuhn (2014), "Futility analysis in the cross-validation of machine learning models". Each
candidate has a paired t test of its own here, so that one which diverges cannot shield the others.
"""

from dataclasses import replace

import numpy as np

from jaxcv.core import candidates
from jaxcv.engine.job import Batch, Collector, Job, Run
from jaxcv.engine.parts import parts_of
from jaxcv.engine.readout import Outcome

_FIRST_LOOK, _FIRST_SHARE = 3, 0.06  # the least number of resamples before a test, and share
_FIRST_ROWS = 30  # that have been scored by then, at least
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread out evenly
_DEVICE_BLOCKS = 4  # in a whole grid, on an accelerator
_CONFIDENCE = 0.95  # one-sided


def raced(run: Run, job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    """Any refit runs with the first resamples, and so has every candidate."""
    if not job.races:
        return run(job, index, collect)
    refit = index[index == len(job.splits)]
    finals = [_race(run, job, own, refit[: not i], collect) for i, own in enumerate(job.races)]
    return finals[0]


def _race(
    run: Run, job: Job, index: np.ndarray, refit: np.ndarray, collect: Collector
) -> Outcome | None:
    L, scorer = job.shape.L, job.readout.scorers[0]
    alive, errors = np.arange(L), dict[int, np.ndarray]()

    def keep(batch: Batch) -> None:
        outcome = batch.outcome.among(alive, L)
        own = np.where(outcome.verified[..., None], scorer.error(outcome.scores[:, 0]), np.nan)
        errors.update(zip(batch.resamples.index, own, strict=True))
        collect(batch._replace(outcome=outcome))

    width = job.shape.layout.width
    done = max(_FIRST_LOOK, int(_FIRST_SHARE * len(index)), -(-_FIRST_ROWS // width))
    if width == 1 or job.splits.forecasts():  # whose first resamples need not be typical
        index = index[np.argsort((np.arange(len(index)) * _GOLDEN + 0.5) % 1)]
    job = replace(job, block=_block(job), planned=done + 1)  # so that stages share one program
    final = run(job, np.append(np.sort(index[:done]), refit), keep)
    while done < len(index):
        so_far = np.stack([errors[b] for b in index[:done]])
        alive = alive[_survivors(so_far[:, alive], job)]
        stop = 2 * done if 3 * done <= len(index) and len(alive) > 2 else len(index)
        rest = replace(job, grid=candidates.part(job.grid, alive), refit=(), reserved=job.held)
        run(rest, np.sort(index[done:stop]), keep)
        done = stop
    job.record.dropped += L - len(alive)
    return final


def _block(job: Job) -> int:
    """Candidates that share no work lose little by running a few at a time."""
    paths = job.shape.paths(map(job.model.parameter, job.grid))
    if job.model.hosted or paths.table.shape[1] > 1:
        return 0
    share = min(-(-job.shape.L // _DEVICE_BLOCKS), max(one.shape.L for one in parts_of(job)[0]))
    return min(share, job.model.race_block) if job.shape.platform == "cpu" else share


def _survivors(errors: np.ndarray, job: Job) -> np.ndarray:
    """The positions, in B×L×T errors, that some target cannot yet rule out."""
    from scipy import special  # slow to import, so only on use

    L, lead = errors.shape[1], np.full(errors.shape[1], np.inf)
    for own in np.moveaxis(errors, 2, 0):
        own = own[np.isfinite(own).any(axis=1)]
        if len(own) < 2 or not (sound := np.isfinite(own).all(axis=0)).any():
            return np.arange(L)
        own = np.where(sound, own, 0)
        best = np.where(sound, own.mean(axis=0), np.inf).argmin()
        gap = own - own[:, best, None]
        se = gap.std(axis=0, ddof=1) / len(own) ** 0.5
        margin = special.stdtrit(len(own) - 1, _CONFIDENCE) * se
        behind = np.where(sound, gap.mean(axis=0) - margin, np.inf)
        if len(job.grid) == 1 or not job.block:  # an automatic grid stretches by the neighbours
            behind[max(best - 1, 0) : best + 2] = -np.inf
        lead = np.minimum(lead, behind)
    count = np.count_nonzero(lead <= 0)
    if not job.model.hosted:  # keep a few more, to fill a block or to share a program
        count += -count % (job.block or 1 << max(0, int(count).bit_length() - 2))
    return np.sort(np.argsort(lead, kind="stable")[:count])
