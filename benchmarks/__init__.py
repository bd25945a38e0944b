"""jaxcv beside its peers. Run `pytest benchmarks`."""
