"""From the user's arguments to checked data, grids and metrics."""
