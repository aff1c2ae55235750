"""The parts of `repair-hazards`."""
