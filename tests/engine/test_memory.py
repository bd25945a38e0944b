"""A memory budget changes how a job is cut, and never its result."""

import re
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import jaxcv
from jaxcv import Bootstrap, KFold, Lasso, LeaveOneOut, Ridge
from jaxcv.engine import resident, resources
from tests.examples import close, regression

GRID = np.geomspace(1, 1e-3, 12)


def same(a, b, fields=("scores", "se", "apparent", "best")):
    for field in fields:
        close(getattr(a, field), getattr(b, field), 1e-7, 1e-12)


@pytest.fixture
def parts(monkeypatch):
    """The (chunk, block, L, T) of each program that runs."""
    seen, evaluate = set(), resident.Resident.evaluate

    def spy(self, index):
        seen.add((self.size, self._plan.block, self._job.shape.L, self._job.shape.K))
        return evaluate(self, index)

    monkeypatch.setattr(resident.Resident, "evaluate", spy)
    return seen


@pytest.mark.parametrize("model", [Lasso(), jaxcv.KNNRegressor()], ids=["lasso", "knn"])
def test_chunks_of_resamples_and_blocks_of_rows(model, parts):
    X, y = regression(600, 4)
    options = {"grid": np.arange(1, 13) / (20 if isinstance(model, Lasso) else 1)}
    options |= {"splits": Bootstrap(12), "metric": ["mae", "correlation"], "keep_predictions": True}
    whole = jaxcv.resample(model, X, y, **options)
    parts.clear()
    small = jaxcv.resample(
        model, X, y, memory="0.6MB" if isinstance(model, Lasso) else "16MB", **options
    )
    assert all(chunk < 4 for chunk, *_ in parts)
    same(small, whole, ("scores", "se", "apparent", "predictions"))
    same(small["correlation"], whole["correlation"])


@pytest.mark.parametrize("model", [Ridge(), jaxcv.KernelRidge()], ids=["linear", "kernel"])
def test_tiles_of_the_grid_and_the_targets(model, parts, monkeypatch):
    X, y = regression(40, 3)
    Y, options = (
        np.column_stack([y, X, -y, X**2]),
        {"splits": 4, "grid": GRID, "keep_predictions": True},
    )
    whole = jaxcv.resample(model, X, Y, **options)
    parts.clear()
    monkeypatch.setattr(
        resident, "resample_cells", lambda job, *_: 1000 * job.shape.L * job.shape.K
    )
    tiled = jaxcv.resample(model, X, Y, memory="300KB", **options)
    assert {(L, T) for *_, L, T in parts} == {(6, 4)}
    same(tiled, whole, ("scores", "apparent", "best", "predictions"))
    close(tiled.predict(X), whole.predict(X))
    if isinstance(model, Ridge):
        same(tiled, whole, ("coef_path", "coef", "intercept"))


def test_a_long_grid_is_cut_to_fit(parts):
    (X, y), grid = regression(120, 60), np.geomspace(1, 1e-3, 2000)
    whole = jaxcv.resample(Lasso(), X, y, 3, grid)
    parts.clear()
    same(jaxcv.resample(Lasso(), X, y, 3, grid, memory="2MB"), whole)
    assert all(L < 2000 for *_, L, _ in parts)


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    X, y = regression(6000, 30)
    X[:, 3] = 7
    path = tmp_path_factory.mktemp("rows") / "X.npy"
    np.save(path, X.astype(np.float32))
    return np.load(path, mmap_mode="r"), y


@pytest.mark.parametrize(
    ("model", "scheme", "metric"),
    [
        (Ridge(), KFold(5), "mse"),
        (Lasso(), Bootstrap(3), "r2"),
        (jaxcv.ElasticNet(), jaxcv.TimeSeries(3), "mae"),
        (Ridge(), jaxcv.Holdout(), "correlation"),
    ],
    ids=str,
)
def test_a_file_that_does_not_fit_is_streamed(model, scheme, metric, mapped):
    X, y = mapped
    options = {"metric": metric, "sample_weight": np.arange(len(y)) % 3, "grid": GRID[::4]}
    streamed = jaxcv.resample(model, X, y, scheme, memory="2.5MB", **options)
    assert np.shares_memory(streamed._study.dataset.data.X, X)
    whole = jaxcv.resample(model, X, y, scheme, **options)
    same(streamed, whole, ("scores", "se", "apparent", "coef_path"))


def test_streaming_makes_no_copy_and_serves_every_workflow(mapped):
    X, y = mapped
    for workflow, field in ((jaxcv.nested, "scores"), (jaxcv.bag, "oob_score")):
        arguments = Ridge(), X, y, 3, 3 if workflow is jaxcv.nested else 0.1
        options = {"grid": GRID[::4]} if workflow is jaxcv.nested else {}
        same(
            workflow(*arguments, memory="2.5MB", **options),
            workflow(*arguments, **options),
            [field],
        )
    wide = np.tile(X, 4) + np.random.default_rng(0).normal(size=(len(X), 120))
    jaxcv.resample(Ridge(), wide, y, 3, GRID[::4], memory="4MB")
    tracemalloc.start()
    result = jaxcv.resample(Ridge(), wide, y, 3, GRID[::4], memory="4MB")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < wide.nbytes * 0.8
    wide[5, 7] += 1
    with pytest.raises(ValueError, match="has changed since"):
        result.estimate("pooled")


@pytest.mark.parametrize(
    ("model", "X", "splits", "message"),
    [
        (
            jaxcv.Logistic(),
            np.eye(900) + 1,
            3,
            r"X, as a dense float64 .* at least 6\.5 MB",
        ),
        (Ridge(), sparse.eye_array(10**6), 3, r"a sparse .* 24\.0 MB.*budget is 2\.0 MB.*rows"),
        (jaxcv.KernelRidge(), sparse.eye_array(10**6), 3, r"a dense .* needs at least 8\.0 TB"),
        (Ridge(), np.ones((5000, 1)), LeaveOneOut(), r"results needs at least 4\.2 MB.*resamples"),
        (jaxcv.KernelRidge(), np.ones((2000, 1)), 3, r"KernelRidge to one resample needs .* MB"),
    ],
    ids=["X", "sparse", "made dense", "results", "fit"],
)
def test_a_job_that_cannot_fit_is_refused_at_once(model, X, splits, message, compilations):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(model, X, np.arange(X.shape[0]) % 2, splits, memory="2MB")
    assert compilations == []


@pytest.mark.parametrize(
    ("memory", "size"), [("2GB", 2e9), ("512 mb", 512e6), ("1.5GiB", 1.5 * 2**30), (1e6, 1e6)]
)
def test_sizes(memory, size):
    assert resources.Resources.of(memory).memory == size


@pytest.mark.parametrize("memory", ["lots", 0, -1, np.nan, True, "2 GBs"])
def test_bad_sizes(memory):
    with pytest.raises(ValueError, match="memory must be bytes"):
        resources.Resources.of(memory)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("0::/job", "job/memory.high"),
        ("4:memory:/job", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_containers_limit_is_the_default(line, file, tmp_path):
    for name, text in (("proc/self/cgroup", line), (f"sys/fs/cgroup/{file}", "123456\n")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert resources.host_memory(tmp_path) == 123456


def test_the_size_that_a_refusal_names_gets_past_it():
    X, y = regression(300, 10)
    with pytest.raises(ValueError, match="to one resample") as refusal:
        jaxcv.resample(jaxcv.KernelRidge(), X, y, 3, [1], memory="100KB")
    size = re.search("at least (.*) of memory", str(refusal.value))[1]
    with pytest.raises(ValueError, match="at least") as later:  # the compiler's figure comes next
        jaxcv.resample(jaxcv.KernelRidge(), X, y, 3, [1], memory=size)
    assert f"at least {size}" not in str(later.value)


def test_boolean_rows_are_streamed_in_float32():
    X, y = regression(40_000, 20)
    options = {"splits": 3, "grid": [0.1], "dtype": "float32"}
    streamed = jaxcv.resample(Ridge(), X > 0, y, memory="6MB", **options)
    assert streamed._study.dataset.data.streamed
    close(streamed.mean, jaxcv.resample(Ridge(), X > 0, y, **options).mean, 1e-4)
