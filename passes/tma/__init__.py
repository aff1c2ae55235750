"""`tma-legalize` and `tma-block-shape`."""
