"""Triton's own passes, run by the wheel that is installed."""
