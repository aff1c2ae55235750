"""`fast-convert`: what a chain of ops makes of a byte, and the PTX that does the same."""
