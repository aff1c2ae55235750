"""Buffers and their views, and what a kernel takes of shared memory and registers."""
