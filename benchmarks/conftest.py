"""The options of a benchmark run, and the table that it ends with."""

from collections import defaultdict
from typing import Any

import pytest

from benchmarks.report import Figures, table

Measurements = dict[str, dict[str, Figures]]  # by workload, then contender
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
    for line in table(config.stash[_MEASURED].items()):
        terminalreporter.write_line(line)
