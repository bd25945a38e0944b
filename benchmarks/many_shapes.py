"""`python -m benchmarks.many_shapes`: a study of default lassos, no two of the same shape.

Cold is a fresh process with an empty cache. Cached is a fresh process after a study of as many
other shapes. Each program that XLA compiles is counted, and none that is loaded from the cache.
"""

import argparse
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

import jax
import numpy as np
from sklearn.linear_model import LassoCV

import jaxcv
from benchmarks.fresh import in_fresh_process
from benchmarks.report import header, once, row

Shape = tuple[int, int]

LEAST, MOST = (100, 5), (5000, 100)  # rows and columns


def draw_shapes(seed: int, count: int, avoid: list[Shape]) -> list[Shape]:
    """Log-uniform, all different, and none of them in `avoid`."""
    rng, shapes = np.random.default_rng(seed), []
    while len(shapes) < count:
        n, p = map(round, np.exp(rng.uniform(np.log(LEAST), np.log(MOST))))
        if (n, p) not in shapes + avoid:
            shapes.append((n, p))
    return shapes


def draw_data(rng: np.random.Generator, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Independent normal columns, of which five matter."""
    X = rng.normal(size=shape)
    return X, X[:, :5] @ rng.normal(size=5) + rng.normal(size=len(X))


def by_jaxcv(X: np.ndarray, y: np.ndarray) -> jaxcv.Result:
    return jaxcv.resample(jaxcv.Lasso(), X, y, progress=False)


def by_sklearn(X: np.ndarray, y: np.ndarray) -> LassoCV:
    return LassoCV(cv=10).fit(X, y)


def study(fit: Callable[..., Any], shapes: list[Shape], seed: int) -> tuple[float, int]:
    """The seconds of all the fits, and the number of programs compiled."""
    rng, events = np.random.default_rng(seed), []
    jax.monitoring.register_event_duration_secs_listener(lambda name, _, **__: events.append(name))
    datasets = [draw_data(rng, shape) for shape in shapes]
    _, seconds = once(lambda: [fit(X, y) for X, y in datasets])
    return seconds, sum(name.endswith("backend_compile_duration") for name in events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the shapes and data")
    parser.add_argument("--count", type=int, default=60, help="the number of shapes")
    options = parser.parse_args()
    seed, count = options.seed, options.count
    shapes = draw_shapes(seed, count, avoid=[])
    others = draw_shapes(seed + 1, count, avoid=shapes)

    peer, _ = in_fresh_process(study, by_sklearn, shapes, seed)
    with TemporaryDirectory() as empty, TemporaryDirectory() as filled:
        cold = in_fresh_process(study, by_jaxcv, shapes, seed, cache=empty)
        in_fresh_process(study, by_jaxcv, others, seed + 1, cache=filled)
        cached = in_fresh_process(study, by_jaxcv, shapes, seed, cache=filled)

    print(header(f"{count} lassos", "jaxcv, s", "`LassoCV`, s", "ratio", "programs compiled"))
    for state, (own, programs) in ("cold", cold), ("cached", cached):
        print(row(state, f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.2f}×", str(programs)))


if __name__ == "__main__":
    main()
