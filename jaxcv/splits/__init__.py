"""Resamples as weights, and the schemes that deal them."""
