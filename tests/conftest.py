import gc
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import jax
import matplotlib
import pytest
from hypothesis import settings

from jaxcv.programs import cache
from jaxcv.programs.source import source

matplotlib.use("agg")

# The tests spend their time compiling, which this cuts. The benchmarks check the optimized code.
jax.config.update("jax_disable_most_optimizations", True)
# These make tracing a tenth faster, and keep the workers' BLAS threads from competing.
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000, 50, 100)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=20, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    """Each run starts with an empty cache of programs, which its workers share."""
    if not hasattr(config, "workerinput"):
        folder = TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAXCV_CACHE"] = folder.name


def pytest_collection_modifyitems(items):
    lines = Path(__file__).with_name("slow.txt").read_text("utf-8").splitlines()
    slow = re.compile("|".join(line for line in lines if not line.startswith("#")))
    for item in items:
        if slow.search(item.nodeid):
            item.add_marker("slow")


@pytest.fixture(autouse=True, scope="module")
def _few_programs():
    """Start each file afresh, since a process can hold only so many compiled programs."""
    cache.forget()
    jax.clear_caches()
    source.note()  # a patch turns the cache off, and earlier files' patches have been undone


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations(monkeypatch):
    """A list that grows by one entry for each program that JAX compiles. None comes from disk."""
    monkeypatch.setenv("JAXCV_CACHE", "off")
    seen = []

    def listen(event, _seconds, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
