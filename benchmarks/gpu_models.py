"""`python -m benchmarks.gpu_models [name ...]`: jobs that have no peer on a GPU.

Each runs on JAX's default device, and on the CPU of the same machine.
"""

import warnings
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import jaxcv
from benchmarks.features import Feature, Features, asked_for, features
from benchmarks.report import error, header, row, timed


def jobs(n: int, p: int, seed: int) -> Features:
    own = features(n, p, seed)
    ridge = Feature(jaxcv.Ridge(), *own["pls"][1:3])
    on_device = ridge._replace(X=jax.device_put(np.float32(ridge.X)))
    return own | {"ridge": ridge, "ridge, X on the device": on_device}


def lines(chosen: Features) -> Iterator[str]:
    yield header("job", "first call, s", "warm, s", "on the CPU, s", "difference")
    for name, feature in chosen.items():
        tune = partial(jaxcv.resample, *feature[:3], **feature.options)
        (result, own), (plain, cpu) = timed(tune), timed(partial(tune, devices="cpu"))
        seconds = (f"{one:.3g}" for one in (own["first"], own["seconds"], cpu["seconds"]))
        yield row(name, *seconds, f"{error(result.mean, plain.mean):.0e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in lines(asked_for(__doc__, jobs, (10_000, 200))):
        print(line, flush=True)
