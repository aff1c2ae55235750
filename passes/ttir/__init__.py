"""Passes on TTIR, which run before Triton picks layouts and pipelines loops."""
