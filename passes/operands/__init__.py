"""`operand-layouts` and its parts."""
