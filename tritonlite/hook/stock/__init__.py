"""Triton's own passes: which the installed wheel has, and a process that runs them."""
