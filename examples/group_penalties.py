"""Tune one ridge penalty for each group of columns, by gradient descent on the 5-fold error.

A grid over six penalties would be too large. The tuned error is optimistic, so fresh rows judge.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxcv

rng = np.random.default_rng(0)
group = np.arange(60) // 10
effects = rng.normal(size=60) * np.array([1, 0.3, 0, 0, 0, 0])[group]
X, X_fresh = rng.normal(size=(100, 60)), rng.normal(size=(5000, 60))
y, y_fresh = (rows @ effects + 1.5 * rng.normal(size=len(rows)) for rows in (X, X_fresh))
folds = jaxcv.KFold(5).weights(100)


def error(log_penalties: jax.Array) -> jax.Array:
    model = jaxcv.Ridge(penalty_factor=jnp.exp(log_penalties)[group])
    return jaxcv.curves(model, X, y, folds, [1.0]).mean()


shared = jaxcv.resample(jaxcv.Ridge(), X, y, folds)
optimizer, gradient = optax.adam(0.2), jax.jit(jax.grad(error))
log_penalties = jnp.full(6, np.log(shared.best), float)
state = optimizer.init(log_penalties)
for _ in range(40):
    update, state = optimizer.update(gradient(log_penalties), state)
    log_penalties += update

penalties = np.exp(log_penalties)
grouped = jaxcv.resample(jaxcv.Ridge(penalty_factor=penalties[group]), X, y, folds, [1.0])
fresh = {
    name: np.mean((result.predict(X_fresh) - y_fresh) ** 2)
    for name, result in (("one penalty", shared), ("one for each group", grouped))
}
print("penalties:", penalties.round(2))
for name, mse in fresh.items():
    print(f"mse on fresh rows with {name}: {mse:.2f}")
