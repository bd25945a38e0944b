"""The field set: real tables, each with a model to tune on it.

They come through Rscript, from the Debian packages r-cran-modeldata and r-bioc-all.
"""

import io
import subprocess
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxcv


class Job(NamedTuple):
    model: jaxcv.Model
    family: str  # glmnet's name for it
    table: str
    outcome: str
    drop: tuple[str, ...] = ()


JOBS = {
    "ames": Job(jaxcv.Lasso(), "gaussian", "ames", "Sale_Price"),
    "ames-net": Job(jaxcv.ElasticNet(0.5), "gaussian", "ames", "Sale_Price"),
    "ames-ridge": Job(jaxcv.Ridge(), "gaussian", "ames", "Sale_Price"),
    "checks": Job(jaxcv.Lasso(), "gaussian", "check_times", "check_time", ("package", "status")),
    "credit": Job(jaxcv.Logistic(1), "binomial", "credit_data", "Status"),
    "cells": Job(jaxcv.Logistic(1), "binomial", "cells", "class", ("case",)),
    "churn": Job(jaxcv.Logistic(1), "binomial", "wa_churn", "churn"),
    "leukemia": Job(jaxcv.Logistic(1), "binomial", "leukemia", "bcr_abl"),
    "hpc": Job(jaxcv.Logistic(1), "multinomial", "hpc_data", "class"),
    "ames-gamma": Job(jaxcv.Gamma(1), "Gamma", "ames", "Sale_Price"),
}

# Gene expression, and whether the subtype is BCR/ABL.
_LEUKEMIA = """{suppressMessages(library(ALL)); data(ALL)
data.frame(t(exprs(ALL)), bcr_abl = ALL$mol.biol == "BCR/ABL")}"""


def load(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """X has dummies, and means for missing numbers. Those use every row, so it is for timing only.

    Classes are numbered. The least-squares outcomes, prices and times, are on a log scale.
    """
    table = _read(job.table)
    X = pd.get_dummies(table.drop(columns=[job.outcome, *job.drop])).to_numpy(float)
    X = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    if job.model.classifies:
        return X, pd.factorize(table[job.outcome], sort=True)[0]
    y = table[job.outcome].to_numpy(float)
    return X, np.log(y) if job.family == "gaussian" else y


@cache
def _read(name: str) -> pd.DataFrame:
    table = _LEUKEMIA if name == "leukemia" else f'get(data({name}, package = "modeldata"))'
    script = f'write.csv({table}, row.names = FALSE, na = "")'
    text = subprocess.check_output(["Rscript", "-"], input=script.encode())
    # Ames has a category named "None".
    return pd.read_csv(io.BytesIO(text), keep_default_na=False, na_values=[""])
