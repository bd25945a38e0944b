"""Finished resamples, kept in a SQLite file. A transaction survives a kill at any moment.

A call may run several jobs. Outcomes are filed under their own job's fingerprint, and the file
belongs to the call whose first job made it.
"""

import io
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from jaxcv.core.on_device import OnDevice
from jaxcv.core.resamples import Resamples
from jaxcv.engine.fingerprint import fingerprint
from jaxcv.engine.job import Batch, Collector, Job, Run
from jaxcv.engine.readout import Outcome
from jaxcv.engine.resources import spans_hosts
from jaxcv.metrics.scorer import Eta

_TABLES = ["jaxcv_call", "jaxcv_batches"]


class Checkpoint:
    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"checkpoint must be the path of a file; got {path!r}.")
        self._path, self._claimed = Path(path).expanduser().absolute(), False

    def claim(self, job: Job) -> None:
        """Refuse a file that is not this call's."""
        if self._claimed:
            return
        if spans_hosts(job.resources.devices):
            raise ValueError("checkpoint cannot be used on several hosts. Leave it out.")
        key = _key(job)
        with self._transaction() as file:
            file.execute("BEGIN IMMEDIATE")
            tables = [name for (name,) in file.execute("SELECT name FROM sqlite_master")]
            if not tables:
                file.execute("CREATE TABLE jaxcv_call (job TEXT)")
                file.execute("CREATE TABLE jaxcv_batches (job TEXT, arrays BLOB)")
                file.execute("INSERT INTO jaxcv_call VALUES (?)", [key])
            elif tables != _TABLES or file.execute("SELECT job FROM jaxcv_call").fetchone() != (
                key,
            ):
                raise ValueError(
                    f"{self._path} is the checkpoint of another job: its model, data, splits, "
                    "grid, metric or version of jaxcv differs. Delete it, or pass another path."
                )
        self._claimed = True

    def batches(self, key: str) -> Iterator[Batch]:
        with self._transaction() as file:
            for (blob,) in file.execute("SELECT arrays FROM jaxcv_batches WHERE job = ?", [key]):
                yield _from_bytes(blob)

    def add(self, key: str, batch: Batch) -> None:
        with self._transaction() as file:
            file.execute("INSERT INTO jaxcv_batches VALUES (?, ?)", [key, _as_bytes(batch)])

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as file, file:
                yield file
        except sqlite3.Error as error:
            raise ValueError(f"{self._path} cannot serve as a checkpoint: {error}.") from None


def resumed(run: Run, job: Job, index: np.ndarray, collect: Collector) -> Outcome | None:
    """Fitted models are not kept, so any refit on all rows runs again."""
    if job.checkpoint is None or job.readout.predictors:
        return run(job, index, collect)
    key = _key(job)
    for batch in job.checkpoint.batches(key):
        if (wanted := np.isin(batch.resamples.index, index)).any():
            collect(kept := batch.only(wanted))
            job.record.add("checkpoint", kept.resamples.index)
            index = np.setdiff1d(index, kept.resamples.index)

    def keep(batch: Batch) -> None:
        job.checkpoint.add(key, batch)
        collect(batch)

    return run(job, index, keep) if len(index) else None


def _key(job: Job) -> str:
    """An automatic grid may differ by rounding between processors."""
    grid = {name: np.float32(v) if v.dtype == float else v for name, v in job.grid.items()}
    splits = [fingerprint(block) for block in job.splits.blocks()]
    data = job.data.replace(X=job.data.X[:]) if isinstance(job.data.X, OnDevice) else job.data
    return fingerprint((metadata.version("jaxcv"), job.model, data, splits, grid, job.readout))


def _as_bytes(batch: Batch) -> bytes:
    arrays, file = (
        vars(batch.resamples) | {f"_{k}": v for k, v in batch.outcome._asdict().items()},
        io.BytesIO(),
    )
    if isinstance(arrays["_logs"], Eta):
        arrays["eta"] = arrays.pop("_logs").values
    np.savez_compressed(
        file, allow_pickle=False, **{k: v for k, v in arrays.items() if v is not None}
    )
    return file.getvalue()


def _from_bytes(blob: bytes) -> Batch:
    with np.load(io.BytesIO(blob)) as arrays:
        resamples = Resamples(*map(arrays.get, ("index", "train", "rows", "test")))
        outcome = Outcome(*(arrays.get(f"_{name}") for name in Outcome._fields))
        return Batch(
            resamples, outcome._replace(logs=Eta(arrays["eta"])) if "eta" in arrays else outcome
        )
