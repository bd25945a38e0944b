"""The models that are not linear in the columns of X."""
