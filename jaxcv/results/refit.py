"""A fit to all rows at values that the grid lacks."""

from typing import Any

import numpy as np

from jaxcv.core import Predictor
from jaxcv.engine.readout import Readout
from jaxcv.engine.runner import run
from jaxcv.inputs.grid import read_values
from jaxcv.inputs.study import Study
from jaxcv.reductions.collectors import Fits
from jaxcv.reductions.estimates import in_sample


def refit(study: Study, at: Any) -> Predictor:
    """At one value of each parameter, or one for each target."""
    dataset = study.dataset
    dataset.require_unchanged()
    grid, pick = read_values(study.model, at, dataset.data, study.resources, dataset.target_count)
    fits = Fits(np.broadcast_to(pick, dataset.data.y.shape[1]))
    [everything] = in_sample([study])
    job, table = study.job(everything.splits, grid, Readout(study.scorers[:1], predictors=True))
    run(job, table, fits)
    if not table.converged.all():
        raise ValueError(f"The fit at {at!r} did not converge. Try a simpler model.")
    return fits.in_order()[0]
