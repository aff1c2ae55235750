"""`wgmma-subtile`, and how `optimize` treats a loop of wgmmas: slicing, waits and the cost model."""
