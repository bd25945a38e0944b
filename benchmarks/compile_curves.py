"""`python -m benchmarks.compile_curves`: `curves` under JAX's transformations, in float64.

On 100×20, with 5 folds and 20 penalties: the first call under `jit` and under `jit` of `grad`, and
a warm call on 32 data sets by `vmap` and by `lax.map`. Each figure has a fresh process.
"""

from functools import partial

import jax
import numpy as np

import jaxcv
from benchmarks.fresh import in_fresh_process
from benchmarks.report import header, once, row, timed

MODELS = {"ridge": jaxcv.Ridge(), "lasso": jaxcv.Lasso(), "L1 logistic": jaxcv.Logistic(1)}
SPLITS = jaxcv.KFold(5, stratify=False)  # a traced y cannot be stratified
GRID = np.geomspace(1, 0.01, 20)

jax.config.update("jax_enable_x64", True)  # the fresh processes import this module too


def draw_data(model: jaxcv.Model) -> tuple[np.ndarray, np.ndarray]:
    """32 data sets, along the first axis. Five columns matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(32, 100, 20))
    y = X[..., :5].sum(axis=-1) / 2 + rng.normal(size=X.shape[:2])
    return X, (y > 0).astype(float) if model.classifies else y


def curves(model: jaxcv.Model, X: jax.Array, y: jax.Array, grid: jax.Array) -> jax.Array:
    return jaxcv.curves(model, X, y, SPLITS, grid)


def first_call(model: jaxcv.Model, transformation: str) -> float:
    (X, y), scores = draw_data(model), partial(curves, model)
    slope = jax.grad(lambda X, y, grid: scores(X, y, grid).mean(), argnums=2)
    function = jax.jit({"jit": scores, "grad": slope}[transformation])
    return once(lambda: function(X[0], y[0], GRID).block_until_ready())[1]


def warm_batch(model: jaxcv.Model, transformation: str) -> float:
    def scores(data: tuple[jax.Array, jax.Array]) -> jax.Array:
        return curves(model, *data, GRID)

    batched = {"vmap": jax.vmap(scores), "map": partial(jax.lax.map, scores)}
    function, data = jax.jit(batched[transformation]), jax.device_put(draw_data(model))
    return timed(lambda: function(data).block_until_ready())[1]["seconds"]


def main() -> None:
    print(header("model", "first `jit`, s", "first `grad`, s", "`vmap`, s", "`lax.map`, s"))
    for name, model in MODELS.items():
        first = [in_fresh_process(first_call, model, one) for one in ("jit", "grad")]
        warm = [in_fresh_process(warm_batch, model, one) for one in ("vmap", "map")]
        print(row(name, *(f"{s:.2f}" for s in first), *(f"{s:.4f}" for s in warm)), flush=True)


if __name__ == "__main__":
    main()
