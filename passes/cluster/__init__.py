"""`cta-convert`."""
