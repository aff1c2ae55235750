"""Times a kernel's candidates at its first launch with each class of shapes, and launches the fastest."""
