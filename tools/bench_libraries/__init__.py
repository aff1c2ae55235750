"""Checks and times kernels as other libraries ship them, with the hook and without."""
