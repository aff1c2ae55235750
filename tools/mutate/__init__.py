"""Plants faults in dumps, and measures how many of them `--validate` catches."""
