"""Which ops may change places."""
