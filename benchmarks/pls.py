"""`python -m benchmarks.pls`: 30 components on 5,000×500 by ten folds, warm, beside ikpls."""

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS

import jaxcv
from benchmarks.report import error, header, row, timed

COMPONENTS = 30


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 500)).cumsum(axis=1)  # smooth, like spectra
    y, folds = X[:, ::50].sum(axis=1) + 10 * rng.normal(size=5000), np.arange(5000) % 10
    splits, grid = jaxcv.Splits.from_labels(folds), np.arange(1, COMPONENTS + 1)

    def squared_error(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.mean((predicted - truth) ** 2, axis=(1, 2))

    def by_ikpls() -> np.ndarray:
        found = PLS(2).cross_validate(X, y, COMPONENTS, folds, squared_error, n_jobs=1, verbose=0)
        return np.mean([*found.values()], axis=0)

    result, own = timed(lambda: jaxcv.resample(jaxcv.PLS(), X, y, splits, grid))
    curve, peer = timed(by_ikpls)
    print(header("jaxcv, s", "ikpls, s", "difference"))
    print(
        row(f"{own['seconds']:.3f}", f"{peer['seconds']:.3f}", f"{error(result.mean, curve):.0e}")
    )


if __name__ == "__main__":
    main()
