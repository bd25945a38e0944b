"""`python -m benchmarks.gpu [name ...]`: the workloads on a GPU, beside the peers that use one."""

import argparse
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks import peers, subject
from benchmarks.batched import Batched
from benchmarks.exact import exact_first
from benchmarks.report import Figures, error, table, timed
from benchmarks.workloads import SPECS, Spec, Workload, build

LARGE = {
    "ridge-million": Spec("ridge", 10_000, 200, "bootstrap", 1_000, L=1_000),
    "lasso-100k": Spec("lasso", 10_000, 200, "bootstrap", 1_000),
}


def contests(
    specs: dict[str, Spec], xp: Any, device: str, seed: int
) -> Iterator[tuple[str, dict[str, Figures]]]:
    """Each workload's figures. The peers compute with `xp`, torch or numpy, on `device`."""
    for name, spec in specs.items():
        work = build(spec, seed)
        result, own = timed(subject.fit(work))
        own["error"] = error(result.scores[0], exact_first(work))
        figures = {"jaxcv": own}
        for peer, run in _peers(work, xp, device).items():
            curve, figures[peer] = timed(partial(run, work))
            figures[peer]["error"] = error(curve, result.mean)
            assert peer == "himalaya" or np.isfinite(curve).all(), f"{peer} failed on {name}"
        yield name, figures


def _peers(work: Workload, xp: Any, device: str) -> dict[str, Callable[[Workload], Any]]:
    found: dict[str, Any] = {"batched PyTorch": Batched(xp, device)} if Batched.runs(work) else {}

    def on_device(run: Callable[[Workload], Any], work: Workload) -> Any:
        return run(
            dataclasses.replace(
                work, X=xp.asarray(work.X, device=device), y=xp.asarray(work.y, device=device)
            )
        )

    if work.spec.scheme == "loo":
        found["scikit-learn"] = partial(
            on_device, partial(peers.sklearn_loo, dispatch=xp is not np)
        )
    elif "himalaya" in peers.peers_for(work.spec):
        found["himalaya"] = partial(peers.himalaya, backend="numpy" if xp is np else "torch_cuda")
    return found


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # leave memory for the peers
    os.environ["SCIPY_ARRAY_API"] = "1"
    import torch

    parser, specs = argparse.ArgumentParser(description=__doc__), LARGE | SPECS
    parser.add_argument("names", nargs="*", default=specs)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    chosen = {name: specs[name] for name in options.names}
    for line in table(contests(chosen, torch, "cuda", options.seed)):
        print(line, flush=True)


if __name__ == "__main__":
    main()
