"""Any differentiable model, trained by an optax optimizer."""
