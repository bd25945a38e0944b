"""Models: how to fit a whole grid under one resample's weights, and how to predict."""
