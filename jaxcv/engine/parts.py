"""Run a grid in parts, each of which has one value of every parameter that is compiled in."""

from dataclasses import replace
from functools import reduce

import numpy as np

from jaxcv.core import candidates
from jaxcv.core.predictor import GRID, Parts
from jaxcv.engine.job import Collector, Job, Run
from jaxcv.engine.readout import Outcome
from jaxcv.engine.tiles import end_to_end, side_by_side


def parts_of(job: Job) -> tuple[list[Job], np.ndarray]:
    """The jobs, and where each of the grid's positions stands once they are put end to end."""
    L, names = job.shape.L, job.model.constants(job.data, job.grid)
    if not (names or job.block):
        return [job], np.arange(L)
    own = {name: candidates.first_row(job.grid[name]) for name in names}
    if not all(isinstance(values, np.ndarray) for values in own.values()):
        raise ValueError(f"The values of {names} are compiled in, so they cannot be traced.")
    groups, values = candidates.distinct([*own.values()], L), candidates.listed(own) or [{}] * L
    if size := job.block:  # a group's last block is filled from its first
        groups = [one for own in groups for one in np.resize(own, (-(-len(own) // size), size))]
    jobs = [
        replace(
            job,
            grid=candidates.part(job.grid, positions),
            constants=tuple(values[positions[0]].items()),
            reserved=job.held,
        )
        for positions in groups
    ]
    return jobs, np.unique(np.concatenate(groups), return_index=True)[1]


def in_parts(run: Run, job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    jobs, back = parts_of(job)
    if len(jobs) == 1 and jobs[0].shape.L == job.shape.L:
        return run(jobs[0], index, collect)

    def join(outcomes: list[Outcome]) -> Outcome:
        bare = [one._replace(predictor=None) for one in outcomes]
        whole = reduce(lambda first, second: end_to_end(GRID, 0, first, second), bare).at(back)
        fits, sizes = [one.predictor for one in outcomes], tuple(one.shape.L for one in jobs)
        return whole._replace(predictor=fits[0] and Parts(fits, back, sizes))

    return side_by_side(run, job, jobs, join, index, collect)
