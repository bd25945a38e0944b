"""Ridge, for which one decomposition serves the whole grid."""
