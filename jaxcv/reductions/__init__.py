"""From the kernel's outcomes to curves, estimates and choices, in NumPy."""
