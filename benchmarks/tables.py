"""The field set: real tables, each with a model to tune on it.

They come through Rscript, from the Debian packages r-cran-modeldata and r-bioc-all.
"""

import io
import subprocess
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

import jaxcv


class Job(NamedTuple):
    model: jaxcv.Model
    family: str  # glmnet's name for it
    table: str
    outcome: Any  # a column, or those of the time and the event
    drop: tuple[str, ...] = ()
    text: str | None = None  # X is the TF-IDF of this column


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
    "grants": Job(jaxcv.Logistic(1), "binomial", "grants", "class"),
    "reviews": Job(jaxcv.Logistic(1), "binomial", "fine_foods", "score", text="review"),
    "rotterdam": Job(
        jaxcv.Cox(1), "cox", "rotterdam", ["dtime", "death"], ("pid", "rtime", "recur")
    ),
    "flchain": Job(jaxcv.Cox(1), "cox", "flchain", ["futime", "death"], ("chapter",)),
}

# A second set, of mostly smaller tables.
MORE_JOBS = {
    "alzheimer": Job(jaxcv.Logistic(1), "binomial", "ad_data", "Class"),
    "attrition": Job(jaxcv.Logistic(1), "binomial", "attrition", "Attrition"),
    "cars": Job(jaxcv.ElasticNet(0.5), "gaussian", "car_prices", "Price"),
    "chicago": Job(jaxcv.Lasso(), "gaussian", "Chicago", "ridership", ("date",)),
    "colon": Job(jaxcv.Cox(1), "cox", "colon", ["time", "status"], ("id", "study")),
    "lending": Job(jaxcv.Logistic(1), "binomial", "lending_club", "Class"),
    "meats": Job(jaxcv.Lasso(), "gaussian", "meats", "fat", ("water", "protein")),
    "sacramento": Job(jaxcv.Lasso(), "gaussian", "Sacramento", "price"),
    "scat": Job(jaxcv.Logistic(1), "multinomial", "scat", "Species"),
    "speech": Job(jaxcv.Logistic(1), "binomial", "pd_speech", "class"),
    "stackoverflow": Job(jaxcv.Logistic(), "binomial", "stackoverflow", "Remote"),
    "telecom": Job(jaxcv.Logistic(0.5), "binomial", "mlc_churn", "churn"),
}

# R code for the tables that are not just one of modeldata's.
_MADE = {
    # Gene expression, and whether the subtype is BCR/ABL.
    "leukemia": """{suppressMessages(library(ALL)); data(ALL)
data.frame(t(exprs(ALL)), bcr_abl = ALL$mol.biol == "BCR/ABL")}""",
    "grants": '{data(grants, package = "modeldata"); grants_other}',
    "fine_foods": '{data(small_fine_foods, package = "modeldata"); training_data}',
    "rotterdam": "survival::rotterdam",
    "colon": "subset(survival::colon, etype == 2)",
    "flchain": "subset(survival::flchain, futime > 0)",  # glmnet refuses a time of 0
}


def load(job: Job) -> tuple[Any, np.ndarray]:
    """X as it comes. Classes are numbered, and least squares has its outcome on a log scale."""
    table = _read(job.table)
    X = table.drop(columns=[*np.atleast_1d(job.outcome), *job.drop])
    if job.text:
        X = TfidfVectorizer(min_df=2).fit_transform(X[job.text])
    if job.model.classifies:
        return X, pd.factorize(table[job.outcome], sort=True)[0]
    y = table[job.outcome].to_numpy(float)
    return X, np.log(y) if job.family == "gaussian" else y


def dummies(X: Any) -> np.ndarray:
    """With means for missing numbers. Those use every row, so it is for timing only."""
    X = X.toarray() if sparse.issparse(X) else pd.get_dummies(X).to_numpy(float)
    return np.where(np.isnan(X), np.nanmean(X, axis=0), X)


@cache
def _read(name: str) -> pd.DataFrame:
    table = _MADE.get(name, f'get(data({name}, package = "modeldata"))')
    script = f'write.csv({table}, row.names = FALSE, na = "")'
    text = subprocess.check_output(["Rscript", "-"], input=script.encode())
    # Ames has a category named "None".
    return pd.read_csv(io.BytesIO(text), keep_default_na=False, na_values=[""])
