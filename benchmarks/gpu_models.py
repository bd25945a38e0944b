"""`python -m benchmarks.gpu_models [name ...]`: jobs that have no peer on a GPU.

Each runs on JAX's default device, and on the CPU of the same machine.
"""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import jaxcv
from benchmarks.features import Feature, features
from benchmarks.report import error, header, row, timed


def jobs(n: int, p: int, seed: int) -> dict[str, Feature]:
    own = features(n, p, seed)
    ridge = Feature(jaxcv.Ridge(), *own["pls"][1:3])
    on_device = ridge._replace(X=jax.device_put(np.float32(ridge.X)))
    return own | {"ridge": ridge, "ridge, X on the device": on_device}


def lines(chosen: dict[str, Feature]) -> Iterator[str]:
    yield header("job", "first call, s", "warm, s", "on the CPU, s", "difference")
    for name, feature in chosen.items():
        tune = partial(jaxcv.resample, *feature[:3], **feature.options)
        (result, own), (plain, cpu) = timed(tune), timed(partial(tune, devices="cpu"))
        seconds = (f"{one:.3g}" for one in (own["first"], own["seconds"], cpu["seconds"]))
        yield row(name, *seconds, f"{error(result.mean, plain.mean):.0e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="all of them by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, nargs=2, default=(10_000, 200), metavar=("N", "P"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    known = jobs(*options.size, options.seed)
    for line in lines({name: known[name] for name in options.names or known}):
        print(line, flush=True)


if __name__ == "__main__":
    main()
