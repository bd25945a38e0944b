"""Programs on disk: a later process needs no compiler, and a fault costs only a compilation."""

import functools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jax import lax

import jaxcv
from jaxcv.programs import cache, program, signature, store
from jaxcv.programs.source import source
from tests import reference
from tests.examples import FOLDS_OF_FORTY, PseudoHuber, close, forty_rows, regression

CPU = tuple(jax.devices("cpu")[:1])
X, Y = forty_rows()
GRID = [1, 0.1]


@pytest.fixture
def folder(tmp_path, monkeypatch, compilations):
    """After `compilations`, which turns the cache off."""
    monkeypatch.setenv("JAXCV_CACHE", str(tmp_path / "cache"))
    cache.forget()
    source.note()  # other tests have patched the code
    return tmp_path / "cache"


@functools.partial(jax.jit, static_argnames="step")
def apply(x, step):
    return step(x)


def afresh(function=lax.neg, x=(1.0, 2.0)):
    """As a new process would run it."""
    cache.forget()
    x = jax.device_put(np.float32(x), CPU[0])
    return cache.compiled(apply, (x,), devices=CPU, hasty=True, step=function)(x).tolist()


def test_a_later_process_neither_traces_nor_compiles(folder):
    script = """
import jax, jaxcv
from tests.examples import FOLDS_OF_FORTY, forty_rows
seen = []
jax.monitoring.register_event_duration_secs_listener(lambda _, __, fun_name: seen.append(fun_name))
result = jaxcv.resample(jaxcv.Ridge(), *forty_rows(), FOLDS_OF_FORTY, [1, 0.1])  # it calls LAPACK
print(sum("kernel" in name for name in seen), *result.scores.ravel())
"""
    first, later = (
        np.array(subprocess.check_output([sys.executable, "-c", script], text=True).split(), float)
        for _ in range(2)
    )
    assert first[0] > 0
    assert later[0] == 0
    splits = FOLDS_OF_FORTY.train, FOLDS_OF_FORTY.test
    close(later[1:], reference.scores(jaxcv.Ridge(), X, Y, *splits, GRID).ravel())
    assert folder.stat().st_mode & 0o077 == 0
    for path in folder.iterdir():
        assert not any(value.tobytes() in path.read_bytes() for value in (X[0, :2], Y[:2]))


def test_a_later_process_takes_a_kept_size(folder, compilations):
    for shape in (1980, 249), (2030, 256):
        cache.forget()
        jaxcv.resample(jaxcv.Lasso(), *regression(*shape), 3, GRID)
    assert compilations.count("jit(kernel)") == 1


def test_a_program_from_the_cache_of_jax_is_not_passed_on(folder):
    script = """
import shutil, sys, jax, numpy as np
from jaxcv.programs import cache
jax.config.update("jax_compilation_cache_dir", sys.argv[1] + "-of-jax")
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
function, x = jax.jit(jax.numpy.tanh), np.zeros(2, np.float32)
for turn in range(3):
    cache.forget()
    jax.clear_caches()
    print(cache.compiled(function, (x,), devices=tuple(jax.devices("cpu")), hasty=True)(x).sum())
    if turn == 0:
        shutil.rmtree(sys.argv[1])
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, "-c", script, folder], env=environment)
    assert printed.split() == [b"0.0"] * 3


def test_a_kept_program_is_loaded(folder, compilations):
    assert afresh() == afresh() == [-1, -2]
    assert compilations == ["jit(apply)"]


@pytest.mark.parametrize("change", ["source", "processor", "flags", "setting", "shape", "option"])
def test_a_program_is_not_used_after_anything_that_it_depends_on_changes(
    folder, change, monkeypatch, compilations
):
    afresh()
    if change == "source":
        monkeypatch.setattr(source, "_digest", b"edited")
    elif change == "processor":
        monkeypatch.setattr(signature, "_processor", lambda _: "another")
    elif change == "flags":
        monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=false")
    arguments = {"shape": {"x": [1]}, "option": {"function": lax.abs}}.get(change, {})
    with jax.threefry_partitionable(change != "setting"):
        afresh(**arguments)
    assert compilations == ["jit(apply)"] * 2
    assert len(list(folder.iterdir())) == 2


def metric(x):
    return x * FACTOR


FACTOR = 2
remembered = functools.lru_cache(maxsize=0)(metric)


@pytest.mark.parametrize(
    "function", [metric, lambda x: metric(x), functools.partial(metric), remembered]
)
def test_a_users_function_may_be_edited(folder, function, monkeypatch):
    assert afresh(function) == [2, 4]
    monkeypatch.setitem(globals(), "FACTOR", 3)
    jax.clear_caches()
    assert afresh(function) == [3, 6]


def test_clearing_the_caches_of_jax_renews_a_users_function(folder, monkeypatch):
    def run():
        x = np.ones(1, np.float32)
        return cache.compiled(apply, (x,), devices=CPU, hasty=True, step=metric)(x).item()

    assert run() == 2
    monkeypatch.setitem(globals(), "FACTOR", 3)
    jax.clear_caches()
    assert run() == 3


@pytest.mark.parametrize(
    "patched", ["jaxcv.PCA.__call__", "jaxcv.Lasso.scaling", "jaxcv.linear.routing.BLOCKS"]
)
def test_nothing_is_kept_once_jaxcv_has_been_patched(folder, patched, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(patched, lambda: None)
        assert afresh() == [-1, -2]
    assert afresh() == [-1, -2]
    assert not folder.exists()


def test_nothing_is_kept_where_the_source_cannot_be_read(monkeypatch):
    monkeypatch.setattr("jaxcv.programs.source.__file__", "jaxcv.zip/jaxcv/programs/source.py")
    zipped = type(source)()
    zipped.note()
    assert zipped.digest() is None


def test_a_users_class_or_array_is_never_kept(folder):
    model = jaxcv.GLM(PseudoHuber())
    assert signature.Signature.of(apply, (model,), {}, True, CPU).digest() is None
    assert signature.Signature.of(apply, (jaxcv.Gamma(),), {}, True, CPU).digest()
    assert afresh(functools.partial(lax.add, np.float32([5, 5]))) == [6, 7]
    assert not folder.exists()


@pytest.mark.parametrize("fault", ["empty", "cut", "flipped", "another's", "shared", "unloadable"])
def test_a_bad_entry_is_replaced(folder, fault, compilations):
    afresh()
    (path,) = folder.iterdir()
    afresh(lax.abs)
    (other,), good = set(folder.iterdir()) - {path}, path.read_bytes()
    damaged = {
        "empty": b"",
        "cut": good[:-9],
        "flipped": good[:999] + bytes([good[999] ^ 1]) + good[1000:],
        "another's": other.read_bytes(),
    }
    path.write_bytes(damaged.get(fault, good))
    if fault == "shared":
        path.chmod(0o666)
    elif fault == "unloadable":
        store.write(path, b"no program")
    compilations.clear()
    assert afresh() == afresh() == [-1, -2]
    assert compilations == ["jit(apply)"]


@pytest.mark.parametrize(
    "fault", ["off", "shared", "unwritable", "homeless", "full", "unserializable"]
)
def test_a_folder_that_cannot_be_used_costs_a_compilation(folder, fault, monkeypatch, compilations):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.chdir(folder.parent)
    if fault == "off":
        monkeypatch.setenv("JAXCV_CACHE", "off")
    elif fault == "shared":
        folder.mkdir()
        folder.chmod(0o777)
    elif fault == "unwritable":  # even for root
        monkeypatch.setenv("JAXCV_CACHE", os.path.join(os.devnull, "cache"))
    elif fault == "homeless":
        monkeypatch.setenv("JAXCV_CACHE", "~no-such-user/cache")
    elif fault == "full":
        monkeypatch.setattr(store, "_checksum", fail)  # once the file has been opened
    else:
        monkeypatch.setattr(program, "serialize", fail)
    assert afresh() == afresh() == [-1, -2]
    assert compilations == ["jit(apply)"] * 2
    assert not [path for path in folder.parent.rglob("*") if path.is_file()]


def test_the_least_recently_used_entries_go_first(folder, monkeypatch):
    monkeypatch.setattr(store, "_MOST_BYTES", 3500)
    paths = [store.entry(name) for name in "abcd"]
    (folder / "notes.txt").write_bytes(bytes(9000))
    for age, path in enumerate(paths[:3]):
        store.write(path, bytes(1000))
        os.utime(path, (age, age))
    store.read(paths[0])
    store.write(paths[3], bytes(1000))
    assert sorted(path.stem for path in folder.iterdir()) == ["a", "c", "d", "notes"]


def test_the_least_recently_used_programs_leave_memory_first(monkeypatch, compilations):
    cache.forget()
    monkeypatch.setattr(cache, "_MOST_PROGRAMS", 4)
    for size in 1, 2, 3, 4, 1, 5:
        x = np.ones(size, np.float32)
        cache.compiled(apply, (x,), devices=CPU, hasty=True, step=lax.neg)(x)
    assert [one.types[0][0] for one, _ in cache._programs] == [(1,), (5,)]
    assert len(compilations) == 5


def test_many_writers_and_readers_at_once_see_whole_entries(folder, monkeypatch):
    monkeypatch.setattr(store, "_MOST_BYTES", 300_000)

    def use(number):
        path, contents = store.entry(str(number % 5)), bytes([number % 5]) * 100_000
        store.write(path, contents)
        kept = store.read(path)
        assert kept in (None, contents)
        return kept is not None

    with ThreadPoolExecutor(20) as pool:
        assert any(list(pool.map(use, range(200))))
