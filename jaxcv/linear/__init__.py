"""Penalized linear models. `routing` chooses among the solvers in `ridge` and `path`."""
