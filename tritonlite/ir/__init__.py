"""Accessors, nesting, order, control flow and dominance."""
