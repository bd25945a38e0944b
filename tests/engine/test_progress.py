"""The progress bar, and Ctrl-C."""

import signal
import threading

import pytest

import jaxcv
from jaxcv.engine import plan, progress, resident
from tests.examples import close, regression

X, Y = regression(60, 6)


@pytest.fixture
def call(monkeypatch):
    for limit in ("_CPU_CELLS", "_DEVICE_CELLS"):
        monkeypatch.setattr(plan, limit, 1)  # one resample in each chunk
    return lambda **options: jaxcv.resample(jaxcv.Ridge(), X, Y, 20, [0.1], **options)


@pytest.mark.parametrize(
    ("wanted", "patience", "shown"),
    [(None, 1e3, False), (None, 0, True), (False, 0, False), (True, 1e3, True)],
)
def test_the_bar_is_for_long_runs(call, wanted, patience, shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_PATIENCE", patience)
    call(progress=wanted)
    assert ("/20 " in capsys.readouterr().err) == shown


def test_ctrl_c_waits_for_no_chunk_and_the_next_call_works(call, monkeypatch):
    expected, evaluate, started, release = call(), resident.Resident.evaluate, [], threading.Event()

    def stuck(self, index):
        started.append(index)
        if index[0] == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert release.wait(60)
        return evaluate(self, index)

    with monkeypatch.context() as patch:
        patch.setattr(resident.Resident, "evaluate", stuck)
        with pytest.raises(KeyboardInterrupt):
            call()
    release.set()
    close(call().scores, expected.scores, 1e-12)
    assert len(started) < 20
