"""Every workload, by jaxcv and by each peer."""

import multiprocessing
from functools import lru_cache
from typing import Any

import numpy as np
import pytest

from benchmarks import peers, subject
from benchmarks.conftest import Measurements
from benchmarks.exact import exact_curve
from benchmarks.report import error
from benchmarks.workloads import SPECS, Workload, build

pytestmark = pytest.mark.filterwarnings("ignore")

CONTESTS = [
    (name, contender)
    for name, spec in SPECS.items()
    for contender in ["jaxcv", *peers.peers_for(spec), *["glmnet"] * peers.glmnet_runs(spec)]
]


@lru_cache(maxsize=1)
def problem(name: str, seed: int) -> tuple[Workload, np.ndarray]:
    work = build(SPECS[name], seed)
    return work, exact_curve(work)


@pytest.mark.benchmark(min_rounds=3, max_time=2)
@pytest.mark.parametrize(("name", "contender"), CONTESTS)
def test_workload(
    benchmark: Any, measured: Measurements, pytestconfig: pytest.Config, name: str, contender: str
) -> None:
    figures = measured[name][contender] = benchmark.extra_info
    if not peers.installed(contender):
        pytest.skip(f"{contender} is not installed")
    benchmark.group, seed = name, pytestconfig.getoption("seed")
    work, exact = problem(name, seed)

    if contender == "jaxcv":
        with multiprocessing.get_context("forkserver").Pool(1) as fresh:
            figures["first"], figures["peak"] = fresh.apply(subject.first_call, (work.spec, seed))
        call = subject.job(work)
        call()
        curve = benchmark(call)
    elif contender == "glmnet":
        curve, figures["seconds"] = benchmark.pedantic(peers.glmnet, (work,))
    else:
        run = benchmark.pedantic if contender == "himalaya" else lambda f, args: benchmark(f, *args)
        curve = run(peers.peers_for(work.spec)[contender], (work,))

    figures.setdefault("seconds", benchmark.stats["min"])
    figures["error"] = error(curve, exact)
    assert figures["error"] < 1e-6 or contender != "jaxcv"
