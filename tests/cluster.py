"""Run some jobs on CPU devices, and save the results: devices, output, [port, process]."""

import sys
import warnings

import jax
import jax.numpy as jnp
import numpy as np

import jaxcv
from tests.examples import regression


class SolvedRidge(jaxcv.Model):
    """Its grid makes a batch of LAPACK calls, of which two at once can deadlock."""

    def fit(self, X, y, weight, lam):
        return jnp.linalg.solve(X.T * weight @ X + lam * jnp.eye(X.shape[1]), X.T @ (weight * y))

    def predict(self, params, X):
        return X @ params


def results():
    (X, y), grid = regression(60, 6), [0.3, 0, 0.03]
    X[7, 2] = 1e9  # some resamples need a later method
    tuned = jaxcv.resample(jaxcv.Ridge(), X, y, jaxcv.Bootstrap(13), grid, keep_predictions=True)
    X[7, 2] = 0
    return {
        "scores": tuned.scores,
        "coef": tuned.coef_path,
        "predictions": tuned.predictions,
        "nested": jaxcv.nested(SolvedRidge(), X, y, 3, 2, grid).scores,
        "knn": jaxcv.resample(jaxcv.KNNRegressor(), X, y, 2, [1, 5]).predict(X),
        "summary": str(tuned),
    }


def main(devices, output, port=None, process=None):
    warnings.simplefilter("ignore")
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(devices))
    jax.config.update("jax_disable_most_optimizations", True)
    if port:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(
            address,
            2,
            int(process),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
    found = results()
    if port:
        try:
            jaxcv.resample(jaxcv.Ridge(), *regression(60, 6, seed=int(process)))
        except ValueError as error:
            found["refusal"] = str(error)
    np.savez(output, **found)


if __name__ == "__main__":
    main(*sys.argv[1:])
