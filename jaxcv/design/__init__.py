"""X as an operator. The linear models read X through this package alone."""
