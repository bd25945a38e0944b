"""The options of a benchmark run, and the table that it ends with."""

from collections import defaultdict
from typing import Any

import numpy as np
import pytest

Measurements = dict[str, dict[str, dict[str, float]]]  # by workload, then contender
_MEASURED = pytest.StashKey[Measurements]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--seed", type=int, default=0, help="the seed of the workloads' data")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_MEASURED] = defaultdict(dict)


@pytest.fixture
def measured(pytestconfig: pytest.Config) -> Measurements:
    """Where a benchmark leaves its figures. A peer that is not installed leaves none."""
    return pytestconfig.stash[_MEASURED]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    write = terminalreporter.write_line
    write("| workload | jaxcv, s | ratio | error | first call, s | peak MB | peers, s (error) |")
    write("|---|---|---|---|---|---|---|")
    for workload, contenders in config.stash[_MEASURED].items():
        peers = dict(contenders)
        if own := peers.pop("jaxcv", None):
            order = sorted(peers, key=lambda name: peers[name].get("seconds", np.inf))
            fastest = peers[order[0]].get("seconds", np.nan) if peers else np.nan
            cells = [
                workload,
                f"{own['seconds']:.3f}",
                _figure(fastest / own["seconds"], "{:.1f}×"),
                _figure(own.get("error"), "{:.0e}"),
                _figure(own.get("first"), "{:.1f}"),
                _figure(own.get("peak"), "{:.0f}"),
                ", ".join(_peer(name, peers[name]) for name in order),
            ]
            write(f"| {' | '.join(cells)} |")


def _figure(value: float | None, form: str) -> str:
    return "" if value is None or np.isnan(value) else form.format(value)


def _peer(name: str, figures: dict[str, float]) -> str:
    if not figures:
        return f"{name} not installed"
    return f"{name} {figures['seconds']:.2f}{_figure(figures.get('error'), ' ({:.0e})')}"
