"""Numerical routines from arrays to arrays. They know nothing of resampling."""
