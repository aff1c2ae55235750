"""`repair-hazards`."""
