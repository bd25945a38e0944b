"""`python -m benchmarks.first_call [job ...]`: a default call on real tables, beside glmnet's.

Cold is a fresh process with an empty cache. Cached is a fresh process after a run on a table of
like size but another shape. Warm is the second call in that process.
"""

import argparse
import subprocess
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import jaxcv
from benchmarks.fresh import in_fresh_process
from benchmarks.report import header, once, row
from benchmarks.tables import JOBS, MORE_JOBS, dummies, load

_OPTIONS: dict[str, Any] = {"missing": "impute", "progress": False}


def calls(model: jaxcv.Model, X: Any, y: np.ndarray, count: int = 1) -> tuple[list[float], str]:
    """The seconds of each call, and the routes that the first took."""
    runs = [once(lambda: jaxcv.resample(model, X, y, **_OPTIONS)) for _ in range(count)]
    return [seconds for _, seconds in runs], ", ".join(runs[0][0].methods)


def three_states(model: jaxcv.Model, X: Any, y: np.ndarray) -> tuple[list[float], str]:
    """The seconds cold, cached and warm, and the routes."""
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[: round(0.97 * len(y))])
    with TemporaryDirectory() as empty, TemporaryDirectory() as filled:
        cold, routes = in_fresh_process(calls, model, X, y, cache=empty)
        in_fresh_process(calls, model, getattr(X, "iloc", X)[rows, :-1], y[rows], cache=filled)
        cached_and_warm, _ = in_fresh_process(calls, model, X, y, 2, cache=filled)
    return cold + cached_and_warm, routes


def cv_glmnet(
    job: Any, X: np.ndarray, y: np.ndarray, more: str = "", limit: float | None = None
) -> float:
    """The seconds that R measured, which leave out its start and the transfer.

    The job has a `model` and a `family`, and `more` has any further arguments, in R.
    """
    with TemporaryDirectory() as folder:
        path, script = Path(folder, "table"), Path(__file__).with_name("cv_glmnet.R")
        np.vstack([y.T, X.T]).tofile(path)
        options = job.family, str(job.model.l1_ratio), str(len(y)), f"list({more})"
        return float(subprocess.check_output(["Rscript", script, path, *options], timeout=limit))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "jobs", nargs="*", choices=JOBS | MORE_JOBS, help="by default, the field set"
    )
    parser.add_argument("--more", action="store_true", help="the second set of tables instead")
    options = parser.parse_args()
    names = options.jobs or (MORE_JOBS if options.more else JOBS)

    print(header("job", "size", "cold, s", "cached, s", "warm, s", "`cv.glmnet`, s", "routes"))
    ratios = []
    for name in names:
        job = (JOBS | MORE_JOBS)[name]
        X, y = load(job)
        (own, routes), peer = three_states(job.model, X, y), cv_glmnet(job, dummies(X), y)
        ratios.append(peer / np.array(own))
        size = "{:,}×{:,}".format(*X.shape)
        print(row(name, size, *(f"{s:.3f}" for s in (*own, peer)), routes), flush=True)
    for label, summary in ("geometric mean", geometric_mean), ("least", min):
        cells = (f"{summary(state):.2f}×" for state in np.transpose(ratios))
        print(row(f"glmnet ÷ jaxcv, {label}", "", *cells, "", ""))


if __name__ == "__main__":
    main()
