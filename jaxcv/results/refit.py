"""Fits to all rows that a job did not make: off its grid, or by an estimator."""

import numpy as np

from jaxcv.core import Grid, Predictor
from jaxcv.engine.readout import Readout
from jaxcv.engine.runner import run
from jaxcv.engine.table import Table
from jaxcv.inputs.grid import public
from jaxcv.inputs.study import Study
from jaxcv.reductions.collectors import KeptFits
from jaxcv.reductions.estimates import in_sample


def refit(study: Study, grid: Grid, pick: np.ndarray) -> Predictor:
    """At grid position `pick[t]` for target t."""
    fits = KeptFits(np.broadcast_to(pick, study.dataset.data.y.shape[1]))
    if not (table := _on_all_rows(study, grid, fits)).converged.all():
        cause = next(iter(table.failures.values()), "Try a simpler model.")
        raise ValueError(f"The fit at {public(grid, pick[0])!r} did not converge. {cause}")
    return fits.in_order()[0]


def apparent(study: Study, grid: Grid) -> np.ndarray:
    """For each metric, the L×T scores on the rows that were fitted."""
    return _on_all_rows(study, grid).scores[:, 0]


def _on_all_rows(study: Study, grid: Grid, *fits: KeptFits) -> Table:
    study.dataset.require_rows()
    scorers = study.scorers[:1] if fits else study.scorers
    job, table = study.job(in_sample([study])[0].splits, grid, Readout(scorers, None, bool(fits)))
    run(job, table, *fits)
    return table
