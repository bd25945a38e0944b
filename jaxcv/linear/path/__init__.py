"""Solvers that follow a path of penalties downwards, and the `driver` that runs them."""
