"""Linear algebra in the forms that XLA runs fastest. Nothing here knows any model."""
