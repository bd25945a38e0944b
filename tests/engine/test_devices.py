"""One device, several devices and several processes give the same result."""

import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxcv
from tests import cluster
from tests.examples import X8, Y8, close


@pytest.fixture(scope="module")
def alone():
    with jax.default_device(jax.devices()[0]):
        return cluster.results()


def run(folder, *commands):
    outputs = [folder / f"{i}.npz" for i in range(len(commands))]
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.cluster", *map(str, (devices, output, *rest))],
            cwd=Path(__file__).parents[2],
        )
        for output, (devices, *rest) in zip(outputs, commands, strict=True)
    ]
    try:
        assert [process.wait(240) for process in processes] == [0] * len(processes)
    finally:
        for process in processes:
            process.kill()
    return [dict(np.load(output)) for output in outputs]


def check(found, expected, devices):
    assert f"on {devices} × cpu" in str(found["summary"])
    for name in expected.keys() - {"summary"}:
        close(found[name], expected[name], 1e-7, 1e-12)


def test_four_devices(alone, tmp_path):
    check(*run(tmp_path, [4]), alone, 4)


def test_two_processes_each_get_the_whole_result(alone, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    for found in run(tmp_path, [1, port, 0], [1, port, 1]):
        check(found, alone, 2)
        assert "The processes differ in X" in str(found["refusal"])


@pytest.mark.parametrize(
    ("devices", "message"),
    [(99, "devices is 99"), (0, "at least 1"), ([], "must be a count"), ("tpu", "finds none")],
)
def test_bad_devices(devices, message):
    with pytest.raises(ValueError, match=message):
        jaxcv.resample(jaxcv.Ridge(), X8, Y8, 4, devices=devices)
