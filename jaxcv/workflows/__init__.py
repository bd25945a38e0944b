"""The procedures that users call."""
