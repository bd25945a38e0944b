"""What the workflows return, and how it is printed, tabulated and drawn."""
