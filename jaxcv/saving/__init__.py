"""Results in files that hold no code, and that every later version reads."""
