"""Inline PTX: its syntax, and its instructions run for many threads at once."""
