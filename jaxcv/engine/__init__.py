"""The kernel, and running it in chunks. Nothing here knows any particular model or scheme."""
